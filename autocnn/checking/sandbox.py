"""Undoing a function's side effects, so that it can run many times as if for the first."""

import gc
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..autograd import Observer, Op, Tensor
from ..autograd.random import generator
from ..kernels.types import Array
from ..ops.custom import Custom

_SEARCH_LIMIT = 5000
_LIBRARIES = "autocnn.", "numpy", "builtins", "_pytest"


class Sandbox:
    """Remembers the random generators within reach of `function`, and whatever else it is told to keep."""

    def __init__(self, function: Any) -> None:
        self._generators = [generator(), np.random, random, *_generators_near(function)]
        self._start = self.random_state()
        self._undo: dict[int, Callable[[], None]] = {}

    def random_state(self) -> list[Any]:
        return [_accessors(source)[0]() for source in self._generators]

    def set_random_state(self, states: list[Any]) -> None:
        for source, value in zip(self._generators, states):
            _accessors(source)[1](value)

    def keep_tensor(self, t: Tensor) -> None:
        before = t._array, t._grad, t._node, t._requires_grad

        def undo() -> None:
            t._array, t._grad, t._node, t._requires_grad = before

        self._undo.setdefault(id(t), undo)

    def keep_array(self, array: Array) -> None:
        if id(array) not in self._undo and array.flags.writeable:
            before = array.copy()
            self._undo[id(array)] = lambda: np.copyto(array, before)

    def keep_dict(self, mapping: dict[Any, Any]) -> None:
        """Keep a module's attributes, or the dictionary in which a course's batch norm has its statistics."""
        if id(mapping) in self._undo:
            return
        before = dict(mapping)

        def undo() -> None:
            mapping.clear()
            mapping.update(before)

        self._undo[id(mapping)] = undo
        for value in before.values():
            if isinstance(value, np.ndarray):
                self.keep_array(value)

    def restore(self) -> None:
        while self._undo:
            self._undo.popitem()[1]()
        self.set_random_state(self._start)


class Keeper(Observer):
    """Tells a sandbox of everything that a running function is about to change."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    def keep_state_of(self, op: Op) -> None:
        """A user's layer keeps its statistics in a dictionary that it is given, or in its own attributes."""
        if op.is_built_in:
            return
        holders: list[Any] = [op]
        if isinstance(op, Custom):
            holders = [f.__self__ for f in (op.function, op.backward) if isinstance(f, MethodType)]
            holders += [value for value in op.arguments.values() if isinstance(value, dict)]
        for holder in holders:
            if isinstance(mapping := holder if isinstance(holder, dict) else getattr(holder, "__dict__", None), dict):
                self.sandbox.keep_dict(mapping)

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        self.keep_state_of(op)

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, np.ndarray) and data.ndim == 1:  # F.batch_norm writes to statistics given as arrays
            self.sandbox.keep_array(data)

    def changing(self, tensors: Sequence[Tensor]) -> None:
        for t in tensors:
            self.sandbox.keep_tensor(t)

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.sandbox.keep_dict(vars(module))


def _accessors(source: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    if isinstance(source, np.random.Generator):
        return lambda: source.bit_generator.state, lambda value: setattr(source.bit_generator, "state", value)
    if hasattr(source, "getstate"):
        return source.getstate, source.setstate
    return lambda: source.get_state(legacy=False), source.set_state


def _generators_near(root: Any) -> Iterator[Any]:
    """The generators in a function's closure, the globals that it names and the attributes of all those."""
    queue, seen = deque([root]), {id(root): root}
    while queue:
        item = queue.popleft()
        if isinstance(item, np.random.Generator | np.random.RandomState) or type(item) is random.Random:
            yield item
        elif len(seen) < _SEARCH_LIMIT:
            for other in _neighbours(item)[: _SEARCH_LIMIT // 10]:
                if id(other) not in seen:
                    seen[id(other)] = other
                    queue.append(other)


def _neighbours(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        found = [item.__closure__, item.__defaults__, item.__kwdefaults__]
        if not str(item.__module__).startswith(_LIBRARIES):
            names = list(_names(item.__code__))
            found += [item.__globals__.get(name) for name in names]
            found += [vars(module).get(name) for module in found if isinstance(module, ModuleType) for name in names]
        return [other for other in found if other is not None]
    if isinstance(item, type):
        return [] if str(item.__module__).startswith(_LIBRARIES) else [*vars(item).values(), *item.__bases__]
    return [] if isinstance(item, ModuleType | Tensor | np.ndarray) else gc.get_referents(item)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
