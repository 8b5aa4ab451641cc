"""Few output channels leave lanes idle, so several neighbouring pixels are computed as one, by a wider kernel."""

from math import prod

import numpy as np

from ..geometry import Window, ceil_div
from . import direct, locality
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import ZERO, assign, dense
from .plan import Plan, Task
from .products import contract
from .routines.vectors import LANES


def pixels_at_once(window: Window, samples: int, outputs: int, weights_are_fixed: bool = False) -> int:
    """How many pixels to join; 1 where the method does not pay."""
    if window.dilation[1] > 1 or outputs > LANES:
        return 1

    def cost(pixels: int) -> float:
        vectors = max(ceil_div(pixels * outputs, LANES), 1.7)  # a single vector waits for its loads
        return _wide(window, pixels).size[1] * vectors / pixels

    pixels = min((count for count in range(1, 9) if window.output[1] % count == 0), key=cost)
    repays_new_kernels = samples * prod(window.output) >= (8 if weights_are_fixed else 64) * pixels
    return pixels if repays_new_kernels else 1


def _wide(window: Window, pixels: int) -> Window:
    (rows, columns), (down, across), (height, width) = window.size, window.stride, window.output
    size = rows, columns + (pixels - 1) * across
    return window._replace(size=size, stride=(down, across * pixels), output=(height, width // pixels))


def _shifted_copies(wide: Buffer, pixels: int, window: Window) -> Buffer:
    """Where each pixel's kernel lies in a widened one: (pixel, outputs, inputs, rows, columns)."""
    copies = wide.divide(0, pixels)[..., : window.size[1]]
    return copies.view(copies.shape, (copies.strides[0] + window.stride[1] * copies.strides[4], *copies.strides[1:]))


def _regrouped(maps: Buffer, channels: int) -> Buffer:
    """Channels-last maps with their rows cut into pixels of this many channels."""
    return maps.transpose(CHANNELS_LAST).reshape(len(maps), maps.shape[2], -1, channels).transpose((0, 3, 1, 2))


def forward(plan: Plan, window: Window, pixels: int, x: Buffer, w: Buffer, bias: Buffer | None) -> Buffer:
    wide = _wide(window, pixels)
    kernels = Buffer.new((pixels * len(w), w.shape[1], *wide.size), KERNEL_ORDER)
    assign(plan, kernels, ZERO, False)
    assign(plan, _shifted_copies(kernels, pixels, window), w, False)
    biases = None if bias is None else dense(plan, bias.broadcast_to((pixels, len(w))), by_sample=False).reshape(-1)
    y = _regrouped(direct.forward(plan, wide, 1, x, kernels, biases), len(w))
    return locality.mend_nans(plan, window, direct.readable(plan, x, wide), w, bias, y)


def weight_grad(plan: Plan, window: Window, pixels: int, x: Buffer, dy: Buffer) -> Buffer:
    dw = Buffer.new((dy.shape[1], x.shape[1], *window.size), KERNEL_ORDER)
    kernels = direct.weight_grad(plan, _wide(window, pixels), 1, x, _regrouped(dy, pixels * len(dw)))
    copies, ones = _shifted_copies(kernels, pixels, window), Buffer.holding(np.ones((1, pixels, len(dw))))

    @plan.job(kernels.size, (kernels,), (dw,))
    def add_up_copies(task: Task) -> None:
        contract(task, copies.transpose((3, 4, 2, 0, 1))[None], ones, dw.transpose(KERNEL_ORDER)[None], lanewise=True)

    return dw
