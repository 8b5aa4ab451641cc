"""Activations, softmax and dropout."""

from dataclasses import dataclass
from typing import Any

from ..autograd import OUTPUT, Op, Tensor
from ..kernels.types import Array, Kernels
from .base import Formula, floating
from .creation import DropoutMask
from .elementwise import exp, where


@dataclass(frozen=True, slots=True)
class Tanh(Op):
    """y = tanh(x), so dx = dy * (1 - y**2)."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.tanh(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return TanhGrad()(dy, y)


@dataclass(frozen=True, slots=True)
class TanhGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.tanh_grad(dy, y)


@dataclass(frozen=True, slots=True)
class Sigmoid(Op):
    """y = 1 / (1 + exp(-x)), so dx = dy * y * (1 - y)."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sigmoid(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return SigmoidGrad()(dy, y)


@dataclass(frozen=True, slots=True)
class SigmoidGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.sigmoid_grad(dy, y)


@dataclass(frozen=True, slots=True)
class ReLU(Op):
    """y = max(x, 0), so dx = dy where y > 0, and 0 elsewhere."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.relu(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return ReLUGrad()(dy, y)


@dataclass(frozen=True, slots=True)
class ReLUGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.relu_grad(dy, y)


@dataclass(frozen=True, slots=True)
class LogSoftmax(Op):
    """y = x - log(sum(exp(x))), so dx = dy - exp(y) * sum(dy)."""

    axis: int
    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.log_softmax(self.axis, x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return dy - exp(y) * dy.sum(axis=self.axis, keepdims=True)


def tanh(x: Any) -> Tensor:
    return Tanh()(floating(x))


def sigmoid(x: Any) -> Tensor:
    return Sigmoid()(floating(x))


def _refuse_inplace(name: str) -> None:
    raise ValueError(f"{name}(x, inplace=True) would not change x here; write x = F.{name}(x)")


def relu(x: Any, inplace: bool = False) -> Tensor:
    if inplace:
        _refuse_inplace("relu")
    return ReLU()(floating(x))


def leaky_relu(x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    if inplace:
        _refuse_inplace("leaky_relu")
    x = floating(x)
    return where(x > 0, x, x * negative_slope)


def log_softmax(x: Any, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    x, axis = floating(x), dim if axis is None else axis
    if axis is None and x.ndim > 2:
        raise ValueError(f"softmax of shape {x.shape} needs the axis of the classes, such as dim=1")
    return LogSoftmax(-1 if axis is None else axis)(x)


def softmax(x: Any, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    """Probabilities along one axis; for a vector or a matrix the last by default."""
    return exp(log_softmax(x, dim, axis=axis))


def _drop(name: str, x: Any, p: float, training: bool, inplace: bool, shared_axes: int) -> Tensor:
    if inplace:
        _refuse_inplace(name)
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be between 0 and 1, not {p}")
    x = floating(x)
    if x.ndim < shared_axes:
        raise ValueError(f"{name} needs maps of shape (N, C, H, W), not {x.shape}")
    if not training or p == 0:
        return x
    return x * DropoutMask(x.shape[: x.ndim - shared_axes] + (1,) * shared_axes, x.dtype, p)()


def dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean."""
    return _drop("dropout", x, p, training, inplace, 0)


def dropout2d(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole maps."""
    return _drop("dropout2d", x, p, training, inplace, 2)
