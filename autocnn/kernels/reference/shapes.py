"""Kernels that move values about without changing them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernel import fused, kernel, like, view
from ..strides import reshaped_strides
from ..types import Array, Shape, Spec


def _hollow(x: Array) -> Array:
    """An array of the same shape that takes no memory, on which NumPy can work out the shape of a view."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _needs_no_copy(shape: Shape, x: Array) -> bool:
    return x.flags.c_contiguous or reshaped_strides(x.shape, x.strides, _hollow(x).reshape(shape).shape) is not None


@kernel(settings=1, result=lambda shape, x: like(_hollow(x).reshape(shape)), is_view=_needs_no_copy)
def reshape(shape: Shape, x: Array) -> Array:
    return x.reshape(shape)


@view(settings=1, result=lambda axes, x: like(_hollow(x).transpose(axes)))
def transpose(axes: Shape, x: Array) -> Array:
    return x.transpose(axes)


@view(settings=1, result=lambda shape, x: Spec(shape, x.dtype))
def broadcast_to(shape: Shape, x: Array) -> Array:
    return np.broadcast_to(x, shape)


@view(settings=1, result=lambda key, x: like(_hollow(x)[key]))
def sliced(key: tuple[Any, ...], x: Array) -> Array:
    """NumPy's basic indexing: integers, slices, None and an ellipsis."""
    return x[key]


@fused(settings=1)
def cast(dtype: np.dtype, x: Array) -> Array:
    return x.astype(dtype, copy=False)


@fused(settings=1)
def concatenate(axis: int, *arrays: Array) -> Array:
    return np.concatenate(arrays, axis)


@fused(settings=2)
def pad(widths: tuple[tuple[int, int], ...], value: float, x: Array) -> Array:
    return np.pad(x, widths, constant_values=value)


@kernel(settings=2)
def apply(function: Callable[..., Any], options: tuple[tuple[str, Any], ...], *arrays: Array) -> Any:
    """Any NumPy function, run as it is."""
    return function(*arrays, **dict(options))
