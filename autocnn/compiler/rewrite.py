"""Rules that make a recorded step cheaper. They know ops by their meaning and define no derivative of their own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..kernels import reference
from ..kernels.geometry import Window
from ..kernels.types import Array, Kernels
from ..ops.activation import ReLU, ReLUGrad, Sigmoid, SigmoidGrad, Tanh, TanhGrad
from ..ops.base import Constant
from ..ops.conv import Conv2d, ConvTranspose2d, ConvWeightGrad
from ..ops.elementwise import Add
from ..ops.loss import BinaryCrossEntropy, ClassTargets
from ..ops.pool import MaxPool2d, MaxPoolScatter
from ..ops.reduce import Sum
from ..ops.shape import Cast, Detach
from .graph import Graph, Instruction, has_effects
from .native import is_native

_MONOTONE = {ReLU: ReLUGrad, Tanh: TanhGrad, Sigmoid: SigmoidGrad}
_READS_DY = (ConvTranspose2d, 0, 1), (ConvWeightGrad, 1, 1)
_CHECKS = ClassTargets, BinaryCrossEntropy  # they raise on bad values, which is worth running them for


def simplified(recorded: Graph) -> Graph:
    graph = replace(recorded, kinds=list(recorded.kinds), constants=dict(recorded.constants))
    rules = _drop_copies, _fold_constants, _pool_before_activation, _sum_before_scatter, _skip_unpooled, _skip_losers
    _drop_dead(graph)
    for rule in rules:
        rule(graph)
        _drop_dead(graph)
    return graph


def _makers(graph: Graph) -> dict[int, Instruction]:
    return {value: instruction for instruction in graph.instructions for value in instruction.outputs}


def _readers(graph: Graph) -> dict[int, list[Instruction]]:
    readers = defaultdict(list)
    for instruction in graph.instructions:
        for value in instruction.inputs:
            readers[value].append(instruction)
    return readers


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
    """An activation that never decreases picks the same winners, so it and its gradient need only see those.

    Where it is flat, ties are broken differently. So the winners may serve its own gradient alone, which is 0 there.
    """
    makers, readers, visible, pooled = _makers(graph), _readers(graph), set(graph.visible()), {}

    def ends_in_gradient(value: int, activation: Instruction, through: type = MaxPoolScatter) -> bool:
        return value not in visible and all(
            ends_in_gradient(outs[0], activation, Add)
            if type(op) is through
            else type(op) is _MONOTONE[type(activation.op)] and ins == (value, *activation.outputs)
            for op, ins, outs in readers[value]
        )

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[0]) if inputs else None
        if maker is None:
            return None
        if type(op) is MaxPool2d and type(maker.op) in _MONOTONE and ends_in_gradient(outputs[1], maker):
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


def _skip_unpooled(graph: Graph) -> None:
    """A pool may leave out a map's last row or column; then no direction of the convolution before it needs them."""
    makers, readers, visible, cropped = _makers(graph), _readers(graph), set(graph.visible()), {}
    for value, maker in makers.items():
        if type(maker.op) is MaxPoolScatter:
            pool, convolutions = maker, readers[value]
            # Only as the gradient of a convolution's output.
            fits = all((type(op), ins.index(value), ins.count(value)) in _READS_DY for op, ins, _ in convolutions)
        elif type(maker.op) is Conv2d and len(readers[value]) == 1:
            pool, convolutions = readers[value][0], [maker]
            fits = type(pool.op) is MaxPool2d
        else:
            continue
        if fits and value not in visible:
            window = pool.op.window
            rows, columns = map(min, window.input, (size - skip for size, skip in zip(window.reach, window.padding)))
            graph.kinds[value] = (*graph.kinds[value][0][:2], rows, columns), graph.kinds[value][1]
            cropped[pool.outputs] = replace(pool.op, window=window._replace(input=(rows, columns)))
            for op, _, outputs in convolutions:
                cropped[outputs] = replace(op, window=op.window._replace(output=(rows, columns)))
    _rewrite(graph, lambda old: [old._replace(op=cropped.get(old.outputs, old.op))])


@dataclass(frozen=True, slots=True)
class PooledWeightGrad(Constant):
    """ConvWeightGrad of a MaxPoolScatter, as one op."""

    window: Window
    pool: Window

    def forward(self, kernels: Kernels, x: Array, dy: Array, winners: Array) -> Array:
        return kernels.pooled_weight_grad(self.window, self.pool, x, dy, winners)


def _skip_losers(graph: Graph) -> None:
    """Behind a max pool most of a convolution's dy is zero, and its weight's gradient need only visit the winners."""
    makers = _makers(graph)

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[1]) if type(op) is ConvWeightGrad and op.groups == 1 else None
        if maker and type(maker.op) is MaxPoolScatter:
            skipping = Instruction(PooledWeightGrad(op.window, maker.op.window), (inputs[0], *maker.inputs), outputs)
            if is_native(graph, skipping):  # a back end takes it only where that is quicker
                return [skipping]
        return None

    _rewrite(graph, rule)
