"""The inverse trigonometric functions, all from the angle of a point."""

from typing import Any

import numpy as np

from ..autograd import Op, Tensor
from ..kernels.types import Array, Kernels
from .base import built_in, floating, promote
from .elementwise import sqrt, where


@built_in
class ArcTan2(Op):
    """The angle of the point (b, a), so da = dy * b / (a**2 + b**2) and db = -dy * a / (a**2 + b**2)."""

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.fuse(np.arctan2, a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        square = a * a + b * b
        return dy * (-a if wanted else b) / where(square == 0, 1, square)  # the origin gets 0 rather than NaN


def arctan2(y: Any, x: Any) -> Tensor:
    return ArcTan2()(*promote(y, x, to_float=True))


def arctan(x: Any) -> Tensor:
    return arctan2(floating(x), 1)


def arcsin(x: Any) -> Tensor:
    x = floating(x)
    return arctan2(x, sqrt((1 - x) * (1 + x)))


def arccos(x: Any) -> Tensor:
    x = floating(x)
    return arctan2(sqrt((1 - x) * (1 + x)), x)
