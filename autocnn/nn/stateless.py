"""What the layers without weights share: each is a function together with its settings."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

from .module import Module


class Stateless(Module):
    """Calls `_function` on the input, with each setting as the argument of the same name."""

    _function: ClassVar[Callable[..., Any]]
    _settings: ClassVar[tuple[str, ...]] = ()

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._settings}

    def forward(self, input: Any) -> Any:
        function = type(self)._function
        return function(input, **self._arguments()) if self._settings else function(input)


Layer = TypeVar("Layer", bound=type[Stateless])


@dataclass_transform(eq_default=False)
def settings(cls: Layer) -> Layer:
    """Make a layer's annotated fields its settings, and the arguments of its constructor."""
    cls._settings = tuple(field.name for field in fields(dataclass(eq=False, repr=False)(cls)))  # type: ignore[arg-type]
    return cls
