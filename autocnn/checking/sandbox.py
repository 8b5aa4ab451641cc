"""Undoing a function's side effects, so that it can run many times as if for the first."""

import gc
import random
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..autograd import Observer, Op, Tensor
from ..autograd.random import rewinder
from ..kernels.types import Array
from ..ops.custom import Custom

_SEARCH_LIMIT = 5000
_LIBRARIES = "autocnn.", "numpy", "torch.", "builtins", "_pytest"


class Sandbox(Observer):
    """Keeps whatever the observed code is about to change, and the random generators that `function` can reach."""

    def __init__(self, function: Any) -> None:
        self._generators = list(_generators_near(function))
        self._rewind_to_start = self.rewinder()
        self._undo: dict[int, Callable[[], None]] = {}  # by the id of an array or a dictionary
        # Tensors are held weakly, because a view that stays alive forbids a change in place.
        self._tensors: dict[int, tuple[weakref.ref[Tensor], Any]] = {}

    def rewinder(self) -> Callable[[], None]:
        """A function that sets all random generators back to their present states."""
        rewinders = [rewinder(), *map(_rewinder_of, self._generators)]

        def rewind() -> None:
            for rewind_one in rewinders:
                rewind_one()

        return rewind

    def changing(self, tensors: Sequence[Tensor]) -> None:
        for t in tensors:
            if id(t) not in self._tensors or self._tensors[id(t)][0]() is not t:  # a dead tensor's id may be reused
                self._tensors[id(t)] = weakref.ref(t), (t._array, t._grad, t._node, t._requires_grad)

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
        while self._tensors:
            reference, before = self._tensors.popitem()[1]
            if (t := reference()) is not None:
                t._array, t._grad, t._node, t._requires_grad = before
        self._rewind_to_start()

    def keep_state_of(self, op: Op) -> None:
        """A user's layer keeps its statistics in a dictionary that it is given, or in its own attributes."""
        if op.is_built_in:
            return
        if isinstance(op, Custom):
            self.keep_state_in([f.__self__ for f in (op.function, op.backward) if isinstance(f, MethodType)])
            self.keep_state_in([value for value in op.arguments.values() if isinstance(value, dict)])
        else:
            self.keep_state_in([op])

    def keep_state_in(self, holders: Sequence[Any]) -> None:
        """Keep the items of dictionaries, and the attributes of other objects."""
        for holder in holders:
            if isinstance(mapping := holder if isinstance(holder, dict) else getattr(holder, "__dict__", None), dict):
                self.keep_dict(mapping)

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        self.keep_state_of(op)

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, np.ndarray) and data.ndim == 1:  # F.batch_norm writes to statistics given as arrays
            self.keep_array(data)

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.keep_dict(vars(module))


def _rewinder_of(source: Any) -> Callable[[], None]:
    if isinstance(source, np.random.Generator):
        return partial(setattr, source.bit_generator, "state", source.bit_generator.state)
    if isinstance(source, random.Random):
        return partial(source.setstate, source.getstate())
    if isinstance(source, np.random.RandomState):
        return partial(source.set_state, source.get_state(legacy=False))
    return partial(source.set_state, source.get_state())  # PyTorch's


def _generators_near(root: Any) -> Iterator[Any]:
    """The generators in a function's closure, the globals that it names and the attributes of all those.

    A generator cannot announce a draw, so it must be searched for. If one is missed, the check stops with an error.
    """
    kinds: tuple[type, ...] = np.random.Generator, np.random.RandomState
    if torch := sys.modules.get("torch"):
        kinds += (torch.Generator,)
        yield torch.default_generator
    queue, seen = deque([root]), {id(root): root}
    while queue:
        item = queue.popleft()
        if isinstance(item, kinds) or type(item) is random.Random:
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
