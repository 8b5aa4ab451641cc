"""Batch normalisation of (N, C, H, W) maps; every other argument has one entry per channel."""

from ..kernel import fused, kernel, like
from ..types import Array

_PIXELS = (0, 2, 3)


def _maps(per_channel: Array) -> Array:
    return per_channel.reshape(-1, 1, 1)


@fused()
def moments(x: Array) -> tuple[Array, Array]:
    mean = x.mean(axis=_PIXELS)
    return mean, ((x - _maps(mean)) ** 2).mean(axis=_PIXELS)


@kernel(settings=1, result=lambda eps, x, *per_channel: like(x))
def normalize(eps: float, x: Array, weight: Array, bias: Array, mean: Array, var: Array) -> Array:
    return (x - _maps(mean)) * _maps(weight * (var + eps) ** -0.5) + _maps(bias)


@kernel(settings=1, result=lambda eps, x, weight, bias: (like(x), like(weight), like(weight)))
def batch_norm(eps: float, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
    mean, var = moments(x)
    return normalize(eps, x, weight, bias, mean, var), mean, var


@kernel(settings=1, result=lambda eps, dy, x, weight, *moments: (like(x), like(weight), like(weight)))
def batch_norm_grad(
    eps: float, dy: Array, x: Array, weight: Array, mean: Array, var: Array
) -> tuple[Array, Array, Array]:
    """The gradients of x, the weight and the bias. x also acts through its own mean and variance."""
    inverse_std, count = (var + eps) ** -0.5, x.size // mean.size
    standard = (x - _maps(mean)) * _maps(inverse_std)
    dweight, dbias = (dy * standard).sum(axis=_PIXELS), dy.sum(axis=_PIXELS)
    dx = (dy - (_maps(dbias) + standard * _maps(dweight)) / count) * _maps(weight * inverse_std)
    return dx, dweight, dbias


@kernel(settings=2, result=lambda keep, take, running, batch: like(running))
def running_average(keep: float, take: float, running: Array, batch: Array) -> Array:
    return keep * running + take * batch
