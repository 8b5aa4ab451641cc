"""The CPU's back end: tuned float32 kernels, joined into programs.

A tuned kernel takes a Plan and Buffers, and adds its jobs to the plan (plan.py). The jobs are calls of native
routines (routines/), which a Program runs with no Python in between.
"""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np

from .. import threads
from ..backend import Runnable
from ..kernel import like
from ..symbolic import Computation, sketch
from ..types import Array
from . import conv, loss, moving, pool, products, resampling, scanning  # noqa: F401
from .buffers import Buffer, Unsupported
from .fusion import Fuser
from .fusion import takes as takes
from .plan import Plan
from .program import Program
from .registry import TUNED as TUNED
from .workers import MOST_THREADS


def build(
    computation: Computation, arrays: Sequence[Array], plain: Callable[..., Any], reuse: bool = False, fixed: int = 0
) -> Runnable:
    if any(stride % x.itemsize for x in arrays for stride in x.strides):  # a field of packed records, say
        return Runnable(plain)
    plan, several = Plan(min(threads.count, MOST_THREADS)), computation.gives_tuple
    try:
        inputs = [Buffer.like(x) for x in arrays]
        steady = inputs[len(inputs) - fixed :]
        plan.fixed = {x.memory for x in steady}
        outputs = Fuser(plan, computation, inputs).run()
        if not fixed:
            return Program(plan, inputs, outputs).function(several, plain, reuse)
        preparation, memories = plan.take_preparation({x.memory for x in outputs})
        made = [Buffer(memory, 0, (memory.size,), (1,), np.dtype(np.uint8)) for memory in memories]
        prepare = Program(preparation, steady, made).function(True, plain, False)
        main = Program(plan, inputs + made, outputs).function(several, lambda *x: plain(*x[: len(inputs)]), reuse)
    except Unsupported:
        return Runnable(plain)
    return _prepared(prepare, main, fixed) if made else main


def tuned(compute: Callable[..., Any], arrays: Sequence[Array], plain: Callable[..., Any]) -> Runnable:
    """`compute(kernels, *arrays)` as a program for arrays like these, however small they are."""
    return build(sketch(compute, map(like, arrays)), arrays, plain)


def _prepared(prepare: Runnable, main: Runnable, fixed: int) -> Runnable:
    """Run `prepare` only when the fixed arrays are others than before, and give `main` what it made."""
    latest: list[Any] = [((None,), ())]  # the fixed arrays, and what was made of them

    def calling(prepare: Any, main: Any) -> Callable[..., Any]:
        def function(*arrays: Array) -> Any:
            (before, made), steady = latest[0], arrays[-fixed:]
            if not all(map(is_, before, steady)):
                if (made := prepare(*steady)) is None:
                    return None
                latest[0] = steady, made
            return main(*arrays, *made)

        return function

    return Runnable(calling(prepare.run, main.run), calling(prepare.try_run, main.try_run), main.size)
