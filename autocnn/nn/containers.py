"""Modules that hold other modules, or parameters."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Self

from .module import Module, Parameter


class _Listed(Module):
    """The attributes of one kind, as a list."""

    _kind: type

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self.extend(items)

    def _names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, self._kind)]

    def _put(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def append(self, item: Any) -> Self:
        self._put(next(name for name in map(str, count(len(self))) if name not in vars(self)), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in items:
            self.append(item)
        return self

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def __iter__(self) -> Iterator[Any]:
        kind = self._kind
        return iter([value for value in vars(self).values() if isinstance(value, kind)])

    def __len__(self) -> int:
        return len(self._names())

    def __getitem__(self, key: int | slice) -> Any:
        return type(self)(list(self)[key]) if isinstance(key, slice) else list(self)[key]

    def __setitem__(self, position: int, item: Any) -> None:
        self._put(self._names()[position], item)


class ModuleList(_Listed):
    """A list whose modules are trained and saved with their owner."""

    _kind = Module


class ParameterList(_Listed):
    """A list whose parameters are trained and saved with their owner."""

    _kind = Parameter

    def _put(self, name: str, item: Any) -> None:
        setattr(self, name, item if isinstance(item, Parameter) else Parameter(item))


class ModuleDict(Module):
    """A dict whose modules are trained and saved with their owner."""

    def __init__(self, modules: Any = ()) -> None:
        self.update(modules)

    def update(self, modules: Any) -> None:
        for name, module in dict(modules).items():
            self.add_module(name, module)

    def items(self) -> Any:
        return dict(self.named_children()).items()

    def keys(self) -> Any:
        return dict(self.named_children()).keys()

    def values(self) -> Any:
        return dict(self.named_children()).values()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __getitem__(self, name: str) -> Any:
        return dict(self.named_children())[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)


class Sequential(ModuleList):
    """Modules applied one after another. Give them in order, or as a dict by name."""

    def __init__(self, *modules: Any) -> None:
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            self.add_module(str(name), module)

    def __getitem__(self, key: int | slice) -> Any:
        return Sequential(dict(list(self.named_children())[key])) if isinstance(key, slice) else list(self)[key]

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x
