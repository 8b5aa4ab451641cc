"""The tuned float32 kernels.

Each has the name and arguments of its reference kernel, but takes a Plan and Buffers and adds its steps to the plan
(plan.py). The steps are calls of a few Numba routines (routines/), which a Program runs with no Python in between.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .. import threads
from ..types import Array
from .buffers import FLOAT32, Buffer, Unsupported
from .channels import batch_norm, batch_norm_grad, normalize, total
from .conv import (
    conv2d,
    conv2d_input_grad,
    conv2d_weight_grad,
    pooled_weight_grad,
    skips_losers,
    sum_pool,
    sum_pool_spread,
)
from .elementwise import (
    add,
    multiply,
    relu,
    relu_grad,
    running_average,
    sigmoid,
    sigmoid_grad,
    subtract,
    tanh,
    tanh_grad,
)
from .layout import reshape
from .loss import class_targets, cross_entropy, cross_entropy_grad
from .plan import Plan
from .pool import max_pool, max_pool_scatter
from .products import linear, matmul
from .program import Program
from .update import adam_step, sgd_step
from .workers import MOST_THREADS

# The positions of arrays that are not float32. The other kernels here check their own.
_OTHER_DTYPES = {"max_pool_scatter": {1}, "pooled_weight_grad": {2}, "class_targets": {0}}
_CHECK_THEIR_OWN = {"add", "sgd_step", "adam_step"}


class Planner:
    """Stands in for the kernels: each call adds steps to one plan, or raises Unsupported."""

    def __init__(self) -> None:
        self.plan = Plan(min(threads.count, MOST_THREADS))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def kernel(*arguments: Any) -> Any:
            if name not in globals():
                raise Unsupported
            for position, x in enumerate(x for x in arguments if isinstance(x, Buffer)):
                typed = x.dtype == FLOAT32 or name in _CHECK_THEIR_OWN or position in _OTHER_DTYPES.get(name, ())
                if not (typed and x.size):
                    raise Unsupported
            return globals()[name](self.plan, *arguments)

        return kernel


def tuned(
    compute: Callable[..., Any], arrays: Sequence[Array], plain: Callable[..., Any], reuse: bool = False
) -> Callable[..., Any]:
    """`compute(kernels, *arrays)` as one native function of arrays like these, or `plain` where there is none."""
    planner = Planner()
    try:
        inputs = [Buffer.like(x) for x in arrays]
        outputs = compute(planner, *inputs)
        several = isinstance(outputs, tuple)
        return Program(planner.plan, inputs, outputs if several else [outputs]).function(several, plain, reuse)
    except Unsupported:
        return plain
