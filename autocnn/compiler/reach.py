"""The Python state that a step's code can reach by name: variables, attributes and items, also through helpers."""

import dis
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from inspect import getattr_static
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Op, Tensor
from ..nn import Module

MOST_ITEMS, MOST_BYTES = 256, 1 << 16  # that are looked at in one list or dict, and in one array
MOST_NAMES = 500  # beyond these, the step has led into some large package
_LIBRARIES = {"autocnn", "numpy", *sys.stdlib_module_names}
_PLAIN = int | float | str | bytes | np.generic | None
_IMPLICIT = "__call__", "__getitem__", "__iter__", "__enter__"  # methods that run without being named


class Place(NamedTuple):
    name: str  # by which the code gets at it
    owner: Any
    read: Callable[[], Any]
    value: Any


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b))


def _contents(items: Any) -> str:
    """Equal for two lists of the same objects or numbers."""
    return repr([len(items), *(x if isinstance(x, _PLAIN) else id(x) for x in _latest(items))])


def _latest(items: Any) -> list[Any]:
    return items[-MOST_ITEMS:] if isinstance(items, list) else list(items)[-MOST_ITEMS:]


def is_users_module(module: str | None) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


@lru_cache(1024)
def _loads(code: CodeType) -> Counter[str]:
    """How often the code reads each global, free variable, attribute or string."""
    loads: Counter[str] = Counter()
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            loads += _loads(step.argval)
        elif step.opname.startswith("LOAD") and isinstance(step.argval, str) and "FAST" not in step.opname:
            loads[step.argval] += 1
    return loads


class Reach:
    """One look at that state. Only users' code is followed, and of an object only the attributes that it names."""

    def __init__(self, *roots: Any) -> None:
        self.places: dict[Any, Place] = {}
        self.loads: Counter[str] = Counter()
        self.large: list[tuple[str, np.ndarray]] = []  # arrays that are too slow to watch without a reason
        self.found: dict[int, Any] = {}
        self._pending: list[tuple[str, Any]] = [("", root) for root in roots]
        self._owners: list[tuple[Any, set[str]]] = []  # each with the attributes that no code has named yet
        while self._pending and len(self.loads) <= MOST_NAMES:
            while self._pending and len(self.loads) <= MOST_NAMES:
                name, value = self._pending.pop()
                if not isinstance(value, _PLAIN) and id(value) not in self.found:
                    self.found[id(value)] = value
                    self._visit(name, value)
            for owner, unnamed in self._owners:
                implicit = ("vjp", "vjps") if isinstance(owner, Op) else ("forward",) * isinstance(owner, Module)
                for name in sorted(unnamed.intersection([*self.loads, *_IMPLICIT, *implicit])):
                    unnamed.remove(name)
                    self._attribute(owner, name)

    def _add(self, key: Any, name: str, owner: Any, read: Callable[[], Any]) -> None:
        with suppress(ValueError):  # a cell that is still empty
            place = self.places[id(owner), key] = Place(name, owner, read, read())
            self._pending.append((name, place.value))

    def _visit(self, name: str, value: Any) -> None:
        follow: list[Any] = []
        if isinstance(value, FunctionType):
            follow = [vars(value).get("__wrapped__")]
            if is_users_module(value.__globals__.get("__name__")):
                loads = _loads(value.__code__)
                self.loads += loads
                follow += value.__defaults__, value.__kwdefaults__
                for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
                    self._add(None, variable, cell, partial(getattr, cell, "cell_contents"))
                for variable in sorted(loads.keys() & value.__globals__.keys()):
                    self._add(variable, variable, value.__globals__, partial(value.__globals__.get, variable))
        elif isinstance(value, MethodType | BuiltinMethodType | staticmethod | classmethod):
            follow = [getattr(value, part, None) for part in ("__func__", "__self__")]
        elif isinstance(value, partial):
            follow = [value.func, value.args, value.keywords]
        elif isinstance(value, dict):
            self._add(len, name, value, value.__len__)
            for key in _latest(value):
                self._add(key, key if isinstance(key, str) else name, value, partial(value.get, key))
        elif isinstance(value, list | set | tuple):
            follow = _latest(value)
            if not isinstance(value, tuple):
                self._add(None, name, value, partial(_contents, value))
        elif isinstance(value, ModuleType) and not is_users_module(value.__name__):
            follow = [sys.modules.get("numpy.random")] if value is np else []
        elif isinstance(value, np.ndarray):
            if value.nbytes <= MOST_BYTES:
                self._add(None, name, value, value.tobytes)
            else:
                self.large.append((name, value))
        elif not isinstance(value, Tensor):
            self._owners.append((value, set((type if isinstance(value, type) else object).__dir__(value))))
            follow = (
                list(value.children()) if isinstance(value, Module) else [getattr_static(value, "__wrapped__", None)]
            )
        self._pending += [(name, x) for x in follow]

    def _attribute(self, owner: Any, name: str) -> None:
        """Watch the attribute if it is stored, and follow it if it is code. A property is never run."""
        value = getattr_static(owner, name, self)
        is_slot = isinstance(value, MemberDescriptorType) and is_users_module(type(owner).__module__)
        is_own = is_slot or (name in getattr(owner, "__dict__", ()) and not isinstance(owner, type))
        if is_own or not (value is self or hasattr(type(value), "__get__")):
            self._add(name, name, owner, partial(getattr, owner, name, None))
        elif isinstance(value, property):
            self._pending.append((name, value.fget))
        elif value is not self and name != "__init__":
            kinds = (owner if isinstance(owner, type) else type(owner)).__mro__  # super() reaches them all
            self._pending += [(name, vars(kind).get(name)) for kind in kinds]

    def changed_since(self, before: "Reach") -> set[Any]:
        """The places that hold something else now."""
        old = before.places
        return {key for key, place in self.places.items() if key not in old or not same(old[key].value, place.value)}

    def is_open(self) -> bool:
        """Whether the code has a source of ever new values at hand, such as a generator, or is too much to read."""
        if len(self.loads) > MOST_NAMES:
            return True
        kinds = Iterator, random.Random, np.random.Generator, np.random.RandomState
        modules = [random, *[np.random] * ("random" in self.loads)]
        return any(isinstance(x, kinds) or any(x is module for module in modules) for x in self.found.values())
