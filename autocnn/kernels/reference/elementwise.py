"""Arithmetic, entry by entry."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from ..kernel import fused
from ..types import Array

add, subtract, multiply = map(fused(), (np.add, np.subtract, np.multiply))
divide, remainder, negative, absolute = map(fused(), (np.divide, np.remainder, np.negative, np.absolute))
maximum, minimum, sqrt, sin, cos = map(fused(), (np.maximum, np.minimum, np.sqrt, np.sin, np.cos))
exp, expm1, log, log1p, power = map(fused(), (np.exp, np.expm1, np.log, np.log1p, np.power))


@fused(settings=1)
def fuse(formula: Callable[..., Any], *arrays: Array) -> Any:
    """Any formula of arrays as a kernel, without a declaration of its own."""
    return formula(*arrays)


@fused()
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


@fused()
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


@fused()
def clip(x: Array, low: Array, high: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


_each_erf = np.frompyfunc(math.erf, 1, 1)


@fused()
@singledispatch
def erf(x: Any) -> Any:
    """The error function. NumPy lacks it, so other types of array register their own here."""
    return np.asarray(_each_erf(x), x.dtype)


# The gradients that take more than one operation. Each is one loop, however long its formula.


def divisor_grad(dy: Array, a: Array, b: Array) -> Array:
    return -dy * (a / b) / b


def base_grad(exponent_learns: bool, dy: Array, a: Array, b: Array) -> Array:
    flat = (b == 0) & (a == 0) if exponent_learns else b == 0  # a plain exponent stays a scalar, which is faster
    return dy * b * a ** np.where(flat, 1, b - 1)  # 0 ** -1 would spoil the zero


def exponent_grad(dy: Array, a: Array, y: Array) -> Array:
    return dy * y * np.log(np.where(a == 0, 1, a))


def maximum_grad(dy: Array, own: Array, other: Array) -> Array:
    return np.where(own < other, 0, np.where(own == other, dy * 0.5, dy))


def clip_grad(dy: Array, x: Array, low: Array, high: Array) -> Array:
    return np.where((x >= low) & (x <= high), dy, 0)


def square_grad(dy: Array, x: Array) -> Array:
    return 2 * dy * x


def absolute_grad(dy: Array, x: Array) -> Array:
    return dy * np.sign(x)


def log1p_grad(dy: Array, x: Array) -> Array:
    return dy / (1 + x)


def expm1_grad(dy: Array, x: Array) -> Array:
    return dy * np.exp(x)


def sqrt_grad(dy: Array, y: Array) -> Array:
    return dy / (2 * y)


def rsqrt_grad(dy: Array, y: Array) -> Array:
    return -0.5 * dy * y * y * y


def sin_grad(dy: Array, x: Array) -> Array:
    return dy * np.cos(x)


def cos_grad(dy: Array, x: Array) -> Array:
    return -dy * np.sin(x)


def erf_grad(dy: Array, x: Array) -> Array:
    return dy * (2 / math.sqrt(math.pi)) * np.exp(-x * x)


def arctan2_grad(wanted: int, dy: Array, a: Array, b: Array) -> Array:
    square = a * a + b * b
    return dy * (-a if wanted else b) / np.where(square == 0, 1, square)  # the origin gets 0 rather than NaN


@fused(settings=1)
def arcsine(is_complement: bool, x: Array) -> Array:
    other_side = np.sqrt((1 - x) * (1 + x))
    return np.arctan2(other_side, x) if is_complement else np.arctan2(x, other_side)


def arcsine_grad(is_complement: bool, dy: Array, x: Array) -> Array:
    return (-dy if is_complement else dy) / np.sqrt((1 - x) * (1 + x))
