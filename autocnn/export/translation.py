"""A trace as an ONNX graph for that one batch size."""

from typing import NamedTuple

from .graph import ExportError, Graph, Value, refusal
from .recording import Recording
from .rules import RULES, kind_of


class Translation(NamedTuple):
    batch: int
    graph: Graph
    inputs: dict[str, Value]
    outputs: dict[str, Value]


def translate(recording: Recording) -> Translation:
    trace, g = recording.trace, Graph()
    values = {n: Value(name, trace.kinds[n][1], trace.kinds[n][0]) for name, n in recording.inputs.items()}
    inputs = {name: values[number] for name, number in recording.inputs.items()}
    scopes = {call.instruction.outputs: call.scope for call in recording.calls}

    def value(number: int) -> Value:
        if number not in values:
            values[number] = g.constant(recording.arrays[number])
        return values[number]

    for op, reads, writes in trace.needed_for(recording.outputs.values()):
        rule = RULES.get(kind_of(op))
        if rule is None:  # it reads weights alone, so its results can be constants
            continue
        try:
            made = rule(g, op, *map(value, reads))
        except ExportError as error:
            raise refusal(str(error), scopes[writes]) from None
        for number, result in zip(writes, [made] if isinstance(made, Value) else made):
            shape, dtype = trace.kinds[number]
            fixed = None if number in recording.varying else recording.arrays[number]
            values[number] = g.cast(result, dtype)._replace(shape=shape, fixed=fixed)
    return Translation(recording.batch, g, inputs, {name: value(n) for name, n in recording.outputs.items()})
