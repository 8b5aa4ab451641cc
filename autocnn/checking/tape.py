"""Running a function in float64, and noting every op that it calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Node, Observer, Op, Tensor, observe, reverse_order, state
from ..kernels import reference
from ..kernels.types import Array
from ..ops.shape import Cast, Detach
from ..tracing.source import user_line
from .sandbox import Keeper, Sandbox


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


@dataclass(eq=False)
class Call:
    """One call of an op, with all that is needed to repeat it alone."""

    op: Op
    arrays: list[Array]
    needs: list[bool]
    result: Any
    location: str
    scope: Any
    random_state: list[Any] | None
    node: Node | None = None
    held: bool = False  # the user stopped the gradient here on purpose
    dy: Array | None = None
    grads: Sequence[Array | None] = ()

    @property
    def output(self) -> Array:
        return as_tuple(self.result)[0]


class Exit(NamedTuple):
    """A place where values that carry a gradient leave the graph."""

    how: str
    location: str
    inside: str | None  # the op whose vjp did it


class Tape(Keeper):
    """Watches one run. Given the tape of an `earlier` run, it repeats what that held fixed or left unchanged."""

    def __init__(self, sandbox: Sandbox, earlier: "Tape | None" = None, nudge: Exit | None = None) -> None:
        super().__init__(sandbox)
        self.earlier, self.nudge = earlier, nudge
        self.calls: list[Call] = []
        self.by_node: dict[Node, Call] = {}
        self.captured: dict[Tensor, None] = {}  # tensors from outside that want a gradient, in order of use
        self.exits: dict[Exit, None] = {}
        self.hook: str | None = None
        self.in_backward = False
        self._nudged: list[tuple[Tensor, Array]] = []
        self._detached: dict[int, Array] = {}  # by the id of what detach() gave, the values that it was given

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        self.end_nudge()
        arrays, users = [t._array for t in inputs], not op.is_built_in
        self.keep_state_of(op)
        if self.in_backward:
            return run_in_float64(op, arrays)
        twin, fresh = self._twin(op, arrays), self.earlier is None
        random_state = self.sandbox.random_state() if users and fresh else None
        unchanged = twin and not users and not op.is_random and all(map(_same, arrays, twin.arrays))
        result = twin.result if twin and unchanged and op == twin.op else run_in_float64(op, arrays)
        result = twin.result if twin and twin.held else result
        needs = [t._requires_grad for t in inputs]
        self.calls.append(Call(op, arrays, needs, result, user_line() if fresh else "", state.scope, random_state))
        return result

    def _twin(self, op: Op, arrays: list[Array]) -> Call | None:
        if self.earlier is None or len(self.calls) >= len(self.earlier.calls):
            return None
        twin = self.earlier.calls[len(self.calls)]
        return (
            twin if type(twin.op) is type(op) and [a.shape for a in arrays] == [a.shape for a in twin.arrays] else None
        )

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self.in_backward:
            return
        call = self.calls[-1]
        call.node = outputs[0]._node
        if call.node:
            self.by_node[call.node] = call
        if isinstance(op, Detach) and call.needs[0]:
            self._detached[id(call.output)] = call.arrays[0]
        if self.earlier is None:
            for t in inputs:
                self.capture(t)
            stopped = any(call.needs) and not call.node and call.output.dtype.kind == "f"
            call.held = stopped and not state.reversing

    def capture(self, t: Tensor) -> None:
        if t._requires_grad and t._node not in self.by_node:
            self.captured[t] = None

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        if self.in_backward and node in self.by_node:
            call = self.by_node[node]
            call.dy, call.grads = dy._array, [None if dx is None else dx._array for dx in grads]

    def read(self, tensor: Tensor) -> None:
        self.end_nudge()
        how = "item" if tensor.size == 1 else "numpy"
        # `t.detach().numpy()` is PyTorch's spelling of `t.numpy()`: a habit, and no wish to stop the gradient.
        values = self._detached.get(id(tensor._array), tensor._array)
        if tensor._requires_grad or values is not tensor._array:
            self._nudged.append((tensor, tensor._array))
            tensor._array = _nudged(values) if self._leaves_graph(tensor, how) else values

    def imported(self, data: Any, tensor: Tensor) -> None:
        super().imported(data, tensor)
        if isinstance(data, Tensor) and data._requires_grad and self._leaves_graph(data, "tensor"):
            tensor._array = _nudged(tensor._array)

    def _leaves_graph(self, t: Tensor, how: str) -> bool:
        """Note an exit, and say whether it is the one whose values this run is to disturb."""
        if self.in_backward:
            return False
        node = state.reversing
        place = Exit(how, user_line(), node.op.name if node else None)
        self.capture(t)
        self.exits[place] = None
        return place == self.nudge

    def end_nudge(self) -> None:
        while self._nudged:
            t, array = self._nudged.pop()
            t._array = array

    def backpropagate(self, pending: dict[Any, Tensor], *options: Any) -> None:
        nodes = reverse_order(pending) if self.in_backward else []
        for owner in (*nodes, *(source for node in nodes for source in node.sources if source is not None)):
            for hook in owner._hooks or ():
                code = getattr(hook.function, "__code__", None)
                self.hook = f"{code.co_filename}:{code.co_firstlineno}" if code else user_line()


def _same(a: Array, b: Array) -> bool:
    return a is b or (a.size == 1 and a.dtype == b.dtype and a.tobytes() == b.tobytes())


def _nudged(array: Array) -> Array:
    return np.asarray(array + 1e-5 * (np.abs(array) + 1e-3) * np.linspace(1, 2, array.size).reshape(array.shape))
