"""The inverse trigonometric functions, all from the angle of a point."""

from typing import Any

import numpy as np

from ..autograd import Op, Tensor
from ..kernels.reference.elementwise import arcsine_grad, arctan2_grad
from ..kernels.types import Array, Kernels
from .base import Fused, built_in, floating, promote


@built_in
class ArcTan2(Op):
    """The angle of the point (b, a), so da = dy * b / (a**2 + b**2) and db = -dy * a / (a**2 + b**2)."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.fuse(np.arctan2, a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return Fused(arctan2_grad, (wanted,))(dy, a, b)


@built_in
class ArcSine(Op):
    """y = arcsin(x), so dx = dy / sqrt(1 - x**2). The arccosine is its complement, and has the opposite slope."""

    is_complement: bool

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.arcsine(self.is_complement, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor) -> Tensor:
        return Fused(arcsine_grad, (self.is_complement,))(dy, x)


def arctan2(y: Any, x: Any) -> Tensor:
    return ArcTan2()(*promote(y, x, to_float=True))


def arctan(x: Any) -> Tensor:
    return arctan2(floating(x), 1)


def arcsin(x: Any) -> Tensor:
    return ArcSine(False)(floating(x))


def arccos(x: Any) -> Tensor:
    return ArcSine(True)(floating(x))
