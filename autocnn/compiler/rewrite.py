"""Rules that make a recorded step cheaper. They know ops by their meaning and define no derivative of their own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ..kernels.geometry import Window
from ..kernels.types import Array, Kernels
from ..ops.activation import ReLU, ReLUGrad, Sigmoid, SigmoidGrad, Tanh, TanhGrad
from ..ops.base import Constant, built_in
from ..ops.conv import Conv2d, ConvTranspose2d, ConvWeightGrad
from ..ops.elementwise import Add
from ..ops.pool import MaxPool2d, MaxPoolScatter
from ..ops.reduce import Sum
from ..ops.shape import Cast, Detach
from ..tracing import Instruction, Trace
from .native import is_native

_MONOTONE = {ReLU: ReLUGrad, Tanh: TanhGrad, Sigmoid: SigmoidGrad}
_READS_DY = (ConvTranspose2d, 0, 1), (ConvWeightGrad, 1, 1)


def simplified(recorded: Trace) -> Trace:
    trace = replace(recorded, kinds=list(recorded.kinds))
    rules = _drop_copies, _pool_before_activation, _sum_before_scatter, _skip_unpooled, _skip_losers
    _drop_dead(trace)
    for rule in rules:
        rule(trace)
        _drop_dead(trace)
    return trace


def _makers(trace: Trace) -> dict[int, Instruction]:
    return {value: instruction for instruction in trace.instructions for value in instruction.outputs}


def _readers(trace: Trace) -> dict[int, list[Instruction]]:
    readers = defaultdict(list)
    for instruction in trace.instructions:
        for value in instruction.inputs:
            readers[value].append(instruction)
    return readers


def _rewrite(trace: Trace, rule: Callable[[Instruction], list[Instruction] | None]) -> None:
    trace.instructions = [new for old in trace.instructions for new in rule(old) or [old]]


def _drop_copies(trace: Trace) -> None:
    copies = [(outs[0], ins[0]) for op, ins, outs in trace.instructions if type(op) in (Detach, Cast)]
    trace.replace({copy: original for copy, original in copies if trace.kinds[copy] == trace.kinds[original]})


def _drop_dead(trace: Trace) -> None:
    trace.instructions = trace.needed_for(trace.outputs)


def _pool_before_activation(trace: Trace) -> None:
    """An activation that never decreases picks the same winners, so it and its gradient need only see those.

    Where it is flat, ties are broken differently. So the winners may serve its own gradient alone, which is 0 there.
    """
    makers, readers, visible, pooled = _makers(trace), _readers(trace), set(trace.outputs), {}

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
            maxima, pooled[inputs[0], outputs[1]] = trace.value(*trace.kinds[outputs[0]]), outputs[0]
            return [Instruction(op, maker.inputs, (maxima, outputs[1])), Instruction(maker.op, (maxima,), outputs[:1])]
        if type(op) in _MONOTONE.values() and type(maker.op) is MaxPoolScatter:
            dy, winners = maker.inputs
            if (inputs[1], winners) in pooled:
                small = trace.value(*trace.kinds[dy])
                first = Instruction(op, (dy, pooled[inputs[1], winners]), (small,))
                return [first, Instruction(maker.op, (small, winners), outputs)]
        return None

    _rewrite(trace, rule)


def _sum_before_scatter(trace: Trace) -> None:
    """A bias's gradient is the same sum wherever the pool's winners were."""
    makers = _makers(trace)

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[0]) if type(op) is Sum and {2, 3} <= set(op.axes) else None
        if maker and type(maker.op) is MaxPoolScatter:
            return [Instruction(op, maker.inputs[:1], outputs)]
        return None

    _rewrite(trace, rule)


def _skip_unpooled(trace: Trace) -> None:
    """A pool may leave out a map's last row or column; then no direction of the convolution before it needs them."""
    makers, readers, visible, cropped = _makers(trace), _readers(trace), set(trace.outputs), {}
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
            trace.kinds[value] = (*trace.kinds[value][0][:2], rows, columns), trace.kinds[value][1]
            cropped[pool.outputs] = replace(pool.op, window=window._replace(input=(rows, columns)))
            for op, _, outputs in convolutions:
                cropped[outputs] = replace(op, window=op.window._replace(output=(rows, columns)))
    _rewrite(trace, lambda old: [old._replace(op=cropped.get(old.outputs, old.op))])


@built_in
class PooledWeightGrad(Constant):
    """ConvWeightGrad of a MaxPoolScatter, as one op."""

    window: Window
    pool: Window

    def forward(self, kernels: Kernels, x: Array, dy: Array, winners: Array) -> Array:
        return kernels.pooled_weight_grad(self.window, self.pool, x, dy, winners)


def _skip_losers(trace: Trace) -> None:
    """Behind a max pool most of a convolution's dy is zero, and its weight's gradient need only visit the winners."""
    makers = _makers(trace)

    def rule(instruction: Instruction) -> list[Instruction] | None:
        op, inputs, outputs = instruction
        maker = makers.get(inputs[1]) if type(op) is ConvWeightGrad and op.groups == 1 else None
        if maker and type(maker.op) is MaxPoolScatter:
            skipping = Instruction(PooledWeightGrad(op.window, maker.op.window), (inputs[0], *maker.inputs), outputs)
            if is_native(trace, skipping):  # a back end takes it only where that is quicker
                return [skipping]
        return None

    _rewrite(trace, rule)
