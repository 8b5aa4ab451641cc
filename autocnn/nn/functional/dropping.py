"""Dropout, of single entries or of whole channels."""

from typing import Any

from ...autograd import Tensor
from ...ops.activation import drop
from ...ops.base import floating
from ...ops.inplace import with_inplace


@with_inplace
def dropout(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean."""
    x = floating(input)
    return drop(x, p, training, x.ndim)


@with_inplace
def dropout1d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of the whole channels of (N, C, L) or (C, L)."""
    x = floating(input)
    if x.ndim not in (2, 3):
        raise ValueError(f"dropout1d needs signals of shape (N, C, L) or (C, L), not {x.shape}")
    return drop(x, p, training, x.ndim - 1)


@with_inplace
def dropout2d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole maps: one draw for each sample and channel of (N, C, ...)."""
    x = floating(input)
    if x.ndim < 2:
        raise ValueError(f"dropout2d needs maps of shape (N, C, H, W), not {x.shape}")
    return drop(x, p, training, 2)


@with_inplace
def dropout3d(input: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of the whole channels of (N, C, D, H, W). With fewer axes, the channels come first."""
    x = floating(input)
    return drop(x, p, training, 2 if x.ndim == 5 else 1)
