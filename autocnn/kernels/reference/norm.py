"""Batch normalisation of (N, C, ...) maps; every other argument has one entry per channel."""

from math import prod

import numpy as np

from ..kernel import fused
from ..types import Array, Shape


def mean_and_variance(axes: Shape, x: Array) -> tuple[Array, Array]:
    """Both keep their axes. Float32 is read only once, since float64 has digits to spare for the subtraction."""
    if x.dtype == np.float64:
        mean = x.mean(axis=axes, keepdims=True)
        return mean, np.square(x - mean).mean(axis=axes, keepdims=True)
    wide, count = x.astype(np.float64), prod(x.shape[axis] for axis in axes)
    total, squares = wide.sum(axis=axes, keepdims=True), (wide * wide).sum(axis=axes, keepdims=True)
    mean = total / count
    var = np.maximum(squares / count - mean * mean, 0)
    return mean.astype(x.dtype), var.astype(x.dtype)


def _pixels(x: Array) -> Shape:
    return 0, *range(2, x.ndim)


def _beside(x: Array, *per_channel: Array) -> list[Array]:
    return [each.reshape(1, x.shape[1], *[1] * (x.ndim - 2)) for each in per_channel]


@fused()
def moments(x: Array) -> tuple[Array, Array]:
    mean, var = mean_and_variance(_pixels(x), x)
    return mean.reshape(x.shape[1]), var.reshape(x.shape[1])


@fused(settings=1)
def normalize(eps: float, x: Array, weight: Array, bias: Array, mean: Array, var: Array) -> Array:
    mean, scale, bias = _beside(x, mean, weight / np.sqrt(var + eps), bias)
    return (x - mean) * scale + bias


def normalize_grad(eps: float, dy: Array, x: Array, weight: Array, mean: Array, var: Array) -> tuple[Array, ...]:
    """The gradients of x, the weight and the bias, for statistics that are fixed."""
    inverse_std = 1 / np.sqrt(var + eps)
    mean, scale = _beside(x, mean, weight * inverse_std)
    dx = dy * scale
    dbias, trend = dy.sum(axis=_pixels(x), keepdims=True), (dy * (x - mean)).sum(axis=_pixels(x), keepdims=True)
    return dx, trend.reshape(var.shape) * inverse_std, dbias.reshape(var.shape)


@fused(settings=1)
def batch_norm(eps: float, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
    mean, var = moments(x)
    return normalize(eps, x, weight, bias, mean, var), mean, var


@fused(settings=1)
def batch_norm_grad(
    eps: float, dy: Array, x: Array, weight: Array, mean: Array, var: Array
) -> tuple[Array, Array, Array]:
    """The gradients of x, the weight and the bias. x also acts through its own mean and variance."""
    centred, count = x - _beside(x, mean)[0], x.size // max(mean.size, 1)
    dbias, trend = dy.sum(axis=_pixels(x), keepdims=True), (dy * centred).sum(axis=_pixels(x), keepdims=True)
    dbias, trend, inverse_std = dbias.reshape(mean.shape), trend.reshape(mean.shape), 1 / np.sqrt(var + eps)
    dweight = trend * inverse_std
    average, slope, scale = _beside(x, dbias / count, dweight * inverse_std / count, weight * inverse_std)
    return (dy - average - centred * slope) * scale, dweight, dbias


@fused(settings=1, least_entries=16)
def running_average(
    correction: float, running_mean: Array, running_var: Array, mean: Array, var: Array, momentum: Array
) -> tuple[Array, Array]:
    kept = 1 - momentum
    return kept * running_mean + momentum * mean, kept * running_var + momentum * (var * correction)
