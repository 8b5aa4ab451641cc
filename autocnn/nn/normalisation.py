"""Layers that normalise their input, then scale and shift it by trained weights."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from ..autograd import Tensor, as_tensor
from ..autograd.tensor import check_device
from ..ops.spatial import unshared
from . import functional as F
from .module import Module
from .parameter import Parameter
from .stateless import Stateless, settings

_ONE = Tensor(np.array(1))


class _Affine(Module):
    """An optional weight that starts at 1, and an optional bias that starts at 0."""

    def _allocate(self, shape: Any, weight: bool, bias: bool, device: Any, dtype: Any) -> None:
        check_device(device)
        dtype = dtype or np.float32
        self.register_parameter("weight", Parameter(np.ones(shape, dtype)) if weight else None)
        self.register_parameter("bias", Parameter(np.zeros(shape, dtype)) if weight and bias else None)

    def reset_parameters(self) -> None:
        for parameter, value in (self.weight, 1), (self.bias, 0):
            if parameter is not None:
                parameter.assign(value)


class _Running(_Affine):
    """A norm of each channel that can keep running statistics, for use in evaluation."""

    _optional = ("num_batches_tracked",)  # Many published weights are older than this counter.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._allocate(num_features, affine, bias, device, dtype)
        zeros = np.zeros(num_features, dtype or np.float32)
        for name, value in ("running_mean", zeros), ("running_var", zeros + 1), ("num_batches_tracked", 0):
            self.register_buffer(name, value if track_running_stats else None)

    @property
    def tracking(self) -> bool:
        """Whether a forward pass would now move the running statistics."""
        return self.training and self.track_running_stats and self.running_mean is not None

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.assign(0)
            self.running_var.assign(1)
            self.num_batches_tracked.assign(0)


class BatchNorm(_Running):
    """What the batch norms of one to three axes share."""

    _ranks: ClassVar[tuple[int, ...]]

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__} needs an input of {ranks} axes, not shape {x.shape}")
        if not self.tracking:
            if self.training or self.running_mean is None:
                return F.batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        momentum = self.momentum
        if momentum is None:  # This asks for a plain average of all batches.
            momentum = 1 / (self.num_batches_tracked.item() + 1)
        y = F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, True, momentum, self.eps)
        self.num_batches_tracked.assign(self.num_batches_tracked + _ONE)
        return y


class BatchNorm1d(BatchNorm):
    """Batch normalisation of (N, C) features or (N, C, L) signals."""

    _ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    """Batch normalisation of (N, C, H, W) maps."""

    _ranks = (4,)


class BatchNorm3d(BatchNorm):
    """Batch normalisation of (N, C, D, H, W) volumes."""

    _ranks = (5,)


class _InstanceNorm(_Running):
    _axes: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        if x.ndim == self._axes + 1:
            return unshared(_InstanceNorm.forward(self, x[None])[0])
        if x.ndim != self._axes + 2:
            raise ValueError(f"{type(self).__name__} needs an input of {self._axes + 2} axes, not shape {x.shape}")
        mean, var = (self.running_mean, self.running_var) if self.track_running_stats else (None, None)
        by_input = self.training or not self.track_running_stats
        return F.instance_norm(x, mean, var, self.weight, self.bias, by_input, self.momentum or 0.0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each (N, C, L) signal by itself."""

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each of the (N, C, H, W) maps by itself."""

    _axes = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each (N, C, D, H, W) volume by itself."""

    _axes = 3


class GroupNorm(_Affine):
    """Normalises each group of channels of each sample."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._allocate(num_channels, affine, bias, device, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Affine):
    """Normalises over the last axes, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = tuple(np.ravel(normalized_shape).tolist())
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._allocate(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


@settings
class LocalResponseNorm(Stateless):
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    _function = F.local_response_norm


def refresh_statistics(model: Module, training_pass: Callable[[], object]) -> None:
    """Replace the running statistics of `model`'s batch norms by those of one pass, which is not counted as a batch.

    A step of many line searches moves the weights much further than a running average can follow.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, BatchNorm) and layer.tracking]
    with ExitStack() as undo:
        for layer in layers:
            undo.callback(setattr, layer, "momentum", layer.momentum)
            undo.callback(layer.num_batches_tracked.assign, layer.num_batches_tracked.item())
            layer.momentum = 1
        if layers:
            training_pass()
