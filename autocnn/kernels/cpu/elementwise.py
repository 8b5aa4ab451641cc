"""Arithmetic and activations, of arrays of one shape or with one value for all entries or for each channel."""

from functools import partial

import numpy as np

from .. import reference
from ..types import Shape
from .buffers import CHANNELS_LAST, FLOAT32, Buffer
from .layout import dense, samples_first
from .plan import Plan, Task
from .registry import implements
from .routines import pointwise as routines
from .routines.vectors import LANES


def _order(full: list[Buffer], per_channel: bool) -> Shape:
    """Channels-last spreads: whatever reads the result next wants it."""
    if full[0].ndim == 4 and (per_channel or any(x.is_dense(CHANNELS_LAST) for x in full)):
        return CHANNELS_LAST
    return next((x.order for x in full if x.is_dense(x.order)), tuple(range(full[0].ndim)))


def _repeats_a_row(shape: Shape, operands: tuple[Buffer, ...]) -> bool:
    """Whether one operand is whole, and the other is whole too, one number, or one for each channel."""
    small = [x for x in operands if x.shape != shape and x.size > 1]
    if all(x.shape != shape for x in operands):
        return False
    return not small or (len(shape) == 4 and small[0].shape[-3:] == (small[0].size, 1, 1) and small[0].strides[-3] != 0)


def pointwise(name: str, plan: Plan, *operands: Buffer) -> Buffer:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    if not _repeats_a_row(shape, operands):
        operands = tuple(x.broadcast_to(shape) for x in operands)
    full = [x for x in operands if x.shape == shape]
    small = next((x for x in operands if x.shape != shape), None)
    y = Buffer.new(shape, _order(full, small is not None and small.size > 1 and small.shape[-3:] == (small.size, 1, 1)))
    full, order, columns = [dense(plan, x, y.order) for x in full], y.order, 0
    if small is not None and small.size == 1:
        small = dense(plan, small.view((LANES,), (0,)))
    elif small is not None:
        spread = small.broadcast_to(shape).transpose(order)
        repeats = next(axis for axis, stride in enumerate(spread.strides) if stride)
        row = spread[(0,) * repeats]
        times = LANES // np.gcd(row.size, LANES) if row.size < 4 * LANES else 1  # so that a row is whole vectors
        small = dense(plan, row.broadcast_to((int(times), *row.shape)), by_sample=False)
        columns = small.size
    by_sample = samples_first(y, *full) if not columns or row.size * len(y) <= y.size else ()

    @plan.step(
        y.size * (0.6 if name in ("tanh", "sigmoid") else 0.2), (small, *(() if by_sample else full)), (y,), by_sample
    )
    def _(task: Task, *given: Buffer) -> None:
        out, *inputs = given or (y, *full)
        part = task.part(out.size, columns or LANES)
        rows, rest = divmod(part.stop - part.start, columns) if columns else (0, part.stop - part.start)
        for start, height, width in (part.start, rows, columns), (part.stop - rest, 1, rest):
            if height and width:
                flat = [(x.view((), (), start), width, 1) for x in inputs]
                if small is not None:
                    flat.insert(operands[0].shape == shape, (small, 0, columns > 0))
                task.call(routines.pointwise(name), out.view((), (), start), height, width, *flat[0], *flat[-1])

    return y


for _kernel in (
    reference.subtract,
    reference.multiply,
    reference.relu,
    reference.relu_grad,
    reference.tanh,
    reference.tanh_grad,
    reference.sigmoid,
    reference.sigmoid_grad,
):
    implements(_kernel)(partial(pointwise, _kernel.__name__))


@implements(
    reference.add,
    lambda a, b: a.dtype == b.dtype == (FLOAT32 if a.ndim or b.ndim or a.dtype != np.int64 else np.int64),
    True,
)
def add(plan: Plan, a: Buffer, b: Buffer) -> Buffer:
    if not (a.shape == b.shape == () and a.dtype == b.dtype == np.int64):
        return pointwise("add", plan, a, b)
    y = Buffer.new((), dtype=np.int64)  # a counter, such as batch norm's
    plan.step(1, (a, b), (y,))(lambda task: task.call(routines.add_counts(), y, a, b))
    return y


@implements(reference.running_average)
def running_average(plan: Plan, keep: float, take: float, running: Buffer, batch: Buffer) -> Buffer:
    y, running, batch = Buffer.new(running.shape), dense(plan, running), dense(plan, batch)

    @plan.step(1, (running, batch), (y,))
    def _(task: Task) -> None:
        task.call(routines.blend(), y, y.size, running, float(keep), batch, float(take))

    return y
