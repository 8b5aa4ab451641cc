"""What each thread is doing: whether it records a graph, and who is watching."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from inspect import isgeneratorfunction
from typing import TYPE_CHECKING, Any

from ..kernels import host

if TYPE_CHECKING:
    from .op import Node, Op
    from .tensor import Tensor


class Observer:
    """Sees all that the engine does. The checker, the viewer and the compiler each override a few methods."""

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        """Compute an op's array, or its tuple of arrays."""
        return op.forward(host, *[t._array for t in inputs])

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """An op has run. If it was recorded, `outputs[0]._node` is its node."""

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        """A node has turned `dy` into one gradient per input, None where none was wanted."""

    def imported(self, data: Any, tensor: Tensor) -> None:
        """Plain data has been copied into a Tensor."""

    def read(self, tensor: Tensor) -> None:
        """A Tensor's values are about to leave the engine, by `numpy()`, `item()` or the like."""

    def assigned(self, tensor: Tensor, value: Tensor) -> None:
        """A Tensor is about to take new values."""

    def touched_grad(self, tensor: Tensor, writing: bool) -> None:
        """`tensor.grad` is about to be read or written."""

    def entered(self, module: Any) -> None:
        """A module is about to run."""

    def depends_on(self, probe: Callable[[], object]) -> None:
        """Which ops run next depends on what `probe` returns."""

    def hooked(self) -> None:
        """Python is about to do work that no op stands for, such as a user's hook."""


class _State(threading.local):
    grad_enabled = True
    observer: Observer | None = None
    scope: Any = None  # the running modules, as nested pairs: (innermost, the scope around it)
    last_graph: Sequence[Callable[[], Node | None]] = ()  # weakly, the nodes that the last backward freed


state = _State()


@contextmanager
def observe(observer: Observer | None) -> Iterator[Any]:
    """Let `observer` watch this thread within a `with` block."""
    before, state.observer = state.observer, observer
    try:
        yield observer
    finally:
        state.observer = before


class set_grad_enabled:
    """Switch recording at once; as a `with` block, switch it back afterwards."""

    def __init__(self, mode: bool) -> None:
        self._before, state.grad_enabled = state.grad_enabled, bool(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        state.grad_enabled = self._before


class _GradMode:
    """Recording on or off, within a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        self._mode = mode
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(state.grad_enabled)
        state.grad_enabled = self._mode

    def __exit__(self, *_: object) -> None:
        state.grad_enabled = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self._mode):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:  # the caller keeps its own mode between items
            advance, reply = self(function(*args, **kwargs).send), None
            try:
                while True:
                    reply = yield advance(reply)
            except StopIteration as stop:
                return stop.value

        return wraps(function)(generate if isgeneratorfunction(function) else call)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph within a `with` block or a decorated function."""
    return _GradMode(False) if function is None else _GradMode(False)(function)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record a graph again inside `no_grad`."""
    return _GradMode(True) if function is None else _GradMode(True)(function)


def is_grad_enabled() -> bool:
    return state.grad_enabled
