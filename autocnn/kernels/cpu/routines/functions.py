"""exp, log and their relatives on vectors of float32. Each is right to a few units in the last place."""

# NumPy's type stubs do not know that its functions take a Vector.
# mypy: disable-error-code="call-overload"

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...kernel import Function
from ...reference.elementwise import erf
from .lanes import Vector, emits, multiply_add, where, where_rarely

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's lowest bits
_EXP = 1.0, 0.999999707, 0.499991492, 0.166676366, 0.0418979759, 0.00829030624  # fitted for |r| <= log(2) / 2
# erf(x) / x as a ratio of two polynomials in x**2, fitted up to the point where erf rounds to 1.
_ERF_ABOVE = 1.12837915, 0.190406675, 0.0527487568, 0.00376562742, 0.000284883222, 2.05008919e-06
_ERF_BELOW = 1.0, 0.502076263, 0.114109203, 0.0149692376, 0.00116253852, 3.80917606e-05
_ERF_END = 3.92
SLOW: set[Callable[..., Any]] = set()  # the functions in this file; each takes some twenty instructions


def _slow(function: Callable[..., Any]) -> Callable[[Function], Function]:
    SLOW.add(function)
    return emits(function, "f")


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """The constant term comes first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _clipped(x: Vector, low: float, high: float) -> Vector:
    x = where(x < low, low, x)  # a NaN stays
    return where(x > high, high, x)


def _power_of_two(n: Vector) -> Vector:
    return ((n + 127) << 23).view(np.float32)


def _times_power_of_two(x: Vector, n: Vector) -> Vector:
    """In two halves, since 2**n itself may be too large or too small for a float32."""
    half = n >> 1
    return x * _power_of_two(half) * _power_of_two(n - half)


def _small_exp(r: Vector) -> Vector:
    return _polynomial(r, _EXP)


def _small_expm1(r: Vector) -> Vector:
    return multiply_add(r * r, _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)]), r)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """An integer n and a small r with exp(x) = 2**n * exp(r)."""
    rounded = multiply_add(x, 1 / _LN2, _ROUNDER)
    n = rounded - _ROUNDER
    coarse = 355 / 512  # ln 2 in so few bits that its product with n is exact
    rest = multiply_add(n, coarse - _LN2, multiply_add(n, -coarse, x))
    return rounded.view(np.int32) - x.like(_ROUNDER).view(np.int32), rest


def _extreme_exp(x: Vector) -> Vector:
    n, r = _exp_parts(_clipped(x, -104, 89))
    return _times_power_of_two(_small_exp(r), n)


@_slow(np.exp)
def _exp(x: Vector) -> Vector:
    n, r = _exp_parts(x)
    usual = (_small_exp(r).view(np.int32) + (n << 23)).view(np.float32)  # n is added straight to the exponent
    return where_rarely(~(abs(x) < 86), lambda: _extreme_exp(x), usual)


@_slow(np.expm1)
def _expm1(x: Vector) -> Vector:
    n, r = _exp_parts(_clipped(x, -20, 89))
    half = _power_of_two(n - 1)
    return 2 * multiply_add(half, _small_expm1(r), half - 0.5)


@_slow(np.tanh)
def _tanh(x: Vector) -> Vector:
    n, r = _exp_parts(_clipped(x + x, -20, 20))
    scale = _power_of_two(n)
    grown = multiply_add(scale, _small_expm1(r), scale - 1)  # exp(2x) - 1, with all its digits near 0
    return grown / (grown + 2)


def _log_parts(x: Vector) -> tuple[Vector, Vector]:
    """A whole number k and a small r with log(x) = k * log(2) + r. Where the log is not finite, it is in r."""
    is_tiny = x < 2.0**-126
    bits = where(is_tiny, x * 2.0**23, x).view(np.int32)
    exponent = (bits - x.like(math.sqrt(0.5)).view(np.int32)) >> 23
    mantissa = (bits - (exponent << 23)).view(np.float32)  # between sqrt(1/2) and sqrt(2)
    s = (mantissa - 1) / (mantissa + 1)
    r = s * _polynomial(s * s, [2 / k for k in range(1, 10, 2)])  # the series of 2 * atanh(s)
    r = where(x > 0, where(x < np.inf, r, x), where(x == 0, x.like(-np.inf), np.nan))
    return where(is_tiny, exponent - 23, exponent).astype(np.float32), r


@_slow(np.log)
def _log(x: Vector) -> Vector:
    k, r = _log_parts(x)
    return multiply_add(k, _LN2, r)


@_slow(np.log1p)
def _log1p(x: Vector) -> Vector:
    u = 1 + x
    lost = (x - (u - 1)) / u  # what rounding took from the sum
    return _log(u) + where(lost == lost, lost, 0)


def _any_power(a: Vector, b: Vector) -> Vector:
    k, r = _log_parts(abs(a))
    # In float64, since the exponent multiplies every rounding error.
    bits: Any = b.astype(np.float64) * multiply_add(r.astype(np.float64), 1 / _LN2, k.astype(np.float64))
    bits = _clipped(where((b == 0) | (a == 1) | ((a == -1) & (b == b)), 0, bits), -200, 200)
    n = np.rint(bits)
    fraction = _small_exp(((bits - n) * _LN2).astype(np.float32))
    size = _times_power_of_two(fraction, where(n == n, n, 0).astype(np.int32))
    is_whole = np.rint(b) == b
    is_odd = is_whole & (np.rint(b * 0.5) != b * 0.5)
    return where(is_odd, np.copysign(size, a), where(~is_whole & (a < 0) & (a > -np.inf), np.nan, size))


@_slow(np.power)
def _power(a: Vector, b: Vector) -> Vector:
    """The usual exponents take a multiplication or two, which is quicker and more exact."""
    result, is_usual = a, b == 1
    for exponent, value in (0, a.like(1)), (2, a * a), (3, a * a * a):
        result, is_usual = where(b == exponent, value, result), is_usual | (b == exponent)
    is_root = (b == 0.5) & (a >= 0)
    result = where_rarely(is_root, lambda: np.sqrt(a), result)
    return where_rarely(~(is_usual | is_root), lambda: _any_power(a, b), result)


def _sine(x: Vector, shift: float, name: str) -> Vector:
    """sin(x + shift * pi). For huge angles, the C library's function of this name takes over."""
    rounded = multiply_add(x, 1 / math.pi, shift) + _ROUNDER
    turns = (rounded - _ROUNDER - shift).astype(np.float64)
    r = multiply_add(turns, -math.pi, x.astype(np.float64)).astype(np.float32)
    sine = r * _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    signed = (sine.view(np.int32) ^ (rounded.view(np.int32) << 31)).view(np.float32)  # each half turn flips the sign
    return where_rarely(abs(x) > 1e5, lambda: x.intrinsic(name), _clipped(signed, -1, 1))


_slow(np.sin)(lambda x: _sine(x, 0, "sin"))
_slow(np.cos)(lambda x: _sine(x, 0.5, "cos"))


@_slow(np.arctan2)
def _arctan2(y: Vector, x: Vector) -> Vector:
    """Symmetries bring the angle within 22.5 degrees of 0, where a short series serves."""
    low, high = np.minimum(abs(y), abs(x)), np.maximum(abs(y), abs(x))
    ratio = where(high == 0, 0, where(low == high, 1, low / high))
    is_steep = ratio > math.tan(math.pi / 8)
    t = where(is_steep, (ratio - 1) / (ratio + 1), ratio)
    angle = t * _polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(9)])
    angle = where(is_steep, angle + math.pi / 4, angle)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return np.copysign(where(x.view(np.int32) < 0, math.pi - angle, angle), y)


@_slow(erf)
def _erf(x: Vector) -> Vector:
    square = x * x
    ratio = x * _polynomial(square, _ERF_ABOVE) / _polynomial(square, _ERF_BELOW)
    return where(abs(x) > _ERF_END, np.copysign(x.like(1), x), _clipped(ratio, -1, 1))


@_slow(np.remainder)
def _remainder(a: Vector, b: Vector) -> Vector:
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    left = (wide_a - np.trunc(wide_a / wide_b) * wide_b).astype(np.float32)  # exact, unless the quotient is huge
    left = where_rarely((abs(a) > abs(b) * 2.0**24) | np.isinf(b), lambda: np.fmod(a, b), left)
    return where((left != 0) & ((left < 0) != (b < 0)), left + b, left)  # the result has the sign of b


@_slow(np.floor_divide)
def _floor_divide(a: Vector, b: Vector) -> Vector:
    """floor(a / b) would make 1 // 0.1 ten, where NumPy has nine."""
    quotient = np.rint((a - _remainder(a, b)) / b)
    quotient = where(np.isinf(b) & np.isfinite(a), where(a * b < 0, a.like(-1), 0), quotient)
    return where(b == 0, a / b, quotient)
