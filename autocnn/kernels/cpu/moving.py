"""The kernels that move values without changing them: views, reshaping, joining, padding and picking."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from .. import reference
from ..reference.rearranging import Run, Runs, rearranged
from ..strides import reshaped_strides
from ..types import FLOAT32, Shape
from .buffers import Buffer, common_order
from .layout import ZERO, assign, dense, emit_copy, samples_first
from .nests import Space, emit
from .plan import Plan, Task
from .program import FAILURE
from .registry import implements
from .routines import copying
from .routines.nest import Body, Target
from .routines.vectors import LANES

implements(reference.transpose, any_dtype=True)(lambda plan, axes, x: x.transpose(axes))
implements(reference.broadcast_to, any_dtype=True)(lambda plan, shape, x: x.broadcast_to(shape))
implements(reference.sliced, any_dtype=True)(lambda plan, key, x: x[key])


@implements(reference.reshape, any_dtype=True)
def reshape(plan: Plan, shape: Shape, x: Buffer) -> Buffer:
    """A view where that is possible. A copy keeps the source's layout as far as it can, such as channels-last."""
    if reshaped_strides(x.shape, x.strides, shape) is None:
        ends = {prod(shape[:axis]) for axis in range(len(shape))}
        runs: list[list[int]] = []  # the axes that the new shape joins must be neighbours in memory
        for axis in range(x.ndim):
            if prod(x.shape[:axis]) in ends:
                runs.append([])
            runs[-1].append(axis)
        steps = x.steps
        runs.sort(key=lambda run: -min(steps[axis] for axis in run))  # a run goes where its fastest axis was
        x = dense(plan, x, tuple(axis for run in runs for axis in run))
    return x.view(shape, reshaped_strides(x.shape, x.strides, shape) or ())


def _assemble(plan: Plan, y: Buffer, pieces: list[tuple[Buffer, Buffer]]) -> Buffer:
    """Fill `y` from pairs of a place in it and what goes there. The places do not overlap."""
    pieces = [(place, source.broadcast_to(place.shape)) for place, source in pieces if place.size]
    buffers = [x for piece in pieces for x in piece]
    spans_samples = all(
        x.ndim == y.ndim and x.shape[:1] == y.shape[:1] and x.strides[:1] == y.strides[:1] for x, _ in pieces
    )
    sliced = buffers if spans_samples and samples_first(y) else ()

    @plan.job(y.size / 6, () if sliced else buffers[1::2], (y,), sliced)
    def _(task: Task, *samples: Buffer) -> None:
        given = samples or buffers
        for place, source in zip(given[::2], given[1::2]):
            emit_copy(task, place, source)

    return y


@implements(reference.concatenate, lambda axis, *parts: len({x.dtype for x in parts}) == 1, any_dtype=True)
def concatenate(plan: Plan, axis: int, *parts: Buffer) -> Buffer:
    shape, axis = list(parts[0].shape), axis % parts[0].ndim
    shape[axis] = sum(x.shape[axis] for x in parts)
    y = Buffer.new(shape, common_order(len(shape), parts), parts[0].dtype)
    pieces, start = [], 0
    for x in parts:
        pieces.append((y[(slice(None),) * axis + (slice(start, start + x.shape[axis]),)], x))
        start += x.shape[axis]
    return _assemble(plan, y, pieces)


@implements(reference.pad, lambda widths, value, x: all(min(pair) >= 0 for pair in widths))
def pad(plan: Plan, widths: tuple[tuple[int, int], ...], value: float, x: Buffer) -> Buffer:
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths)]
    inside = y = Buffer.new(shape, common_order(x.ndim, [x]))
    pieces: list[tuple[Buffer, Buffer]] = []
    fill = Buffer.holding(value)
    for axis in y.order:
        start, others = widths[axis][0], (slice(None),) * axis
        stop = start + x.shape[axis]
        pieces += (inside[*others, :start], fill), (inside[*others, stop:], fill)
        inside = inside[*others, start:stop]
    return _assemble(plan, y, [*pieces, (inside, x)])


@implements(reference.embed, lambda key, shape, x: x.shape == np.broadcast_to(0, shape)[key].shape)
def embed(plan: Plan, key: Any, shape: Shape, x: Buffer) -> Buffer:
    y = Buffer.new(shape, common_order(x.ndim, [x]) if x.ndim == len(shape) else None)
    assign(plan, y, ZERO)
    return _assemble(plan, y, [(y[key], x)])


@implements(reference.overwrite, lambda key, x, values: values.shape in ((), np.broadcast_to(0, x.shape)[key].shape))
def overwrite(plan: Plan, key: Any, x: Buffer, values: Buffer) -> Buffer:
    y = Buffer.new(x.shape, common_order(x.ndim, [x]))
    assign(plan, y, x)
    return _assemble(plan, y, [(y[key], values)])


def _few_pieces(runs: Runs, *_: object) -> bool:
    return prod(len(each) for each in runs if each) <= 128


def _pieces(runs: Runs, rearranged: Buffer, original: Buffer) -> Iterator[tuple[Buffer, Buffer]]:
    """Each block of the rearranged array, with the view of the original that it is a copy of."""
    axes = []
    for each, size in zip(runs, original.shape):
        each = each or (Run(0, 1, size),)
        axes.append(zip(each, accumulate((run.length for run in each), initial=0)))
    for block in product(*axes):
        place = rearranged[tuple(slice(at, at + run.length) for run, at in block)]
        strides = [run.step * stride for (run, _), stride in zip(block, original.strides)]
        start = sum(run.start * stride for (run, _), stride in zip(block, original.strides))
        yield place, original.view(place.shape, strides, start)


@implements(reference.rearrange, _few_pieces)
def rearrange(plan: Plan, runs: Runs, x: Buffer) -> Buffer:
    y = Buffer.new(rearranged(runs, x).shape, common_order(x.ndim, [x]))  # type: ignore[arg-type]
    return _assemble(plan, y, list(_pieces(runs, y, x)))


@implements(reference.rearrange_back, _few_pieces)
def rearrange_back(plan: Plan, runs: Runs, shape: Shape, dy: Buffer) -> Buffer:
    order = common_order(dy.ndim, [dy])
    dx, adding = Buffer.new(shape, order), Body((FLOAT32,), (), (), (Target(0, FLOAT32, np.add),))
    if all(map(_takes_each_once, runs, shape)):
        return _assemble(plan, dx, [(place, piece) for piece, place in _pieces(runs, dy, dx)])
    untouched = [axis for axis in order if not runs[axis] and shape[axis] > 1]
    by_sample = () if runs[0] else samples_first(dx, dy)

    @plan.job(dy.size / 5, () if by_sample else (dy,), (dx,), by_sample)
    def _(task: Task, dx: Buffer = dx, dy: Buffer = dy) -> None:
        # Several pieces may add to one entry, so tasks divide an axis along which nothing moves.
        if untouched:
            key = (slice(None),) * untouched[0] + (task.part(dx.shape[untouched[0]]),)
            dx, dy = dx[key], dy[key]
        if not dx.size or not (untouched or task.share[0] == 0):
            return
        alone = replace(task, share=(0, 1))
        pieces = sorted(_pieces(runs, dy, dx), key=lambda piece: -piece[0].size)
        largest, place = pieces[0]
        if largest.shape == dx.shape and _repeated_axes(place) == ():
            emit_copy(alone, place, pieces.pop(0)[0])
        else:
            emit_copy(alone, dx, ZERO.broadcast_to(dx.shape))
        for piece, place in pieces:
            emit(alone, adding, b"", Space(order, _repeated_axes(place), accumulates=True), piece.shape, (piece, place))

    return dx


def _takes_each_once(runs: tuple[Run, ...] | None, size: int) -> bool:
    ends = 0
    for run in sorted(runs or [Run(0, 1, size)]):
        if (run.start, run.step) != (ends, 1):
            return False
        ends += run.length
    return ends == size


def _repeated_axes(x: Buffer) -> Shape:
    return tuple(axis for axis in range(x.ndim) if x.shape[axis] > 1 and not x.strides[axis])


def _pick(plan: Plan, adds: bool, axis: int, size: int, x: Buffer, positions: Buffer) -> Buffer:
    """In memory, each array is blocks of rows, and the positions count rows."""
    order = common_order(x.ndim, [x])
    x, positions = dense(plan, x, order), dense(plan, positions)
    y = Buffer.new((*x.shape[:axis], size, *x.shape[axis + 1 :]), order)
    width = y.strides[axis]

    by_sample = (y, x) if axis != 0 and order[0] == 0 else ()

    @plan.job((x.size + y.size) / min(width, 8), (positions, None if by_sample else x), (y,), by_sample)
    def _(task: Task, y: Buffer = y, x: Buffer = x) -> None:
        blocks, columns = slice(0, y.size // (size * width)), slice(0, width)
        if blocks.stop >= task.share[1]:
            blocks = task.part(blocks.stop)
        else:
            columns = task.part(width, LANES)
        starts = (t.view((), (), blocks.start * t.shape[axis] * width + columns.start) for t in (y, x))
        counts = blocks.stop - blocks.start, size, x.shape[axis], width, columns.stop - columns.start
        task.call(copying.pick(adds, width == 1), *starts, positions, *counts, FAILURE)

    return y


@implements(reference.take, lambda axis, x, positions: x.dtype == FLOAT32, any_dtype=True)
def take(plan: Plan, axis: int, x: Buffer, positions: Buffer) -> Buffer:
    return _pick(plan, False, axis, len(positions), x, positions)


@implements(reference.take_add, lambda axis, size, x, positions: x.dtype == FLOAT32, any_dtype=True)
def take_add(plan: Plan, axis: int, size: int, x: Buffer, positions: Buffer) -> Buffer:
    return _pick(plan, True, axis, size, x, positions)
