"""Second derivatives are the first derivatives of the function that gives the gradients."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..autograd import Tensor, grad
from ..tracing import Call
from ..tracing.source import quoted
from .differences import random_signs
from .first_order import FirstOrder
from .report import Failure
from .subject import Whole, outputs_of
from .tape import Tape, as_tuple, widened


def second_order(first: FirstOrder, rng: np.random.Generator) -> list[Failure]:
    failures = _check_gradient_of(first.whole, rng)
    if any(failure.kind == "cut" or failure.op == "function" for failure in failures):
        failures = [failure for call in first.run.calls for failure in _second_order_of(call, first, rng)] or failures
    for failure in failures:
        failure.order = 2
    return failures


def _check_gradient_of(whole: Whole, rng: np.random.Generator) -> list[Failure]:
    """Check the function that gives the first derivatives, by the leaves and by the incoming gradient."""
    with whole.running([widened(leaf._array) for leaf in whole.leaves], Tape(whole.sandbox)) as outputs:
        seeds = [Tensor(random_signs(rng, t.shape)).requires_grad_() for t in outputs if t._requires_grad]

    def gradients() -> list[Tensor]:
        live = [t for t in outputs_of(whole.function()) if t._requires_grad]
        found = [dx for dx in grad(live, whole.leaves, seeds, True, allow_unused=True) if dx is not None]
        return [*found, *seeds]  # with the seeds there is something to check even when every gradient is zero

    seeds_used = [seed for seed in seeds if seed.size]
    names = whole.names + ["the incoming gradient"] * len(seeds_used)
    second = replace(whole, function=gradients, leaves=whole.leaves + seeds_used, names=names)
    return FirstOrder(second, rng).report.failures


def _second_order_of(call: Call, first: FirstOrder, rng: np.random.Generator) -> Iterator[Failure]:
    inputs = [Tensor(widened(x)).requires_grad_(needed) for x, needed in zip(call.arrays, call.needs)]
    positions = [i for i, t in enumerate(inputs) if t._requires_grad and t.size]
    leaves, names = [inputs[i] for i in positions], [f"input {i}" for i in positions]
    alone = replace(first.whole, function=lambda: as_tuple(call.op(*inputs))[0], leaves=leaves, names=names)
    for found in _check_gradient_of(alone, rng)[:1] if positions else ():
        position = positions[min(found.input or 0, len(positions) - 1)]
        failure = Failure.of(call, position, kind=found.kind, cause=found.cause)
        failure.index, failure.analytic, failure.numeric = found.index, found.analytic, found.numeric
        if found.kind == "cut":
            failure.detail = f"its vjp does so at {quoted(found.location)}"
        else:
            failure.detail = "its vjp has the right value, but depends on its inputs in a way that is not recorded."
        yield failure
