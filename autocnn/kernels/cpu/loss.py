"""Labels turned into the targets of a cross-entropy."""

import numpy as np

from .. import reference
from .buffers import FLOAT32, Buffer
from .layout import ZERO, dense
from .plan import Plan, Task
from .program import FAILURE
from .registry import implements
from .routines import loss as routines


def _takes(classes: int, dtype: np.dtype, ignored: int, mean: bool, labels: Buffer, *others: Buffer) -> bool:
    return dtype == FLOAT32 and labels.dtype == np.int64 and all(x.dtype == FLOAT32 for x in others)


@implements(reference.class_targets, _takes, any_dtype=True)
def class_targets(
    plan: Plan,
    classes: int,
    dtype: np.dtype,
    ignored: int,
    mean: bool,
    labels: Buffer,
    weight: Buffer | None = None,
    smoothing: Buffer = ZERO,
) -> Buffer:
    targets = Buffer.new((len(labels), classes))
    weight = Buffer.holding(np.ones(classes)) if weight is None else dense(plan, weight)

    @plan.job(1, (labels, weight, smoothing), (targets,))
    def _(task: Task) -> None:
        arguments = labels, labels.strides[0], weight, ignored, smoothing, mean, FAILURE
        task.call(routines.class_targets(), targets, *targets.shape, *arguments)

    return targets
