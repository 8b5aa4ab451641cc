"""Padding as layers. The width is one integer, or (left, right, top, bottom, front, back) as far as needed."""

from typing import Any, ClassVar

import numpy as np

from ..autograd import Tensor
from . import functional as F
from .stateless import Stateless, settings


@settings
class _Pad(Stateless):
    padding: Any
    value: float = 0.0
    _axes: ClassVar[int]
    _mode: ClassVar[str]

    def __post_init__(self) -> None:
        self.padding = tuple(self.padding) if np.ndim(self.padding) else (self.padding,) * 2 * self._axes

    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class ConstantPad1d(_Pad):
    _axes, _mode = 1, "constant"


class ConstantPad2d(_Pad):
    _axes, _mode = 2, "constant"


class ConstantPad3d(_Pad):
    _axes, _mode = 3, "constant"


class ZeroPad1d(ConstantPad1d):
    pass


class ZeroPad2d(ConstantPad2d):
    pass


class ZeroPad3d(ConstantPad3d):
    pass


class ReflectionPad1d(_Pad):
    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    _axes, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    _axes, _mode = 1, "circular"


class CircularPad2d(_Pad):
    _axes, _mode = 2, "circular"


class CircularPad3d(_Pad):
    _axes, _mode = 3, "circular"
