"""Modules that hold other modules in order."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .module import Module


class ModuleList(Module):
    """A list whose modules are trained and saved with their owner."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> Self:
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter([value for value in vars(self).values() if isinstance(value, Module)])

    def __len__(self) -> int:
        return len(list(self.named_children()))

    def __getitem__(self, key: int | slice) -> Any:
        return ModuleList(list(self)[key]) if isinstance(key, slice) else list(self)[key]

    def __setitem__(self, position: int, module: Module) -> None:
        self.add_module(list(self.named_children())[position][0], module)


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
