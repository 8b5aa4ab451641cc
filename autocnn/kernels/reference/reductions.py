"""Sums, extremes and softmax along axes."""

import numpy as np

from ..kernel import fused, kernel
from ..types import Array, Shape, Spec


@fused(settings=2)
def total(axes: Shape, keepdims: bool, x: Array) -> Array:
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


@fused(settings=3)
def extreme(largest: bool, axes: Shape, keepdims: bool, x: Array) -> Array:
    return (x.max if largest else x.min)(axis=axes, keepdims=keepdims)


@fused(settings=3, least_entries=1 << 14)
def extreme_position(largest: bool, axis: int | None, keepdims: bool, x: Array) -> Array:
    """Where the first of the largest or smallest entries is. A NaN beats any number."""
    if type(x) is np.ndarray or axis is None or not x.size or not 0 <= axis < x.ndim:
        return (np.argmax if largest else np.argmin)(x, axis, keepdims=keepdims)
    # Generated loops have no argmax, so they get it as two reductions.
    wins = (x != x) | (x == extreme(largest, (axis,), True, x))
    length = x.shape[axis]
    places: Array = np.indices(x.shape, np.int32 if length < 2**31 else np.int64, sparse=True)[axis]
    return np.where(wins, places, length).min(axis=axis, keepdims=keepdims).astype(np.int64)


def extreme_grad(axes: Shape, dy: Array, x: Array, y: Array) -> Array:
    """dy and y keep their axes. A NaN is the extreme of whatever holds it."""
    winners = (x != x) | (x == y)
    return np.where(winners, dy / winners.astype(dy.dtype).sum(axis=axes, keepdims=True), 0)


@kernel(settings=1, result=lambda axis, x: Spec(x.shape or (1,), np.zeros(1, x.dtype).cumsum().dtype))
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
