"""More of NumPy's functions, each composed of a few ops, from which it gets its gradient."""

from math import prod as product_of
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..autograd import Tensor, as_tensor
from .base import floating, promote
from .elementwise import ceil, cos, exp, expm1, floor, isnan, log1p, sin, where
from .indexing import along, put, take_along_axis
from .reduce import argsort, logsumexp
from .shape import concatenate, flatten, moveaxis, reshape, stack


def _factors(x: Any, dtype: Any) -> Tensor:
    x = as_tensor(x, dtype)
    return x if dtype or x.dtype.kind == "f" else x.astype(np.int64)  # small integers would overflow


def prod(x: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    """The product of the entries. It multiplies half by half and never divides, so zeros have the right gradient."""
    x = _factors(x, dtype)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    rest = [size for a, size in enumerate(x.shape) if a not in axes]
    rows = moveaxis(x, axes, range(len(axes))).reshape(product_of(x.shape[a] for a in axes), *rest)
    rows = concatenate([rows, np.ones((1, *rest), x.dtype)]) if len(rows) < 2 else rows
    while len(rows) > 1:
        half = len(rows) // 2
        pairs = rows[:half] * rows[half : 2 * half]
        rows = concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    return rows.reshape([1 if a in axes else size for a, size in enumerate(x.shape)] if keepdims else rest)


def cumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running product. Each round doubles the number of factors that an entry holds."""
    x = _factors(x, dtype)
    x, axis = (flatten(x), 0) if axis is None else (x, axis)
    reach = 1
    while reach < x.shape[axis]:
        later = along(x, axis, slice(reach, None)) * along(x, axis, slice(-reach))
        x, reach = concatenate([along(x, axis, slice(reach)), later], axis), 2 * reach
    return x.copy()


def diff(x: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences between neighbours, taken `n` times."""
    x = as_tensor(x)
    axis = normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise ValueError(f"diff needs an order n of at least 0, not {n}")
    if n and (prepend is not None or append is not None):
        one_slice = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.ndim else part.broadcast_to(one_slice) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


def sort(x: Any, axis: int | None = -1) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (as_tensor(x), axis)
    return take_along_axis(x, argsort(x, axis), axis)


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (as_tensor(x), axis)
    return along(x, axis, as_tensor(indices)).copy()


def meshgrid(*vectors: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Each vector repeated over the grid that all of them span. With "xy" the first runs along the columns."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}')
    lines, axes = [flatten(v) for v in vectors], list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [len(lines[axis]) for axis in axes]
    return tuple(
        reshape(line, [-1 if a == axis else 1 for a in range(len(axes))]).broadcast_to(shape).copy()
        for line, axis in zip(lines, axes)
    )


def _lower_triangle(x: Tensor, k: int) -> Any:
    if x.ndim < 2:
        raise ValueError(f"a triangle needs a matrix or a stack of matrices, not shape {x.shape}")
    return as_tensor(np.arange(x.shape[-2]))[:, None] + k >= np.arange(x.shape[-1])


def tril(x: Any, k: int = 0) -> Tensor:
    """Zeros above diagonal number `k`."""
    x = as_tensor(x)
    return where(_lower_triangle(x, k), x, as_tensor(0, x.dtype))


def triu(x: Any, k: int = 0) -> Tensor:
    """Zeros below diagonal number `k`."""
    x = as_tensor(x)
    return where(_lower_triangle(x, k - 1), as_tensor(0, x.dtype), x)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = x.shape
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    first = offset if offset > 0 else -offset * columns
    step = columns + 1  # in the flat matrix, from one entry to the one below and to the right
    return x.reshape(*batch, rows * columns)[..., first : first + length * step : step]


def diag(x: Any, k: int = 0) -> Tensor:
    """A matrix's diagonal number `k`, or the matrix that has a vector there."""
    x = as_tensor(x)
    if x.ndim == 2:
        return diagonal(x, k).copy()
    if x.ndim != 1:
        raise ValueError(f"diag needs a vector or a matrix, not shape {x.shape}")
    places, zeros = np.arange(len(x)), np.zeros((len(x) + abs(k),) * 2, x.dtype)
    return put(as_tensor(zeros), (places + max(-k, 0), places + max(k, 0)), x)


def trace(x: Any) -> Tensor:
    return diagonal(x).sum(axis=-1)


def rot90(x: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tensor:
    """`k` quarter turns, from the first of the axes towards the second."""
    x = as_tensor(x)
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = x.flip(second).swapaxes(first, second)
    return x.copy()


def _at_least(ndim: int, tensors: Any) -> list[Tensor]:
    return [t.reshape((1,) * (ndim - t.ndim) + t.shape) for t in map(as_tensor, tensors)]


def vstack(tup: Any) -> Tensor:
    return concatenate(_at_least(2, tup))


def hstack(tup: Any) -> Tensor:
    parts = _at_least(1, tup)
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def tan(x: Any) -> Tensor:
    return sin(x) / cos(x)


def sinh(x: Any) -> Tensor:
    x = floating(x)
    return (expm1(x) - expm1(-x)) / 2


def cosh(x: Any) -> Tensor:
    x = floating(x)
    return (exp(x) + exp(-x)) / 2


def arctanh(x: Any) -> Tensor:
    x = floating(x)
    return (log1p(x) - log1p(-x)) / 2


def trunc(x: Any) -> Tensor:
    x = as_tensor(x)
    return where(x < 0, ceil(x), floor(x))


def logaddexp(a: Any, b: Any) -> Tensor:
    """log(exp(a) + exp(b)), without the overflow."""
    a, b = promote(a, b, to_float=True)
    shape = np.broadcast_shapes(a.shape, b.shape)
    return logsumexp(stack([a.broadcast_to(shape), b.broadcast_to(shape)]), 0)


def nan_to_num(x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """NaN replaced by `nan`, and the infinities by the largest and smallest numbers of the dtype."""
    x = as_tensor(x)
    if x.dtype.kind != "f":
        return x.copy()
    largest = np.finfo(x.dtype).max
    y = where(x == np.inf, largest if posinf is None else posinf, x)
    y = where(x == -np.inf, -largest if neginf is None else neginf, y)
    return where(isnan(x), nan, y)
