"""Max pooling, and mean pooling as a depthwise convolution with equal weights."""

from math import prod

import numpy as np

from .. import reference
from ..geometry import Window
from ..reference.pool import winner_dtype
from . import depthwise, direct, winograd
from .buffers import CHANNELS_LAST, FLOAT32, KERNEL_ORDER, Buffer
from .layout import ZERO, assign, channels_last, windows
from .partials import Partials
from .plan import Plan, Task, length
from .products import contract, cycles, offsets
from .registry import implements
from .routines import pooling
from .routines.vectors import LANES


def _takes(window: Window, maps: Buffer, *winners: Buffer) -> bool:
    cells = prod(window.size)  # the routines count them in float32
    is_typed = maps.dtype == FLOAT32 and all(x.dtype == winner_dtype(window) for x in winners)
    return is_typed and cells <= 2**24 and window.dilation == (1, 1)


def _variant(window: Window, channels: int) -> tuple[int, int, bool, bool]:
    return *window.size, window.padded != window.input, channels % LANES > 0


@implements(reference.max_pool, _takes)
def max_pool(plan: Plan, window: Window, x: Buffer) -> tuple[Buffer, Buffer]:
    variant, x, geometry = _variant(window, x.shape[1]), channels_last(plan, x), Buffer.holding(window, np.int64)
    y = Buffer.new(x.shape[:2] + window.output, CHANNELS_LAST)
    winners = Buffer.new(y.shape, CHANNELS_LAST, winner_dtype(window))

    @plan.job(y.size * prod(window.size) / 5, (), (y, winners), (x, y, winners))
    def _(task: Task, x: Buffer, y: Buffer, winners: Buffer) -> None:
        rows = task.part(len(x) * window.output[0])
        task.call(pooling.max_pool(*variant), x, y, winners, geometry, x.shape[1], rows.start, rows.stop)

    return y, winners


@implements(reference.max_pool_scatter, _takes, any_dtype=True)
def max_pool_scatter(plan: Plan, window: Window, dy: Buffer, winners: Buffer) -> Buffer:
    variant, dy, geometry = _variant(window, dy.shape[1]), channels_last(plan, dy), Buffer.holding(window, np.int64)
    winners, dx = channels_last(plan, winners), Buffer.new(dy.shape[:2] + window.input, CHANNELS_LAST)
    overlapping = any(size > step and count > 1 for size, step, count in zip(window.size, window.stride, window.output))
    if not window.tiles_input:
        assign(plan, dx, ZERO)

    @plan.job(dy.size * prod(window.size) / 5, (), (dx,), (dx, dy, winners))
    def _(task: Task, dx: Buffer, dy: Buffer, winners: Buffer) -> None:
        rows = task.part(len(dx) * window.output[0], window.output[0] if overlapping else 1)
        routine = pooling.max_pool_scatter(*variant, overlapping)
        task.call(routine, dx, dy, winners, geometry, dx.shape[1], rows.start, rows.stop)

    return dx


def _skips_losers(window: Window, pool: Window, x: Buffer, dy: Buffer, winners: Buffer) -> bool:
    """Whether `pooled_weight_grad` takes this convolution and pool, and is quicker than scattering first."""
    plain = pool.size == pool.stride == (2, 2) and pool.dilation == (1, 1) and pool.padded == pool.input
    square = window.size in ((3, 3), (5, 5)) and window.stride == window.dilation == (1, 1)
    quicker = x.shape[1] <= 8 and not winograd.pays(window, len(x), dy.shape[1], x.shape[1])
    return x.dtype == dy.dtype == FLOAT32 and plain and square and quicker


@implements(reference.pooled_weight_grad, _skips_losers, any_dtype=True)
def pooled_weight_grad(plan: Plan, window: Window, pool: Window, x: Buffer, dy: Buffer, winners: Buffer) -> Buffer:
    """The weight's gradient from that of a max pool behind the convolution."""
    x, dy, winners = direct.readable(plan, x, window), channels_last(plan, dy), channels_last(plan, winners)
    dw = Buffer.new((dy.shape[1], x.shape[1], *window.size), KERNEL_ORDER)
    partials = Partials(dw, plan.threads)

    @plan.job(cycles(dw.size // len(dw), 2 * dy.size // len(dw), len(dw)), (), (dw,), (x, dy, winners))
    def job(task: Task, x: Buffer, dy: Buffer, winners: Buffer) -> None:
        corners = offsets((len(x), *pool.output), (x.strides[0], 2 * x.strides[2], 2 * x.strides[3]))
        part, routine = task.part(len(corners)), pooling.pooled_weight_grad(window.size[0])
        grads = (t.view((), (), part.start * len(dw)) for t in (dy, winners))
        source = x, corners[part], length(part), x.strides[2], x.strides[3], x.strides[1], x.shape[1]
        task.call(routine, partials[task.index], not task.first, *source, *grads, len(dw))

    partials.add_up(plan, lambda: job.tasks)
    return dw


def _constant_kernel(window: Window, channels: int, scale: float) -> Buffer:
    return Buffer.holding(np.full(channels, scale))[:, None, None, None].broadcast_to((channels, 1, *window.size))


@implements(reference.sum_pool)
def sum_pool(plan: Plan, window: Window, scale: float, x: Buffer) -> Buffer:
    kernel = _constant_kernel(window, x.shape[1], scale)
    if depthwise.slides(window):
        return depthwise.slide(plan, window, x, kernel, None, backward=False)
    return direct.forward(plan, window, len(kernel), x, kernel, None, lanewise=True)


@implements(reference.sum_pool_spread)
def sum_pool_spread(plan: Plan, window: Window, scale: float, dy: Buffer) -> Buffer:
    kernel = _constant_kernel(window, dy.shape[1], scale)
    if not window.tiles_input:
        if depthwise.slides(window):
            return depthwise.slide(plan, window, dy, kernel, None, backward=True)
        return direct.input_grad(plan, window, len(kernel), dy, kernel, lanewise=True)
    dy, dx = channels_last(plan, dy), Buffer.new((*dy.shape[:2], *window.input), CHANNELS_LAST)

    @plan.job(dx.size / 8, (), (dx,), (dy, dx))
    def _(task: Task, dy: Buffer, dx: Buffer) -> None:
        cells = windows(dx, window).transpose((0, 2, 4, 3, 5, 1))[None]
        grads = dy.transpose(CHANNELS_LAST)[None, :, :, None, :, None].broadcast_to(cells.shape)
        contract(task, grads[..., None, :], kernel[None, None, :, 0, 0, 0], cells, lanewise=True)

    return dx
