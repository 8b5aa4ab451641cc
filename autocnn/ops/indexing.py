"""NumPy's indexing. Arrays in a key are inputs of the op, so they are copied and a replay reads them afresh."""

from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..autograd import INPUTS, NOTHING, Op, Tensor, as_tensor
from ..kernels import reference
from ..kernels.reference.indexing import ARRAY, Slicing, is_basic, taken_axis
from ..kernels.types import Array, Kernels, Shape
from .base import built_in
from .elementwise import where


def _may_miss(key: tuple[Any, ...], shape: Shape, indices: tuple[Array, ...]) -> bool:
    """Whether an index is out of range, or is a mask, which chooses any number of entries."""
    if any(chosen.dtype == bool for chosen in indices):
        return True
    try:
        reference.index(key, np.broadcast_to(False, shape), *map(np.asarray, indices))
    except IndexError:
        return True
    return False


@built_in
class Index(Op):
    """y = x[key], so dx is zero but for dy added at the key; an entry taken twice gets both."""

    key: tuple[Any, ...]
    saves, is_view = INPUTS, True

    @property
    def may_surprise(self) -> Any:
        return None if is_basic(self.key) else lambda x, *indices: _may_miss(self.key, x.shape, indices)

    def forward(self, kernels: Kernels, x: Array, *indices: Array) -> Array:
        if is_basic(self.key):
            return kernels.sliced(self.key, x)
        axis = taken_axis(self.key, x.ndim, indices)
        if axis is None:
            return kernels.index(self.key, x, *indices)
        taken = kernels.take(axis, x, kernels.reshape((indices[0].size,), indices[0]))
        return kernels.reshape((*x.shape[:axis], *indices[0].shape, *x.shape[axis + 1 :]), taken)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, *indices: Tensor) -> Tensor:
        return IndexAdd(self.key, x.shape)(dy, *indices)


@built_in
class IndexAdd(Op):
    """Zeros with x added at the key, so dx = dy[key]."""

    key: tuple[Any, ...]
    shape: Shape
    is_checked: bool = True  # the indices are known to be in range, as in the gradient of an `Index`

    @property
    def may_surprise(self) -> Any:
        return None if self.is_checked else lambda x, *indices: _may_miss(self.key, self.shape, indices)

    def forward(self, kernels: Kernels, x: Array, *indices: Array) -> Array:
        if is_basic(self.key):
            return kernels.embed(Slicing(self.key), self.shape, x)
        axis = taken_axis(self.key, len(self.shape), indices)
        if axis is None or x.shape != (*self.shape[:axis], *indices[0].shape, *self.shape[axis + 1 :]):
            return kernels.index_add(self.key, self.shape, x, *indices)
        count = indices[0].size
        x = kernels.reshape((*self.shape[:axis], count, *self.shape[axis + 1 :]), x)
        return kernels.take_add(axis, self.shape[axis], x, kernels.reshape((count,), indices[0]))

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, *indices: Tensor) -> Tensor:
        return Index(self.key)(dy, *indices)


@built_in
class Put(Op):
    """x with new values in a slice, so the values get dy[key] and x gets the rest of dy."""

    key: tuple[Any, ...]
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array, values: Array, *indices: Array) -> Array:
        if is_basic(self.key):
            return kernels.overwrite(Slicing(self.key), x, values)
        return kernels.put(self.key, x, values, *indices)

    def vjp(self, wanted: int, dy: Tensor, *saved: Tensor) -> Tensor:
        return Index(self.key)(dy) if wanted else self(dy, as_tensor(0, dy.dtype))


@built_in
class Scatter(Put):
    """x with new values at the indices, so the values get dy there. Of several for one place, the last counts."""

    saves = INPUTS

    def may_surprise(self, x: Array, values: Array, *indices: Array) -> bool:
        return _may_miss(self.key, x.shape, indices)

    def vjp(self, wanted: int, dy: Tensor, *saved: Tensor) -> Tensor:
        indices = saved[2:]
        if wanted == 0:
            return self(dy, as_tensor(0, dy.dtype), *indices)
        picked = Index(self.key)(dy, *indices)
        turns = as_tensor(np.arange(picked.size).reshape(picked.shape))
        last_turns = self(as_tensor(np.zeros(dy.shape, turns.dtype)), turns, *indices)
        return where(Index(self.key)(last_turns, *indices) == turns, picked, 0)


_ARRAYS = Tensor, np.ndarray, list, tuple, range, bool, np.bool  # True is a mask, and as a setting it would equal 1
_BOUNDS = {int, type(None)}


def _split_key(key: Any) -> tuple[tuple[Any, ...], list[Tensor]]:
    """A key's fixed parts, which are settings of an op, and its arrays, which are inputs."""
    parts, indices = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, _ARRAYS):
            indices.append(as_tensor(part, None if hasattr(part, "dtype") or np.size(part) else np.intp))
            part = ARRAY
        elif isinstance(part, np.integer):
            part = int(part)
        elif type(part) is slice and not _BOUNDS.issuperset((type(part.start), type(part.stop), type(part.step))):
            part = slice(*(None if bound is None else index(bound) for bound in (part.start, part.stop, part.step)))
        parts.append(part)
    return tuple(parts), indices


def getitem(x: Tensor, key: Any) -> Tensor:
    parts, indices = _split_key(key)
    result = Index(parts)(x, *indices)
    is_copy = any(t.ndim or t.dtype == bool for t in indices)  # in NumPy and PyTorch too
    return result._twin() if is_copy else result


def put(x: Tensor, key: Any, values: Any) -> Tensor:
    """What `x` would be after `x[key] = values`."""
    parts, indices = _split_key(key)
    values = as_tensor(values, x.dtype)
    while values.ndim and values.shape[0] == 1:  # NumPy lets the values have further axes of length 1 in front
        values = values.reshape(values.shape[1:])
    if values.ndim == 0 and parts == (ARRAY,) and indices[0].dtype == bool and indices[0].shape == x.shape:
        return where(indices[0], values, x)  # the same, but no shape depends on the mask
    return (Scatter if indices else Put)(parts)(x, values, *indices)


def add_at(x: Tensor, key: Any, values: Any) -> Tensor:
    """What `x` would be after `np.add.at(x, key, values)`: a place that is named twice gets both values."""
    parts, indices = _split_key(key)
    return x + IndexAdd(parts, x.shape, is_checked=False)(as_tensor(values, x.dtype), *indices)


def key_along(axis: int, ndim: int, part: Any) -> tuple[Any, ...]:
    """The key that applies `part` to one axis."""
    return (slice(None),) * normalize_axis_index(axis, ndim) + (part,)


def along(x: Tensor, axis: int, part: Any) -> Tensor:
    return getitem(x, key_along(axis, x.ndim, part))


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, indices = as_tensor(x), as_tensor(indices)
    if axis is None:
        x, axis = x.ravel(), 0
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as the tensor of shape {x.shape}")
    key: list[Any] = list(np.indices(x.shape, sparse=True))
    key[normalize_axis_index(axis, x.ndim)] = indices
    return getitem(x, tuple(key))
