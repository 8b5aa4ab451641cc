"""Activations and their gradients. A gradient takes dy, and then the input x or the output y."""

import math

import numpy as np

from ..kernel import fused
from ..types import Array
from .elementwise import erf

tanh = fused()(np.tanh)


@fused()
def tanh_grad(dy: Array, y: Array) -> Array:
    return dy * (1 - y * y)


@fused()
def sigmoid(x: Array) -> Array:
    positive = x >= 0
    small = np.exp(np.where(positive, -x, x))  # never overflows
    return np.where(positive, 1, small) / (1 + small)


@fused()
def sigmoid_grad(dy: Array, y: Array) -> Array:
    return dy * y * (1 - y)


@fused()
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@fused()
def relu_grad(dy: Array, y: Array) -> Array:
    return np.where(y <= 0, 0, dy)


@fused()
def leaky_relu(x: Array, slope: Array) -> Array:
    return np.where(x > 0, x, x * slope)


def leaky_relu_grad(dy: Array, x: Array, slope: Array) -> Array:
    return np.where(x > 0, dy, dy * slope)


def slope_grad(dy: Array, x: Array) -> Array:
    return np.where(x > 0, 0, dy * x)


@fused(settings=2)
def hardtanh(low: float, high: float, x: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


def hardtanh_grad(low: float, high: float, dy: Array, y: Array) -> Array:
    return np.where((y <= low) | (y >= high), 0, dy)


@fused()
def hardsigmoid(x: Array) -> Array:
    return hardtanh(0, 6, x + 3) * (1 / 6)


def hardsigmoid_grad(dy: Array, x: Array) -> Array:
    return np.where((x > -3) & (x < 3), dy * (1 / 6), 0)


@fused()
def hardswish(x: Array) -> Array:
    return x * hardsigmoid(x)


def hardswish_grad(dy: Array, x: Array) -> Array:
    return np.where(x <= -3, 0, np.where(x < 3, dy * (x * (1 / 3) + 0.5), dy))


@fused(settings=1)
def elu(alpha: float, x: Array) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def elu_grad(alpha: float, dy: Array, x: Array) -> Array:
    return np.where(x > 0, dy, dy * alpha * np.exp(np.minimum(x, 0)))


@fused(settings=2)
def softplus(beta: float, threshold: float, x: Array) -> Array:
    scaled = x * beta
    positive = scaled >= 0
    smooth = np.where(positive, scaled, 0) + np.log1p(np.exp(np.where(positive, -scaled, scaled)))  # never overflows
    return np.where(scaled > threshold, x, smooth * (1 / beta))


def softplus_grad(beta: float, threshold: float, dy: Array, x: Array) -> Array:
    scaled = x * beta
    return np.where(scaled > threshold, dy, dy * sigmoid(scaled))


@fused()
def silu(x: Array) -> Array:
    return x * sigmoid(x)


def silu_grad(dy: Array, x: Array) -> Array:
    gate = sigmoid(x)
    return dy * gate * (1 + x * (1 - gate))


def _mish_gate(x: Array) -> Array:
    """tanh(softplus(x)), with one exponential. It is exactly 1 long before x reaches 20."""
    grown = np.exp(np.minimum(x, 20))
    return grown * (grown + 2) / (grown * (grown + 2) + 2)


@fused()
def mish(x: Array) -> Array:
    return x * _mish_gate(x)


def mish_grad(dy: Array, x: Array) -> Array:
    gate = _mish_gate(x)
    return dy * (gate + x * sigmoid(x) * (1 - gate * gate))


_CUBIC, _STEEPNESS = 0.044715, 2 * math.sqrt(2 / math.pi)  # of GELU's approximation


def _gelu_gate(approximate: bool, x: Array) -> Array:
    """The normal distribution's share below x. The usual (1 + tanh(u)) / 2 is sigmoid(2u)."""
    if approximate:
        return sigmoid(_STEEPNESS * x * (1 + _CUBIC * x * x))
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


@fused(settings=1)
def gelu(approximate: bool, x: Array) -> Array:
    return x * _gelu_gate(approximate, x)


def gelu_grad(approximate: bool, dy: Array, x: Array) -> Array:
    gate = _gelu_gate(approximate, x)
    if approximate:
        slope = gate * (1 - gate) * _STEEPNESS * (1 + 3 * _CUBIC * x * x)
    else:
        slope = np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return dy * (gate + x * slope)


@fused()
def dropout(x: Array, row_keys: Array, channel_keys: Array, p: Array, scale: Array) -> Array:
    """Each entry's random number is a hash of two random keys, so only a few numbers are drawn one by one."""
    with np.errstate(over="ignore"):  # the hash lets its 32 bits wrap around
        bits = row_keys + channel_keys
        for multiplier in 0x85EBCA6B, 0xC2B2AE35:  # MurmurHash3's
            bits = (bits ^ (bits >> 15)) * multiplier
    uniform = (bits >> 8).astype(np.int32).astype(np.float32) * 2.0**-24
    return x * np.where(uniform >= p, scale, 0)
