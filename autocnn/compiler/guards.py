"""The conditions under which a recording still is what the step would do."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.hooks import Hook
from ..nn import Module
from .reach import Reach, same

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
            kept = all(_same(attributes, _attributes(module)) for module, attributes in self.modules.values())
            if not (kept and all(t.dtype == dtype for t, (_, dtype) in self.tensors.items())):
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
            if (now := read()) is not value and not same(now, value):
                return False
        return True

    def watch(self, reach: Reach, changed: set[Any], live: list[Any], computes_with_numpy: bool) -> None:
        """Record again when something that the step names, and has not itself `changed`, changes.

        The `live` arrays and lists are read at each replay. If the step made arrays with NumPy, those may come from
        any large array that is not live, or from a live one that it names twice, so then their contents count too.
        """
        read_anew = {id(x) for data in live for x in (data, getattr(data, "base", data))}
        for key, (name, owner, read, value) in reach.places.items():
            if isinstance(owner, Module):
                is_covered = name in self.modules[id(owner)][1]
            else:
                is_covered = id(owner) in read_anew and not (computes_with_numpy and reach.loads[name] > 1)
            if not (is_covered or key in changed):
                self._variables.append((read, value))
        for name, x in reach.large:
            if computes_with_numpy and (id(x) not in read_anew or reach.loads[name] > 1):
                self.probes.append((x.tobytes, x.tobytes()))


def _attributes(module: Module) -> dict[str, Any]:
    return {**vars(module), "training": module.training}


def _same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
