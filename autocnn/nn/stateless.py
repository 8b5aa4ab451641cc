"""Layers without weights: a function together with its settings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar, dataclass_transform

from ..autograd import Tensor, as_tensor
from ..ops.activation import check_probability
from ..ops.shape import flatten
from . import functional as F
from .module import Module

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Make a layer's annotated fields the arguments of its constructor."""
    return dataclass(eq=False, repr=False)(cls)


class Identity(Module):
    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        pass

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x)


@settings
class Flatten(Module):
    start_dim: int = 1
    end_dim: int = -1

    def forward(self, x: Any) -> Tensor:
        return flatten(x, self.start_dim, self.end_dim)


class Tanh(Module):
    def forward(self, x: Any) -> Tensor:
        return F.tanh(x)


class Sigmoid(Module):
    def forward(self, x: Any) -> Tensor:
        return F.sigmoid(x)


@settings
class ReLU(Module):
    inplace: bool = False  # accepted, here and below; the input is never changed

    def forward(self, x: Any) -> Tensor:
        return F.relu(x)


@settings
class LeakyReLU(Module):
    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, x: Any) -> Tensor:
        return F.leaky_relu(x, self.negative_slope)


@settings
class Softmax(Module):
    dim: int | None = None

    def forward(self, x: Any) -> Tensor:
        return F.softmax(x, self.dim)


@settings
class LogSoftmax(Module):
    dim: int | None = None

    def forward(self, x: Any) -> Tensor:
        return F.log_softmax(x, self.dim)


@settings
class Dropout(Module):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        check_probability(self.p)

    def forward(self, x: Any) -> Tensor:
        return F.dropout(x, self.p, self.training)


@settings
class Dropout2d(Module):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        check_probability(self.p)

    def forward(self, x: Any) -> Tensor:
        return F.dropout2d(x, self.p, self.training)


@settings
class MaxPool2d(Module):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    _: KW_ONLY
    ceil_mode: bool = False

    def forward(self, x: Any) -> Tensor:
        return F.max_pool2d(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@settings
class AvgPool2d(Module):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def forward(self, x: Any) -> Tensor:
        return F.avg_pool2d(
            x,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


@settings
class AdaptiveAvgPool2d(Module):
    output_size: Any

    def forward(self, x: Any) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size)


@settings
class ConstantPad2d(Module):
    padding: Any
    value: float = 0.0
    _mode = "constant"

    def forward(self, x: Any) -> Tensor:
        return F.pad(x, (self.padding,) * 4 if isinstance(self.padding, int) else self.padding, self._mode, self.value)


class ZeroPad2d(ConstantPad2d):
    pass


class ReflectionPad2d(ConstantPad2d):
    _mode = "reflect"


class ReplicationPad2d(ConstantPad2d):
    _mode = "replicate"


class CircularPad2d(ConstantPad2d):
    _mode = "circular"


MeanPool2d = AvgPool2d
