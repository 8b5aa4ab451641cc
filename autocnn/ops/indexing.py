"""NumPy's indexing. Arrays in a key are inputs of the op, so they are copied and a replay reads them afresh."""

from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..autograd import INPUTS, Op, Tensor, as_tensor
from ..kernels.types import Array, Kernels, Shape

ARRAY = "array"  # stands in a key for the next index array


def _fill(key: tuple[Any, ...], indices: tuple[Array, ...]) -> tuple[Any, ...]:
    remaining = iter(indices)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


@dataclass(frozen=True, slots=True)
class Index(Op):
    """y = x[key], so dx is zero but for dy added at the key; an entry taken twice gets both."""

    key: tuple[Any, ...]
    saves, is_view = INPUTS, True

    def forward(self, kernels: Kernels, x: Array, *indices: Array) -> Array:
        return x[_fill(self.key, indices)]

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, *indices: Tensor) -> Tensor:
        return IndexAdd(self.key, x.shape)(dy, *indices)


@dataclass(frozen=True, slots=True)
class IndexAdd(Op):
    """Zeros with x added at the key, so dx = dy[key]."""

    key: tuple[Any, ...]
    shape: Shape

    def forward(self, kernels: Kernels, x: Array, *indices: Array) -> Array:
        result = np.zeros(self.shape, x.dtype)
        if indices:
            np.add.at(result, _fill(self.key, indices), x)
        else:
            result[self.key] = x
        return result

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, *indices: Tensor) -> Tensor:
        return Index(self.key)(dy, *indices)


def getitem(x: Tensor, key: Any) -> Tensor:
    parts, indices = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, Tensor | np.ndarray | list | tuple | range):
            indices.append(as_tensor(part, None if hasattr(part, "dtype") or np.size(part) else np.intp))
            part = ARRAY
        elif type(part) is slice and Tensor in (type(part.start), type(part.stop), type(part.step)):
            part = slice(*(None if bound is None else index(bound) for bound in (part.start, part.stop, part.step)))
        parts.append(part)
    result = Index(tuple(parts))(x, *indices)
    if indices and any(t.ndim for t in indices):
        result._base = None  # a copy in NumPy and PyTorch too
    return result


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, indices = as_tensor(x), as_tensor(indices)
    if axis is None:
        x, axis = x.ravel(), 0
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as the tensor of shape {x.shape}")
    key: list[Any] = list(np.indices(x.shape, sparse=True))
    key[normalize_axis_index(axis, x.ndim)] = indices
    return getitem(x, tuple(key))


def gather(x: Any, dim: int, index: Any) -> Tensor:
    """PyTorch's `gather`: `take_along_axis`, but the index is not broadcast over the other axes."""
    x, index = as_tensor(x), as_tensor(index)
    if index.ndim != x.ndim:
        raise ValueError(f"an index of shape {index.shape} needs as many axes as the tensor of shape {x.shape}")
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[normalize_axis_index(dim, x.ndim)] = index
    return getitem(x, tuple(key))
