"""Pooling as layers."""

from typing import Any

from ..autograd import Tensor
from . import functional as F
from .stateless import Stateless, settings


@settings
class _Sliding(Stateless):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0

    def __post_init__(self) -> None:
        if self.stride is None:
            self.stride = self.kernel_size


@settings
class _MaxPool(_Sliding):
    dilation: Any = 1
    return_indices: bool = False
    ceil_mode: bool = False


class MaxPool1d(_MaxPool):
    _function = F.max_pool1d


class MaxPool2d(_MaxPool):
    _function = F.max_pool2d


class MaxPool3d(_MaxPool):
    _function = F.max_pool3d


@settings
class _AvgPool(_Sliding):
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


class AvgPool1d(_AvgPool):
    _function = F.avg_pool1d


class AvgPool2d(_AvgPool):
    _function = F.avg_pool2d


class AvgPool3d(_AvgPool):
    _function = F.avg_pool3d


@settings
class _AdaptiveAvgPool(Stateless):
    output_size: Any


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    _function = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    _function = F.adaptive_avg_pool3d


@settings
class _AdaptiveMaxPool(Stateless):
    output_size: Any
    return_indices: bool = False


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    _function = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    _function = F.adaptive_max_pool3d


class _MaxUnpool(_Sliding):
    def forward(self, input: Any, indices: Any, output_size: Any = None) -> Tensor:  # type: ignore[override]
        return type(self)._function(input, indices, output_size=output_size, **self._arguments())


class MaxUnpool1d(_MaxUnpool):
    _function = F.max_unpool1d


class MaxUnpool2d(_MaxUnpool):
    _function = F.max_unpool2d


class MaxUnpool3d(_MaxUnpool):
    _function = F.max_unpool3d


MeanPool1d, MeanPool2d, MeanPool3d = AvgPool1d, AvgPool2d, AvgPool3d
