"""Running a function in float64, and recording every op that it calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Observer, Op, Tensor, observe, reverse_order, state
from ..autograd.hooks import Hook
from ..kernels import reference
from ..kernels.types import Array
from ..ops.shape import Cast, Detach
from ..tracing import Call, Recorder, user_line
from .sandbox import Sandbox
from .source import definition


def widened(array: Any) -> Array:
    array = np.asarray(array)
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if type(result) is tuple else (result,)


def run_in_float64(op: Op, arrays: Sequence[Array]) -> Any:
    """An op's definition on widened inputs. A cast to another float does nothing."""
    arrays = [widened(array) for array in arrays]
    if isinstance(op, Cast) and op.dtype.kind == "f":
        return arrays[0].astype(np.float64)
    if not op.is_built_in:
        with observe(None):
            result = op.forward(reference, *[array.copy() for array in arrays])
    else:
        result = op.forward(reference, *arrays)
    return tuple(map(widened, result)) if type(result) is tuple else widened(result)


class Float64(Observer):
    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        return run_in_float64(op, [t._array for t in inputs])


class Exit(NamedTuple):
    """A place where values that carry a gradient leave the graph."""

    location: str
    inside: str | None  # the op whose vjp did it


class Tape(Recorder):
    """Records one run in float64.

    Given the tape of an `earlier` run, it reuses the results that were held fixed there or whose inputs are the same.
    The values that leave the graph at the exit `nudge` are changed a little, to see whether the result depends on them.
    """

    def __init__(self, sandbox: Sandbox, earlier: "Tape | None" = None, nudge: Exit | None = None) -> None:
        super().__init__(with_locations=earlier is None)
        self.sandbox, self.earlier, self.nudge = sandbox, earlier, nudge
        self.held: set[Call] = set()  # where the user stopped the gradient on purpose
        self.rewinders: dict[int, Callable[[], None]] = {}  # by a call's number, to repeat a user's random draws
        self.captured: dict[Tensor, None] = {}  # tensors from outside that want a gradient, in order of use
        self.exits: dict[Exit, None] = {}
        self.changing_hook: str | None = None  # where a hook that changed a gradient is defined
        self.in_backward = False
        self._nudged: list[tuple[Tensor, Array]] = []
        self._before_detach: dict[int | None, Array] = {}  # by the value that detach() gave

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        self.end_nudge()
        arrays = [t._array for t in inputs]
        if not (op.is_built_in or self.earlier or self.in_backward):
            self.rewinders[len(self.calls)] = self.sandbox.rewinder()
        if not (self.earlier and (before := self.earlier.call_like(len(self.calls), op, arrays))):
            return run_in_float64(op, arrays)
        is_repeat = op.is_built_in and not op.is_random and all(map(_same, arrays, before.arrays)) and op == before.op
        result = None if is_repeat else run_in_float64(op, arrays)  # even a held op must make its random draws
        if is_repeat or before in self.earlier.held:
            return before.results if len(before.results) > 1 else before.output
        return result

    def call_like(self, number: int, op: Op, arrays: list[Array]) -> Call | None:
        """The call with this number, if it has the same kind of op and the same shapes."""
        if number >= len(self.calls) or type(self.calls[number].op) is not type(op):
            return None
        return self.calls[number] if [a.shape for a in arrays] == [a.shape for a in self.calls[number].arrays] else None

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self.in_backward:
            return
        super().applied(op, inputs, outputs)
        call = self.calls[-1]
        for t in inputs:
            self.capture(t)
        if any(call.needs) and not (call.node or call.reversing) and call.output.dtype.kind == "f":
            self.held.add(call)
        if isinstance(op, Detach) and call.needs[0]:
            self._before_detach[self.find(outputs[0])] = call.arrays[0]

    def capture(self, t: Tensor) -> None:
        if t._requires_grad and t._node not in self.by_node:
            self.captured[t] = None

    def read(self, tensor: Tensor) -> None:
        self.end_nudge()
        # `t.detach().numpy()` is PyTorch's spelling of `t.numpy()`. It is a habit, and no wish to stop the gradient.
        values = self._before_detach.get(self.find(tensor), tensor._array)
        if tensor._requires_grad or values is not tensor._array:
            self._nudged.append((tensor, tensor._array))
            tensor._array = self._leaving(tensor, values)

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, Tensor) and data._requires_grad:
            tensor._array = self._leaving(data, tensor._array)

    def _leaving(self, t: Tensor, values: Array) -> Array:
        """Note that the values of `t` leave the graph here, and give those that are to leave."""
        if self.in_backward:
            return values
        place = Exit(user_line(), state.reversing.op.name if state.reversing else None)
        self.capture(t)
        self.exits[place] = None
        return _nudged(values) if place == self.nudge else values

    def end_nudge(self) -> None:
        while self._nudged:
            t, array = self._nudged.pop()
            t._array = array

    def backpropagate(self, pending: dict[Any, Tensor], *options: Any) -> None:
        nodes = reverse_order(pending) if self.in_backward else []
        for owner in {*nodes, *(source for node in nodes for source in node.sources)} - {None}:
            for hook in owner._hooks or ():
                self._watch(hook)

    def _watch(self, hook: Hook) -> None:
        """Until the sandbox is restored, note whether this hook changes the gradient."""
        function = hook.function

        def watched(dy: Tensor) -> Any:
            before, result = dy._array, function(dy)
            if not np.array_equal(before, dy if result is None else result):
                self.changing_hook = definition(function) or user_line()
            return result

        self.sandbox.keep_dict(vars(hook))
        hook.function = watched


def _same(a: Array, b: Array) -> bool:
    return a is b or (a.size == 1 and a.dtype == b.dtype and a.tobytes() == b.tobytes())


def _nudged(array: Array) -> Array:
    return np.asarray(array + 1e-5 * (np.abs(array) + 1e-3) * np.linspace(1, 2, array.size).reshape(array.shape))
