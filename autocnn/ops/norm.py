"""Normalisation: by the statistics of a batch, or by those of each sample."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..autograd import Op, Tensor, state
from ..kernels import reference
from ..kernels.reference.norm import normalize_grad
from ..kernels.reference.standardizing import statistics
from ..kernels.types import Array, Kernels, Shape
from .base import Constant, Formula, Fused, built_in, cast, floating
from .spatial import unshared


@built_in
class BatchNorm(Op):
    """y = weight * (x - mean) / std + bias, so dx is dy * weight / std less its mean and its trend in x."""

    eps: float

    def forward(self, kernels: Kernels, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
        return kernels.batch_norm(self.eps, x, weight, bias)

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Any) -> Sequence[Tensor]:
        x, weight, _, mean, var = saved
        if state.grad_enabled:  # a second derivative must see that they depend on x
            mean, var = reference.moments(x)
        return BatchNormGrad(self.eps)(dy, x, weight, mean, var)


@built_in
class BatchNormGrad(Formula):
    eps: float

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, Array, Array]:
        return kernels.batch_norm_grad(self.eps, *arrays)


@built_in
class Normalize(Op):
    """y = weight * (x - mean) / std + bias with fixed statistics, so dx = dy * weight / std."""

    eps: float

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return kernels.normalize(self.eps, *arrays)

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Any) -> Sequence[Tensor | None]:
        x, weight, _, mean, var = saved
        return *Fused(normalize_grad, (self.eps,))(dy, x, weight, mean, var), None, None


@built_in
class RunningAverage(Constant):
    """Moves the running statistics a part of the way to the batch's, whose variance is first corrected."""

    correction: float

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, Array]:
        return kernels.running_average(self.correction, *arrays)


@built_in
class Standardize(Op):
    """y = weight * (x - mean) / std + bias within each sample, so dx is dy * weight / std less its mean and trend."""

    axes: Shape
    eps: float

    def forward(self, kernels: Kernels, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
        return kernels.standardize(self.axes, self.eps, x, weight, bias)

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Any) -> Sequence[Tensor]:
        x, weight, _, mean, inverse_std = saved
        if state.grad_enabled:  # a second derivative must see that they depend on x
            mean, inverse_std = statistics(self.axes, self.eps, x, weight)
        return StandardizeGrad(self.axes)(dy, x, weight, mean, inverse_std)


@built_in
class StandardizeGrad(Formula):
    axes: Shape

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, Array, Array]:
        return kernels.standardize_grad(self.axes, *arrays)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel: in training by the batch, which also moves the running statistics; else by those."""
    given = [t for t in (weight, running_mean) if t is not None]
    x = cast(input, floating(given[0]).dtype) if given else floating(input)
    shape, dtype = x.shape, x.dtype
    for t in running_mean, running_var, weight, bias:
        found = t._array.shape if isinstance(t, Tensor) else shape[1:2] if t is None else np.shape(t)
        if len(shape) < 2 or found != shape[1:2]:
            raise ValueError(f"batch_norm: an input of shape {shape} is not (N, C, ...) for C in {found}")
    if len(shape) != 4:
        maps = x.reshape(*shape[:2], prod(shape[2:]), 1)
        y = batch_norm(maps, running_mean, running_var, weight, bias, training, momentum, eps)
        return unshared(y.reshape(shape))
    weight = cast(np.ones(shape[1]) if weight is None else weight, dtype)
    bias = cast(np.zeros(shape[1]) if bias is None else bias, dtype)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm needs running_mean and running_var unless training=True")
        return Normalize(eps)(x, weight, bias, cast(running_mean, dtype).detach(), cast(running_var, dtype).detach())
    count = shape[0] * shape[2] * shape[3]
    if count < 2:
        raise ValueError(
            f"batch_norm needs more than one value per channel to train on, and the batch holds {count}; "
            "use a larger batch, or model.eval()"
        )
    y, mean, var = BatchNorm(eps)(x, weight, bias)
    track(running_mean, running_var, mean, var, count, momentum)
    return y


def track(running_mean: Any, running_var: Any, mean: Tensor, var: Tensor, count: int, momentum: float) -> None:
    """Move the running statistics towards those of `count` values. The running variance is the unbiased one."""
    if running_mean is None and running_var is None:
        return
    running = running_mean, running_var
    before = [mean if t is None else t for t in running]
    moved = RunningAverage(count / (count - 1))(*before, mean, var, cast(momentum, mean.dtype))
    for t, values in zip(running, moved):
        if isinstance(t, Tensor):
            t.assign(values)
        elif t is not None:
            t[...] = values.numpy()
