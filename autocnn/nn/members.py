"""What a module owns: its children, parameters and buffers. They are ordinary attributes, each with a role."""

from collections.abc import Iterator, Mapping, MutableMapping
from enum import Enum
from typing import Any


class Role(Enum):
    CHILD = "module"
    PARAMETER = "parameter"
    BUFFER = "buffer"


class Members(MutableMapping[str, Any]):
    """A module's attributes of one role, as a dict that reads and writes the module itself."""

    def __init__(self, module: Any, role: Role) -> None:
        self._module, self._role = module, role

    def __iter__(self) -> Iterator[str]:
        return (name for name, role in self._module._roles.items() if role is self._role)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Any:
        if self._module._roles.get(name) is not self._role:
            raise KeyError(name)
        return vars(self._module)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._module._register(name, self._role, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._module, name)

    def __repr__(self) -> str:
        return repr(dict(self))


def members(role: Role) -> Any:
    """A property such as `_modules`, which many PyTorch programs read and write although it is private."""

    def replace(module: Any, values: Mapping[str, Any]) -> None:
        values, present = dict(values), Members(module, role)
        for name in present:
            del present[name]
        present.update(values)

    return property(lambda module: Members(module, role), replace)
