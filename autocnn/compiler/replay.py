"""Run a simplified graph: a few native programs, the ops that need Python between them, and then the step's changes."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ..autograd import Op, Tensor
from ..kernels import host
from ..kernels.types import Array, Shape
from ..nn import Parameter
from .graph import CompileError, Graph, Instruction, Slot, has_effects, is_users, rebuild

_array = attrgetter("_array")


def _picker(values: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return (
        itemgetter(*values) if len(values) > 1 else itemgetter(slice(values[0], values[0] + 1) if values else slice(0))
    )


def _in_python(op: Op, kinds: list[tuple[Shape, np.dtype]]) -> Callable[..., Sequence[Array]]:
    forward, checked = op.forward, is_users(op)

    def run(*arrays: Array) -> Sequence[Array]:
        result = forward(host, *arrays)
        if type(result) is np.ndarray and not checked:
            return (result,)
        outputs = [Tensor(x)._array for x in (result if type(result) is tuple else [result])]
        if (found := [(x.shape, x.dtype) for x in outputs]) != kinds:
            raise CompileError(f"{op.name} gave {found} where it was recorded giving {kinds}; do not compile this step")
        return outputs

    return run


def _phases(graph: Graph) -> list[list[Instruction]]:
    """Python ops in the even phases and native ones in the odd, each as early as its inputs allow."""
    wanted = any(dtype == np.float32 for _, dtype in graph.kinds)
    if wanted:
        from .native import is_native  # float64 never loads the compiler
    phases: list[list[Instruction]] = []
    ready: dict[int, int] = {}
    last_effect = 0
    for instruction in graph.instructions:
        phase = max((ready.get(value, 0) for value in instruction.inputs), default=0)
        if has_effects(instruction.op):
            phase = max(phase, last_effect)
        phase += phase % 2 != (wanted and is_native(graph, instruction))
        last_effect = phase if has_effects(instruction.op) else last_effect
        ready.update(dict.fromkeys(instruction.outputs, phase))
        phases += [[] for _ in range(phase + 1 - len(phases))]
        phases[phase].append(instruction)
    return phases


def _schedule(
    graph: Graph, phases: list[list[Instruction]]
) -> list[tuple[Callable[..., Sequence[Array]], Sequence[int], Sequence[int]]]:
    """What to call, in order, with the values that it takes and gives."""
    calls: list[Any] = []
    needed_later = set(graph.visible())
    trains = graph.new_values or graph.new_grads
    fixed = set() if trains else {value for value, t in graph.tensors.items() if isinstance(t, Parameter)}
    for number, phase in reversed(list(enumerate(phases))):
        if number % 2 == 0:
            calls += [(_in_python(op, [graph.kinds[v] for v in outs]), ins, outs) for op, ins, outs in reversed(phase)]
        elif phase:
            from .native import segment

            made = [value for instruction in phase for value in instruction.outputs]
            inputs = sorted({value for instruction in phase for value in instruction.inputs} - set(made))
            inputs.sort(key=fixed.__contains__)
            outputs = [value for value in made if value in needed_later]
            calls.append((segment(phase, inputs, outputs, len(fixed.intersection(inputs))), inputs, outputs))
        needed_later.update(value for instruction in phase for value in instruction.inputs)
    return calls[::-1]


def _copied(array: Array) -> Tensor:
    """Losses are often kept, and a copy lets a training step reuse its outputs all the same."""
    return Tensor(array.copy() if array.size <= 1024 else array)


class Replay:
    """Nothing is changed until every op has run, so a step that raises leaves the model as it was."""

    def __init__(self, graph: Graph) -> None:
        phases, visible = _phases(graph), graph.visible()
        calls = _schedule(graph, phases)
        given = [*graph.arguments, *graph.tensors, *graph.grads, *graph.imports, *graph.constants]
        slots = {value: n for n, value in enumerate([*given, *(value for *_, outputs in calls for value in outputs)])}
        last_use = {value: number for number, (_, inputs, _) in enumerate(calls) for value in inputs}
        # Users' arrays are read in place unless a view of them could outlive the call.
        shared = {value for phase in phases[::2] for instruction in phase for value in instruction.inputs}
        self.copies_arguments = bool(shared.union(visible).intersection(graph.arguments))
        self._calls = []
        for number, (call, inputs, _) in enumerate(calls):
            done = [value for value in inputs if last_use[value] == number < len(calls) - 1 and value not in visible]
            self._calls.append((call, _picker([slots[v] for v in inputs]), [slots[v] for v in done if v not in given]))
        self._tensors, self._graded = list(graph.tensors.values()), list(graph.grads.values())
        self._imports = [(data, *graph.kinds[value]) for value, data in graph.imports.items()]
        self._constants = list(graph.constants.values())
        self._new_values = [(t, slots[value]) for t, value in graph.new_values.items()]
        self._new_grads = [(t, None if value is None else slots[value]) for t, value in graph.new_grads.items()]
        self._result = rebuild(graph.result, lambda leaf: Slot(slots[leaf.value]) if type(leaf) is Slot else leaf)
        self._returned = _copied if self._new_values or self._new_grads else Tensor
        self._flat = type(self._result) is tuple and all(type(leaf) is Slot for leaf in self._result)

    def __call__(self, values: list[Any]) -> Any:
        """`values` are the arguments' arrays, and the list grows by all the others."""
        values += map(_array, self._tensors)
        for t in self._graded:
            values.append(t._grad._array)  # type: ignore[union-attr]
        for data, shape, dtype in self._imports:
            values.append(np.array(data, dtype))
            if values[-1].shape != shape:
                raise CompileError(f"an array that the step reads has changed shape from {shape} to {values[-1].shape}")
        values += self._constants
        for call, pick, done in self._calls:
            values += call(*pick(values))
            for slot in done:
                values[slot] = None
        for t, slot in self._new_values:
            t._array = values[slot]
        for t, grad in self._new_grads:
            t._grad = None if grad is None else Tensor(values[grad])
        if type(self._result) is Slot:
            return self._returned(values[self._result.value])
        if self._flat:
            return tuple([self._returned(values[leaf.value]) for leaf in self._result])
        return rebuild(self._result, lambda leaf: self._returned(values[leaf.value]) if type(leaf) is Slot else leaf)
