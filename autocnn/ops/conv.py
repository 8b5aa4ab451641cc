"""Convolution. Each of its three ops has the other two as gradients, so derivatives of any order follow."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..autograd import Op, Tensor
from ..kernels.geometry import Window, slide, slide_back
from ..kernels.types import Array, Kernels, Shape
from .base import cast, floating
from .matmul import with_bias
from .reduce import Sum
from .together import Together


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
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


def hashable(argument: Any) -> Any:
    return tuple(argument) if type(argument) is list else argument


def _check(name: str, x: Shape, w: Shape, groups: int, transposed: bool) -> None:
    if len(w) != 4 or len(x) != 4 or 0 in w:
        problem = "it needs an input (N, C, H, W) and a weight of four axes; x[:, None] adds a channel axis"
    elif not hasattr(groups, "__index__") or groups < 1 or w[0] % groups:
        problem = f"groups={groups} must be a positive integer that divides {w[0]}"
    elif x[1] != (channels := w[0] if transposed else w[1] * groups):
        mend = "it looks like NHWC, so pass x.transpose(0, 3, 1, 2)" if x[3] == channels else f"use in_channels={x[1]}"
        problem = f"the weight expects {channels} channels and the input has {x[1]}; {mend}"
    else:
        return
    raise ValueError(f"{name}: an input of shape {x} does not fit a weight of shape {w}: {problem}")


def conv2d(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Tensor:
    """Cross-correlate (N, C, H, W) maps with (out, C / groups, rows, columns) kernels."""
    weight = floating(weight)
    w = weight._array
    x = cast(input, w.dtype)
    shape = x._array.shape
    if len(shape) == 3 and w.ndim == 4 and shape[0] == w.shape[1] * groups:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    op = _conv_op(shape, w.shape, hashable(stride), hashable(padding), hashable(dilation), groups)
    return op(x, weight, *with_bias("conv2d", bias, len(w), w.dtype))


@lru_cache(1024, typed=True)
def _conv_op(x: Shape, w: Shape, stride: Any, padding: Any, dilation: Any, groups: int) -> Conv2d:
    _check("conv2d", x, w, groups, False)
    try:
        return Conv2d(slide((x[2], x[3]), w[2:], stride, padding, dilation), groups)
    except ValueError as error:
        raise ValueError(f"conv2d of an input of shape {x} with a weight of shape {w}: {error}") from None


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The transpose of `conv2d`; the weight is (C, out / groups, rows, columns)."""
    weight = floating(weight)
    x = cast(input, weight.dtype)
    if x.ndim == 3 and x.shape[:1] == weight.shape[:1]:
        return conv_transpose2d(x[None], weight, bias, stride, padding, output_padding, groups, dilation)[0]
    _check("conv_transpose2d", x.shape, weight.shape, groups, True)
    window = slide_back((x.shape[2], x.shape[3]), weight.shape[2:], stride, padding, output_padding, dilation)
    y = ConvTranspose2d(window, groups)(x, weight)
    for b in with_bias("conv_transpose2d", bias, y.shape[1], y.dtype):
        y = y + b.reshape(-1, 1, 1)
    return y
