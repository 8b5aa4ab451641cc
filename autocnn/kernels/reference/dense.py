"""Matrix products, sums and reshaping."""

import numpy as np

from ..types import Array, Shape


def matmul(transpose_a: bool, transpose_b: bool, a: Array, b: Array) -> Array:
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def linear(x: Array, w: Array, bias: Array | None = None) -> Array:
    y = x.dot(w.T)
    return y if bias is None else y + bias


def total(axes: Shape, keepdims: bool, x: Array) -> Array:
    return np.add.reduce(x, axes, keepdims=keepdims)  # type: ignore[call-overload]


def reshape(shape: Shape, x: Array) -> Array:
    return x.reshape(shape)
