"""Pooling. Each pool and its reverse are one another's gradient."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..autograd import NOTHING, Op, Tensor
from ..kernels.geometry import Window, pair, slide
from ..kernels.types import Array, Kernels, Shape
from .base import cast, floating
from .conv import hashable
from .shape import stack


@dataclass(frozen=True, slots=True)
class MaxPool2d(Op):
    """Each dy goes to the cell that won its window; the others get zero."""

    window: Window
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> tuple[Array, Array]:
        return kernels.max_pool(self.window, x)

    def vjp(self, wanted: int, dy: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolScatter(self.window)(dy, winners)


@dataclass(frozen=True, slots=True)
class MaxPoolScatter(Op):
    """Each value placed on its winner, so dx is dy read at the winners."""

    window: Window

    def forward(self, kernels: Kernels, x: Array, winners: Array) -> Array:
        return kernels.max_pool_scatter(self.window, x, winners)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolGather(self.window)(dy, winners)


@dataclass(frozen=True, slots=True)
class MaxPoolGather(Op):
    """A max pool whose winners are given, so dy goes to those."""

    window: Window

    def forward(self, kernels: Kernels, x: Array, winners: Array) -> Array:
        return kernels.max_pool_gather(self.window, x, winners)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, winners: Tensor) -> Tensor:
        return MaxPoolScatter(self.window)(dy, winners)


@dataclass(frozen=True, slots=True)
class AvgPool2d(Op):
    """y = scale * the sum of a window, so every cell of the window gets scale * dy."""

    window: Window
    scale: float
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sum_pool(self.window, self.scale, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return AvgPoolSpread(self.window, self.scale)(dy)


@dataclass(frozen=True, slots=True)
class AvgPoolSpread(Op):
    """Each value spread over its window, so dx pools dy."""

    window: Window
    scale: float
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sum_pool_spread(self.window, self.scale, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return AvgPool2d(self.window, self.scale)(dy)


@lru_cache(1024, typed=True)
def _window(name: str, shape: Shape, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> Window:
    try:
        if len(shape) != 4:
            raise ValueError("it needs maps of shape (N, C, H, W) or (C, H, W)")
        padding = pair(padding, "padding", 0)
        window = slide(shape[2:], size, size if stride in (None, ()) else stride, padding, dilation, ceil_mode)
        if any(2 * p > k for p, k in zip(padding, window.size)):
            raise ValueError(f"padding {padding} is more than half the kernel {window.size}")
    except ValueError as error:
        raise ValueError(f"{name} of an input of shape {shape}: {error}") from None
    return window


def max_pool2d(
    input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Tensor:
    """The largest value of each window. The first of equal values wins, and a NaN beats any number."""
    x = floating(input)
    shape = x._array.shape
    if len(shape) == 3:
        return max_pool2d(x[None], kernel_size, stride, padding, dilation, ceil_mode)[0]
    window = _window(
        "max_pool2d", shape, hashable(kernel_size), hashable(stride), hashable(padding), hashable(dilation), ceil_mode
    )
    return MaxPool2d(window)(x)[0]


def avg_pool2d(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    x = floating(input)
    if x.ndim == 3:
        return avg_pool2d(x[None], kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)[0]
    window = _window("avg_pool2d", x.shape, *map(hashable, (kernel_size, stride, padding)), 1, ceil_mode)
    if divisor_override == 0:
        raise ValueError("avg_pool2d: divisor_override must not be 0")
    if divisor_override or not (ceil_mode or (any(window.padding) and not count_include_pad)):
        return AvgPool2d(window, 1 / (divisor_override or prod(window.size)))(x)
    counts = []  # windows at the edge cover fewer cells
    for size, step, margin, _, extent, positions in zip(*window):
        starts, reach = np.arange(positions) * step - margin, margin * count_include_pad
        counts.append(np.minimum(starts + size, extent + reach) - np.maximum(starts, -reach))
    return AvgPool2d(window, 1.0)(x) * cast(1 / np.outer(*counts), x.dtype)


def adaptive_avg_pool2d(input: Any, output_size: Any) -> Tensor:
    """Mean pooling to a given size; None keeps an axis as it is."""
    x = floating(input)
    if x.ndim not in (3, 4) or 0 in x.shape[-2:]:
        raise ValueError(f"adaptive_avg_pool2d needs maps of shape (N, C, H, W) or (C, H, W), not {x.shape}")
    if isinstance(output_size, tuple | list) and len(output_size) == 2:
        output_size = [extent if size is None else size for size, extent in zip(output_size, x.shape[-2:])]
    (rows, columns), (height, width) = pair(output_size, "output_size"), x.shape[-2:]
    if height % rows == 0 and width % columns == 0:
        return avg_pool2d(x, (height // rows, width // columns))
    for count, extent in (columns, width), (rows, height):
        bands = [x[..., i * extent // count : -(-(i + 1) * extent // count)].mean(axis=-1) for i in range(count)]
        x = stack(bands, -2)  # which leaves the other axis last
    return x
