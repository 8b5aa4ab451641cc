"""Layers that resize their input or rearrange its entries."""

from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor
from ..ops.shape import flatten
from . import functional as F
from .module import Module
from .stateless import Stateless, settings


class Identity(Module):
    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return as_tensor(input) if isinstance(input, np.ndarray) else input


@settings
class Flatten(Stateless):
    start_dim: int = 1
    end_dim: int = -1
    _function = flatten


@settings
class Unflatten(Stateless):
    dim: int
    unflattened_size: Any

    def forward(self, input: Any) -> Tensor:
        return as_tensor(input).unflatten(self.dim, self.unflattened_size)


@settings
class Upsample(Stateless):
    size: Any = None
    scale_factor: Any = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None
    _function = F.interpolate


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


@settings
class PixelShuffle(Stateless):
    upscale_factor: int
    _function = F.pixel_shuffle


@settings
class PixelUnshuffle(Stateless):
    downscale_factor: int
    _function = F.pixel_unshuffle


@settings
class ChannelShuffle(Stateless):
    groups: int
    _function = F.channel_shuffle


@settings
class Unfold(Stateless):
    kernel_size: Any
    dilation: Any = 1
    padding: Any = 0
    stride: Any = 1
    _function = F.unfold


@settings
class Fold(Stateless):
    output_size: Any
    kernel_size: Any
    dilation: Any = 1
    padding: Any = 0
    stride: Any = 1
    _function = F.fold
