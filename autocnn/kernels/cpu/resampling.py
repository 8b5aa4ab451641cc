"""Resampling along one axis. The axes that lie after it in memory are copied or mixed as whole rows."""

from math import prod

import numpy as np

from .. import reference
from ..taps import Taps
from .buffers import Buffer, channels_last_order
from .layout import dense, samples_first
from .plan import Plan, Task
from .registry import implements
from .routines import resampling


@implements(reference.resample)
def resample(plan: Plan, axis: int, taps: Taps, x: Buffer) -> Buffer:
    order = x.order
    if order[-1] == axis != 1 and x.ndim > 2 and x.shape[1] > 1:  # rows of one entry would leave the vectors empty
        order = channels_last_order(x.ndim)
    x = dense(plan, x, order)
    y = Buffer.new((*x.shape[:axis], taps.outputs, *x.shape[axis + 1 :]), order)
    columns = prod(x.shape[later] for later in order[order.index(axis) + 1 :])
    sources, weights = Buffer.holding(taps.sources, np.int64), Buffer.holding(taps.weights)
    sizes = taps.sources.shape[1], taps.inputs, taps.outputs, columns

    by_sample = samples_first(y, x) if axis else ()

    @plan.job(y.size * taps.sources.shape[1] / 5, () if by_sample else (x,), (y,), by_sample)
    def _(task: Task, y: Buffer = y, x: Buffer = x) -> None:
        rows = task.part(y.size // columns)
        task.call(resampling.resample(), y, x, sources, weights, *sizes, rows.start, rows.stop)

    return y
