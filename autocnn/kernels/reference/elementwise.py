"""Arithmetic, entry by entry."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from ..kernel import broadcast, fused, kernel
from ..types import Array

add, subtract, multiply = map(kernel(result=broadcast), (np.add, np.subtract, np.multiply))
divide, remainder, negative, absolute = map(fused(), (np.divide, np.remainder, np.negative, np.absolute))
maximum, minimum, sqrt, sin, cos = map(fused(), (np.maximum, np.minimum, np.sqrt, np.sin, np.cos))
exp, expm1, log, log1p = map(fused(), (np.exp, np.expm1, np.log, np.log1p))


@fused(settings=1)
def fuse(formula: Callable[..., Any], *arrays: Array) -> Any:
    """Any formula of arrays as a kernel, without a declaration of its own."""
    return formula(*arrays)


@fused()
def power(a: Array, b: Array) -> Array:
    return a ** b.item() if b.ndim == 0 else a**b  # NumPy has fast paths for a Python exponent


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
def erf(x: Array) -> Array:
    """The error function. NumPy lacks it, so other types of array register their own here."""
    return np.asarray(_each_erf(x), x.dtype)
