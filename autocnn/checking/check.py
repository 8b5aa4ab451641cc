"""`gradcheck`: first derivatives in float64, then the float32 code that trains, then second derivatives."""

from typing import Any

import numpy as np

from ..tracing import user_line
from .first_order import FirstOrder
from .precision import compare_kernels, compare_users_op
from .preparing import prepared
from .report import Failure, GradcheckError, Report
from .second_order import second_order
from .subject import Trusted


def gradcheck(
    fn: Any,
    inputs: Any = (),
    order: int = 1,
    raise_exception: bool = True,
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
) -> Report:
    """Check gradients against central differences, and explain any that are wrong.

    `fn` is a function or a Module, of autocnn or of PyTorch. It may also be NumPy code: a `(forward, backward)` pair,
    or a loss that returns `(loss, dx)`. `inputs` is one argument or a tuple of them. Floating-point arrays and tensors
    that require a gradient are checked, as are all the parameters that `fn` uses; other arguments pass through.

    `order=2` also checks second derivatives. A failure raises `GradcheckError`, or with `raise_exception=False` is
    left in the report. PyTorch's `eps`, `atol` and `rtol` have no effect, since steps and bounds follow the values.
    """
    rng = np.random.default_rng(0)
    with prepared(fn, inputs) as whole:
        if order not in (1, 2):
            raise ValueError(f"order must be 1 or 2, not {order!r}")
        first = FirstOrder(whole, rng)
        report = first.report
        if report.ok and any(leaf.dtype == np.float32 for leaf in whole.leaves):
            if not any(isinstance(call.op, Trusted) for call in first.run.tape.calls):  # PyTorch has its own kernels
                report.kernels_compared, report.failures = compare_kernels(whole, rng)
            users = (alone for alone in first.inquiry.each_input() if not alone.call.op.is_built_in)
            report.failures += filter(None, (compare_users_op(alone, rng) for alone in users))
        if report.ok:
            report.failures = whole.last_check()
        if report.ok and order == 2:
            report.failures = second_order(first, rng)
    report.notes = list(dict.fromkeys(report.notes + whole.notes))
    report.failures = _distinct(report.failures)
    for failure in report.failures:
        if failure.backward and failure.location == user_line():  # gradcheck itself has called this op
            failure.location = failure.backward
    if raise_exception and not report.ok:
        raise GradcheckError(report)
    return report


def _distinct(failures: list[Failure]) -> list[Failure]:
    """One line may run many times, and a backward that raises does so for all of its inputs."""
    first: dict[Any, Failure] = {}
    for f in failures:
        first.setdefault((f.op, f.location, f.layer, f.kind, f.cause if f.kind == "raises" else f.input), f)
    return list(first.values())
