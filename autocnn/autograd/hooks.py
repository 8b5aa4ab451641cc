"""Users' callbacks on tensors and modules."""

from collections.abc import Callable
from typing import Any, ClassVar

from .mode import state


class Hook:
    """A function in a list of hooks, until `remove()` or the end of a `with` block takes it out."""

    changes: ClassVar[int] = 0  # tells a recorded step that it may be out of date

    def __init__(self, hooks: list["Hook"], function: Callable[..., Any]) -> None:
        self._hooks, self._function = hooks, function
        hooks.append(self)
        Hook.changes += 1

    def __call__(self, *args: Any) -> Any:
        if state.observer:
            state.observer.hooked()
        return self._function(*args)

    def remove(self) -> None:
        if self in self._hooks:
            self._hooks.remove(self)
            Hook.changes += 1

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
