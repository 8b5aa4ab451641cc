"""Ops that work entry by entry, with NumPy's broadcasting. The engine sums a broadcast input's gradient."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import BOTH, NOTHING, OUTPUT, Op, Tensor, as_tensor
from ..kernels.reference import elementwise as formulas
from ..kernels.types import Array, Kernels
from .base import Constant, Fused, built_in, floating, promote


@built_in
class Add(Op):
    """y = a + b, so each input gets dy."""

    saves = NOTHING

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.add(a, b)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return dy


@built_in
class Subtract(Op):
    """y = a - b, so da = dy and db = -dy."""

    saves = NOTHING

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.subtract(a, b)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return -dy if wanted else dy


@built_in
class Multiply(Op):
    """y = a * b, so da = dy * b and db = dy * a."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.multiply(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return dy * (a if wanted else b)


@built_in
class Divide(Op):
    """y = a / b, so da = dy / b and db = -dy * y / b."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.divide(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return Fused(formulas.divisor_grad)(dy, a, b) if wanted else dy / b


@built_in
class Power(Op):
    """y = a ** b, so da = dy * b * a ** (b - 1) and db = dy * y * log(a)."""

    of_integers: bool = False
    saves = BOTH

    @property
    def may_surprise(self) -> Any:
        return (lambda a, b: True) if self.of_integers else None  # NumPy refuses them a negative exponent

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.power(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor, y: Tensor) -> Tensor:
        if wanted:
            return Fused(formulas.exponent_grad)(dy, a, y)
        return Fused(formulas.base_grad, (b.requires_grad,))(dy, a, b)


@built_in
class Remainder(Op):
    """y = a - floor(a / b) * b, so da = dy and db = -dy * floor(a / b)."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.remainder(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return -dy * floor_divide(a, b) if wanted else dy


@built_in
class Negative(Op):
    """y = -x, so dx = -dy."""

    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.negative(x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return -dy


@built_in
class Maximum(Op):
    """The larger input gets dy; equal inputs get half each."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.maximum(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return Fused(formulas.maximum_grad)(dy, *((b, a) if wanted else (a, b)))


@built_in
class Minimum(Op):
    """The smaller input gets dy; equal inputs get half each."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.minimum(a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return Fused(formulas.maximum_grad)(dy, *((a, b) if wanted else (b, a)))


@built_in
class Clip(Op):
    """x gets dy where it lies within the bounds, and a bound gets dy where it took over."""

    def forward(self, kernels: Kernels, x: Array, low: Array, high: Array) -> Array:
        return kernels.clip(x, low, high)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        if wanted == 0:
            return Fused(formulas.clip_grad)(dy, x, low, high)
        return where((x < low) & (low <= high) if wanted == 1 else (x > high) | (high < low), dy, 0)


@built_in
class Where(Op):
    """Each entry of dy goes to the input that was chosen there."""

    def forward(self, kernels: Kernels, condition: Array, a: Array, b: Array) -> Array:
        return kernels.where(condition, a, b)

    def vjp(self, wanted: int, dy: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return where(condition, dy, 0) if wanted == 1 else where(condition, 0, dy)


@built_in
class Exp(Op):
    """y = exp(x), so dx = dy * y."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.exp(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return dy * y


@built_in
class Log(Op):
    """y = log(x), so dx = dy / x."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.log(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return dy / x


@built_in
class Log1p(Op):
    """y = log(1 + x), so dx = dy / (1 + x)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.log1p(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.log1p_grad)(dy, x)


@built_in
class Sqrt(Op):
    """y = sqrt(x), so dx = dy / (2 * y)."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sqrt(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return Fused(formulas.sqrt_grad)(dy, y)


@built_in
class Expm1(Op):
    """y = exp(x) - 1, so dx = dy * exp(x)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.expm1(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.expm1_grad)(dy, x)


@built_in
class Rsqrt(Op):
    """y = 1 / sqrt(x), so dx = -dy * y**3 / 2."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.rsqrt(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return Fused(formulas.rsqrt_grad)(dy, y)


@built_in
class Erf(Op):
    """y = erf(x), so dx = dy * 2 / sqrt(pi) * exp(-x**2)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.erf(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.erf_grad)(dy, x)


@built_in
class Square(Op):
    """y = x * x, so dx = 2 * dy * x."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.multiply(x, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.square_grad)(dy, x)


@built_in
class Abs(Op):
    """y = |x|, so dx = dy * sign(x)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.absolute(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.absolute_grad)(dy, x)


@built_in
class Sin(Op):
    """y = sin(x), so dx = dy * cos(x)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sin(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.sin_grad)(dy, x)


@built_in
class Cos(Op):
    """y = cos(x), so dx = -dy * sin(x)."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.cos(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(formulas.cos_grad)(dy, x)


@built_in
class Step(Op):
    """A function that is flat between its jumps, such as sign or floor, so dx = 0."""

    function: Callable[[Array], Array]
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.fuse(self.function, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return where(False, dy, 0)


@built_in
class Plain(Constant):
    """A NumPy function with no gradient: a comparison or a test."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        return self.function.__name__

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        if isinstance(self.function, np.ufunc):
            return kernels.fuse(self.function, *arrays)
        return kernels.apply(self.function, self.options, *arrays)


def _named(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`, on Tensors."
    return function


def _unary(name: str, op: Op, convert: Callable[[Any], Tensor] = floating) -> Callable[..., Tensor]:
    return _named(lambda x: op(convert(x)), name)


def _binary(name: str, op: Op, to_float: bool = False) -> Callable[..., Tensor]:
    def function(a: Any, b: Any) -> Tensor:
        alike = isinstance(a, Tensor) and isinstance(b, Tensor) and a._array.dtype == b._array.dtype
        return op(a, b) if alike and not to_float else op(*promote(a, b, to_float=to_float))

    return _named(function, name)


add, subtract, multiply = _binary("add", Add()), _binary("subtract", Subtract()), _binary("multiply", Multiply())
divide = _binary("divide", Divide(), to_float=True)
maximum, minimum = _binary("maximum", Maximum()), _binary("minimum", Minimum())
remainder = _binary("remainder", Remainder())
expm1, rsqrt, erf = _unary("expm1", Expm1()), _unary("rsqrt", Rsqrt()), _unary("erf", Erf())
rsqrt.__doc__, erf.__doc__ = "1 / sqrt(x).", "The error function."
formulas.erf.register(Tensor, erf)  # so that formulas with it can run on Tensors
exp, log, log1p = _unary("exp", Exp()), _unary("log", Log()), _unary("log1p", Log1p())
sqrt, sin, cos = _unary("sqrt", Sqrt()), _unary("sin", Sin()), _unary("cos", Cos())
negative, absolute = _unary("negative", Negative(), as_tensor), _unary("absolute", Abs(), as_tensor)
sign, floor, ceil, rint = (_unary(f.__name__, Step(f), as_tensor) for f in (np.sign, np.floor, np.ceil, np.rint))
isnan, isinf, isfinite, invert, logical_not = (
    _unary(f.__name__, Plain(f), as_tensor) for f in (np.isnan, np.isinf, np.isfinite, np.invert, np.logical_not)
)
equal, not_equal, less, less_equal, greater, greater_equal = (
    _binary(f.__name__, Plain(f))
    for f in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
)
bitwise_and, bitwise_or, bitwise_xor, logical_and, logical_or, floor_divide = (
    _binary(f.__name__, Plain(f))
    for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_and, np.logical_or, np.floor_divide)
)


def power(a: Any, b: Any) -> Tensor:
    """NumPy's `power`, on Tensors."""
    a, b = promote(a, b)
    return Power(a.dtype.kind != "f")(a, b)


def log2(x: Any) -> Tensor:
    return log(x) / math.log(2)


def log10(x: Any) -> Tensor:
    return log(x) / math.log(10)


def round(x: Any, decimals: int = 0) -> Tensor:
    x, scale = as_tensor(x), 10.0 ** abs(decimals)
    if decimals < 0:
        return as_tensor(rint(x / scale) * scale, x.dtype)
    return x.copy() if x.dtype.kind != "f" else rint(x * scale) / scale if decimals else rint(x)


def square(x: Any) -> Tensor:
    return Square()(as_tensor(x))


def where(condition: Any, a: Any, b: Any) -> Tensor:
    return Where()(as_tensor(condition, bool), *promote(a, b))


def clip(x: Any, min: Any = None, max: Any = None) -> Tensor:
    x = as_tensor(x)
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else (-math.inf, math.inf)
    return Clip()(*promote(x, low if min is None else min, high if max is None else max))
