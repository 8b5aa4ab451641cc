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


def tanh(input: Any) -> Tensor:
    return Tanh()(floating(input))


def sigmoid(input: Any) -> Tensor:
    return Sigmoid()(floating(input))


def _refuse_inplace(name: str) -> None:
    raise ValueError(f"{name}(x, inplace=True) would not change x here; write x = F.{name}(x)")


def relu(input: Any, inplace: bool = False) -> Tensor:
    if inplace:
        _refuse_inplace("relu")
    return ReLU()(floating(input))


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    if inplace:
        _refuse_inplace("leaky_relu")
    x = floating(input)
    return where(x > 0, x, x * negative_slope)


def log_softmax(input: Any, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    x, axis = floating(input), dim if axis is None else axis
    if axis is None and x.ndim > 2:
        raise ValueError(f"softmax of shape {x.shape} needs the axis of the classes, such as dim=1")
    return LogSoftmax(-1 if axis is None else axis)(x)


def softmax(input: Any, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    """Probabilities along one axis; for a vector or a matrix the last by default."""
    return exp(log_softmax(input, dim, axis=axis))


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be between 0 and 1, not {p}")


def _drop(name: str, x: Any, p: float, training: bool, inplace: bool, whole_maps: bool) -> Tensor:
    if inplace:
        _refuse_inplace(name)
    check_probability(p)
    x = floating(x)
    if whole_maps and x.ndim < 2:
        raise ValueError(f"{name} needs maps of shape (N, C, H, W), not {x.shape}")
    if not training or p == 0:
        return x
    return x * DropoutMask(x.shape[:2] + (1,) * (x.ndim - 2) if whole_maps else x.shape, x.dtype, p)()


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean."""
    return _drop("dropout", input, p, training, inplace, False)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole maps: one draw for each sample and channel of (N, C, ...)."""
    return _drop("dropout2d", input, p, training, inplace, True)
