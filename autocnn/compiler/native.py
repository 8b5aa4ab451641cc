"""Runs of ops that have tuned kernels, each planned and run as one program."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels import host
from ..kernels.backend import backend_of
from ..kernels.executable import Executable, is_float32
from ..kernels.symbolic import sketch
from ..kernels.types import Array, Kernels, Spec
from ..tracing import Instruction, Trace


def is_native(trace: Trace, instruction: Instruction) -> bool:
    """Whether the op can be part of a program."""
    computation = sketch(instruction.op.forward, [Spec(*trace.kinds[value]) for value in instruction.inputs])
    # Masks and counters lie between float32 ops, so leaving them out would cut the program in two.
    is_small = all(x.dtype == bool or not x.shape for x in computation.symbols())
    return (is_small or is_float32(computation)) and backend_of().takes(computation)


def segment(
    instructions: list[Instruction], inputs: list[int], outputs: list[int], fixed: int, gives_results: bool
) -> Callable[..., Any]:
    """Instructions with no Python between them, as one function from the inputs to a tuple of the outputs.

    The last `fixed` inputs are weights that the step leaves as they are. A segment that `gives_results` of the whole
    step keeps its arrays to fill them again. Any other lets them go, so that a long step needs little memory.
    """

    def compute(kernels: Kernels, *arrays: Array) -> tuple[Array, ...]:
        values = dict(zip(inputs, arrays))
        for op, ins, outs in instructions:
            result = op.forward(kernels, *[values[value] for value in ins])
            values.update(zip(outs, result if type(result) is tuple else [result]))
        return tuple(values[value] for value in outputs)

    def one_by_one(*arrays: Array) -> tuple[Array, ...]:
        return tuple(map(np.array, compute(host, *arrays)))  # copies, since an output may be a view of an input

    reuse = gives_results and len(outputs) > 4
    return Executable(compute, one_by_one, least_entries=0, reuse=reuse, fixed=fixed).run
