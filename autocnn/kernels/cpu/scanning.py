"""Cumulative sums."""

from math import prod

from .. import reference
from .buffers import Buffer, common_order
from .layout import dense
from .plan import Plan, Task
from .registry import implements
from .routines import scanning
from .routines.vectors import LANES


@implements(reference.cumulative_sum, lambda axis, x: -x.ndim <= axis < x.ndim)
def cumulative_sum(plan: Plan, axis: int, x: Buffer) -> Buffer:
    """In memory, the array is blocks of rows, and the sums run down the rows."""
    order = common_order(x.ndim, [x])
    x, y = dense(plan, x, order), Buffer.new(x.shape, order)
    rows, width = x.shape[axis], prod(x.shape[later] for later in order[order.index(axis % x.ndim) + 1 :])
    count = x.size // (rows * width)

    @plan.job(x.size * 3 / min(width, 8), (x,), (y,))
    def _(task: Task) -> None:
        if count >= task.share[1]:
            blocks, columns = task.part(count), slice(0, width)
        else:
            blocks, columns = slice(0, count), task.part(width, LANES)
        starts = (t.view((), (), blocks.start * rows * width + columns.start) for t in (y, x))
        task.call(
            scanning.cumulative_sum(), *starts, blocks.stop - blocks.start, rows, width, columns.stop - columns.start
        )

    return y
