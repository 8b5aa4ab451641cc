"""Write down a trace while code runs, together with the values and gradients of that run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..autograd import Node, Observer, Op, Tensor, state
from ..kernels.types import Array
from .source import user_line
from .trace import Instruction, Trace


@dataclass(eq=False)
class Call:
    """What one instruction did in the recorded run."""

    instruction: Instruction
    arrays: list[Array]  # its inputs
    needs: list[bool]  # which of them required a gradient
    results: tuple[Array, ...]
    node: Node | None  # None if no gradient can flow through it
    scope: Any  # the modules that were running
    location: str  # the user's line, as FILE:LINE
    reversing: Node | None  # the node whose vjp made this call
    dy: Array | None = None  # set, with `grads`, once backward has passed through its node
    grads: Sequence[Array | None] = ()

    @property
    def op(self) -> Op:
        return self.instruction.op

    @property
    def output(self) -> Array:
        return self.results[0]


class Recorder(Observer):
    """Arrays never change, so the identity of an array tells which value it is.

    A value that no recorded op has made is a constant of the trace, unless it was given to `add_input` first.
    """

    def __init__(self, with_locations: bool = True) -> None:
        self.trace = Trace()
        self.calls: list[Call] = []  # one for each instruction
        self.by_node: dict[Node, Call] = {}
        self.arrays: list[Array] = []  # by value
        self._with_locations = with_locations
        self._values: dict[int, int] = {}  # by the id of the array, which `arrays` keeps alive

    def _define(self, array: Array) -> int:
        self.arrays.append(array)
        value = self._values[id(array)] = self.trace.value(array.shape, array.dtype)
        return value

    def add_input(self, t: Tensor) -> int:
        self.trace.inputs.append(self._define(t._array))
        return self.trace.inputs[-1]

    def find(self, t: Tensor) -> int | None:
        """The value that `t` holds now, if the trace has it."""
        return self._values.get(id(t._array))

    def value(self, t: Tensor) -> int:
        """The value that `t` holds now."""
        value = self.find(t)
        if value is None:
            value = self._define(t._array)
            self.trace.constants[value] = t._array
        return value

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        values = tuple(map(self.value, inputs))
        for t in outputs:
            if self.find(t) is not None:  # an op may hand back its input, but its result is another value
                t._array = t._array.view()
        results = tuple(t._array for t in outputs)
        instruction = Instruction(op, values, tuple(map(self._define, results)))
        arrays, needs, node = [t._array for t in inputs], [t._requires_grad for t in inputs], outputs[0]._node
        location = user_line() if self._with_locations else ""
        self.trace.instructions.append(instruction)
        self.calls.append(Call(instruction, arrays, needs, results, node, state.scope, location, state.reversing))
        if node:
            self.by_node[node] = self.calls[-1]

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        if call := self.by_node.get(node):
            call.dy, call.grads = dy._array, [None if dx is None else dx._array for dx in grads]
