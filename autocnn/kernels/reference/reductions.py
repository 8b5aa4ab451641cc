"""Sums, extremes and softmax along axes."""

import numpy as np

from ..kernel import fused, kernel
from ..types import Array, Shape, Spec


def _summed(axes: Shape, keepdims: bool, x: Array) -> Spec:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes)
    return Spec(shape, np.zeros(1, x.dtype).sum().dtype)


@kernel(settings=2, result=_summed)
def total(axes: Shape, keepdims: bool, x: Array) -> Array:
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


@fused(settings=3)
def extreme(largest: bool, axes: Shape, keepdims: bool, x: Array) -> Array:
    return (x.max if largest else x.min)(axis=axes, keepdims=keepdims)


@kernel(settings=1)
def cumulative_sum(axis: int, x: Array) -> Array:
    return x.cumsum(axis)


@fused(settings=1)
def log_softmax(axis: int, x: Array) -> Array:
    shifted = x - np.maximum.reduce(x, axis, keepdims=True)
    return shifted - np.log(np.add.reduce(np.exp(shifted), axis, keepdims=True))


def log_softmax_grad(axis: int, dy: Array, y: Array) -> Array:
    return dy - np.exp(y) * dy.sum(axis=axis, keepdims=True)


@fused(settings=1)
def softmax(axis: int, x: Array) -> Array:
    scores = np.exp(x - np.maximum.reduce(x, axis, keepdims=True))  # never overflows
    return scores * (1 / np.add.reduce(scores, axis, keepdims=True))


def softmax_grad(axis: int, dy: Array, y: Array) -> Array:
    return y * (dy - (dy * y).sum(axis=axis, keepdims=True))
