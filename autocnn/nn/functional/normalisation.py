"""Normalising each sample by its own statistics."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...autograd import Tensor, no_grad
from ...kernels.types import Shape
from ...ops.base import cast, floating, promote
from ...ops.norm import Standardize, batch_norm, track
from ...ops.pool import avg_pool1d
from ...ops.spatial import unshared
from .padding import pad


def _standardize(
    name: str, x: Tensor, axes: Shape, eps: float, weight: Any, bias: Any, given: Shape, spread: Shape
) -> Tensor:
    """The weight and the bias have the shape `given`, and are reshaped to `spread` to meet x."""
    dtype = x.dtype if weight is None else floating(weight).dtype
    affine = []
    for label, t, default in ("weight", weight, 1), ("bias", bias, 0):
        t = cast(np.full(given, default) if t is None else t, dtype)
        if t.shape != given:
            raise ValueError(f"{name}: this input needs a {label} of shape {given}, not {t.shape}")
        affine.append(t.reshape(spread))
    x = cast(x, dtype)
    return Standardize(axes, eps)(x, *affine)[0] if x.size else x * affine[0] + affine[1]


def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Give the last axes, whose sizes are `normalized_shape`, a mean of 0 and a variance of 1."""
    x, last = floating(input), tuple(np.ravel(normalized_shape).tolist())
    others = x.ndim - len(last)
    if not last or others < 0 or x.shape[others:] != last:
        raise ValueError(
            f"layer_norm over {last} needs an input whose shape ends so, not {x.shape}; "
            "move those axes last with permute, or use group_norm"
        )
    return _standardize("layer_norm", x, tuple(range(others, x.ndim)), eps, weight, bias, last, (1,) * others + last)


def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Give each group of channels of each sample a mean of 0 and a variance of 1."""
    x = floating(input)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(f"group_norm needs an input (N, C, ...) whose C is a multiple of {num_groups}, not {x.shape}")
    return _by_groups("group_norm", x, num_groups, weight, bias, eps)


def _by_groups(name: str, x: Tensor, groups: int, weight: Any, bias: Any, eps: float) -> Tensor:
    members = x.shape[1] // max(groups, 1)
    grouped = x.reshape(len(x), groups, members, prod(x.shape[2:]))
    y = _standardize(name, grouped, (2, 3), eps, weight, bias, x.shape[1:2], (1, groups, members, 1))
    return unshared(y.reshape(x.shape))


def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample by itself or, without `use_input_stats`, by the running statistics."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    x = floating(input)
    count = prod(x.shape[2:])
    if count == 1:
        raise ValueError(f"instance_norm needs an input (N, C, ...) with more than one value per map, not {x.shape}")
    y = _by_groups("instance_norm", x, x.shape[1], weight, bias, eps)
    if x.size and (running_mean is not None or running_var is not None):
        with no_grad():
            maps = cast(x, y.dtype).flatten(2)
            track(running_mean, running_var, maps.mean(axis=(0, 2)), maps.var(axis=2).mean(axis=0), count, momentum)
    return y


def local_response_norm(input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divide each entry by (k + alpha * the mean square of the `size` channels around it) ** beta."""
    x = floating(input)
    if x.ndim < 3:
        raise ValueError(f"local_response_norm needs an input (N, C, ...) of three axes or more, not shape {x.shape}")
    if x.size == 0:
        return x.copy()
    squares = (x * x).flatten(2).swapaxes(1, 2)
    means = avg_pool1d(pad(squares, (size // 2, (size - 1) // 2)), size, 1).swapaxes(1, 2).reshape(x.shape)
    return x / (k + alpha * means) ** beta


def normalize(input: Any, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a p-norm of 1. A norm below `eps` counts as `eps`."""
    x = floating(input)
    return x / x.norm(p, dim if x.ndim else None, True).clip(eps)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    a, b = promote(x1, x2, to_float=True)
    shape = np.broadcast_shapes(a.shape, b.shape)
    a, b = (normalize(x.broadcast_to(shape), 2, dim, eps) for x in (a, b))
    return (a * b).sum(axis=dim if shape else None)
