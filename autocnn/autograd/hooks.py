"""Users' callbacks on tensors and modules."""

from collections.abc import Callable
from typing import Any


class Hook:
    """A function in a list of hooks, until `remove()` or the end of a `with` block takes it out."""

    def __init__(self, hooks: list["Hook"], function: Callable[..., Any]) -> None:
        self._hooks, self.function = hooks, function
        hooks.append(self)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def remove(self) -> None:
        if self in self._hooks:
            self._hooks.remove(self)

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
