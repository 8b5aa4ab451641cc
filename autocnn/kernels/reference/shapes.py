"""Kernels that move values about without changing them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..kernel import fused, kernel
from ..strides import reshaped_strides
from ..types import Array, Shape, Spec


def _always(*_: object) -> bool:
    return True


def _needs_no_copy(shape: Shape, x: Array) -> bool:
    if x.flags.c_contiguous:
        return True
    if -1 in shape:
        shape = np.broadcast_to(False, x.shape).reshape(shape).shape
    return reshaped_strides(x.shape, x.strides, shape) is not None


@fused(settings=1, is_view=_needs_no_copy)
def reshape(shape: Shape, x: Array) -> Array:
    return x.reshape(shape)


@fused(settings=1, is_view=_always)
def transpose(axes: Shape, x: Array) -> Array:
    return x.transpose(axes)


@fused(settings=1, is_view=_always)
def broadcast_to(shape: Shape, x: Array) -> Array:
    return np.broadcast_to(x, shape)


@fused(settings=1, is_view=_always)
def sliced(key: tuple[Any, ...], x: Array) -> Array:
    """NumPy's basic indexing: integers, slices, None and an ellipsis."""
    return x[key]


@fused(settings=1, is_view=lambda dtype, x: x.dtype == dtype)
def cast(dtype: np.dtype, x: Array) -> Array:
    return x.astype(dtype, copy=False)


def _joined(axis: int, *arrays: Array) -> Spec:
    axis = normalize_axis_index(axis, arrays[0].ndim)
    first = arrays[0].shape
    for x in arrays:
        if x.ndim != len(first):
            raise ValueError(f"shapes {first} and {x.shape} cannot be joined: their numbers of dimensions differ")
        for other, (size, own) in enumerate(zip(first, x.shape)):
            if other != axis and size != own:
                raise ValueError(f"cannot join along axis {axis}: along axis {other}, size {size} meets size {own}")
    shape = list(arrays[0].shape)
    shape[axis] = sum(x.shape[axis] for x in arrays)
    return Spec(tuple(shape), np.result_type(*(x.dtype for x in arrays)))


@kernel(settings=1, result=_joined)
def concatenate(axis: int, *arrays: Array) -> Array:
    return np.concatenate(arrays, axis)


def _padded(widths: tuple[tuple[int, int], ...], value: float, x: Array) -> Spec:
    return Spec(tuple(before + size + after for size, (before, after) in zip(x.shape, widths)), x.dtype)


@kernel(settings=2, result=_padded)
def pad(widths: tuple[tuple[int, int], ...], value: float, x: Array) -> Array:
    return np.pad(x, widths, constant_values=value)


@kernel(settings=2)
def apply(function: Callable[..., Any], options: tuple[tuple[str, Any], ...], *arrays: Array) -> Any:
    """Any NumPy function, run as it is."""
    return function(*arrays, **dict(options))
