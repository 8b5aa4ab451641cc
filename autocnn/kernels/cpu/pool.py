"""Max pooling."""

from math import prod

import numpy as np

from .. import reference
from ..geometry import Window
from .buffers import CHANNELS_LAST, FLOAT32, Buffer, Unsupported
from .layout import ZERO, assign, channels_last
from .plan import Plan, Task
from .registry import implements
from .routines import pooling
from .routines.vectors import LANES


def _takes(window: Window, maps: Buffer, *winners: Buffer) -> bool:
    fits_a_byte = prod(window.size) <= 256  # as a winner must
    return maps.dtype == FLOAT32 and fits_a_byte and window.dilation == (1, 1)


def _variant(window: Window, channels: int) -> tuple[int, int, bool, bool]:
    return *window.size, window.padded != window.input, channels % LANES > 0


@implements(reference.max_pool, _takes)
def max_pool(plan: Plan, window: Window, x: Buffer) -> tuple[Buffer, Buffer]:
    variant, x, geometry = _variant(window, x.shape[1]), channels_last(plan, x), Buffer.holding(window, np.int64)
    y, winners = (Buffer.new(x.shape[:2] + window.output, CHANNELS_LAST, dtype) for dtype in (x.dtype, np.uint8))

    @plan.job(y.size * prod(window.size) / 5, (), (y, winners), (x, y, winners))
    def _(task: Task, x: Buffer, y: Buffer, winners: Buffer) -> None:
        rows = task.part(len(x) * window.output[0])
        task.call(pooling.max_pool(*variant), x, y, winners, geometry, x.shape[1], rows.start, rows.stop)

    return y, winners


@implements(reference.max_pool_scatter, _takes, any_dtype=True)
def max_pool_scatter(plan: Plan, window: Window, dy: Buffer, winners: Buffer) -> Buffer:
    variant, dy, geometry = _variant(window, dy.shape[1]), channels_last(plan, dy), Buffer.holding(window, np.int64)
    if not winners.is_dense(CHANNELS_LAST):
        raise Unsupported
    dx = Buffer.new(dy.shape[:2] + window.input, CHANNELS_LAST)
    overlapping = any(size > step and count > 1 for size, step, count in zip(window.size, window.stride, window.output))
    if not window.tiles_input:
        assign(plan, dx, ZERO)

    @plan.job(dy.size * prod(window.size) / 5, (), (dx,), (dx, dy, winners))
    def _(task: Task, dx: Buffer, dy: Buffer, winners: Buffer) -> None:
        rows = task.part(len(dx) * window.output[0], window.output[0] if overlapping else 1)
        routine = pooling.max_pool_scatter(*variant, overlapping)
        task.call(routine, dx, dy, winners, geometry, dx.shape[1], rows.start, rows.stop)

    return dx
