"""The tuned float32 kernels.

Each has the name and arguments of its reference kernel, but takes a Plan and Buffers and adds its steps to the plan
(plan.py). The steps are calls of a few Numba routines (routines/), which a Program runs with no Python in between.
"""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np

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
    compute: Callable[..., Any],
    arrays: Sequence[Array],
    plain: Callable[..., Any],
    reuse: bool = False,
    fixed: int = 0,
) -> Callable[..., Any]:
    """`compute(kernels, *arrays)` as one native function of arrays like these, or `plain` where there is none.

    The last `fixed` arrays are mostly the same from call to call, so what follows from them alone is kept.
    """
    planner = Planner()
    try:
        inputs = [Buffer.like(x) for x in arrays]
        steady = inputs[len(inputs) - fixed :]
        planner.plan.fixed = {x.memory for x in steady}
        result = compute(planner, *inputs)
        several = isinstance(result, tuple)
        outputs = result if several else [result]
        if not fixed:
            return Program(planner.plan, inputs, outputs).function(several, plain, reuse)
        preparation, memories = planner.plan.take_preparation({x.memory for x in outputs})
        made = [Buffer(memory, 0, (memory.size,), (1,), np.dtype(np.uint8)) for memory in memories]
        prepare = Program(preparation, steady, made).function(True, plain, False)
        main = Program(planner.plan, inputs + made, outputs).function(
            several, lambda *x: plain(*x[: len(inputs)]), reuse
        )
    except Unsupported:
        return plain
    return _prepared(prepare, main, fixed) if made else main


def _prepared(prepare: Any, main: Any, fixed: int) -> Callable[..., Any]:
    latest: list[Any] = [((None,), ())]  # the fixed arrays, which never change, and what was made of them

    def calling(prepare: Any, main: Any) -> Callable[..., Any]:
        def function(*arrays: Array) -> Any:
            (before, made), steady = latest[0], arrays[-fixed:]
            if not all(map(is_, before, steady)):
                if (made := prepare(*steady)) is None:
                    return None
                latest[0] = steady, made
            return main(*arrays, *made)

        return function

    function = calling(prepare, main)
    vars(function)["guess"] = calling(prepare.guess, main.guess)
    return function
