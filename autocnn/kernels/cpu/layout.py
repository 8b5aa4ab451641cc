"""Copies: into another order in memory, or with a border."""

from collections.abc import Sequence
from itertools import product

from ..geometry import Window
from ..types import Shape
from .buffers import CHANNELS_LAST, FLOAT32, Buffer
from .nests import Axis, Space, emit, merged_axes
from .plan import Plan, Task
from .routines import copying
from .routines.nest import Body, Target
from .routines.vectors import LANES

ZERO = Buffer.holding(0.0)
_LEAST_TURNED = 8  # along either axis of a transposition; a thinner tile is quicker entry by entry


def emit_copy(task: Task, target: Buffer, source: Buffer) -> None:
    """This task's share of target[...] = source."""
    order = tuple(sorted(range(target.ndim), key=lambda axis: -abs(target.strides[axis])))
    *outer, inner = merged_axes(Space(order), target.shape, (target.strides, source.strides))
    across = [axis for axis in outer if axis.strides[1] == 1 and axis.size >= _LEAST_TURNED]
    if source.dtype == FLOAT32 and across and inner.size >= _LEAST_TURNED and inner.strides[0] == 1 < inner.strides[1]:
        outer.remove(across[0])
        _emit_transpose(task, target, source, [*outer, across[0], inner])
    else:
        body = Body((source.dtype,), (), (), (Target(0, target.dtype),))
        emit(task, body, b"", Space(order), target.shape, (source, target))


def _emit_transpose(task: Task, target: Buffer, source: Buffer, axes: list[Axis]) -> None:
    """The target is contiguous along the last axis and the source along the one before, so whole tiles are turned."""
    axes = [Axis(1, False, (0, 0)), *axes] if len(axes) < 3 else axes
    sizes, tos, ats = map(list, zip(*((axis.size, *axis.strides) for axis in axes)))
    axis = next((a for a, size in enumerate(sizes) if size >= 8 * task.share[1]), sizes.index(max(sizes)))
    part = task.part(sizes[axis], LANES if axis >= len(sizes) - 2 and sizes[axis] >= 4 * LANES else 1)
    sizes[axis] = part.stop - part.start
    target, source = target.view(sizes, tos, part.start * tos[axis]), source.view(sizes, ats, part.start * ats[axis])
    for outer in product(*map(range, sizes[:-3])):
        task.call(copying.transpose(), target[outer], source[outer], *sizes[-3:], *tos[-3:], *ats[-3:])


def samples_first(*buffers: Buffer) -> Sequence[Buffer]:
    """These buffers if the first has its samples one after another, so that a step can take a few at a time."""
    first = buffers[0]
    return buffers if first.ndim > 1 and (first.order[0] == 0 or len(first) == 1) else ()


def assign(plan: Plan, target: Buffer, source: Buffer, by_sample: bool = True) -> None:
    source = source.broadcast_to(target.shape)
    sliced = samples_first(target, source) if by_sample else ()

    @plan.job(target.size / 6, () if sliced else (source,), (target,), sliced)
    def _(task: Task, target: Buffer = target, source: Buffer = source) -> None:
        emit_copy(task, target, source)


def copied(plan: Plan, x: Buffer, order: Sequence[int] | None, by_sample: bool = True) -> Buffer:
    y = Buffer.new(x.shape, order, x.dtype)
    assign(plan, y, x, by_sample)
    return y


def dense(plan: Plan, x: Buffer, order: Shape | None = None, by_sample: bool = True) -> Buffer:
    """`x` with its axes in this order in memory, copied only if it must be."""
    if x.is_dense(order):
        return x.view(x.shape, Buffer.new(x.shape, order).strides)
    key = x.memory, x.offset, x.shape, x.strides, order
    if key not in plan.made:
        plan.made[key] = copied(plan, x, order, by_sample)
    return plan.made[key]


def channels_last(plan: Plan, x: Buffer) -> Buffer:
    return dense(plan, x, CHANNELS_LAST)


def padded(plan: Plan, x: Buffer, window: Window, order: Shape) -> Buffer:
    """`x` with the zeros around it that the windows reach."""
    if window.padded == window.input:
        return dense(plan, x, order)
    key = x.memory, x.offset, x.shape, x.strides, order, window.padded, window.padding
    if key not in plan.made:
        y = plan.made[key] = Buffer.new(x.shape[:2] + window.padded, order)
        (top, left), (rows, columns) = window.padding, window.input

        @plan.job(y.size / 6, (), (y,), (y, x))
        def _(task: Task, y: Buffer, x: Buffer) -> None:
            middle = y[:, :, top : top + rows]
            for border in y[:, :, :top], y[:, :, top + rows :], middle[..., :left], middle[..., left + columns :]:
                if border.size:
                    emit_copy(task, border, ZERO.broadcast_to(border.shape))
            emit_copy(task, y[window.interior], x)

    return plan.made[key]


def windows(x: Buffer, window: Window) -> Buffer:
    """Padded maps as a view of (N, C, output rows, output columns, window rows, window columns)."""
    steps = [step * stride for steps in (window.stride, window.dilation) for step, stride in zip(steps, x.strides[2:])]
    return x.view(x.shape[:2] + window.output + window.size, (*x.strides[:2], *steps))
