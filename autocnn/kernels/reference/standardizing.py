"""Layer, group and instance norm. The weight and the bias have as many axes as x, and are broadcast.

Each mean is taken in two stages: first over the axes that share one weight, such as a map's pixels, and then over the
others. So the large arrays are visited channel by channel, which is quick in any layout.
"""

from math import prod

import numpy as np

from ..kernel import fused
from ..types import Array, Shape


def _pixel_sum(axes: Shape, weight: Array, x: Array) -> Array:
    pixels = tuple(axis for axis in axes if weight.shape[axis] == 1)
    return x.sum(axis=pixels, keepdims=True) if pixels else x


def _mean(axes: Shape, x: Array, sums: Array) -> Array:
    """The mean, from pixel sums. If there were pixels, it is repeated for each channel."""
    mean = sums.sum(axis=axes, keepdims=True) / prod(x.shape[axis] for axis in axes)
    return mean if sums.shape == x.shape else np.broadcast_to(mean, sums.shape) * 1


def statistics(axes: Shape, eps: float, x: Array, weight: Array) -> tuple[Array, Array]:
    """The mean, and 1 / the standard deviation."""
    mean = _mean(axes, x, _pixel_sum(axes, weight, x))
    centred = x - mean
    return mean, 1 / np.sqrt(_mean(axes, x, _pixel_sum(axes, weight, centred * centred)) + eps)


@fused(settings=2)
def standardize(axes: Shape, eps: float, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
    mean, inverse_std = statistics(axes, eps, x, weight)
    return (x - mean) * inverse_std * weight + bias, mean, inverse_std


@fused(settings=1)
def standardize_grad(
    axes: Shape, dy: Array, x: Array, weight: Array, mean: Array, inverse_std: Array
) -> tuple[Array, Array, Array]:
    """The gradients of x, the weight and the bias. x also acts through its own mean and variance."""
    standard = (x - mean) * inverse_std
    plain, weighted = _pixel_sum(axes, weight, dy), _pixel_sum(axes, weight, dy * standard)
    average, trend = _mean(axes, x, plain * weight), _mean(axes, x, weighted * weight)
    dx = (dy * weight - average - standard * trend) * inverse_std
    shared = tuple(axis for axis, size in enumerate(weight.shape) if size == 1)
    return dx, weighted.sum(axis=shared, keepdims=True), plain.sum(axis=shared, keepdims=True)
