"""NumPy's indexing. A key is a setting, and the arrays in it come apart from it, as arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernel import kernel
from ..types import Array, Shape

ARRAY = "array"  # stands in a key for the next index array


def whole_key(key: tuple[Any, ...], indices: Sequence[Any]) -> tuple[Any, ...]:
    """`key` with the index arrays back in their places."""
    remaining = iter(indices)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


def is_basic(key: tuple[Any, ...]) -> bool:
    """Whether the key only slices, so that it gives a view."""
    return all(part is None or part is ... or type(part) in (int, slice) for part in key)


@kernel(settings=1)
def index(key: tuple[Any, ...], x: Array, *indices: Array) -> Array:
    return x[whole_key(key, indices)]


@kernel(settings=2)
def index_add(key: tuple[Any, ...], shape: Shape, x: Array, *indices: Array) -> Array:
    result = np.zeros(shape, x.dtype)
    if indices:
        np.add.at(result, whole_key(key, indices), x)
    else:
        result[key] = x
    return result


@kernel(settings=1)
def put(key: tuple[Any, ...], x: Array, values: Array, *indices: Array) -> Array:
    result = x.copy(order="K")
    result[whole_key(key, indices)] = values
    return result
