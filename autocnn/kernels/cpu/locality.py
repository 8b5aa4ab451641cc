"""Keeps the rule that an output of a convolution depends on its own window alone.

Winograd's method mixes the pixels of a tile, so a large value leaves its rounding error in outputs that do not read
it. Other methods multiply such pixels by zero, which spreads a NaN. The jobs here follow those methods. They find the
few outputs at risk from the sizes of the pixels, and compute them again directly.
"""

from functools import lru_cache
from math import prod

import numpy as np

from ..geometry import Window
from .buffers import Buffer
from .plan import Plan, Task, length
from .routines import locality as routines
from .routines.vectors import LANES


def _magnitudes(plan: Plan, x: Buffer) -> Buffer:
    """The largest absolute value in each pixel of channels-last maps. All three directions share it."""
    key = "magnitudes", x.memory, x.offset, x.shape
    if key not in plan.made:
        sizes = plan.made[key] = Buffer.new((len(x), *x.shape[2:]))
        channels = x.shape[1]

        @plan.job(x.size / LANES + 2 * sizes.size, (), (sizes,), (sizes, x))
        def _(task: Task, sizes: Buffer, x: Buffer) -> None:
            part = task.part(sizes.size, LANES)
            starts = sizes.view((), (), part.start), x.view((), (), part.start * channels)
            task.call(routines.magnitudes(channels % LANES > 0), *starts, length(part), channels)

    return plan.made[key]


@lru_cache(256)
def _sources(window: Window, axis: int, backward: bool) -> np.ndarray:
    """The table for one axis that routines/locality.py describes."""
    size, stride, padding, dilation, extent, count = (field[axis] for field in window)
    # A tile of six cells reaches this far past a window. Stacked kernels are cut into pieces of two cells or more.
    margin = dilation * (6 - size if stride == 1 and size <= 5 else 5)
    taps = dilation * np.arange(size)
    if backward:
        extent, count = count, extent
        read, between_outputs = np.divmod(np.arange(count)[:, None] + padding - taps, stride)
    else:
        read = stride * np.arange(count)[:, None] - padding + taps
        between_outputs, margin = np.zeros_like(read), margin * stride
    first, end = np.clip([read.min(axis=1) - margin, read.max(axis=1) + margin + 1], 0, extent)
    read = np.where((read >= 0) & (read < extent) & (between_outputs == 0), read, -1)
    return np.column_stack([first, end, read.max(axis=1), read])


def _redo(
    plan: Plan, window: Window, backward: bool, x: Buffer, w: Buffer, bias: Buffer | None, y: Buffer, sizes: Buffer
) -> None:
    rounds = sizes.memory is not x.memory
    tables = [_sources(window, axis, backward) for axis in (0, 1)]
    has_empty_windows = any(table[:, routines.WITNESS].min() < 0 for table in tables)
    shapes = *window.size, x.shape[1], *y.shape[1:], *x.strides, x.shape[3], sizes.size // len(sizes)
    constants = [Buffer.holding(values, np.int64) for values in ((*shapes, has_empty_windows), *tables)]
    zeros = Buffer.holding(np.zeros(max(x.shape[1] * x.strides[1], y.shape[1])))
    bias = zeros if bias is None else bias

    @plan.job(y.size // y.shape[1], (), (y,), (y, x, sizes), seldom_reads=(w, bias))
    def _(task: Task, y: Buffer, x: Buffer, sizes: Buffer) -> None:
        rows = task.part(len(y) * y.shape[2])
        task.call(
            routines.redo_outputs(rounds, backward), y, x, w, bias, zeros, sizes, *constants, rows.start, rows.stop
        )


def mend_rounding(
    plan: Plan, window: Window, x: Buffer, w: Buffer, bias: Buffer | None, y: Buffer, backward: bool = False
) -> Buffer:
    """Mend y, which Winograd's method made of channels-last x. Going `backward`, x is dy and y is dx."""
    _redo(plan, window, backward, x, w, bias, y, _magnitudes(plan, x))
    return y


def mend_nans(plan: Plan, window: Window, padded: Buffer, w: Buffer, bias: Buffer | None, y: Buffer) -> Buffer:
    """Mend y, for which pixels of the dense `padded` maps outside each window were multiplied by zero."""
    _redo(plan, window, False, padded[window.interior], w, bias, y, padded)
    return y


def spoilers(plan: Plan, window: Window, x: Buffer, dy: Buffer) -> Buffer:
    """A mark for each sample that Winograd's method must leave out of a weight's gradient."""
    marks, geometry = Buffer.new((len(x),)), Buffer.holding(window, np.int64)
    sizes = _magnitudes(plan, x), _magnitudes(plan, dy)

    @plan.job(sizes[1].size * prod(window.size) / 4, (), (marks,), (marks, *sizes))
    def _(task: Task, *buffers: Buffer) -> None:
        samples = task.part(len(buffers[0]))
        task.call(routines.find_spoilers(), *buffers, geometry, samples.start, samples.stop)

    return marks


def emit_direct(
    task: Task, window: Window, x: Buffer, dy: Buffer, marks: Buffer | None, dw: Buffer, add: bool, rows: slice
) -> None:
    """These rows of the weight's gradient over the marked samples. With no marks, over all, if the rows hold a NaN."""
    routine, counts = routines.direct_weight_grad(marks is not None), (len(x), x.shape[1], len(dw))
    task.call(routine, dw, add, x, dy, marks, Buffer.holding(window, np.int64), *counts, rows.start, rows.stop)


def mend_weight_grad(plan: Plan, window: Window, x: Buffer, dy: Buffer, marks: Buffer | None, dw: Buffer) -> Buffer:
    """Add the marked samples to dw. With no marks, mend the NaNs that came from multiplying by zero."""

    # This job seldom has anything to do, but then it has much. So only a small one is left to a single thread.
    @plan.job(dw.size * (dy.size // len(dw)) / 1000, (x, dy, marks), (dw,))
    def _(task: Task) -> None:
        emit_direct(task, window, x, dy, marks, dw, marks is not None, task.part(dw.size // len(dw)))

    return dw
