"""The conditions under which a recording still is what the step would do."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.hooks import Hook
from ..nn import Module

_trainable = attrgetter("_requires_grad")


class Guards:
    def __init__(self) -> None:
        self.tensors: dict[Tensor, tuple[bool, np.dtype]] = {}  # as the step found them
        self.has_grad: dict[Tensor, bool] = {}
        self.modules: dict[int, tuple[Module, dict[str, Any]]] = {}
        self.probes: list[tuple[Callable[[], object], object]] = []
        self._variables: list[tuple[Callable[[], object], object]] = []

    def settle(self) -> bool:
        """Note the state at the step's end. False if the step changed a part of it that a replay would not."""
        unchanged = all(
            module.training == found.get("training", True)
            and all(value is found.get(name) for name, value in vars(module).items() if isinstance(value, Tensor))
            for module, found in self.modules.values()
        )
        self.modules = {key: (module, _attributes(module)) for key, (module, _) in self.modules.items()}
        self._trainable = [flag for flag, _ in self.tensors.values()]
        self._hooks, self._edits = Hook.changes, Module.edits
        return unchanged and self._trainable == list(map(_trainable, self.tensors))

    def hold(self) -> bool:
        if self._edits != Module.edits:
            same = all(_same(attributes, _attributes(module)) for module, attributes in self.modules.values())
            if not (same and all(t.dtype == dtype for t, (_, dtype) in self.tensors.items())):
                return False
            self._edits = Module.edits
        if self._hooks != Hook.changes or self._trainable != list(map(_trainable, self.tensors)):
            return False
        for t, had_grad in self.has_grad.items():
            if (t._grad is not None) != had_grad:
                return False
        for probe, expected in self.probes:
            if probe() != expected:
                return False
        for read, value in self._variables:  # noqa: SIM110  (a loop is quicker)
            if read() is not value and not _equal(read(), value):
                return False
        return True

    def watch(self, function: Any, live: list[Any], computes_with_numpy: bool) -> None:
        """Record again when a variable that the function names is bound to something else.

        If the step made arrays with NumPy, they may come from the arrays among those, so their contents count too.
        """
        function = getattr(function, "__func__", function)
        code = getattr(function, "__code__", None)
        readers = [partial(getattr, cell, "cell_contents") for cell in getattr(function, "__closure__", None) or ()]
        readers += [partial(function.__globals__.get, name) for name in _names(code) if name in function.__globals__]
        for read in readers:
            with suppress(ValueError):  # a cell that is still empty
                value = read()
                self._variables.append((read, value))
                if computes_with_numpy and isinstance(value, np.ndarray) and not any(value is x for x in live):
                    self.probes.append((value.tobytes, value.tobytes()))


def _names(code: Any) -> set[str]:
    inner = [constant for constant in getattr(code, "co_consts", ()) if hasattr(constant, "co_names")]
    return set(getattr(code, "co_names", ())).union(*map(_names, inner))


def _attributes(module: Module) -> dict[str, Any]:
    return {**vars(module), "training": module.training}


def _equal(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


def _same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a.keys() == b.keys() and all(_equal(a[name], b[name]) for name in a)
