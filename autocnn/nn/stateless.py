"""Layers without weights: a function together with its settings."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, dataclass_transform

from ..autograd import Tensor, as_tensor
from ..ops.activation import check_probability
from ..ops.shape import flatten
from . import functional as F
from .module import Module


@dataclass_transform(eq_default=False)
class _Settings(Module):
    """A layer whose annotated fields are its constructor's arguments."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__ and "__annotations__" in vars(cls):
            dataclass(cls, eq=False, repr=False)


class Identity(Module):
    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        pass

    def forward(self, x: Any) -> Tensor:
        return as_tensor(x)


class Flatten(_Settings):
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


class ReLU(_Settings):
    inplace: bool = False  # accepted, here and below; the input is never changed

    def forward(self, x: Any) -> Tensor:
        return F.relu(x)


class LeakyReLU(_Settings):
    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, x: Any) -> Tensor:
        return F.leaky_relu(x, self.negative_slope)


class Softmax(_Settings):
    dim: int | None = None

    def forward(self, x: Any) -> Tensor:
        return F.softmax(x, self.dim)


class LogSoftmax(_Settings):
    dim: int | None = None

    def forward(self, x: Any) -> Tensor:
        return F.log_softmax(x, self.dim)


class Dropout(_Settings):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        check_probability(self.p)

    def forward(self, x: Any) -> Tensor:
        return F.dropout(x, self.p, self.training)


class Dropout2d(_Settings):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        check_probability(self.p)

    def forward(self, x: Any) -> Tensor:
        return F.dropout2d(x, self.p, self.training)


class MaxPool2d(_Settings):
    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    _: KW_ONLY
    ceil_mode: bool = False

    def forward(self, x: Any) -> Tensor:
        return F.max_pool2d(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


class AvgPool2d(_Settings):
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


class AdaptiveAvgPool2d(_Settings):
    output_size: Any

    def forward(self, x: Any) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size)


class ConstantPad2d(_Settings):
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
