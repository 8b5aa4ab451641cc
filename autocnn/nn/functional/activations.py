"""The activations, with PyTorch's `inplace`. Those without an op of their own are composed here."""

from typing import Any

from ...autograd import Tensor
from ...ops import activation
from ...ops.base import cast, floating
from ...ops.elementwise import absolute, where
from ...ops.inplace import with_inplace
from ...ops.loss import exact_softplus

relu, relu6, leaky_relu = map(with_inplace, (activation.relu, activation.relu6, activation.leaky_relu))
elu, silu, mish = map(with_inplace, (activation.elu, activation.silu, activation.mish))
hardtanh, hardsigmoid = map(with_inplace, (activation.hardtanh, activation.hardsigmoid))
hardswish = with_inplace(activation.hardswish)


@with_inplace
def selu(input: Any) -> Tensor:
    """An ELU scaled so that it keeps a mean of 0 and a variance of 1."""
    return activation.elu(input, 1.6732632423543772) * 1.0507009873554805


@with_inplace
def celu(input: Any, alpha: float = 1.0) -> Tensor:
    """An ELU whose slope is continuous for every `alpha`."""
    if alpha == 0:
        raise ValueError("celu needs an alpha other than 0")
    x = floating(input)
    return where(x > 0, x, alpha * (where(x > 0, 0, x) / alpha).expm1())


@with_inplace
def threshold(input: Any, threshold: float, value: float) -> Tensor:
    """x where it is above the threshold, and `value` elsewhere."""
    x = floating(input)
    return where(x <= threshold, value, x)


def prelu(input: Any, weight: Any) -> Tensor:
    """A leaky ReLU whose slope is a tensor: one number, or one for each channel."""
    slopes = floating(weight)
    x = cast(input, slopes.dtype)
    channels = x.shape[1] if x.ndim > 1 else 1
    if slopes.ndim > 1 or slopes.size not in (1, channels):
        raise ValueError(f"prelu of shape {x.shape} needs 1 or {channels} slopes, not shape {slopes.shape}")
    per_channel = (slopes.size,) + (1,) * (x.ndim - 2) if x.ndim else ()
    return leaky_relu(x, slopes.reshape(per_channel))


def logsigmoid(input: Any) -> Tensor:
    """log(sigmoid(x)), without its underflow."""
    return -exact_softplus(-floating(input))


def softsign(input: Any) -> Tensor:
    """x / (1 + |x|)."""
    x = floating(input)
    return x / (1 + absolute(x))


def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second half."""
    x = floating(input)
    if x.shape[dim] % 2:
        raise ValueError(f"glu needs an even length along axis {dim}, and the shape is {x.shape}")
    half = x.shape[dim] // 2
    return x.narrow(dim, 0, half) * activation.sigmoid(x.narrow(dim, half, half))
