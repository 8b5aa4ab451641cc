"""Pooling. Each pool and its reverse are one another's gradient.

The ops work on maps. A signal is a map of one row, and a volume is pooled in two passes: see `_in_passes`.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from math import prod
from typing import Any

import numpy as np

from ..autograd import NOTHING, Op, Tensor, wrap
from ..kernels.geometry import Sweep, Window, per_axis, sweeps
from ..kernels.types import Array, Kernels, Shape
from .base import built_in, cast, floating
from .indexing import Index, Scatter
from .spatial import batched, for_each_rank, hashable


@built_in
class MaxPool2d(Op):
    """Each dy goes to the cell that won its window; the others get zero."""

    window: Window
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> tuple[Array, Array]:
        return kernels.max_pool(self.window, x)

    def vjp(self, wanted: int, dy: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolScatter(self.window)(dy, winners)


@built_in
class MaxPoolScatter(Op):
    """Each value placed on its winner, so dx is dy read at the winners."""

    window: Window

    def forward(self, kernels: Kernels, x: Array, winners: Array) -> Array:
        return kernels.max_pool_scatter(self.window, x, winners)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolGather(self.window)(dy, winners)


@built_in
class MaxPoolGather(Op):
    """A max pool whose winners are given, so dy goes to those."""

    window: Window

    def forward(self, kernels: Kernels, x: Array, winners: Array) -> Array:
        return kernels.max_pool_gather(self.window, x, winners)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolScatter(self.window)(dy, winners)


@built_in
class MaxUnpool(Scatter):
    """Each value is put at its index, and gets dy from there. As in PyTorch, values with the same index all get it."""

    def vjp(self, wanted: int, dy: Tensor, *saved: Tensor) -> Tensor:
        return Index(self.key)(dy, *saved[2:])


@built_in
class AvgPool2d(Op):
    """y = scale * the sum of a window, so every cell of the window gets scale * dy."""

    window: Window
    scale: float
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sum_pool(self.window, self.scale, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return AvgPoolSpread(self.window, self.scale)(dy)


@built_in
class AvgPoolSpread(Op):
    """Each value spread over its window, so dx pools dy."""

    window: Window
    scale: float
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sum_pool_spread(self.window, self.scale, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return AvgPool2d(self.window, self.scale)(dy)


def _in_passes(along: Sequence[Sweep], pool: Callable[..., list[Tensor]], *inputs: Tensor) -> list[Tensor]:
    """Pool over any number of axes by `pool(window, *maps)`, which takes and gives tensors of one shape."""
    if len(along) == 2:
        rows, columns = along
        if rows.size * columns.size > 49 and min(rows.size // rows.stride, columns.size // columns.stride) > 3:
            # Large windows that overlap share most of their work, so pool along the rows and then down the columns.
            inputs = tuple(pool(Window.of(Sweep.still(rows.input), columns), *inputs))
            columns = Sweep.still(columns.output)
        return pool(Window.of(rows, columns), *inputs)
    if len(along) == 1:
        return [y.squeeze(2) for y in _in_passes([Sweep.still(1), *along], pool, *[x.unsqueeze(2) for x in inputs])]
    # The largest or the sum of a block is that of its slices' results. So pool each slice, then along the depth.
    batch, channels, depth, *extent = inputs[0].shape
    slices = _in_passes(along[1:], pool, *[x.swapaxes(1, 2).reshape(batch * depth, channels, *extent) for x in inputs])
    smaller = slices[0].shape[2:]
    stacks = [y.reshape(batch, depth, channels, prod(smaller)).swapaxes(1, 2) for y in slices]
    pooled = pool(Window.of(along[0], Sweep.still(prod(smaller))), *stacks)
    return [y.reshape(batch, channels, along[0].output, *smaller) for y in pooled]


@lru_cache(1024, typed=True)
def _checked_sweeps(
    name: str, shape: Shape, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Sweep, ...]:
    try:
        padding = per_axis(padding, len(shape) - 2, "padding", 0)
        along = sweeps(shape[2:], size, size if stride in (None, ()) else stride, padding, dilation, ceil_mode)
        if any(2 * sweep.padding > sweep.size for sweep in along):
            raise ValueError(f"padding {padding} is more than half the kernel {size}")
    except ValueError as error:
        raise ValueError(f"{name} of an input of shape {shape}: {error}") from None
    return along


_max_pool_op = lru_cache(1024)(MaxPool2d)


def _largest(window: Window, x: Tensor, *positions: Tensor) -> list[Tensor]:
    """The maxima and, if the position of each entry is given, their positions."""
    y, winners = _max_pool_op(window)(x)
    return [y, *[MaxPoolGather(window)(t, winners) for t in positions]] if positions else [y]


def _max_pool(name: str, axes: int) -> Callable[..., Any]:
    def max_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value of each window. The first of equal values wins, and a NaN beats any number."""
        x, restore = batched(name, axes, floating(input))
        settings = hashable(kernel_size), hashable(stride), hashable(padding), hashable(dilation)
        along = _checked_sweeps(name, x.shape, *settings, ceil_mode)
        if not return_indices:
            return restore(_in_passes(along, _largest, x)[0])
        positions = wrap(np.arange(prod(x.shape[2:])).reshape(x.shape[2:])).broadcast_to(x.shape)
        return tuple(map(restore, _in_passes(along, _largest, x, positions)))

    return max_pool


def _avg_pool(name: str, axes: int) -> Callable[..., Tensor]:
    def avg_pool(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        x, restore = batched(name, axes, floating(input))
        along = _checked_sweeps(name, x.shape, *map(hashable, (kernel_size, stride, padding)), 1, ceil_mode)
        if divisor_override == 0:
            raise ValueError(f"{name}: divisor_override must not be 0")
        skips_padding = not count_include_pad and any(sweep.padding for sweep in along)
        if divisor_override or not (ceil_mode or skips_padding):
            return restore(_scaled_sums(along, 1 / (divisor_override or prod(sweep.size for sweep in along)), x))
        counts = reduce(np.multiply.outer, [_cells_counted(sweep, count_include_pad) for sweep in along])
        return restore(_scaled_sums(along, 1.0, x) * cast(1 / counts, x.dtype))

    return avg_pool


def _scaled_sums(along: Sequence[Sweep], scale: float, x: Tensor) -> Tensor:
    scales = iter([scale])  # Only the first pass scales.
    return _in_passes(along, lambda window, maps: [AvgPool2d(window, next(scales, 1.0))(maps)], x)[0]


def _cells_counted(sweep: Sweep, count_padding: bool) -> Array:
    """For each position along an axis, since windows at the edge may cover fewer cells."""
    starts = np.arange(sweep.output) * sweep.stride - sweep.padding
    margin = sweep.padding if count_padding else 0
    return np.minimum(starts + sweep.size, sweep.input + margin) - np.maximum(starts, -margin)


max_pool1d, max_pool2d, max_pool3d = for_each_rank("max_pool", _max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = for_each_rank("avg_pool", _avg_pool)
