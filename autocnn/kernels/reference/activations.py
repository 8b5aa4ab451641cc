"""Activations and their gradients. A gradient takes dy, and then the input x or the output y."""

import numpy as np

from ..kernel import broadcast, kernel
from ..types import Array

tanh = kernel(result=broadcast)(np.tanh)


@kernel(result=broadcast)
def tanh_grad(dy: Array, y: Array) -> Array:
    return dy * (1 - y * y)


@kernel(result=broadcast)
def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # never overflows
    return np.where(x >= 0, 1, small) / (1 + small)


@kernel(result=broadcast)
def sigmoid_grad(dy: Array, y: Array) -> Array:
    return dy * y * (1 - y)


@kernel(result=broadcast)
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@kernel(result=broadcast)
def relu_grad(dy: Array, y: Array) -> Array:
    return np.where(y <= 0, 0, dy)
