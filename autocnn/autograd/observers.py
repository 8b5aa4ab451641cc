"""How a tool follows the engine. The checker, the viewer, the exporter and the compiler are all observers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .mode import state

if TYPE_CHECKING:
    from .op import Node, Op
    from .tensor import Tensor


class Observer:
    """Override the events that you need, and start with `observe`. Observers nest, and each gets every event.

    The first three events come before a piece of work. An observer may do that work itself and return the result.
    The innermost observer is asked first. If all of them return None, the engine does the work as usual.
    """

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        """An op is about to compute its array, or its tuple of arrays."""

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A module is about to run."""

    def backpropagate(
        self, pending: dict[Any, Tensor], wanted: set[Any] | None, retain_graph: bool, create_graph: bool
    ) -> Any:
        """A backward pass is about to begin. The arguments and the result are those of `backpropagate`."""

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """An op has made new Tensors. If it is part of a graph, `outputs[0]._node` is its node."""

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        """A node has turned `dy` into one gradient for each input, or None where no gradient was wanted."""

    def imported(self, data: Any, tensor: Tensor) -> None:
        """Values have been copied into a Tensor without an op. `data` is plain data or another Tensor."""

    def read(self, tensor: Tensor) -> None:
        """A Tensor's values are about to leave the engine, by `numpy()`, `item()` or the like."""

    def changing(self, tensors: Sequence[Tensor]) -> None:
        """These Tensors are about to take values that no op gave them, or another `.grad`."""

    def interrupted(self) -> None:
        """Another observer is about to start, or some work is about to be hidden from this one."""


@contextmanager
def observe(observer: Observer | None) -> Iterator[Any]:
    """Let `observer` follow this thread within a `with` block, beside those that already do.

    None hides the block from all observers. Tools use that for work of their own.
    """
    outer = state.observers
    for other in outer:
        other.interrupted()
    state.observers = () if observer is None else (observer, *outer)
    try:
        yield observer
    finally:
        state.observers = outer


def announce_change(tensors: Sequence[Tensor]) -> None:
    for observer in state.observers:
        observer.changing(tensors)
