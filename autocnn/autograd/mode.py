"""What each thread is doing: whether it records a graph, and which tools are observing it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import isgeneratorfunction
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .observers import Observer
    from .op import Node


class _State(threading.local):
    grad_enabled = True
    observers: tuple[Observer, ...] = ()  # the newest first
    scope: Any = None  # the running modules, as nested pairs: (innermost, the scope around it)
    reversing: Node | None = None  # the node whose vjp is running
    last_graph: Sequence[Callable[[], Node | None]] = ()  # weakly, the nodes that the last backward freed


state = _State()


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
