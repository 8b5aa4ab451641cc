"""An op computes a value and, when a gradient is wanted, leaves a node in the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter, is_
from typing import Any, ClassVar

from numpy import asarray, ndarray

from ..kernels import host
from ..kernels.types import Array
from .hooks import Hook
from .mode import state
from .observers import announce_change
from .tensor import Tensor, as_tensor, wrap
from .views import link_view

NOTHING, INPUTS, OUTPUT, BOTH = range(4)  # what an op saves for its vjp
_serials, _array = count(), attrgetter("_array")


class Op:
    """A function of arrays with its vector-Jacobian product. Call it on Tensors.

    An op is an immutable value: what one call must remember lives on its `Node`.

    `forward(kernels, *arrays)` returns an array, and writes to none of its arguments. It may return a tuple,
    whose further arrays (a pool's winners, say) have no gradient.

    `vjp(wanted, dy, *saved)` returns the gradient of input number `wanted`. `saved` is the inputs, the output or
    both, as `saves` says, then the further arrays. They are Tensors, so the vjp can itself be differentiated.
    """

    __slots__ = ()
    saves: ClassVar[int] = INPUTS
    differentiable: ClassVar[bool] = True
    is_view: ClassVar[bool] = False  # NumPy users would expect a write to the result to reach the input
    is_built_in: ClassVar[bool] = False  # unless it is random, a built-in op depends on its inputs alone
    is_random: ClassVar[bool] = False
    # A method, in ops whose input values can make `forward` raise or can decide the result's shape.
    # It takes the arrays, and returns False only if neither can happen with these ones.
    may_surprise: Any = None
    forward: Callable[..., Any]
    vjp: Callable[..., Any]

    def __init_subclass__(cls) -> None:
        cls.is_built_in = False  # a user's subclass of a built-in op may do anything

    @property
    def name(self) -> str:
        return type(self).__name__

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Tensor) -> Sequence[Tensor | None]:
        """The gradients of all inputs that need one. Override this where they share their work."""
        if len(needs) == 1:  # the usual case, and much the quicker
            return [self.vjp(0, dy, *saved)]
        return [self.vjp(wanted, dy, *saved) if needed else None for wanted, needed in enumerate(needs)]

    def __call__(self, *inputs: Any) -> Any:
        observers = state.observers
        arrays, needs_grad, is_plain = [], False, not observers
        for t in inputs:
            try:
                array = t._array
            except AttributeError:  # plain data
                return self(*map(as_tensor, inputs))
            arrays.append(array)
            if t._requires_grad:
                needs_grad = True
            if type(array) is not ndarray:
                is_plain = False
        result = self.forward(host, *arrays) if is_plain else self._compute(inputs)
        outputs = tuple(map(wrap, result)) if type(result) is tuple else (wrap(result),)
        output = outputs[0]
        if self.is_view:
            link_view(self, inputs, output)
        if needs_grad and state.grad_enabled and self.differentiable and output._array.dtype.kind == "f":
            output._node, output._requires_grad = Node(self, inputs, outputs), True
        for observer in observers:
            observer.applied(self, inputs, outputs)
        return outputs if type(result) is tuple else output

    def update(self, targets: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        """Run the op outside any graph, and let each of the `targets` take one of its arrays."""
        results = self._compute(inputs)
        announce_change(targets)
        for t, array in zip(targets, results):
            t._array = array

    def _compute(self, inputs: Sequence[Tensor]) -> Any:
        """The op's array or tuple of arrays, from an observer if one offers it."""
        for observer in state.observers:
            result = observer.forward(self, inputs)
            if result is not None:
                return result
        result = self.forward(host, *[asarray(t._array) for t in inputs])
        return tuple(map(asarray, result)) if type(result) is tuple else result


class Node:
    """One call of an op. It points to the nodes before it, not to their tensors, so unsaved values die at once."""

    __slots__ = (
        "__weakref__", "_hooks", "arrays", "dtype", "extras", "leaf_values", "needs", "op", "output", "retained",
        "scope", "serial", "shape", "sources", "tensors",
    )  # fmt: skip

    def __init__(self, op: Op, inputs: Sequence[Tensor], outputs: tuple[Tensor, ...]) -> None:
        array = outputs[0]._array
        self.op, self.shape, self.dtype = op, array.shape, array.dtype
        self.serial: float = next(_serials)
        self.scope = state.scope
        sources: list[Any] = []  # for each input its node or, if it has none, the tensor itself
        leaf_values: list[Array | None] = []  # what those tensors held at the time
        tensors, arrays = [], []  # the saved inputs, and what they held at the time
        needs, saves = [], op.saves
        for t in inputs:
            node = t._node
            if t._view and (node or (t._view.parent and not t._requires_grad)):
                t = t._twin()  # if the graph held the view itself, it would block changes in place
            sources.append(t if node is None else node)
            leaf_values.append(t._array if node is None else None)
            needs.append(t._requires_grad)
            if saves & INPUTS:
                tensors.append(t)
                arrays.append(t._array)
        self.sources, self.leaf_values, self.needs = sources, leaf_values, needs
        self.tensors: Sequence[Tensor] = tensors
        self.arrays: Sequence[Array] = arrays
        self.output = array if saves & OUTPUT else None
        self.extras: tuple[Tensor, ...] | None = outputs[1:]  # None once the node is freed
        self._hooks: list[Hook] | None = None
        self.retained: Callable[[], Tensor | None] | None = None

    @property
    def inputs(self) -> list[Tensor]:
        """The saved inputs as they were at the time, even if `y += 1` has changed one since."""
        inputs = []
        for t, array, source in zip(self.tensors, self.arrays, self.sources):
            node = source if type(source) is Node else None
            if t._array is not array or t._node is not node:
                t = wrap(array)
                t._node, t._requires_grad = node, node is not None
            inputs.append(t)
        return inputs

    def _refuse_changed_leaves(self) -> None:
        for t, value, needed in zip(self.sources, self.leaf_values, self.needs):
            if needed and value is not None and t._array is not value:
                raise RuntimeError(
                    f"{t.describe()} was changed after {self.op.name} saved it; "
                    "call backward before the optimiser step or assignment, or run the forward pass again"
                )

    def saved(self) -> tuple[Tensor, ...]:
        """The arguments of the op's vjp."""
        if self.extras is None:
            raise RuntimeError(
                f"backward has already passed through this {self.op.name} and freed what it saved; "
                "pass retain_graph=True the first time to go through it again"
            )
        if self.op.is_view:  # a later op may have saved w.T and not w, so a change of w is noticed here
            self._refuse_changed_leaves()
        inputs = self.tensors
        # A second derivative also needs the nodes that the inputs had.
        if inputs and (state.grad_enabled or not all(map(is_, map(_array, inputs), self.arrays))):
            self._refuse_changed_leaves()
            inputs = self.inputs
        if self.output is None:
            return (*inputs, *self.extras)
        output = wrap(self.output)  # made anew: a node that held its own tensor would be a cycle
        output._node, output._requires_grad = self, True
        return (*inputs, output, *self.extras)

    def free(self) -> None:
        """Let go of what the vjp needed."""
        self.tensors = self.arrays = ()
        self.output = self.extras = None

    def forget(self) -> None:
        """Let go of the data and the weights too. Only the shape of a freed graph remains."""
        self.sources = [source if needed else None for source, needed in zip(self.sources, self.needs)]
        self.leaf_values = []
