"""From a formula and the strides of its arrays to calls of a generated routine."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..types import Shape
from .buffers import Buffer
from .plan import Task
from .routines import nest as routines
from .routines.functions import SLOW
from .routines.nest import FORWARD, STRIDED, Body, Nest
from .routines.vectors import LANES

# How much one vector of registers adds up before it goes to memory. Short runs keep the rounding error small,
# and a few rows at a time are read almost in order.
BLOCK_OF_ROWS, BLOCK_ALONG_A_ROW = 32, 2048
_WIDEST = 16  # lanes: a cache line of float32


class Axis(NamedTuple):
    size: int
    is_reduced: bool
    strides: Shape  # one for each array


class Space(NamedTuple):
    """The entries that a loop visits."""

    order: Shape  # of the axes, the slowest first
    reduced: Shape = ()
    accumulates: bool = False  # whether the targets of reductions already hold partial results
    shares_reduced: bool = False  # whether each task has targets of its own, so that tasks may share a reduced axis


def emit(task: Task, body: Body, constants: bytes, space: Space, shape: Shape, buffers: Sequence[Buffer]) -> None:
    """This task's share of the loop. `buffers` are the body's sources and then its targets; they are broadcast."""
    strides = tuple(x.broadcast_to(shape).strides for x in buffers)
    for routine, table, offsets in _calls(body, constants, space, shape, strides, task.share):
        task.call(routine, table, *(x.view((), (), offset) for x, offset in zip(buffers, offsets)))


def merged_axes(space: Space, shape: Shape, strides: tuple[Shape, ...]) -> list[Axis]:
    """The axes in order, with neighbours made one wherever every array allows it."""
    axes: list[Axis] = []
    for number in space.order:
        axis = Axis(shape[number], number in space.reduced, tuple(each[number] for each in strides))
        if axis.size == 1:
            continue
        if axes and axes[-1][1:] == (axis.is_reduced, tuple(axis.size * stride for stride in axis.strides)):
            axis = axis._replace(size=axis.size * axes.pop().size)
        axes.append(axis)
    return axes or [Axis(1, False, (0,) * len(strides))]


def _shared(axes: list[Axis], space: Space, share: tuple[int, int]) -> tuple[int, slice]:
    """The axis that the tasks divide, and this task's stretch of it."""
    index, tasks = share
    units = [axis.size if space.shares_reduced or not axis.is_reduced else 1 for axis in axes]
    units[-1] = -(-units[-1] // _WIDEST)
    even = [number for number, count in enumerate(units) if count >= 8 * tasks or count % tasks == 0]
    number = even[0] if even else units.index(max(units))
    unit = -(-axes[number].size // units[number]) if units[number] == 1 or number < len(axes) - 1 else _WIDEST
    start, stop = (min(axes[number].size, -(-units[number] * n // tasks) * unit) for n in (index, index + 1))
    return number, slice(start, stop)


@lru_cache(4096)
def _calls(
    body: Body, constants: bytes, space: Space, shape: Shape, strides: tuple[Shape, ...], share: tuple[int, int]
) -> list[tuple[int, Buffer, list[int]]]:
    """For each call the routine, its table, and where each array begins."""
    axes = merged_axes(space, shape, strides)
    number, part = _shared(axes, space, share)
    if part.start == part.stop:
        return []
    offsets = [part.start * stride for stride in axes[number].strides]
    axes[number] = axes[number]._replace(size=part.stop - part.start)
    reduced = [number for number, axis in enumerate(axes) if axis.is_reduced]
    if not (space.accumulates and reduced):
        return [(*_routine(body, constants, axes, reduced, space.accumulates), offsets)]
    # The innermost reduced axis goes in blocks, and a second call takes what is left over.
    # A short row is reduced together with a block of other rows.
    whole = [reduced.pop() + 1] if len(reduced) > 1 and axes[-1].is_reduced and axes[-1].size <= 256 else []
    last, calls = reduced[-1], []
    axis, block = axes[last], BLOCK_ALONG_A_ROW if last == len(axes) - 1 else BLOCK_OF_ROWS
    blocks, rest = divmod(axis.size, block)
    for count, size, start in (blocks, block, 0), (1, rest, blocks * block):
        if count and size:
            outer = Axis(count, True, tuple(block * stride for stride in axis.strides))
            cut = [*axes[:last], outer, axis._replace(size=size), *axes[last + 1 :]]
            moved = [offset + start * stride for offset, stride in zip(offsets, axis.strides)]
            calls.append((*_routine(body, constants, cut, [last + 1, *whole], True), moved))
    return calls


def _routine(body: Body, constants: bytes, axes: list[Axis], inner: list[int], accumulates: bool) -> tuple[int, Buffer]:
    """The routine and its table. The `inner` axes are reduced in registers, so they become the innermost loops."""
    vector_axis, length = len(axes) - 1, axes[-1].size
    # Several registers at once hide the wait for each result, where the row is long enough to waste little.
    lanes = _WIDEST if length % _WIDEST == 0 or length > 4 * _WIDEST else min(LANES, 1 << length.bit_length() - 1)
    is_slow = any(step.function in SLOW for step in body.steps)  # such a formula has long chains of waits
    if is_slow and (length % (2 * _WIDEST) == 0 or length > 16 * _WIDEST):
        lanes = 2 * _WIDEST
    # A result that is simply written again does no harm.
    masks = length % lanes > 0 and (accumulates or vector_axis in inner)
    order = [number for number in range(len(axes)) if number not in inner]
    if vector_axis in order and length == lanes:  # a loop of one turn costs least on the outside
        order.insert(0, order.pop())
    order += inner
    loops = [axes[number] for number in order]
    sources = len(body.sources)
    by_array = list(zip(*(axis.strides for axis in loops)))
    levels = [max((level for level, stride in enumerate(each, 1) if stride), default=0) for each in by_array[:sources]]
    directions = [stride if abs(stride) <= 1 else STRIDED for stride in axes[-1].strides]
    directions[sources:] = [direction or FORWARD for direction in directions[sources:]]
    vector_level, reduced_from = order.index(vector_axis), len(order) - len(inner)
    nest = Nest(len(order), lanes, vector_level, reduced_from, accumulates, masks, tuple(levels), tuple(directions))
    dtypes = [*body.sources, *(target.dtype for target in body.targets)]
    table = [axis.size for axis in loops]
    table += [stride * dtype.itemsize for each, dtype in zip(by_array, dtypes) for stride in each]
    return routines.address(body, nest), Buffer.holding(table + np.frombuffer(constants, np.int64).tolist(), np.int64)


def packed(constants: Sequence[np.ndarray]) -> bytes:
    """Numbers as they lie in a routine's table."""
    return b"".join(number.tobytes().ljust(8, b"\0") for number in constants)
