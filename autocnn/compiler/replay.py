"""Run a trace: plainly, or as a few native programs with the other ops between them."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from ..autograd import Op
from ..kernels import host
from ..kernels.types import Array
from ..tracing import Instruction, Trace
from .native import is_native, segment
from .varying import Varying

MOST_PASSED_BYTES = 32 * 2**20


def own_arrays(result: Any) -> list[Array]:
    """An op's arrays, each a new object. A path tells its inputs apart by identity, so no result may be one."""
    return [np.asarray(x).view() for x in (result if type(result) is tuple else [result])]


def _run_op(op: Op, *arrays: Array) -> list[Array]:
    with np.errstate(all="ignore"):  # a warning would come at the wrong line
        result = op.forward(host, *arrays)
    return own_arrays(result)


def evaluate(trace: Trace, inputs: Sequence[Array]) -> list[Array]:
    """The trace's outputs, computed one op at a time."""
    instructions = trace.needed_for(trace.outputs)
    last_reader = {value: instruction for instruction in instructions for value in instruction.inputs}
    values = dict(zip(trace.inputs, inputs)) | trace.constants
    kept = set(trace.outputs)
    for instruction in instructions:
        values.update(zip(instruction.outputs, _run_op(instruction.op, *(values[v] for v in instruction.inputs))))
        for value in set(instruction.inputs) - kept:
            if last_reader[value] is instruction:
                del values[value]
    return [values[value] for value in trace.outputs]


def _phases(trace: Trace) -> list[list[Instruction]]:
    """Python ops in the even phases and native ones in the odd phases, each as early as its inputs allow.

    The turns of a loop then share their phases, and what they pass between phases is all alive at once.
    So once that is too much, the later ops stay out of the earlier phases.
    """
    has_float32 = any(dtype == np.float32 for _, dtype in trace.kinds)  # without it, nothing need be compiled
    phases: list[list[Instruction]] = []
    ready: dict[int, int] = {}
    earliest = 0
    passed: dict[int, int] = {}  # the bytes of each value that goes from one phase to a later one
    for instruction in trace.instructions:
        phase = max([earliest, *(ready.get(value, 0) for value in instruction.inputs)])
        in_program = has_float32 and type(instruction.op) is not Varying and is_native(trace, instruction)
        if (phase % 2 == 1) != in_program:
            phase += 1
        ready.update(dict.fromkeys(instruction.outputs, phase))
        while len(phases) <= phase:
            phases.append([])
        phases[phase].append(instruction)
        for value in instruction.inputs:
            if earliest <= ready.get(value, phase) < phase:
                shape, dtype = trace.kinds[value]
                passed[value] = prod(shape) * dtype.itemsize
        if sum(passed.values()) > MOST_PASSED_BYTES:
            earliest, passed = len(phases) - 1, {}
    return phases


def _schedule(trace: Trace, fixed: set[int]) -> list[Instruction]:
    """What to call, in order. In these instructions, the op is a function of arrays that gives a sequence of arrays."""
    calls = []
    needed_later = set(trace.outputs)
    for number, phase in reversed(list(enumerate(_phases(trace)))):
        read = {value for instruction in phase for value in instruction.inputs}
        if number % 2 == 0:
            calls += [Instruction(partial(_run_op, op), inputs, outputs) for op, inputs, outputs in reversed(phase)]
        elif phase:
            made = [value for instruction in phase for value in instruction.outputs]
            inputs = sorted(read.difference(made), key=lambda value: (value in fixed, value))
            outputs = [value for value in made if value in needed_later]
            gives_results = not set(trace.outputs).isdisjoint(outputs)
            program = segment(phase, inputs, outputs, len(fixed.intersection(inputs)), gives_results)
            calls.append(Instruction(program, tuple(inputs), tuple(outputs)))
        needed_later |= read
    return calls[::-1]


def _picker(positions: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda values: [values[position] for position in positions]


class Replay:
    """A function from the trace's inputs to its outputs, which it gives in a dict under their `names`.

    The `fixed` inputs seldom change, so what follows from them alone is kept. The `copied` outputs are given as copies.
    """

    def __init__(
        self, trace: Trace, names: Sequence[int], fixed: Collection[int] = (), copied: Collection[int] = ()
    ) -> None:
        calls = _schedule(trace, {trace.inputs[position] for position in fixed})
        order = [*trace.inputs, *trace.constants, *(value for call in calls for value in call.outputs)]
        slots = {value: slot for slot, value in enumerate(order)}
        last_reader = {value: call for call in calls for value in call.inputs}
        kept = {*trace.inputs, *trace.outputs}
        self._calls = []
        for call in calls:
            finished = [slots[value] for value in set(call.inputs) - kept if last_reader[value] is call]
            self._calls.append((call.op, _picker([slots[value] for value in call.inputs]), finished))
        self._constants = list(trace.constants.values())
        self._pick_outputs = _picker([slots[value] for value in trace.outputs])
        self._names = names
        self._finishes: list[tuple[int, Any]] = [(name, np.ndarray.copy) for name in copied]
        self._finishes += [
            (name, np.ndarray.view) for name, value in zip(names, trace.outputs) if value in trace.inputs
        ]

    def __call__(self, values: list[Any]) -> dict[int, Array]:
        """`values` holds the inputs, and grows by all the other arrays."""
        values += self._constants
        for function, pick_inputs, finished in self._calls:
            values += function(*pick_inputs(values))
            for slot in finished:
                values[slot] = None
        outputs = dict(zip(self._names, self._pick_outputs(values)))
        for name, finish in self._finishes:
            outputs[name] = finish(outputs[name])
        return outputs
