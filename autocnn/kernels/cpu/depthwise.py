"""Depthwise convolution with a small undilated kernel. It also serves narrow groups, and most mean pools."""

from math import prod

import numpy as np

from ..geometry import Window, ceil_div
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import channels_last, dense
from .partials import Partials
from .plan import Plan, Task
from .routines import depthwise as routines
from .routines.vectors import LANES, REGISTERS


def slides(window: Window) -> bool:
    columns, across = window.size[1], window.stride[1]
    return window.dilation == (1, 1) and across <= 2 and across <= columns <= 7


def takes(window: Window, groups: int, inputs: int, outputs: int) -> bool:
    """A vector must hold whole groups. The channels are counted over all of them."""
    return groups > 1 and inputs == outputs and inputs // groups in (1, 2, 4, min(8, LANES)) and slides(window)


def _work(window: Window, maps: Buffer, w: Buffer) -> float:
    per_vector = prod(window.output) * prod(w.shape[1:]) + 3 * prod(window.input)
    return len(maps) * ceil_div(len(w), LANES) * per_vector


def slide(plan: Plan, window: Window, source: Buffer, w: Buffer, bias: Buffer | None, backward: bool) -> Buffer:
    """The convolution of `source`. Or `backward` the input's gradient, for w with inputs and outputs swapped."""
    source, w, channels = channels_last(plan, source), dense(plan, w, KERNEL_ORDER, False), len(w)
    target = Buffer.new((len(source), channels, *(window.input if backward else window.output)), CHANNELS_LAST)
    geometry, bias = Buffer.holding(window, np.int64), Buffer.holding(np.zeros(channels)) if bias is None else bias
    tiles = (8, 14) if REGISTERS == 32 else (8,)  # of pixels in a row
    tile = min(tiles, key=lambda size: ceil_div(target.shape[3], size) * (size + 3))
    variant = backward, window.size[1], window.stride[1], tile, w.shape[1], channels % LANES > 0

    @plan.job(_work(window, source, w), (w, bias), (target,), (target, source))
    def _(task: Task, target: Buffer, source: Buffer) -> None:
        rows = task.part(len(target) * target.shape[2])
        task.call(routines.depthwise(*variant), target, source, w, bias, geometry, channels, rows.start, rows.stop)

    return target


def weight_grad(plan: Plan, window: Window, groups: int, x: Buffer, dy: Buffer) -> Buffer:
    channels, geometry = x.shape[1], Buffer.holding(window, np.int64)
    dw = Buffer.new((channels, channels // groups, *window.size), KERNEL_ORDER)
    vectors = 2 if channels > LANES and 2 * window.size[1] + 3 <= REGISTERS else 1
    variant, partials = (
        (window.size[1], vectors, dw.shape[1], channels % (vectors * LANES) > 0),
        Partials(dw, plan.threads),
    )

    @plan.job(_work(window, x, dw), (), (dw,), (channels_last(plan, x), dy))
    def job(task: Task, x: Buffer, dy: Buffer) -> None:
        rows, routine = task.part(len(dy) * dy.shape[2]), routines.depthwise_weight_grad(*variant)
        task.call(routine, partials[task.index], not task.first, x, dy, geometry, channels, rows.start, rows.stop)

    partials.add_up(plan, lambda: job.tasks)
    return dw
