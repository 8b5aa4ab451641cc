"""Rules that make a recorded step cheaper. They know ops by their meaning and define no derivative of their own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..kernels import reference
from ..ops.activation import ReLU, ReLUGrad, Sigmoid, SigmoidGrad, Tanh, TanhGrad
from ..ops.loss import BinaryCrossEntropy, ClassTargets
from ..ops.pool import MaxPool2d, MaxPoolScatter
from ..ops.reduce import Sum
from ..ops.shape import Cast, Detach
from .graph import Graph, Instruction, has_effects

_MONOTONE = {ReLU: ReLUGrad, Tanh: TanhGrad, Sigmoid: SigmoidGrad}
_CHECKS = ClassTargets, BinaryCrossEntropy  # they raise on bad values, which is worth running them for


def simplified(recorded: Graph) -> Graph:
    graph = replace(recorded, kinds=list(recorded.kinds), constants=dict(recorded.constants))
    for rule in _drop_copies, _fold_constants, _drop_dead, _pool_before_activation, _sum_before_scatter, _drop_dead:
        rule(graph)
    return graph


def _makers(graph: Graph) -> dict[int, Instruction]:
    return {value: instruction for instruction in graph.instructions for value in instruction.outputs}


def _rewrite(graph: Graph, rule: Callable[[Instruction], list[Instruction] | None]) -> None:
    graph.instructions = [new for old in graph.instructions for new in rule(old) or [old]]


def _drop_copies(graph: Graph) -> None:
    copies = [(outs[0], ins[0]) for op, ins, outs in graph.instructions if type(op) in (Detach, Cast)]
    graph.replace({copy: original for copy, original in copies if graph.kinds[copy] == graph.kinds[original]})


def _fold_constants(graph: Graph) -> None:
    remaining = []
    for op, inputs, outputs in graph.instructions:
        if has_effects(op) or not all(value in graph.constants for value in inputs):
            remaining.append(Instruction(op, inputs, outputs))
        else:
            result = op.forward(reference, *(graph.constants[value] for value in inputs))
            graph.constants.update(zip(outputs, map(np.asarray, result if type(result) is tuple else [result])))
    graph.instructions = remaining


def _drop_dead(graph: Graph) -> None:
    needed, kept = set(graph.visible()), []
    for instruction in reversed(graph.instructions):
        if has_effects(instruction.op) or type(instruction.op) in _CHECKS or needed.intersection(instruction.outputs):
            needed.update(instruction.inputs)
            kept.append(instruction)
    graph.instructions = kept[::-1]


def _pool_before_activation(graph: Graph) -> None:
    """An activation that never decreases picks the same winners, so it and its gradient need only see those."""
    makers, pooled = _makers(graph), {}

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[0]) if inputs else None
        if maker is None:
            return None
        if type(op) is MaxPool2d and type(maker.op) in _MONOTONE:
            maxima, pooled[inputs[0], outputs[1]] = graph.value(*graph.kinds[outputs[0]]), outputs[0]
            return [Instruction(op, maker.inputs, (maxima, outputs[1])), Instruction(maker.op, (maxima,), outputs[:1])]
        if type(op) in _MONOTONE.values() and type(maker.op) is MaxPoolScatter:
            dy, winners = maker.inputs
            if (inputs[1], winners) in pooled:
                small = graph.value(*graph.kinds[dy])
                first = Instruction(op, (dy, pooled[inputs[1], winners]), (small,))
                return [first, Instruction(maker.op, (small, winners), outputs)]
        return None

    _rewrite(graph, rule)


def _sum_before_scatter(graph: Graph) -> None:
    """A bias's gradient is the same sum wherever the pool's winners were."""
    makers = _makers(graph)

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[0]) if type(op) is Sum and {2, 3} <= set(op.axes) else None
        if maker and type(maker.op) is MaxPoolScatter:
            return [Instruction(op, maker.inputs[:1], outputs)]
        return None

    _rewrite(graph, rule)
