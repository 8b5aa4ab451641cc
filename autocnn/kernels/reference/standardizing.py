"""Layer, group and instance norm. The weight and the bias have as many axes as x, and are broadcast."""

from ..kernel import fused
from ..types import Array, Shape


def _standard(axes: Shape, eps: float, x: Array) -> tuple[Array, Array]:
    """x with a mean of 0 and a variance of 1 over the axes, and 1 / its standard deviation before."""
    centred = x - x.mean(axis=axes, keepdims=True)
    inverse_std = ((centred * centred).mean(axis=axes, keepdims=True) + eps) ** -0.5
    return centred * inverse_std, inverse_std


@fused(settings=2)
def standardize(axes: Shape, eps: float, x: Array, weight: Array, bias: Array) -> Array:
    standard, _ = _standard(axes, eps, x)
    return standard * weight + bias


@fused(settings=2)
def standardize_grad(axes: Shape, eps: float, dy: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The gradients of x, the weight and the bias. x also acts through its own mean and variance."""
    standard, inverse_std = _standard(axes, eps, x)
    scaled = dy * weight
    trend = (scaled * standard).mean(axis=axes, keepdims=True)
    dx = (scaled - scaled.mean(axis=axes, keepdims=True) - standard * trend) * inverse_std
    shared = tuple(axis for axis, size in enumerate(weight.shape) if size == 1)
    return dx, (dy * standard).sum(axis=shared, keepdims=True), dy.sum(axis=shared, keepdims=True)
