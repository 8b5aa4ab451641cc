"""NumPy's indexing. A key is a setting, and the arrays in it come apart from it, as arguments."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from ..kernel import kernel, like
from ..types import Array, Shape, Spec

ARRAY = "array"  # stands in a key for the next index array


def whole_key(key: tuple[Any, ...], indices: Sequence[Any]) -> tuple[Any, ...]:
    """`key` with the index arrays back in their places."""
    remaining = iter(indices)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


def is_basic(key: tuple[Any, ...]) -> bool:
    """Whether the key only slices, so that it gives a view."""
    return all(part is None or part is ... or type(part) in (int, slice) for part in key)


def _flat_positions(key: tuple[Any, ...], shape: Shape, indices: Sequence[Array]) -> Array | None:
    """Where many entries lie in the flat array, if an index for each axis names them. NumPy reaches those sooner."""
    if not 1 < len(key) == len(indices) == len(shape) or max(each.size for each in indices) < 1000:
        return None
    for each, size in zip(indices, shape):
        if each.dtype != np.int64 or not each.size or not 0 <= each.min() <= each.max() < size:
            return None
    try:
        np.broadcast_shapes(*(each.shape for each in indices))
    except ValueError:  # indexing raises the error that users expect
        return None
    offsets = [each * prod(shape[axis + 1 :]) for axis, each in enumerate(indices)]
    return reduce(np.add, sorted(offsets, key=np.size))


@kernel(settings=1)
def index(key: tuple[Any, ...], x: Array, *indices: Array) -> Array:
    if x.flags.c_contiguous and (flat := _flat_positions(key, x.shape, indices)) is not None:
        return x.take(flat)
    return x[whole_key(key, indices)]


@kernel(settings=2)
def index_add(key: tuple[Any, ...], shape: Shape, x: Array, *indices: Array) -> Array:
    result = np.zeros(shape, x.dtype)
    if (flat := _flat_positions(key, shape, indices)) is not None and flat.shape == x.shape:
        np.add.at(result.reshape(-1), flat.ravel(), x.ravel())
    elif indices:
        np.add.at(result, whole_key(key, indices), x)
    else:
        result[key] = x
    return result


@kernel(settings=1)
def put(key: tuple[Any, ...], x: Array, values: Array, *indices: Array) -> Array:
    result = x.copy(order="K")
    result[whole_key(key, indices)] = values
    return result


class Slicing(tuple[Any, ...]):
    """A basic key as a setting. Python 3.11 cannot hash a slice."""

    def __hash__(self) -> int:
        return hash(tuple((part.start, part.stop, part.step) if type(part) is slice else part for part in self))


@kernel(settings=2, result=lambda key, shape, x: Spec(shape, x.dtype))
def embed(key: Slicing, shape: Shape, x: Array) -> Array:
    """`index_add` for a basic key."""
    return index_add(key, shape, x)


@kernel(settings=1, result=lambda key, x, values: like(x))
def overwrite(key: Slicing, x: Array, values: Array) -> Array:
    """`put` for a basic key."""
    return put(key, x, values)


def taken_axis(key: tuple[Any, ...], ndim: int, indices: Sequence[Array]) -> int | None:
    """The axis, if the key only picks positions along one axis."""
    if len(indices) != 1 or indices[0].ndim == 0 or indices[0].dtype != np.int64:
        return None
    if len(key) - (... in key) > ndim or any(part not in (ARRAY, ..., slice(None)) for part in key):
        return None
    at = key.index(ARRAY)
    return at + ndim - len(key) if ... in key[:at] else at


def _resized(axis: int, size: int, x: Array) -> Spec:
    return Spec((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)


@kernel(settings=1, result=lambda axis, x, positions: _resized(axis, len(positions), x))
def take(axis: int, x: Array, positions: Array) -> Array:
    return x[(slice(None),) * axis + (positions,)]


@kernel(settings=2, result=lambda axis, size, x, positions: _resized(axis, size, x))
def take_add(axis: int, size: int, x: Array, positions: Array) -> Array:
    return index_add((slice(None),) * axis + (ARRAY,), _resized(axis, size, x).shape, x, positions)
