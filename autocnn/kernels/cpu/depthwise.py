"""Depthwise convolution with a small undilated kernel, which also serves most mean pools."""

from math import prod

import numpy as np

from ..geometry import Window, ceil_div
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import channels_last, dense
from .partials import Partials
from .plan import Plan, Task
from .routines import depthwise as routines
from .routines.vectors import LANES, REGISTERS


def takes(window: Window) -> bool:
    return window.dilation == (1, 1) and window.stride[1] <= 2 and window.stride[1] <= window.size[1] <= 7


def _work(window: Window, maps: Buffer) -> float:
    return len(maps) * ceil_div(maps.shape[1], LANES) * (prod(window.output) * prod(window.size) + 3 * prod(window.input))


def slide(plan: Plan, window: Window, source: Buffer, w: Buffer, bias: Buffer | None, backward: bool) -> Buffer:
    """The convolution of `source`, or with `backward` the input's gradient for the output's."""
    source, w, channels = channels_last(plan, source), dense(plan, w, KERNEL_ORDER, False), len(w)
    target = Buffer.new((len(source), channels, *(window.input if backward else window.output)), CHANNELS_LAST)
    geometry, bias = Buffer.holding(window, np.int64), Buffer.holding(np.zeros(channels)) if bias is None else bias
    tiles = (8, 14) if REGISTERS == 32 else (8,)  # of pixels in a row
    tile = min(tiles, key=lambda size: ceil_div(target.shape[3], size) * (size + 3))
    variant = backward, window.size[1], window.stride[1], tile, channels % LANES > 0

    @plan.job(_work(window, source), (w, bias), (target,), (target, source))
    def _(task: Task, target: Buffer, source: Buffer) -> None:
        rows = task.part(len(target) * target.shape[2])
        task.call(routines.depthwise(*variant), target, source, w, bias, geometry, channels, rows.start, rows.stop)

    return target


def weight_grad(plan: Plan, window: Window, x: Buffer, dy: Buffer) -> Buffer:
    channels, geometry = x.shape[1], Buffer.holding(window, np.int64)
    dw = Buffer.new((channels, 1, *window.size), KERNEL_ORDER)
    partials, vectors = Partials(dw, plan.threads), 2 if channels > LANES else 1

    @plan.job(_work(window, x), (), (dw,), (channels_last(plan, x), dy))
    def job(task: Task, x: Buffer, dy: Buffer) -> None:
        rows = task.part(len(dy) * dy.shape[2])
        routine = routines.depthwise_weight_grad(window.size[1], vectors, channels % (vectors * LANES) > 0)
        task.call(routine, partials[task.index], not task.first, x, dy, geometry, channels, rows.start, rows.stop)

    partials.add_up(plan, lambda: job.tasks)
    return dw
