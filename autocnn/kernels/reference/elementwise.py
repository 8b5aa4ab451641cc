"""Arithmetic and activations. An activation's gradient is written in terms of its output y."""

import numpy as np

from ..types import Array

add, subtract, multiply, tanh = np.add, np.subtract, np.multiply, np.tanh


def tanh_grad(dy: Array, y: Array) -> Array:
    return dy * (1 - y * y)


def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))  # never overflows
    return np.where(x >= 0, 1, small) / (1 + small)


def sigmoid_grad(dy: Array, y: Array) -> Array:
    return dy * y * (1 - y)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def relu_grad(dy: Array, y: Array) -> Array:
    return np.where(y <= 0, 0, dy)
