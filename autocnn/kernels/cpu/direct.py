"""Convolution as it is defined: each direction is one contraction of a view of the windows.

With `lanewise`, every channel is a group of its own, and the lanes of a vector work on different groups.
"""

from collections.abc import Callable
from math import prod

from ..geometry import Window, ceil_div
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import ZERO, assign, channels_last, dense, padded, windows
from .partials import Partials
from .plan import Job, Plan, Task
from .products import contract, cycles

_MANY_WEIGHTS = 1 << 14  # so many are worth loading only for a good number of pixels


def _by_group(t: Buffer, groups: int, axes: tuple[int, ...]) -> Buffer:
    """(N, C, ...) seen as (group, N, C within the group, ...), with the axes after the first in the order given."""
    return t.divide(1, groups).transpose((1, *(axis + 1 if axis else 0 for axis in axes)))


def _kernels(w: Buffer, groups: int, lanewise: bool) -> Buffer:
    """(group, rows, columns, input, output), or (1, rows, columns, channel)."""
    kernels = w.divide(0, groups).transpose((0, 3, 4, 2, 1))
    return kernels[:, :, :, 0] if lanewise else kernels


def readable(plan: Plan, x: Buffer, window: Window, lanewise: bool = False) -> Buffer:
    """Padded maps. The micro-kernel reads any layout, and a few planes stay in cache as well as interleaved ones."""
    planes = x.shape[1] <= 4 and not lanewise and not x.is_dense(CHANNELS_LAST)
    return padded(plan, x, window, (0, 1, 2, 3) if planes else CHANNELS_LAST)


def _job(
    plan: Plan, work: float, window: Window, w: Buffer, bias: Buffer | None, source: Buffer, target: Buffer
) -> Callable[[Callable[..., None]], Job]:
    """Samples go through a sweep a few at a time, unless the weights outweigh them: then threads share those."""
    if w.size > max(source.size + target.size, 4 * _MANY_WEIGHTS):
        return plan.job(work, (w, bias, source, target), (target,))
    least_samples = ceil_div(96, prod(window.output)) if w.size > _MANY_WEIGHTS else 1
    return plan.job(work, (w, bias), (target,), (source, target), least_samples)


def forward(
    plan: Plan, window: Window, groups: int, x: Buffer, w: Buffer, bias: Buffer | None, lanewise: bool = False
) -> Buffer:
    x, groups = readable(plan, x, window, lanewise), 1 if lanewise else groups
    y = Buffer.new((len(x), len(w), *window.output), CHANNELS_LAST)
    work = cycles(y.size // len(w), w.size // len(w), len(w) // groups) * (2 if lanewise else groups)

    @_job(plan, work + w.size / 4, window, w, bias, x, y)
    def _(task: Task, x: Buffer = x, y: Buffer = y) -> None:
        patches, maps = _by_group(windows(x, window), groups, (0, 2, 3, 4, 5, 1)), _by_group(y, groups, (0, 2, 3, 1))
        biases = None if bias is None else bias.divide(0, groups)
        contract(task, patches, _kernels(w, groups, lanewise), maps, biases, lanewise=lanewise)

    return y


def input_grad(
    plan: Plan, window: Window, groups: int, dy: Buffer, w: Buffer, lanewise: bool = False, start: Buffer = ZERO
) -> Buffer:
    """Each output adds its share to the window that it read, a row of it at a time so that tasks never meet."""
    dy, channels, (rows, columns) = channels_last(plan, dy), groups * w.shape[1], window.size
    dx, groups = Buffer.new((len(dy), channels, *window.padded), CHANNELS_LAST), 1 if lanewise else groups
    adds = not (window.tiles_input and start is ZERO)
    if adds:
        assign(plan, dx, start)
    work = cycles(dy.size // len(w), 4 if lanewise else len(w), channels // groups * columns) + w.size / 4 / rows

    def products(grads: Buffer, cells: Buffer, kernels: Buffer) -> list[tuple[Buffer, Buffer, Buffer]]:
        """The a, b and c of each contraction for one row of taps."""
        if lanewise:  # the taps take the place of groups
            target = cells[0].transpose((3, 0, 1, 2, 4))
            return [(grads.broadcast_to(target.shape)[..., None, :], kernels.transpose((2, 1, 0)), target)]
        taps = [(grads, kernels[:, :, j].divide(0, groups), cells[..., j, :]) for j in range(columns)]
        if groups > 1 or window.dilation[1] > 1:
            return taps
        b, c = (t.view((*t.shape[:-1], columns * channels), t.strides) for t in taps[0][1:])  # the taps are adjacent
        return [(grads, b, c)]

    for row in range(rows):

        @_job(plan, work, window, w, None, dy, dx)
        def _(task: Task, dy: Buffer = dy, dx: Buffer = dx, row: int = row) -> None:
            cells = _by_group(windows(dx, window), groups, (0, 2, 3, 4, 5, 1))[:, :, :, :, row]
            for a, b, c in products(_by_group(dy, groups, (0, 2, 3, 1)), cells, w[:, :, row]):
                if task.share[1] == 1:  # go down the columns, so that a store is not read back at once
                    a, c = (t.transpose((0, 1, 3, 2, *range(4, t.ndim))) for t in (a, c))
                contract(task, a, b, c, None, adds, "any" if columns == 1 else "rows", window.output[1], lanewise)

    return dx if window.padded == window.input else dense(plan, dx[window.interior], CHANNELS_LAST)


def weight_grad(plan: Plan, window: Window, groups: int, x: Buffer, dy: Buffer, lanewise: bool = False) -> Buffer:
    dw = Buffer.new((dy.shape[1], x.shape[1] // groups, *window.size), KERNEL_ORDER)
    x, groups = readable(plan, x, window, lanewise), 1 if lanewise else groups
    work = cycles(dw.size // len(dw), dy.size // len(dw), len(dw) // groups) * (2 if lanewise else groups)

    def emit(task: Task, x: Buffer, dy: Buffer, dw: Buffer, add: bool, share: str) -> None:
        patches = _by_group(windows(x, window), groups, (4, 5, 0, 2, 3, 1) if lanewise else (4, 5, 1, 0, 2, 3))
        grads = _by_group(dy, groups, (0, 2, 3, 1))
        contract(task, patches, grads, _kernels(dw, groups, lanewise), None, add, share, 1, lanewise)

    copies = dw.size * plan.sweeping_threads(len(x))  # in a sweep, each thread sums a gradient of its own
    if copies > max((x.size + dy.size) // 2, 1 << 13):
        plan.job(work + dw.size / 4, (x, dy), (dw,))(lambda task: emit(task, x, dy, dw, False, "any"))
        return dw
    partials = Partials(dw, plan.threads)

    @plan.job(work, (), (dw,), (x, dy), ceil_div(256, prod(window.output)) if dw.size > _MANY_WEIGHTS else 1)
    def job(task: Task, x: Buffer, dy: Buffer) -> None:
        emit(task, x, dy, partials[task.index], not task.first, "depth")

    partials.add_up(plan, lambda: job.tasks)
    return dw
