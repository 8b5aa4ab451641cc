"""A compiled step gets Tensors where its caller passes arrays, also inside tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import tensor


def call_with_tensors(step: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lists and dicts stay the caller's own objects, so that the step can add to them. They get their arrays back."""
    swaps = _Swaps()
    try:
        return step(*map(swaps.converted, args), **{name: swaps.converted(value) for name, value in kwargs.items()})
    finally:
        for container in swaps.containers:
            _replace_items(container, swaps.original)


class _Swaps:
    """Puts Tensors in the place of arrays, and remembers the arrays.

    A nested function that calls itself would form a cycle, and keep each batch alive until garbage collection.
    """

    def __init__(self) -> None:
        self.containers: list[Any] = []
        self._pairs: dict[int, tuple[Any, Any]] = {}  # each stand-in with its original, by the stand-in's id

    def converted(self, value: Any) -> Any:
        stand_in: Any
        if isinstance(value, np.ndarray):
            stand_in = tensor(value) if value.dtype.kind in "biuf" else value
        elif isinstance(value, tuple):
            items = [self.converted(item) for item in value]
            is_same = all(new is old for new, old in zip(items, value))
            stand_in = value if is_same else getattr(value, "_make", type(value))(items)
        else:
            if isinstance(value, list | dict) and _replace_items(value, self.converted):
                self.containers.append(value)
            return value
        self._pairs[id(stand_in)] = stand_in, value
        return stand_in

    def original(self, item: Any) -> Any:
        return self._pairs.get(id(item), (item, item))[1]


def _replace_items(container: Any, replacement: Callable[[Any], Any]) -> bool:
    """Returns whether any item was replaced."""
    is_changed = False
    for key, item in list(container.items() if isinstance(container, dict) else enumerate(container)):
        new = replacement(item)
        if new is not item:
            container[key], is_changed = new, True
    return is_changed
