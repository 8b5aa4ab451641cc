"""Strided and large kernels brought within reach of Winograd's method.

The kernel is cut into small square pieces: for a stride its interleaved phases, and else its quarters. The maps
that each piece reads are stacked as further channels, which leaves one small convolution at stride 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from ..geometry import Window, ceil_div
from . import winograd
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import ZERO, assign, emit_copy
from .plan import Plan, Task


@dataclass(frozen=True, slots=True)
class Stacking:
    window: Window
    pieces: int  # along each axis
    size: int  # of each piece
    gap: int  # from one piece's first tap to the next's

    @property
    def small(self) -> Window:
        rows, columns = self.window.output
        extent = rows + self.size - 1, columns + self.size - 1
        return Window((self.size, self.size), (1, 1), (0, 0), (1, 1), extent, self.window.output)

    def _slices(self, axis: int, kernel: bool) -> Iterator[tuple[slice, slice]]:
        """For each piece along an axis: the stacked entries that lie inside the original, and where they lie there."""
        window, stride = self.window, self.window.stride[axis]
        stacked, extent = (self.size, window.size[axis]) if kernel else (self.small.input[axis], window.input[axis])
        for piece in range(self.pieces):
            first = piece * self.gap - (0 if kernel else window.padding[axis])
            start = max(0, ceil_div(-first, stride))
            stop = max(start, min(stacked, ceil_div(extent - first, stride)))
            yield slice(start, stop), slice(first + start * stride, first + stop * stride, stride)

    def places(self, channels: int, kernel: bool) -> Iterator[tuple[Any, Any]]:
        """For each piece, an index into the stacked kernel or maps and the matching one into the original."""
        for number, (rows, columns) in enumerate(product(self._slices(0, kernel), self._slices(1, kernel))):
            group = slice(number * channels, (number + 1) * channels)
            yield (slice(None), group, rows[0], columns[0]), (..., rows[1], columns[1])

    def stack(self, plan: Plan, x: Buffer, kernel: bool) -> Buffer:
        extent, order = (self.small.size, KERNEL_ORDER) if kernel else (self.small.input, CHANNELS_LAST)
        stacked = Buffer.new((len(x), x.shape[1] * self.pieces**2, *extent), order)
        self._copy(plan, stacked, x, list(self.places(x.shape[1], kernel)), kernel)
        return stacked

    def unstack(self, plan: Plan, stacked: Buffer, kernel: bool) -> Buffer:
        """Maps can be unstacked only if their pieces are phases, since quarters overlap."""
        extent, order = (self.window.size, KERNEL_ORDER) if kernel else (self.window.input, CHANNELS_LAST)
        x = Buffer.new((len(stacked), stacked.shape[1] // self.pieces**2, *extent), order)
        self._copy(plan, x, stacked, [place[::-1] for place in self.places(x.shape[1], kernel)], kernel)
        return x

    @staticmethod
    def _copy(plan: Plan, target: Buffer, source: Buffer, places: list[Any], kernel: bool) -> None:
        if sum(target[to].size for to, _ in places) < target.size:
            assign(plan, target, ZERO, not kernel)
        reads, by_sample = ([source], []) if kernel else ([], [target, source])

        @plan.job(target.size / 4, reads, (target,), by_sample)
        def _(task: Task, target: Buffer = target, source: Buffer = source) -> None:
            for to, at in places:
                if target[to].size:
                    emit_copy(task, target[to], source[at])


def stacking(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> Stacking | None:
    """How to stack this convolution, if that pays. At stride 1 the input's gradient stacks the reversed window."""
    (size, columns), (stride, across) = window.size, window.stride
    if (size, stride, window.dilation) != (columns, across, (1, 1)) or size <= (5 if stride == 1 else stride):
        return None
    worth = winograd.worth(window, samples, outputs, inputs, backward)
    if backward and stride == 1:
        window, outputs, inputs, backward = window.reversed, inputs, outputs, False
    pieces = max(stride, 2)
    small = ceil_div(size, pieces)
    cut = Stacking(window, pieces, small, small if stride == 1 else 1)
    copying = pieces**2 * (samples * prod(cut.small.input) * max(inputs / 2, 6) + 2 * outputs * inputs * small**2)
    fast = winograd.cost(cut.small, samples, outputs, inputs * pieces**2, backward)
    return cut if 1.1 * fast + copying < worth else None
