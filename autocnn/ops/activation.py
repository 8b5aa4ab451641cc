"""Activations, softmax and dropout."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..autograd import NOTHING, OUTPUT, Op, Tensor, as_tensor
from ..kernels.reference import activations, reductions
from ..kernels.types import Array, Kernels
from .base import FLOAT32, Formula, Fused, built_in, cast, floating
from .creation import rand, randint
from .elementwise import where


@built_in
class Tanh(Op):
    """y = tanh(x), so dx = dy * (1 - y**2)."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.tanh(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return TanhGrad()(dy, y)


@built_in
class TanhGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.tanh_grad(dy, y)


@built_in
class Sigmoid(Op):
    """y = 1 / (1 + exp(-x)), so dx = dy * y * (1 - y)."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sigmoid(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return SigmoidGrad()(dy, y)


@built_in
class SigmoidGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.sigmoid_grad(dy, y)


@built_in
class ReLU(Op):
    """y = max(x, 0), so dx = dy where y > 0, and 0 elsewhere."""

    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.relu(x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return ReLUGrad()(dy, y)


@built_in
class ReLUGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, y: Array) -> Array:
        return kernels.relu_grad(dy, y)


@built_in
class LeakyReLU(Op):
    """y = x where x > 0 and slope * x elsewhere, so dx = dy there and slope * dy elsewhere."""

    def forward(self, kernels: Kernels, x: Array, slope: Array) -> Array:
        return kernels.leaky_relu(x, slope)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, slope: Tensor) -> Tensor:
        return Fused(activations.slope_grad)(dy, x) if wanted else Fused(activations.leaky_relu_grad)(dy, x, slope)


@built_in
class Hardtanh(Op):
    """y = min(max(x, low), high), so dx = dy between the bounds, and 0 elsewhere."""

    low: float
    high: float
    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.hardtanh(self.low, self.high, x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return Fused(activations.hardtanh_grad, (self.low, self.high))(dy, y)


@built_in
class Hardsigmoid(Op):
    """y = min(max(x / 6 + 0.5, 0), 1), so dx = dy / 6 between -3 and 3, and 0 elsewhere."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.hardsigmoid(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.hardsigmoid_grad)(dy, x)


@built_in
class Hardswish(Op):
    """y = x * hardsigmoid(x), so dx = dy * (x / 3 + 0.5) between -3 and 3, dy above and 0 below."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.hardswish(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.hardswish_grad)(dy, x)


@built_in
class ELU(Op):
    """y = x where x > 0 and alpha * (exp(x) - 1) elsewhere, so dx = dy there and dy * alpha * exp(x) elsewhere."""

    alpha: float

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.elu(self.alpha, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.elu_grad, (self.alpha,))(dy, x)


@built_in
class Softplus(Op):
    """y = log(1 + exp(beta * x)) / beta, so dx = dy * sigmoid(beta * x)."""

    beta: float
    threshold: float  # of beta * x, above which y = x

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.softplus(self.beta, self.threshold, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.softplus_grad, (self.beta, self.threshold))(dy, x)


@built_in
class SiLU(Op):
    """y = x * sigmoid(x), so dx = dy * sigmoid(x) * (1 + x * (1 - sigmoid(x)))."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.silu(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.silu_grad)(dy, x)


@built_in
class Mish(Op):
    """y = x * t with t = tanh(softplus(x)), so dx = dy * (t + x * sigmoid(x) * (1 - t**2))."""

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.mish(x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.mish_grad)(dy, x)


@built_in
class GELU(Op):
    """y = x * cdf(x) for the normal distribution, so dx = dy * (cdf(x) + x * pdf(x))."""

    approximate: bool

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.gelu(self.approximate, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(activations.gelu_grad, (self.approximate,))(dy, x)


@built_in
class LogSoftmax(Op):
    """y = x - log(sum(exp(x))), so dx = dy - exp(y) * sum(dy)."""

    axis: int
    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.log_softmax(self.axis, x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return Fused(reductions.log_softmax_grad, (self.axis,))(dy, y)


@built_in
class Softmax(Op):
    """y = exp(x) / sum(exp(x)), so dx = y * (dy - sum(dy * y))."""

    axis: int
    saves = OUTPUT

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.softmax(self.axis, x)

    def vjp(self, wanted: int, dy: Tensor, y: Tensor) -> Tensor:
        return Fused(reductions.softmax_grad, (self.axis,))(dy, y)


@built_in
class Dropout(Op):
    """y = x * mask, so dx = dy * mask. The mask follows from a few random keys, so it need not be kept."""

    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array, *keys_and_odds: Array) -> tuple[Array, ...]:
        return kernels.dropout(x, *keys_and_odds), *keys_and_odds

    def vjp(self, wanted: int, dy: Tensor, *keys_and_odds: Tensor) -> Tensor:
        return self(dy, *keys_and_odds)[0]


def tanh(input: Any) -> Tensor:
    return Tanh()(floating(input))


def sigmoid(input: Any) -> Tensor:
    return Sigmoid()(floating(input))


def relu(input: Any) -> Tensor:
    return ReLU()(floating(input))


def leaky_relu(input: Any, negative_slope: Any = 0.01) -> Tensor:
    """x where it is positive, and `negative_slope` * x elsewhere. The slope may be a tensor that learns."""
    x = floating(input)
    return LeakyReLU()(x, cast(negative_slope, x.dtype))


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    return Hardtanh(float(min_val), float(max_val))(floating(input))


def relu6(input: Any) -> Tensor:
    return hardtanh(input, 0.0, 6.0)


def hardsigmoid(input: Any) -> Tensor:
    return Hardsigmoid()(floating(input))


def hardswish(input: Any) -> Tensor:
    return Hardswish()(floating(input))


def elu(input: Any, alpha: float = 1.0) -> Tensor:
    return ELU(float(alpha))(floating(input))


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    if beta == 0:
        raise ValueError("softplus: beta must not be 0")
    return Softplus(float(beta), float(threshold))(floating(input))


def silu(input: Any) -> Tensor:
    return SiLU()(floating(input))


def mish(input: Any) -> Tensor:
    return Mish()(floating(input))


def gelu(input: Any, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f'gelu: approximate must be "none" or "tanh", not {approximate!r}')
    return GELU(approximate == "tanh")(floating(input))


def _over_classes(kind: Callable[[int], Op], x: Tensor, axis: int | None) -> Tensor:
    if axis is None and x.ndim > 2:
        raise ValueError(f"softmax of shape {x.shape} needs the axis of the classes, such as dim=1")
    axis = normalize_axis_index(-1 if axis is None else axis, x.ndim or 1)
    if not x.ndim:
        return kind(axis)(x.reshape(1)).sum()
    return kind(axis)(x) if x.shape[axis] else x * 1


def log_softmax(input: Any, dim: int | None = None, dtype: Any = None, *, axis: int | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _over_classes(LogSoftmax, floating(as_tensor(input, dtype)), dim if axis is None else axis)


def softmax(input: Any, dim: int | None = None, dtype: Any = None, *, axis: int | None = None) -> Tensor:
    """Probabilities along one axis; for a vector or a matrix the last by default."""
    return _over_classes(Softmax, floating(as_tensor(input, dtype)), dim if axis is None else axis)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be between 0 and 1, not {p}")


MOST_DIRECT_DRAWS = 1 << 16  # a larger mask is quicker to compute from a few random keys


def drop(x: Tensor, p: float, training: bool, drawn_axes: int) -> Tensor:
    """Dropout in which each place along the first `drawn_axes` axes gets a draw of its own."""
    check_probability(p)
    if not training or p == 0:
        return x
    mask = x.shape[:drawn_axes] + (1,) * (x.ndim - drawn_axes)
    scale = cast(0.0 if p == 1 else 1 / (1 - float(p)), x.dtype)
    if prod(mask) <= MOST_DIRECT_DRAWS:
        return x * where(rand(mask) >= float(p), scale, 0)
    rows = tuple(1 if axis == 1 else size for axis, size in enumerate(mask))
    channels = tuple(size if axis == 1 else 1 for axis, size in enumerate(mask))
    keys = [randint(0, 2**32, shape, np.uint32) for shape in (rows, channels)]
    return Dropout()(x, *keys, cast(float(p), FLOAT32), scale)[0]
