"""The op that changes the length of one axis, and the taps that make it unfold or average."""

from functools import lru_cache

import numpy as np

from ..autograd import NOTHING, Op, Tensor
from ..kernels.geometry import Sweep, ceil_div
from ..kernels.taps import Taps
from ..kernels.types import Array, Kernels
from .base import built_in


@built_in
class Resample(Op):
    """Each y is a weighted sum of a few x along one axis, so each dy goes back to those x with the same weights."""

    axis: int
    taps: Taps
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.resample(self.axis, self.taps, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return Resample(self.axis, self.taps.transposed)(dy)


# Taps are compared by identity. The caches make equal arguments give equal ops, whose plans can then be reused.


@lru_cache(64)
def window_taps(sweep: Sweep) -> Taps:
    """Lays out the cells of the first window, then those of the second, and so on."""
    starts = np.arange(sweep.output) * sweep.stride - sweep.padding
    cells = starts[:, None] + np.arange(sweep.size) * sweep.dilation
    return Taps.of(sweep.input, cells.reshape(-1, 1))


def bands(inputs: int, outputs: int) -> tuple[Array, Array]:
    """The windows of adaptive pooling: a row of cells for each, as long as the longest, and where each ends."""
    numbers = np.arange(outputs)[:, None]
    starts, stops = numbers * inputs // outputs, ceil_div((numbers + 1) * inputs, outputs)
    return starts + np.arange((stops - starts).max()), stops


@lru_cache(64)
def area_taps(inputs: int, outputs: int) -> Taps:
    """The mean of each band."""
    cells, stops = bands(inputs, outputs)
    inside = cells < stops
    return Taps.of(inputs, cells, inside / inside.sum(axis=1, keepdims=True))
