"""Convolution and mean pooling, each direction one contraction of a view of the windows."""

from math import prod
from typing import Any

import numpy as np

from .. import reference
from ..geometry import Window
from . import depthwise, locality, winograd
from .buffers import CHANNELS_LAST, FLOAT32, KERNEL_ORDER, Buffer, Unsupported
from .layout import ZERO, assign, channels_last, dense, padded, windows
from .partials import Partials
from .plan import Plan, Task
from .products import contract, cycles, offsets, turned_as_read
from .registry import implements
from .routines import pooling
from .routines.vectors import LANES
from .stacking import stacking


def _by_group(t: Buffer, groups: int, axes: tuple[int, ...]) -> Buffer:
    """(N, C, ...) seen as (group, N, C within the group, ...), with the axes after the first in the order given."""
    return t.divide(1, groups).transpose((1, *(axis + (axis > 0) for axis in axes)))


def _is_depthwise(groups: int, inputs: int, outputs: int) -> bool:
    return groups == inputs == outputs > 1


def _readable(plan: Plan, x: Buffer, window: Window, lanewise: bool) -> Buffer:
    """Padded maps. The micro-kernel reads any layout, and a few planes stay in cache as well as interleaved ones."""
    planes = x.shape[1] <= 4 and not lanewise and not x.is_dense(CHANNELS_LAST)
    return padded(plan, x, window, (0, 1, 2, 3) if planes else CHANNELS_LAST)


def _schedule(w: Buffer, window: Window, *maps: Buffer) -> dict[str, Any]:
    """Samples go through a sweep a few at a time, unless the weights outweigh them: then threads share those."""
    if w.size > sum(t.size for t in maps) and w.size > 1 << 16:
        return {"reads": (w, *maps)}
    return {"reads": (w,), "by_sample": maps, "least_samples": -(-96 // prod(window.output)) if w.size > 1 << 14 else 1}


def _forward(
    plan: Plan, window: Window, groups: int, x: Buffer, w: Buffer, bias: Buffer | None, lanewise: bool
) -> Buffer:
    if lanewise and depthwise.takes(window):
        return depthwise.slide(plan, window, x, w, bias, False)
    x = _readable(plan, x, window, lanewise)
    y = Buffer.new((len(x), len(w), *window.output), CHANNELS_LAST)
    schedule = _schedule(w, window, x, y)
    schedule["reads"] += (bias,)
    work = cycles(y.size // len(w), w.size // len(w), len(w) if lanewise else len(w) // groups) * (
        2 if lanewise else groups
    )

    @plan.job(work + w.size / 4, writes=(y,), **schedule)
    def _(task: Task, x: Buffer = x, y: Buffer = y) -> None:
        g = 1 if lanewise else groups
        patches, maps = _by_group(windows(x, window), g, (0, 2, 3, 4, 5, 1)), _by_group(y, g, (0, 2, 3, 1))
        kernels = w.divide(0, g).transpose((0, 3, 4, 2, 1))
        offsets = None if bias is None else bias.divide(0, g)
        contract(task, patches, kernels[:, :, :, 0] if lanewise else kernels, maps, offsets, lanewise=lanewise)

    return y


def _widened(window: Window, outputs: int, groups: int) -> tuple[int, Window]:
    """Few output channels leave lanes idle, so several neighbouring pixels are computed as one, by a wider kernel.

    Returns how many, and that kernel's window.
    """
    (rows, columns), (down, across) = window.size, window.stride

    def cost(pixels: int) -> float:
        vectors = -(-pixels * outputs // LANES)
        return (columns + (pixels - 1) * across) * max(vectors, 1.7) / pixels  # one vector waits for its loads

    possible = groups == 1 and window.dilation[1] == 1 and outputs <= LANES
    pixels = min((p for p in range(1, 9 if possible else 2) if window.output[1] % p == 0), key=cost)
    return pixels, window._replace(
        size=(rows, columns + (pixels - 1) * across),
        stride=(down, across * pixels),
        output=(window.output[0], window.output[1] // pixels),
    )


def _shifted_copies(wide: Buffer, pixels: int, window: Window) -> Buffer:
    """Where each pixel's kernel lies in a widened one: (pixel, outputs, inputs, rows, columns)."""
    copies = wide.divide(0, pixels)[..., : window.size[1]]
    return copies.view(copies.shape, (copies.strides[0] + window.stride[1] * copies.strides[4], *copies.strides[1:]))


def _regrouped(maps: Buffer, channels: int) -> Buffer:
    """Channels-last maps with their rows cut into pixels of this many channels."""
    return maps.transpose(CHANNELS_LAST).reshape(len(maps), maps.shape[2], -1, channels).transpose((0, 3, 1, 2))


def _narrows(window: Window, groups: int, outputs: int, inputs: int) -> bool:
    """Whether so many channels lead to so few that the lanes fill better with the convolution seen in reverse."""
    reversible = groups == 1 and window.stride == window.dilation == (1, 1) and min(window.reversed.padding) >= 0
    return reversible and window.size[1] > 1 and outputs <= LANES // 2 and inputs >= 2 * LANES


@implements(reference.conv2d)
def conv2d(plan: Plan, window: Window, groups: int, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    w, bias = dense(plan, w, KERNEL_ORDER, False), None if bias is None else dense(plan, bias)
    if _narrows(window, groups, len(w), w.shape[1]):
        scattered = dense(plan, w.transpose((1, 0, 2, 3))[..., ::-1, ::-1], (2, 0, 3, 1), False)
        return _backward(plan, window.reversed, 1, x, scattered, False, ZERO if bias is None else bias[:, None, None])
    if groups == 1 and winograd.pays(window, len(x), len(w), w.shape[1]):
        x = channels_last(plan, x)
        return locality.mend_rounding(plan, window, x, w, bias, winograd.correlate(plan, window, x, w, bias))
    if groups == 1 and (cut := stacking(window, len(x), len(w), w.shape[1])):
        x = channels_last(plan, x)
        y = winograd.correlate(plan, cut.small, cut.stack(plan, x, False), cut.stack(plan, w, True), bias)
        return locality.mend_rounding(plan, window, x, w, bias, y)
    pixels, wide = _widened(window, len(w), groups)
    if pixels == 1 or len(x) * prod(window.output) < (8 if w.memory in plan.fixed else 64) * pixels:
        return _forward(plan, window, groups, x, w, bias, _is_depthwise(groups, x.shape[1], len(w)))
    kernels = Buffer.new((pixels * len(w), w.shape[1], *wide.size), KERNEL_ORDER)
    assign(plan, kernels, ZERO, False)
    assign(plan, _shifted_copies(kernels, pixels, window), w, False)
    biases = None if bias is None else dense(plan, bias.broadcast_to((pixels, len(w))), by_sample=False).reshape(-1)
    y = _regrouped(_forward(plan, wide, 1, x, kernels, biases, False), len(w))
    return locality.mend_nans(plan, window, _readable(plan, x, wide, False), w, bias, y)


def _backward(
    plan: Plan, window: Window, groups: int, dy: Buffer, w: Buffer, lanewise: bool, start: Buffer = ZERO
) -> Buffer:
    """Each output adds its share to the window that it read, a row of it at a time so that tasks never meet."""
    if lanewise and depthwise.takes(window):
        return depthwise.slide(plan, window, dy, w, None, True)
    dy = channels_last(plan, dy)
    channels, (rows, columns) = groups * w.shape[1], window.size
    dx = Buffer.new((len(dy), channels, *window.padded), CHANNELS_LAST)
    tiled = window.tiles_input and start is ZERO
    if not tiled:
        assign(plan, dx, start)
    joined = groups == 1 and window.dilation[1] == 1 and not lanewise  # the taps of a row are adjacent in dx
    work = cycles(dy.size // len(w), 4 if lanewise else len(w), channels // (1 if lanewise else groups) * columns)

    def row_of_taps(i: int) -> None:
        @plan.job(work + w.size / 4 / rows, writes=(dx,), **_schedule(w, window, dy, dx))
        def _(task: Task, dy: Buffer = dy, dx: Buffer = dx) -> None:
            g = 1 if lanewise else groups
            grads, cells = _by_group(dy, g, (0, 2, 3, 1)), _by_group(windows(dx, window), g, (0, 2, 3, 4, 5, 1))
            if lanewise:  # the taps of the row take the place of groups
                target, kernels = cells[0, :, :, :, i].transpose((3, 0, 1, 2, 4)), w[:, :, i].transpose((2, 1, 0))
                products = [(grads.broadcast_to(target.shape)[..., None, :], kernels, target)]
            else:
                products = [
                    (grads, w[:, :, i, j].divide(0, g), cells[:, :, :, :, i, j])
                    for j in range(1 if joined else columns)
                ]
            for left, kernels, target in products:
                if joined:
                    target, kernels = (
                        t.view((*t.shape[:-1], columns * channels), t.strides) for t in (target, kernels)
                    )
                if task.share[1] == 1:  # down the columns, so that a store is not read back at once
                    left, target = (t.transpose((0, 1, 3, 2, *range(4, t.ndim))) for t in (left, target))
                share = "any" if columns == 1 else "rows"
                contract(task, left, kernels, target, None, not tiled, share, window.output[1], lanewise)

    for i in range(rows):
        row_of_taps(i)
    return dx if window.padded == window.input else dense(plan, dx[window.interior], CHANNELS_LAST)


def _rotated(plan: Plan, w: Buffer, groups: int) -> Buffer:
    """The kernels turned by 180°, with each group's inputs and outputs swapped."""
    turned = Buffer.new((groups * w.shape[1], len(w) // groups, *w.shape[2:]), KERNEL_ORDER)
    assign(plan, turned.divide(0, groups), w.divide(0, groups).transpose((0, 2, 1, 3, 4))[..., ::-1, ::-1], False)
    return turned


@implements(reference.conv2d_input_grad)
def conv2d_input_grad(plan: Plan, window: Window, groups: int, dy: Buffer, w: Buffer) -> Buffer:
    sizes, lanewise = (len(dy), len(w), w.shape[1]), _is_depthwise(groups, groups * w.shape[1], len(w))
    cut = stacking(window, *sizes, backward=True) if groups == 1 else None
    if cut or (groups == 1 and winograd.pays(window, *sizes, backward=True)):
        dy, turned = channels_last(plan, dy), _rotated(plan, w, 1)
        if not cut:
            dx = winograd.input_grad(plan, window, dy, turned)
        elif window.stride == (1, 1):
            dx = winograd.correlate(plan, cut.small, cut.stack(plan, dy, False), cut.stack(plan, turned, True))
        else:
            pieces = _rotated(plan, cut.stack(plan, w, True), 1)
            dx = cut.unstack(plan, winograd.input_grad(plan, cut.small, dy, pieces), False)
        return locality.mend_rounding(plan, window, dy, turned, None, dx, backward=True)
    keeps_size = min(window.reversed.padding) >= 0 and prod(window.input) <= 1.5 * prod(window.output)
    scatters_slowly = (groups > 1 or window.dilation[1] > 1) and not (lanewise and depthwise.takes(window))
    if scatters_slowly and window.stride == (1, 1) and keeps_size:
        return conv2d(plan, window.reversed, groups, dy, _rotated(plan, w, groups))
    as_it_is = lanewise or (groups == 1 and turned_as_read(plan, w, len(dy) * prod(window.output)))
    w = dense(plan, w, KERNEL_ORDER if as_it_is else (2, 0, 3, 1), False)
    return _backward(plan, window, groups, dy, w, lanewise)


@implements(reference.conv2d_weight_grad)
def conv2d_weight_grad(plan: Plan, window: Window, groups: int, x: Buffer, dy: Buffer) -> Buffer:
    dy = channels_last(plan, dy)
    dw = Buffer.new((dy.shape[1], x.shape[1] // groups, *window.size), KERNEL_ORDER)
    if _is_depthwise(groups, x.shape[1], len(dw)) and depthwise.takes(window):
        return depthwise.weight_grad(plan, window, x, dy)
    if _narrows(window, groups, len(dw), x.shape[1]):
        x = channels_last(plan, x)
        dw = _rotated(plan, conv2d_weight_grad(plan, window.reversed, 1, dy, x), 1)
        return locality.mend_weight_grad(plan, window, x, dy, None, dw)  # the padding of dy has multiplied x
    if groups == 1 and winograd.pays(window, len(x), len(dw), dw.shape[1]):
        return winograd.weight_grad(plan, window, channels_last(plan, x), dy)
    if groups == 1 and (cut := stacking(window, len(x), len(dw), dw.shape[1])):
        stacked = cut.stack(plan, channels_last(plan, x), False)
        return cut.unstack(plan, winograd.weight_grad(plan, cut.small, stacked, dy), True)
    pixels, wide = _widened(window, len(dw), groups)
    if pixels == 1 or dy.size // len(dw) < 64 * pixels:
        return _weight_grad(plan, window, groups, x, dy)
    kernels = _weight_grad(plan, wide, 1, x, _regrouped(dy, pixels * len(dw)))
    copies, ones = _shifted_copies(kernels, pixels, window), Buffer.holding(np.ones((1, pixels, len(dw))))

    @plan.job(kernels.size, (kernels,), (dw,))
    def _(task: Task) -> None:
        contract(task, copies.transpose((3, 4, 2, 0, 1))[None], ones, dw.transpose(KERNEL_ORDER)[None], lanewise=True)

    return dw


def _weight_grad(plan: Plan, window: Window, groups: int, x: Buffer, dy: Buffer) -> Buffer:
    dw = Buffer.new((dy.shape[1], x.shape[1] // groups, *window.size), KERNEL_ORDER)
    lanewise = _is_depthwise(groups, x.shape[1], len(dw))
    x, g = _readable(plan, x, window, lanewise), 1 if lanewise else groups
    work = cycles(dw.size // len(dw), dy.size // len(dw), len(dw) // g) * (2 if lanewise else groups)

    def emit(task: Task, x: Buffer, dy: Buffer, dw: Buffer, add: bool, share: str) -> None:
        axes = (4, 5, 0, 2, 3, 1) if lanewise else (4, 5, 1, 0, 2, 3)
        kernels = dw.divide(0, g).transpose((0, 3, 4, 2, 1))
        patches, grads = _by_group(windows(x, window), g, axes), _by_group(dy, g, (0, 2, 3, 1))
        contract(task, patches, grads, kernels[:, :, :, 0] if lanewise else kernels, None, add, share, 1, lanewise)

    if dw.size * plan.threads > max((x.size + dy.size) // 2, 1 << 13):  # a copy of dw for each task would cost more
        plan.job(work + dw.size / 4, (x, dy), (dw,))(lambda task: emit(task, x, dy, dw, False, "any"))
        return dw
    partials = Partials(dw, plan.threads)
    least = -(-(256 if dw.size > 1 << 14 else 1) // prod(window.output))

    @plan.job(work, (), (dw,), (x, dy), least)
    def job(task: Task, x: Buffer, dy: Buffer) -> None:
        emit(task, x, dy, partials[task.index], not task.first, "depth")

    partials.add_up(plan, lambda: job.tasks)
    return dw


def skips_losers(window: Window, pool: Window, x: Buffer, dy: Buffer, winners: Buffer) -> bool:
    """Whether `pooled_weight_grad` takes this convolution and pool, and is quicker than scattering first."""
    plain = pool.size == pool.stride == (2, 2) and pool.dilation == (1, 1) and pool.padded == pool.input
    square = window.size in ((3, 3), (5, 5)) and window.stride == window.dilation == (1, 1)
    quicker = x.shape[1] <= 8 and not winograd.pays(window, len(x), dy.shape[1], x.shape[1])
    return x.dtype == dy.dtype == FLOAT32 and plain and square and quicker


@implements(reference.pooled_weight_grad, skips_losers, any_dtype=True)
def pooled_weight_grad(plan: Plan, window: Window, pool: Window, x: Buffer, dy: Buffer, winners: Buffer) -> Buffer:
    """The weight's gradient from that of a max pool behind the convolution."""
    x, dy, size = _readable(plan, x, window, False), channels_last(plan, dy), window.size[0]
    if not winners.is_dense(CHANNELS_LAST):
        raise Unsupported
    dw = Buffer.new((dy.shape[1], x.shape[1], size, size), KERNEL_ORDER)
    partials = Partials(dw, plan.threads)

    @plan.job(cycles(dw.size // len(dw), 2 * dy.size // len(dw), len(dw)), (), (dw,), (x, dy, winners))
    def job(task: Task, x: Buffer, dy: Buffer, winners: Buffer) -> None:
        corners = offsets((len(x), *pool.output), (x.strides[0], 2 * x.strides[2], 2 * x.strides[3]))
        part = task.part(len(corners))
        grads = (t.view((), (), part.start * len(dw)) for t in (dy, winners))
        source = x, corners[part], part.stop - part.start, *x.strides[2:], x.strides[1], x.shape[1]
        task.call(pooling.pooled_weight_grad(size), partials[task.index], not task.first, *source, *grads, len(dw))

    partials.add_up(plan, lambda: job.tasks)
    return dw


def _constant_kernel(window: Window, channels: int, scale: float) -> Buffer:
    """A mean pool is a depthwise convolution with equal weights."""
    return Buffer.holding(np.full(channels, scale))[:, None, None, None].broadcast_to((channels, 1, *window.size))


@implements(reference.sum_pool)
def sum_pool(plan: Plan, window: Window, scale: float, x: Buffer) -> Buffer:
    return _forward(plan, window, x.shape[1], x, _constant_kernel(window, x.shape[1], scale), None, True)


@implements(reference.sum_pool_spread)
def sum_pool_spread(plan: Plan, window: Window, scale: float, dy: Buffer) -> Buffer:
    kernel = _constant_kernel(window, dy.shape[1], scale)
    if not window.tiles_input:
        return _backward(plan, window, dy.shape[1], dy, kernel, True)
    dy, dx = channels_last(plan, dy), Buffer.new((*dy.shape[:2], *window.input), CHANNELS_LAST)

    @plan.job(dx.size / 8, (), (dx,), (dy, dx))
    def _(task: Task, dy: Buffer, dx: Buffer) -> None:
        cells = windows(dx, window).transpose((0, 2, 4, 3, 5, 1))[None]
        grads = dy.transpose(CHANNELS_LAST)[None, :, :, None, :, None].broadcast_to(cells.shape)
        contract(task, grads[..., None, :], kernel[None, None, :, 0, 0, 0], cells, lanewise=True)

    return dx
