"""Chooses the method for each direction of a convolution, from its shapes alone."""

from math import prod

from .. import reference
from ..geometry import Window
from . import depthwise, direct, locality, widening, winograd
from .buffers import KERNEL_ORDER, Buffer
from .layout import ZERO, assign, channels_last, dense
from .plan import Plan
from .products import turned_as_read
from .registry import implements
from .routines.vectors import LANES
from .stacking import stacking
from .tiles import copies_kernels

_INPUTS_LAST = (2, 0, 3, 1)  # the order of a weight in memory that suits an input's gradient


def _is_lanewise(groups: int, inputs: int, outputs: int) -> bool:
    return groups == inputs == outputs > 1


def _narrows(window: Window, groups: int, outputs: int, inputs: int) -> bool:
    """Whether so many channels lead to so few that the lanes fill better with the convolution seen in reverse."""
    reversible = groups == 1 and window.stride == window.dilation == (1, 1) and min(window.reversed.padding) >= 0
    return reversible and window.size[1] > 1 and outputs <= LANES // 2 and inputs >= 2 * LANES


def _swapped(plan: Plan, w: Buffer, groups: int) -> Buffer:
    """The kernels with each group's inputs and outputs swapped."""
    if len(w) == groups and w.shape[1] == 1:
        return dense(plan, w, KERNEL_ORDER, False)
    swapped = Buffer.new((groups * w.shape[1], len(w) // groups, *w.shape[2:]), KERNEL_ORDER)
    assign(plan, swapped.divide(0, groups), w.divide(0, groups).transpose((0, 2, 1, 3, 4)), False)
    return swapped


def _rotated(plan: Plan, w: Buffer, groups: int = 1) -> Buffer:
    """The same, and turned by 180°."""
    return _swapped(plan, w[..., ::-1, ::-1], groups)


def _rotated_for_tiles(plan: Plan, w: Buffer) -> Buffer:
    return w.transpose((1, 0, 2, 3))[..., ::-1, ::-1] if copies_kernels(w) else _rotated(plan, w)


@implements(reference.conv2d)
def conv2d(plan: Plan, window: Window, groups: int, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    w, bias = dense(plan, w, KERNEL_ORDER, False), None if bias is None else dense(plan, bias)
    samples, outputs, inputs = len(x), len(w), x.shape[1]
    if depthwise.takes(window, groups, inputs, outputs):
        return depthwise.slide(plan, window, x, w, bias, backward=False)
    if groups > 1:
        return direct.forward(plan, window, groups, x, w, bias, _is_lanewise(groups, inputs, outputs))
    if _narrows(window, groups, outputs, inputs):
        rotated = dense(plan, w.transpose((1, 0, 2, 3))[..., ::-1, ::-1], _INPUTS_LAST, False)
        start = ZERO if bias is None else bias[:, None, None]
        return direct.input_grad(plan, window.reversed, 1, x, rotated, start=start)
    if winograd.pays(window, samples, outputs, inputs):
        x = channels_last(plan, x)
        return locality.mend_rounding(plan, window, x, w, bias, winograd.correlate(plan, window, x, w, bias))
    if cut := stacking(window, samples, outputs, inputs):
        x = channels_last(plan, x)
        y = winograd.correlate(plan, cut.small, cut.stack(plan, x, False), cut.stack(plan, w, True), bias)
        return locality.mend_rounding(plan, window, x, w, bias, y)
    if (pixels := widening.pixels_at_once(window, samples, outputs, w.memory in plan.fixed)) > 1:
        return widening.forward(plan, window, pixels, x, w, bias)
    return direct.forward(plan, window, 1, x, w, bias)


@implements(reference.conv2d_input_grad)
def conv2d_input_grad(plan: Plan, window: Window, groups: int, dy: Buffer, w: Buffer) -> Buffer:
    samples, outputs, inputs = len(dy), len(w), groups * w.shape[1]
    if depthwise.takes(window, groups, inputs, outputs):
        return depthwise.slide(plan, window, dy, _swapped(plan, w, groups), None, backward=True)
    cut = stacking(window, samples, outputs, inputs, backward=True) if groups == 1 else None
    if cut or (groups == 1 and winograd.pays(window, samples, outputs, inputs, backward=True)):
        dy, w = channels_last(plan, dy), dense(plan, w, KERNEL_ORDER, False)
        if not cut:
            dx = winograd.input_grad(plan, window, dy, _rotated_for_tiles(plan, w))
        elif window.stride == (1, 1):
            dx = winograd.correlate(
                plan, cut.small, cut.stack(plan, dy, False), cut.stack(plan, _rotated(plan, w), True)
            )
        else:
            pieces = _rotated_for_tiles(plan, cut.stack(plan, w, True))
            dx = cut.unstack(plan, winograd.input_grad(plan, cut.small, dy, pieces), False)
        return locality.mend_rounding(plan, window, dy, w, None, dx, backward=True)
    # Groups and dilated kernels scatter one tap at a time. Where little of it is padding, gathering is quicker.
    keeps_size = min(window.reversed.padding) >= 0 and prod(window.input) <= 1.5 * prod(window.output)
    if (groups > 1 or window.dilation[1] > 1) and window.stride == (1, 1) and keeps_size:
        return conv2d(plan, window.reversed, groups, dy, _rotated(plan, w, groups))
    lanewise = _is_lanewise(groups, inputs, outputs)
    keeps_order = lanewise or (groups == 1 and turned_as_read(plan, w, samples * prod(window.output)))
    w = dense(plan, w, KERNEL_ORDER if keeps_order else _INPUTS_LAST, False)
    return direct.input_grad(plan, window, groups, dy, w, lanewise)


@implements(reference.conv2d_weight_grad)
def conv2d_weight_grad(plan: Plan, window: Window, groups: int, x: Buffer, dy: Buffer) -> Buffer:
    dy, samples, outputs, inputs = channels_last(plan, dy), len(x), dy.shape[1], x.shape[1]
    if depthwise.takes(window, groups, inputs, outputs):
        return depthwise.weight_grad(plan, window, groups, x, dy)
    if groups > 1:
        return direct.weight_grad(plan, window, groups, x, dy, _is_lanewise(groups, inputs, outputs))
    if _narrows(window, groups, outputs, inputs):
        x = channels_last(plan, x)
        dw = _rotated(plan, conv2d_weight_grad(plan, window.reversed, 1, dy, x))
        return locality.mend_weight_grad(plan, window, x, dy, None, dw)  # the padding of dy has multiplied x
    if winograd.pays(window, samples, outputs, inputs):
        return winograd.weight_grad(plan, window, channels_last(plan, x), dy)
    if cut := stacking(window, samples, outputs, inputs):
        stacked = cut.stack(plan, channels_last(plan, x), False)
        return cut.unstack(plan, winograd.weight_grad(plan, cut.small, stacked, dy), True)
    if (pixels := widening.pixels_at_once(window, samples, outputs)) > 1:
        return widening.weight_grad(plan, window, pixels, x, dy)
    return direct.weight_grad(plan, window, 1, x, dy)
