"""Softmax cross-entropy."""

import numpy as np

from .. import reference
from .buffers import FLOAT32, Buffer
from .channels import total
from .layout import dense
from .plan import Plan, Task
from .program import FAILURE
from .registry import implements
from .routines import loss as routines


@implements(reference.class_targets, lambda _, dtype, *others: dtype == FLOAT32 and others[3].dtype == np.int64, True)
def class_targets(
    plan: Plan,
    classes: int,
    dtype: np.dtype,
    ignored: int,
    smoothing: float,
    mean: bool,
    labels: Buffer,
    weight: Buffer | None = None,
) -> Buffer:
    targets = Buffer.new((len(labels), classes))
    weight = Buffer.holding(np.ones(classes)) if weight is None else dense(plan, weight)

    @plan.step(1, (labels, weight), (targets,))
    def _(task: Task) -> None:
        arguments = labels, labels.strides[0], weight, ignored, float(smoothing), mean, FAILURE
        task.call(routines.class_targets(), targets, *targets.shape, *arguments)

    return targets


def _work(logits: Buffer) -> int:
    return logits.size + 60 * len(logits)


@implements(reference.cross_entropy)
def cross_entropy(plan: Plan, summed: bool, logits: Buffer, targets: Buffer) -> Buffer:
    losses = Buffer.new((len(logits),))

    @plan.step(_work(logits), (), (losses,), (losses, dense(plan, logits), dense(plan, targets)))
    def _(task: Task, *buffers: Buffer) -> None:
        losses, logits, targets = (buffer[task.part(len(buffer))] for buffer in buffers)
        task.call(routines.cross_entropy(), losses, *logits.shape, logits, targets)

    return total(plan, (0,), False, losses) if summed else losses


@implements(reference.cross_entropy_grad)
def cross_entropy_grad(plan: Plan, dy: Buffer, logits: Buffer, targets: Buffer) -> Buffer:
    dx, by_row = Buffer.new(logits.shape), dy.broadcast_to((len(logits),))

    @plan.step(_work(logits), (), (dx,), (dx, dense(plan, logits), dense(plan, targets), by_row))
    def _(task: Task, *buffers: Buffer) -> None:
        dx, logits, targets, dy = (buffer[task.part(len(buffer))] for buffer in buffers)
        task.call(routines.cross_entropy_grad(), dx, *logits.shape, logits, targets, dy, dy.strides[0])

    return dx
