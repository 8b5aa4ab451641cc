"""Modules that hold other modules, or parameters, and act as lists or dicts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, ClassVar, Self

from .members import Members, Role
from .module import Module
from .parameter import Parameter


class _Container(Module):
    _role: ClassVar[Role]  # that of the items

    @property
    def _items(self) -> Members:
        return Members(self, self._role)

    def _put(self, name: str, item: Any) -> None:
        if self._role is Role.CHILD:
            self.add_module(name, item)
        else:
            self.register_parameter(name, item if isinstance(item, Parameter | None) else Parameter(item))

    def __len__(self) -> int:
        return len(self._items)


class _List(_Container):
    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self.extend(() if items is None else items)

    def __iter__(self) -> Iterator[Any]:
        values, wanted = vars(self), self._role
        return iter([values[name] for name, role in self._roles.items() if role is wanted])

    def __getitem__(self, key: int | slice) -> Any:
        return self._like(list(self)[key]) if isinstance(key, slice) else list(self)[key]

    def __setitem__(self, position: int, item: Any) -> None:
        self._put(list(self._items)[position], item)

    def __delitem__(self, key: int | slice) -> None:
        items = list(self)
        del items[key]
        self._renumber(items)

    def __add__(self, items: Iterable[Any]) -> Any:
        return self._like([*self, *items])

    def __iadd__(self, items: Iterable[Any]) -> Self:
        return self.extend(items)

    def append(self, item: Any) -> Self:
        self._put(next(name for name in map(str, count(len(self))) if name not in vars(self)), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        items = list(self)
        items.insert(index, item)
        self._renumber(items)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        item = self[key]
        del self[key]
        return item

    def _like(self, items: list[Any]) -> Any:
        """A plain container of this kind. A subclass's constructor may take other arguments."""
        return ModuleList(items) if self._role is Role.CHILD else ParameterList(items)

    def _renumber(self, items: list[Any]) -> None:
        """Hold these items, named by their positions."""
        checked = self._like(items)  # A bad item is refused before anything is removed.
        self._items.clear()
        self.extend(checked)


class _Dict(_Container):
    def __init__(self, items: Any = None) -> None:
        self.update(() if items is None else items)

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, name: str) -> bool:
        return name in self._items

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __setitem__(self, name: str, item: Any) -> None:
        self._put(name, item)

    def __delitem__(self, name: str) -> None:
        del self._items[name]

    def keys(self) -> Any:
        return self._items.keys()

    def values(self) -> Any:
        return self._items.values()

    def items(self) -> Any:
        return self._items.items()

    def update(self, items: Any) -> None:
        for name, item in dict(items).items():
            self._put(name, item)

    def pop(self, name: str) -> Any:
        return self._items.pop(name)

    def clear(self) -> None:
        self._items.clear()


class ModuleList(_List):
    """A list whose modules are trained and saved with their owner."""

    _role = Role.CHILD

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        super().__init__(modules)


class ParameterList(_List):
    """A list whose parameters are trained and saved with their owner."""

    _role = Role.PARAMETER


class ModuleDict(_Dict):
    """A dict whose modules are trained and saved with their owner."""

    _role = Role.CHILD

    def __init__(self, modules: Any = None) -> None:
        super().__init__(modules)


class ParameterDict(_Dict):
    """A dict whose parameters are trained and saved with their owner."""

    _role = Role.PARAMETER


class Sequential(_List):
    """Modules applied one after another. Give them in order, or as a dict by name."""

    _role = Role.CHILD

    def __init__(self, *modules: Any) -> None:
        named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if named else enumerate(modules):
            self.add_module(str(name), module)

    def __getitem__(self, key: int | slice) -> Any:
        """A slice keeps the names, so that its state dict has the same keys."""
        return Sequential(dict(list(self._items.items())[key])) if isinstance(key, slice) else list(self)[key]

    def __mul__(self, times: int) -> "Sequential":
        return self._like(list(self) * times)

    __rmul__ = __mul__

    def _like(self, items: list[Any]) -> Any:
        return Sequential(*items)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input
