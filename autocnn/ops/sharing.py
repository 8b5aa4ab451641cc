"""Which live tensors a change in place would reach in NumPy and PyTorch, where views share their memory."""

import sys
import weakref
from typing import Any

import numpy as np

from ..autograd import Tensor, wrap
from ..autograd.views import View
from ..kernels import reference
from ..kernels.reference.indexing import whole_key
from ..kernels.types import Array
from .indexing import Index


class Snapshot(set[weakref.ref[Tensor]]):
    """The family of a state dict's entry. In PyTorch, the model's own tensor would belong to it."""

    def __init__(self, source: Tensor) -> None:
        self._source, self._array = weakref.ref(source), source._array

    def is_current(self) -> bool:
        """Whether the model is alive and still has these values."""
        source = self._source()
        return source is not None and source._array is self._array


def snapshot(source: Tensor) -> Tensor:
    """A leaf with the present values of `source`, which later changes of `source` leave alone."""
    entry, family = source.detach()._without_graph(), Snapshot(source)
    family.add(weakref.ref(entry))
    entry._view = View(family, entry.shape)
    return entry


def refuse_current_snapshot(t: Tensor) -> None:
    if t._view and isinstance(t._view.family, Snapshot) and t._view.family.is_current():
        raise RuntimeError(
            "this tensor is from a state dict, which is a snapshot, so a change in place would not reach the model; "
            "to change the model, use state_dict(keep_vars=True) under no_grad; to change only the dict, "
            "write state[key] = state[key] + x, or copy.deepcopy it first"
        )


def relatives(t: Tensor) -> list[Tensor]:
    """The other live tensors that are views of the same original, and that original."""
    members = [member() for member in list(t._view.family)] if t._view else []
    return [member for member in members if member is not None and member is not t]


def steps_between(ancestor: View | None, view: View | None) -> list[View] | None:
    """The views that lead from `ancestor` to `view`, or None if the one was not taken from the other."""
    steps = []
    while view is not ancestor:
        if view is None:
            return None
        steps.append(view)
        view = view.parent
    return steps[::-1]


class Memory:
    """One flag for each entry of a family's original. NumPy's own views of the flags show who shares what."""

    def __init__(self) -> None:
        self._flags: dict[int, Array] = {}

    def flags(self, t: Tensor) -> Array:
        flags = np.zeros(t.shape, bool) if t._view is None else np.empty(0)
        for view in steps_between(None, t._view) or ():
            if id(view) not in self._flags:
                self._flags[id(view)] = _view_of(flags, view)
            flags = self._flags[id(view)]
        return flags


def _view_of(flags: Array, view: View) -> Array:
    if view.op is None:
        return np.zeros(view.shape, bool)
    if not isinstance(view.op, Index):
        return view.op.forward(reference, flags)
    key = whole_key(view.op.key, [position.item() for position in view.indices])
    return flags[key if ... in key else (*key, ...)]  # with the dots, even one entry is a view


def plain_key(key: Any) -> tuple[Any, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(part._read() if isinstance(part, Tensor) else part for part in parts)


def reached(t: Tensor, key: Any, others: list[Tensor]) -> list[Tensor]:
    """Those of `others` that would change with `t[key]`."""
    if not others:
        return []
    memory = Memory()
    flags = memory.flags(t)
    if not flags.flags.writeable:  # a broadcast, in which one entry stands for many
        return others
    flags[plain_key(key)] = True
    return [other for other in others if memory.flags(other).any()]


def is_contiguous(t: Tensor) -> bool:
    """Whether PyTorch would find the entries of `t` side by side in memory, row after row."""
    return t._view is None or Memory().flags(t).flags.c_contiguous


def _references(t: Tensor) -> int:
    return sys.getrefcount(t._array) + weakref.getweakrefcount(t._array)


_ONE_OWNER = _references(wrap(np.zeros(1)))  # measured, since versions of Python count differently


def is_sole_owner(t: Tensor) -> bool:
    """Whether no other tensor, view, graph or recording holds the array of `t`."""
    if type(t._array) is not np.ndarray:
        return False
    return t._array.flags.owndata and t._array.flags.writeable and _references(t) == _ONE_OWNER
