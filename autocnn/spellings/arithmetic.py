"""PyTorch's arithmetic that NumPy spells otherwise, or not at all."""

from typing import Any

from ..autograd import Tensor, as_tensor
from ..ops import activation, composed, elementwise
from ..ops.base import floating, promote
from ..ops.matmul import matmul
from .arguments import renamed, with_dtype

pow = renamed(elementwise.power, exponent="b")
mul = renamed(elementwise.multiply, other="b")
softmax, log_softmax = with_dtype(activation.softmax), with_dtype(activation.log_softmax)


def _scaled(other: Any, alpha: float) -> Any:
    return other if alpha == 1 else alpha * (other if isinstance(other, int | float) else as_tensor(other))


def add(a: Any, other: Any, *mistaken: Any, alpha: float = 1) -> Tensor:
    """a + alpha * other."""
    if mistaken:
        raise TypeError("a factor goes last and by name: write t.add_(other, alpha=factor)")
    return elementwise.add(a, _scaled(other, alpha))


def sub(a: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """a - alpha * other."""
    return elementwise.subtract(a, _scaled(other, alpha))


def div(a: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """a / other, rounded down with "floor" and towards zero with "trunc"."""
    if rounding_mode is None:
        return elementwise.divide(a, other)
    a, b = promote(a, other)
    if rounding_mode == "floor":
        return a // b
    if rounding_mode != "trunc":
        raise ValueError(f'rounding_mode must be None, "floor" or "trunc", not {rounding_mode!r}')
    return composed.trunc(a / b) if a.dtype.kind == "f" else abs(a) // abs(b) * a.sign() * b.sign()


def addcmul(x: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    return add(x, elementwise.multiply(tensor1, tensor2), alpha=value)


def addcdiv(x: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Tensor:
    return add(x, elementwise.divide(tensor1, tensor2), alpha=value)


def addmm(x: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * x + alpha * (mat1 @ mat2). With beta=0, not even a NaN in `x` counts."""
    return add(_scaled(x, beta) if beta else 0, matmul(mat1, mat2), alpha=alpha)


def lerp(x: Any, end: Any, weight: Any) -> Tensor:
    """The point at the fraction `weight` of the way from `x` to `end`."""
    return x + elementwise.subtract(end, x) * weight


def reciprocal(x: Any) -> Tensor:
    return 1 / floating(x)


def clamp_min(x: Any, min: Any) -> Tensor:
    return elementwise.clip(x, min)


def clamp_max(x: Any, max: Any) -> Tensor:
    return elementwise.clip(x, None, max)


def nan_to_num(x: Any, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """NaN replaced by `nan`, and the infinities by the largest and smallest numbers of the dtype."""
    return composed.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def logical_xor(a: Any, b: Any) -> Tensor:
    return elementwise.bitwise_xor(as_tensor(a, bool), as_tensor(b, bool))


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether each |a - b| is at most atol + rtol * |b|."""
    a, b = promote(a, b, to_float=True)
    finite = a.isfinite() & b.isfinite()
    x, y = elementwise.where(finite, a, 0), elementwise.where(finite, b, 0)
    close = elementwise.where(finite, abs(x - y) <= atol + rtol * abs(y), a == b)
    return close | (a.isnan() & b.isnan()) if equal_nan else close
