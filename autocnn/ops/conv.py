"""Convolution. Each of its three ops has the other two as gradients, so derivatives of any order follow.

The ops work on maps. A signal is a map of one row, and a volume is a batch of maps: see `_convolve`.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from ..autograd import Op, Tensor
from ..kernels.geometry import Sweep, Window, sweeps, sweeps_back
from ..kernels.types import Array, Kernels, Shape
from .base import built_in, cast, floating
from .matmul import with_bias
from .reduce import Sum
from .resample import Resample, window_taps
from .spatial import LAYOUTS, for_each_rank, hashable, unshared
from .together import Together


@built_in
class Conv2d(Together):
    """dx slides the kernel, rotated by 180°, over the padded dy; dw slides dy over x; db is the sum of dy."""

    window: Window
    groups: int

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return kernels.conv2d(self.window, self.groups, *arrays)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
        if wanted == 0:
            return ConvTranspose2d(self.window, self.groups)(dy, w)
        if wanted == 1:
            return ConvWeightGrad(self.window, self.groups)(x, dy)
        return Sum((0, 2, 3), False, dy.shape)(dy)


@built_in
class ConvTranspose2d(Op):
    """The gradient of a convolution's input, so its own dx is that convolution of dy."""

    window: Window
    groups: int

    def forward(self, kernels: Kernels, x: Array, w: Array) -> Array:
        return kernels.conv2d_input_grad(self.window, self.groups, x, w)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, w: Tensor) -> Tensor:
        if wanted == 0:
            return Conv2d(self.window, self.groups)(dy, w)
        return ConvWeightGrad(self.window, self.groups)(dy, x)


@built_in
class ConvWeightGrad(Op):
    """The gradient of a convolution's kernel, from its input x and its output's gradient g."""

    window: Window
    groups: int

    def forward(self, kernels: Kernels, x: Array, g: Array) -> Array:
        return kernels.conv2d_weight_grad(self.window, self.groups, x, g)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, g: Tensor) -> Tensor:
        if wanted == 0:
            return ConvTranspose2d(self.window, self.groups)(g, dy)
        return Conv2d(self.window, self.groups)(x, dy)


@lru_cache(1024)
def _conv_op(rows: Sweep, columns: Sweep, groups: int) -> Conv2d:
    """Making an op takes about as long as running a small one, so each is kept."""
    return Conv2d(Window.of(rows, columns), groups)


def _convolve(along: Sequence[Sweep], groups: int, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    """A convolution over any number of axes, brought back to one over two."""
    if len(along) == 2:
        return _conv_op(*along, groups)(x, w, *bias)
    if len(along) == 1:
        return _convolve([Sweep.still(1), *along], groups, x.unsqueeze(2), w.unsqueeze(2), *bias).squeeze(2)
    # Each position along the depth becomes a sample, and the slices under the kernel there become its channels.
    depth, batch, (_, channels, _, *extent) = along[0], len(x), x.shape
    slices = Resample(2, window_taps(depth))(x)
    if groups == channels == len(w) > 1:
        return _convolve_depthwise(along, slices, w, *bias)
    slices = slices.reshape(batch, groups, channels // groups, depth.output, depth.size, *extent)
    slices = slices.moveaxis((1, 4, 2), (-3, -2, -1)).reshape(batch * depth.output, *extent, depth.size * channels)
    y = _convolve(along[1:], groups, slices.moveaxis(-1, 1), _depth_as_channels(w), *bias)
    return y.reshape(batch, depth.output, *y.shape[1:]).swapaxes(1, 2)


def _convolve_depthwise(along: Sequence[Sweep], slices: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    """Each slice under the kernel is convolved by itself, which is quick, and then their results are added."""
    depth, (batch, channels, _, *extent) = along[0], slices.shape
    maps = slices.reshape(batch, channels, depth.output, depth.size, *extent).permute(0, 2, 4, 5, 3, 1)
    maps = maps.reshape(batch * depth.output, *extent, depth.size * channels).moveaxis(-1, 1)
    kernels = w.permute(2, 0, 1, 3, 4).reshape(depth.size * channels, 1, *w.shape[3:])
    y = _convolve(along[1:], len(kernels), maps, kernels)
    y = y.reshape(batch, depth.output, depth.size, channels, *y.shape[2:]).sum(axis=2).swapaxes(1, 2)
    return y + bias[0].reshape(-1, 1, 1, 1) if bias else y


def _convolve_back(along: Sequence[Sweep], groups: int, x: Tensor, w: Tensor) -> Tensor:
    """The transpose of `_convolve`: the transpose of each of its steps, in the opposite order."""
    if len(along) == 2:
        return ConvTranspose2d(Window.of(*along), groups)(x, w)
    if len(along) == 1:
        return _convolve_back([Sweep.still(1), *along], groups, x.unsqueeze(2), w.unsqueeze(2)).squeeze(2)
    depth, batch, per_group = along[0], len(x), w.shape[1]
    samples = x.swapaxes(1, 2).reshape(batch * depth.output, x.shape[1], *x.shape[3:])
    slices = _convolve_back(along[1:], groups, samples, _depth_as_channels(w))
    extent = slices.shape[2:]
    slices = slices.reshape(batch, depth.output, groups, depth.size, per_group, *extent).moveaxis((2, 4), (-2, -1))
    slices = slices.reshape(batch, depth.output * depth.size, *extent, groups * per_group).moveaxis(-1, 1)
    return Resample(2, window_taps(depth).transposed)(slices)


def _depth_as_channels(w: Tensor) -> Tensor:
    outputs, inputs, depth, *size = w.shape
    return w.swapaxes(1, 2).reshape(outputs, depth * inputs, *size)


def _check(name: str, axes: int, x: Shape, w: Shape, groups: int, transposed: bool) -> None:
    if len(w) != axes + 2 or len(x) != axes + 2 or 0 in w:
        problem = f"it needs an input {LAYOUTS[axes]} and a weight of {axes + 2} axes; x[:, None] adds a channel axis"
    elif not hasattr(groups, "__index__") or groups < 1 or w[0] % groups:
        problem = f"groups={groups} must be a positive integer that divides {w[0]}"
    elif x[1] != (channels := w[0] if transposed else w[1] * groups):
        problem = f"the weight expects {channels} channels and the input has {x[1]}; "
        if x[-1] == channels:
            layout, order = ("NLC", "NHWC", "NDHWC")[axes - 1], (0, axes + 1, *range(1, axes + 1))
            problem += f"it looks like {layout}, so pass x.transpose{order}"
        else:
            problem += f"use in_channels={x[1]}"
    else:
        return
    raise ValueError(f"{name}: an input of shape {x} does not fit a weight of shape {w}: {problem}")


@lru_cache(1024, typed=True)
def _checked_sweeps(
    name: str, axes: int, x: Shape, w: Shape, stride: Any, padding: Any, dilation: Any, groups: int
) -> tuple[Sweep, ...]:
    _check(name, axes, x, w, groups, False)
    try:
        return sweeps(x[2:], w[2:], stride, padding, dilation)
    except ValueError as error:
        raise ValueError(f"{name} of an input of shape {x} with a weight of shape {w}: {error}") from None


def _conv(name: str, axes: int) -> Callable[..., Tensor]:
    def conv(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
    ) -> Tensor:
        """Cross-correlate (N, C, ...) with kernels of shape (out, C / groups, ...)."""
        w = floating(weight)
        x = cast(input, w.dtype)
        if x.ndim == axes + 1 == w.ndim - 1 and len(x) == w.shape[1] * groups:
            return unshared(conv(x[None], w, bias, stride, padding, dilation, groups)[0])
        settings = hashable(stride), hashable(padding), hashable(dilation)
        along = _checked_sweeps(name, axes, x.shape, w.shape, *settings, groups)
        return unshared(_convolve(along, groups, x, w, *with_bias(name, bias, w.shape[0], w.dtype)))

    return conv


def _conv_transpose(name: str, axes: int) -> Callable[..., Tensor]:
    def conv_transpose(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        """The transpose of a convolution; the weight is (C, out / groups, ...)."""
        w = floating(weight)
        x = cast(input, w.dtype)
        if x.ndim == axes + 1 and x.shape[:1] == w.shape[:1]:
            return unshared(conv_transpose(x[None], w, bias, stride, padding, output_padding, groups, dilation)[0])
        _check(name, axes, x.shape, w.shape, groups, True)
        along = sweeps_back(x.shape[2:], w.shape[2:], stride, padding, output_padding, dilation)
        y = _convolve_back(along, groups, x, w)
        for b in with_bias(name, bias, y.shape[1], y.dtype):
            y = y + b.reshape(-1, *[1] * axes)
        return unshared(y)

    return conv_transpose


conv1d, conv2d, conv3d = for_each_rank("conv", _conv)
conv_transpose1d, conv_transpose2d, conv_transpose3d = for_each_rank("conv_transpose", _conv_transpose)
