"""Runs of ops that have tuned kernels, each planned and run as one program."""

from collections.abc import Sequence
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
        result = _plan(cpu.Planner(1), op, buffers)
    except (cpu.Unsupported, TypeError, AttributeError):
        return False
    first = result[0] if type(result) is tuple else result
    return isinstance(first, cpu.Buffer) and first.shape == shape


def evaluate(instructions: Sequence[Instruction], kernels: Any, values: dict[int, Any]) -> None:
    for op, inputs, outputs in instructions:
        arguments = [values[value] for value in inputs]
        result = _plan(kernels, op, arguments) if isinstance(kernels, cpu.Planner) else op.forward(kernels, *arguments)
        values.update(zip(outputs, result if type(result) is tuple else [result]))


class Segment:
    """Instructions with no Python between them. There is one program for each layout of the inputs."""

    def __init__(self, instructions: list[Instruction], inputs: list[int], outputs: list[int]) -> None:
        self._instructions, self._inputs, self._outputs = instructions, inputs, outputs
        self._programs: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        key = (threads.count, *[x.strides for x in arrays])
        program = self._programs.get(key) or self._build(key, arrays)
        try:
            return program(*arrays)
        except cpu.Refused:
            return self._on_reference(*arrays)

    def _build(self, key: tuple[Any, ...], arrays: tuple[Array, ...]) -> Any:
        if len(self._programs) >= 8:
            self._programs.clear()
        planner = cpu.Planner(threads.count)
        try:
            values = dict(zip(self._inputs, map(cpu.Buffer.like, arrays)))
            evaluate(self._instructions, planner, values)
            inputs, outputs = ([values[value] for value in each] for each in (self._inputs, self._outputs))
            self._programs[key] = cpu.Program(planner.plan, inputs, outputs)
        except cpu.Unsupported:
            self._programs[key] = self._on_reference
        return self._programs[key]

    def _on_reference(self, *arrays: Array) -> tuple[Array, ...]:
        values = dict(zip(self._inputs, arrays))
        evaluate(self._instructions, reference, values)
        return tuple(np.array(values[value]) for value in self._outputs)
