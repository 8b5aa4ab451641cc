"""Winograd's tiles: where they lie in the maps, and the calls that take cells to points and back."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..geometry import Pair, Window, ceil_div
from ..types import Shape
from .buffers import Buffer
from .layout import emit_copy
from .plan import CACHE, Task, round_up
from .routines import winograd as routines
from .routines.vectors import LANES
from .routines.winograd import COLLECT, EVALUATE, EXPAND, FIELDS, SPREAD


class Tiling(NamedTuple):
    """A convolution at stride 1, cut into square tiles of 5 or 6 input cells a side."""

    window: Window
    side: int

    @property
    def points(self) -> int:
        return self.side**2

    @property
    def output_side(self) -> int:
        return self.side + 1 - self.window.size[0]

    @property
    def per_sample(self) -> int:
        return len(_corners(self, 0)) * len(_corners(self, 1))

    def new_points(self, rows: int, channels: int) -> Buffer:
        """Room for a matrix at each point."""
        strides = _spaced(rows, channels)
        return Buffer.new((self.points * strides[0],)).view((self.points, rows, channels), strides)

    def scratch(self, task: Task, name: str, capacity: Pair, rows: int, channels: int) -> Buffer:
        """The same for one turn of a task. All that have the same name and capacity share their memory."""
        memory = task.scratch(name, self.points * (_spaced(*capacity)[0] + LANES))
        return memory.view((self.points, rows, channels), _spaced(rows, channels))

    def transform(
        self, task: Task, kind: int, maps: Buffer, tiles: slice, points: Buffer, extra: Buffer | None = None
    ) -> None:
        """`extra` marks the samples to skip on the way to the points, and is the bias on the way back."""
        size, shift = (self.side, self.window.padding) if kind in (EXPAND, SPREAD) else (self.output_side, (0, 0))
        table = _table(self, shift, (len(maps), *maps.shape[2:]), maps.strides)[tiles]
        strides = [gap * stride for gap, stride in zip(self.window.dilation, maps.strides[2:])]
        arguments = maps, *strides, table, len(table), maps.shape[1], points, *points.strides[:2], extra
        if kind in (COLLECT, SPREAD):
            task.call(routines.to_cells(kind, size, self.side), *arguments)
        else:
            cold = len(maps) * maps.strides[0] * 4 > CACHE  # smaller maps have been fetched by the sweep
            task.call(routines.to_points(kind, size, self.side, False), *arguments, cold)

    def transform_kernels(self, task: Task, w: Buffer, points: Buffer) -> None:
        near = _near(task, w)
        if near is not w:
            emit_copy(replace(task, share=(0, 1)), near, w)
        outputs, inputs, size, _ = w.shape
        table, shape = _kernel_table(inputs, near.strides[1]), (inputs, outputs)
        routine = routines.to_points(EVALUATE, size, self.side, True)
        task.call(routine, near, *near.strides[2:], table, *shape, points, *points.strides[:2], None, False)

    def collect_kernels(self, task: Task, dw: Buffer, points: Buffer, add: bool) -> None:
        near = dw if add else _near(task, dw)
        outputs, inputs, size, _ = dw.shape
        routine, strides = routines.to_kernels(size, self.side), (*near.strides[2:], near.strides[1])
        task.call(routine, near, *strides, inputs, outputs, points, *points.strides[:2], add)
        if near is not dw:
            emit_copy(replace(task, share=(0, 1)), dw, near)


def copies_kernels(w: Buffer) -> bool:
    """Large kernels go through a copy of each block, since in place their taps would compete for one set of the cache.

    So they may come in any layout.
    """
    return w.memory.size > 2 * CACHE


def _near(task: Task, w: Buffer) -> Buffer:
    """Room for a block of kernels, if they are copied."""
    if not copies_kernels(w):
        return w
    outputs, inputs, rows, columns = w.shape
    taps = task.scratch("taps", rows, columns, round_up(inputs * outputs, 32) + 16)
    return taps.view(w.shape, (1, outputs, *taps.strides[:2]))


def _spaced(rows: int, channels: int) -> Shape:
    """The strides of matrices at the points. An odd number of vectors apart, they lie in different cache sets."""
    vectors = ceil_div(channels, LANES)
    return (rows * vectors | 1) * LANES, vectors * LANES, 1


@lru_cache(512)
def _corners(tiling: Tiling, axis: int) -> np.ndarray:
    """Where each tile's outputs begin. A dilated convolution is several plain ones, interleaved."""
    gap, outputs = tiling.window.dilation[axis], np.arange(tiling.window.output[axis])
    return outputs[outputs // gap % tiling.output_side == 0]


@lru_cache(128)
def _table(tiling: Tiling, shift: Pair, shape: Shape, strides: Shape) -> Buffer:
    """The table of tiles that routines/winograd.py describes, for maps of (samples, rows, columns)."""
    starts = [_corners(tiling, axis) - shift[axis] for axis in (0, 1)]
    cells = [start[:, None] + gap * np.arange(6) for start, gap in zip(starts, tiling.window.dilation)]
    inside = [(at >= 0) & (at < extent) for at, extent in zip(cells, shape[1:])]
    bits = np.outer(inside[0] @ (1 << 6 * np.arange(6)), inside[1] @ (1 << np.arange(6)))
    samples = np.arange(shape[0])[:, None, None]
    offsets = samples * strides[0] + np.add.outer(starts[0] * strides[2], starts[1] * strides[3])
    table = np.stack(np.broadcast_arrays(offsets, bits, samples), -1).reshape(-1, FIELDS)
    return Buffer.holding(np.pad(table, ((0, 1), (0, 0))), np.int64)


@lru_cache(128)
def _kernel_table(count: int, stride: int) -> Buffer:
    return Buffer.holding([(n * stride, 0, 0) for n in range(count)], np.int64)
