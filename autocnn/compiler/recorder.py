"""Watch a step run define-by-run, and write down its ops and what it reads and changes."""

import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..autograd import Observer, Op, Tensor, observe
from ..autograd.backward import reverse_order
from ..kernels import host
from ..kernels.types import Array
from ..ops.creation import Source
from ..ops.indexing import Index
from ..ops.shape import Cast
from .graph import CompileError, Graph, Instruction, Slot, leaves, rebuild
from .guards import Guards
from .reach import is_users_module


def _is_more_than_values(t: Any) -> bool:
    """Whether this result has a `.grad`, or a graph that backward can still pass through. A replay gives neither."""
    if not (isinstance(t, Tensor) and t._requires_grad):
        return False
    return t._grad is not None or all(node.extras is not None for node in reverse_order([t._node]))


class Recorder(Observer):
    """Arrays never change, so an array's identity tells which recorded value it is."""

    def __init__(self, rehearsal: bool) -> None:
        self.graph, self.guards = Graph(), Guards()
        self.replayable = True
        self.rehearsal = rehearsal  # the step's changes will be undone, and made again by its first replay
        self.seen: dict[int, Array] = {}  # the array of each value that came from outside, or from a Source
        self.grads_before: dict[Tensor, Tensor | None] = {}
        self.arrays_before: dict[Tensor, Array] = {}
        self._made: dict[int, tuple[weakref.ref[Array], int]] = {}
        self._current: dict[Tensor, int] = {}  # for tensors from outside, and any that have been assigned to

    def made(self, array: Array) -> int | None:
        """The value that this array is, if the step made it."""
        reference, value = self._made.get(id(array), (None, None))
        return value if reference and reference() is array else None

    def _define(self, array: Array) -> int:
        value = self.graph.value(array.shape, array.dtype)
        self._made[id(array)] = weakref.ref(array), value
        return value

    def _value(self, t: Tensor, grad_of: Tensor | None = None) -> int:
        value = self._current.get(t, self.made(t._array))
        if value is None:
            value = self._current[t] = self.graph.value(t.shape, t.dtype)
            self.seen[value], self.arrays_before[t] = t._array, t._array
            self.graph.grads.update({value: grad_of}) if grad_of is not None else self.graph.tensors.update({value: t})
            self.guards.tensors[t] = t._requires_grad, t.dtype
            self.replayable &= t._node is None  # a gradient could flow on into the graph outside
        return value

    def argument(self, array: Array) -> Tensor:
        t = Tensor(array.view())
        self.graph.arguments.append(self._define(t._array))
        return t

    def finish(self, result: Any) -> None:
        graph = self.graph
        graph.result = rebuild(result, lambda leaf: Slot(self._value(leaf)) if isinstance(leaf, Tensor) else leaf)
        graph.new_grads = {t: None if t._grad is None else self._value(t._grad) for t in graph.new_grads}
        left = [*leaves(result), *(t._grad for t in graph.new_grads)]
        self.replayable &= self.guards.settle() and not any(map(_is_more_than_values, left))
        self.replayable &= all(isinstance(leaf, Tensor | int | float | str | None) for leaf in leaves(result))
        self.replayable &= not any(t in graph.new_values for t in self.grads_before.values())

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        arrays = [t._array for t in inputs]
        with observe(None):
            result = (getattr(op, "rehearse", op.forward) if self.rehearsal else op.forward)(host, *arrays)
        if type(result) is tuple:
            return tuple(x.view() if isinstance(x, np.ndarray) else x for x in result)
        return result.view() if isinstance(result, np.ndarray) else result  # an op may hand back its input

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        instruction = Instruction(op, tuple(map(self._value, inputs)), tuple(self._define(t._array) for t in outputs))
        self.graph.instructions.append(instruction)
        if isinstance(op, Source):
            self.seen[instruction.outputs[0]] = outputs[0]._array
        if isinstance(op, Index) and any(t.dtype == bool for t in inputs[1:]):
            self.replayable = False  # the shapes from here on depend on the values

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, Tensor):
            self.applied(Cast(tensor.dtype), [data], [tensor])
        else:
            value = self._define(tensor._array)
            self.graph.imports[value], self.seen[value] = data, tensor._array

    def read(self, tensor: Tensor) -> None:
        if self.replayable:
            stack = [frame for frame, _ in traceback.walk_stack(None)]
            users = next((frame for frame in stack if is_users_module(frame.f_globals.get("__name__"))), stack[0])
            (frame,) = traceback.extract_stack(users, 1)
            raise CompileError(
                f"{frame.filename}, line {frame.lineno}: `{frame.line}` reads the values of {tensor.describe()}, "
                "and a replay could not repeat what Python then does with them; "
                "return the tensor and read it outside the step, or choose with ac.where"
            )

    def assigned(self, tensor: Tensor, value: Tensor) -> None:
        self._value(tensor)
        self._current[tensor] = self._value(value)
        if tensor in self.arrays_before:
            self.graph.new_values[tensor] = self._current[tensor]

    def touched_grad(self, tensor: Tensor, writing: bool) -> None:
        self._value(tensor)
        if tensor not in self.arrays_before:
            return
        if tensor not in self.grads_before:
            self.grads_before[tensor] = tensor._grad
            if not writing:
                self.guards.has_grad[tensor] = tensor._grad is not None
                if tensor._grad is not None:
                    self._value(tensor._grad, grad_of=tensor)
        if writing:
            self.graph.new_grads[tensor] = None

    def entered(self, module: Any) -> None:
        self.guards.modules.setdefault(id(module), (module, dict(vars(module))))

    def depends_on(self, probe: Callable[[], object]) -> None:
        self.guards.probes.append((probe, probe()))

    def hooked(self) -> None:
        self.replayable = False

    def undo(self) -> None:
        for t, array in self.arrays_before.items():
            t._array = array
        for t, grad in self.grads_before.items():
            t._grad = grad
