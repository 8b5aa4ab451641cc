"""Runs of ops that have tuned kernels, each planned and run as one program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..autograd import Op
from ..kernels import cpu, reference, threads
from ..kernels.cpu.buffers import CHANNELS_LAST
from ..kernels.types import Array
from ..ops.indexing import Index
from ..ops.shape import Broadcast
from .graph import Graph, Instruction, has_effects


def _plan(planner: cpu.Planner, op: Op, inputs: list[cpu.Buffer]) -> Any:
    if type(op) is Broadcast:
        return inputs[0].broadcast_to(op.shape)
    return op.forward(planner, *inputs)


def is_native(graph: Graph, instruction: Instruction) -> bool:
    """Whether the op is a view, or its forward calls tuned kernels that take these shapes.

    A forward that calls NumPy itself finds that a Buffer is no array.
    """
    op, inputs, outputs = instruction
    shape, dtype = graph.kinds[outputs[0]]
    if has_effects(op) or not (dtype == np.float32 or (shape, dtype) == ((), np.int64)) or 0 in shape:
        return False
    if type(op) is Index and len(inputs) > 1:
        return False
    kinds = [graph.kinds[value] for value in inputs]
    buffers = [cpu.Buffer.new(shape, CHANNELS_LAST if len(shape) == 4 else None, dtype) for shape, dtype in kinds]
    try:
        result = _plan(cpu.Planner(), op, buffers)
    except (cpu.Unsupported, TypeError, AttributeError):
        return False
    first = result[0] if type(result) is tuple else result
    return isinstance(first, cpu.Buffer) and first.shape == shape


def segment(instructions: list[Instruction], inputs: list[int], outputs: list[int], fixed: int) -> Callable[..., Any]:
    """Instructions with no Python between them, as one function. It has a program for each layout of the inputs.

    The last `fixed` inputs are weights that the step leaves as they are.
    """
    programs: dict[tuple[Any, ...], Callable[..., Any]] = {}
    guess: tuple[int, Callable[..., Any]] | None = None

    def compute(kernels: Any, *arrays: Any) -> tuple[Any, ...]:
        values = dict(zip(inputs, arrays))
        for op, ins, outs in instructions:
            arguments = [values[value] for value in ins]
            result = op.forward(kernels, *arguments) if kernels is reference else _plan(kernels, op, arguments)
            values.update(zip(outs, result if type(result) is tuple else [result]))
        return tuple(np.array(values[value]) if kernels is reference else values[value] for value in outputs)

    def run(*arrays: Array) -> Any:
        nonlocal guess
        if guess and guess[0] == threads.count and (result := guess[1](*arrays)) is not None:
            return result
        key = threads.count, *[(x.shape, x.strides, x.dtype) for x in arrays]
        if key not in programs:
            if len(programs) >= 8:
                programs.clear()
            programs[key] = cpu.tuned(compute, arrays, partial(compute, reference), len(outputs) > 4, fixed)
        program = programs[key]
        guess = (threads.count, program.guess) if hasattr(program, "guess") else None
        return program(*arrays)

    return run
