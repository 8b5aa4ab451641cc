"""Reductions along axes. They take NumPy's `axis` and `keepdims`, or PyTorch's `dim` and `keepdim`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..autograd import BOTH, NOTHING, Op, Tensor, as_tensor
from ..kernels.types import Array, Kernels, Shape
from .base import floating
from .elementwise import Plain, absolute, exp, isfinite, log, sqrt, square, where


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@dataclass(frozen=True, slots=True)
class Sum(Op):
    """Every entry counts once, so each gets the dy of its sum."""

    axes: Shape
    keepdims: bool
    shape: Shape
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.total(self.axes, self.keepdims, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return dy.reshape(_kept(self.shape, self.axes)).broadcast_to(self.shape)


@dataclass(frozen=True, slots=True)
class Extreme(Op):
    """The largest or the smallest entry gets dy; equal ones share it evenly."""

    largest: bool
    axes: Shape
    keepdims: bool
    saves = BOTH

    @property
    def name(self) -> str:
        return "Max" if self.largest else "Min"

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return (x.max if self.largest else x.min)(axis=self.axes, keepdims=self.keepdims)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        kept = _kept(x.shape, self.axes)
        winners = (x != x) | (x == y.reshape(kept))
        return where(winners, dy.reshape(kept) / winners.sum(axis=self.axes, keepdims=True), 0)


def _read(x: Tensor, axis: Any, keepdims: bool, dim: Any = None, keepdim: bool = False) -> tuple[Shape, bool]:
    axis = dim if axis is None else axis
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim), keepdims or keepdim


def sum(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = as_tensor(x)
    return Sum(*_read(x, axis, keepdims, **torch_names), x.shape)(x)


def mean(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    return sum(x, axes, keepdims) / prod(x.shape[a] for a in axes)


def var(
    x: Any,
    axis: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    unbiased: bool | None = None,
    correction: float | None = None,
    **torch_names: Any,
) -> Tensor:
    """The variance. It divides by N, as NumPy does; `ddof=1` gives PyTorch's default."""
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    ddof = next(given for given in (correction, unbiased, ddof) if given is not None)
    return sum(square(x - mean(x, axes, True)), axes, keepdims) / (prod(x.shape[a] for a in axes) - ddof)


def _root(x: Tensor) -> Tensor:
    """The square root, with a gradient of 0 rather than NaN at 0."""
    return where(x == 0, 0, sqrt(where(x == 0, 1, x)))


def std(x: Any, axis: Any = None, **options: Any) -> Tensor:
    """The square root of `var`, with the same options."""
    return _root(var(x, axis, **options))


def norm(x: Any, p: float = 2, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    """The p-norm of the entries, taken as one vector."""
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    if p == inf:
        return amax(absolute(x), axes, keepdims)
    if p <= 0:
        raise ValueError(f"norm needs p > 0, not {p}")
    return _root(sum(square(x), axes, keepdims)) if p == 2 else sum(absolute(x) ** p, axes, keepdims) ** (1 / p)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    peak = amax(x, axes, True).detach()
    peak = where(isfinite(peak), peak, 0)
    result = log(sum(exp(x - peak), axes, True)) + peak
    return result if keepdims else result.squeeze(axes)


def amax(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = as_tensor(x)
    return Extreme(True, *_read(x, axis, keepdims, **torch_names))(x)


def amin(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = as_tensor(x)
    return Extreme(False, *_read(x, axis, keepdims, **torch_names))(x)


def _values_only(reduce: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    def function(x: Any, *positional: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
        if positional or "dim" in torch_names:
            raise TypeError(
                f"{name}(1) and {name}(dim=1) give values in NumPy but (values, indices) in PyTorch; write "
                f"t.{name}(axis=1) for the values, t.arg{name}(axis=1) for the indices, ac.{name}imum(a, b) for pairs"
            )
        return reduce(x, axis, keepdims, **torch_names)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`; `axis` must be given by name."
    return function


def _without_gradient(reduce: Callable[..., Any]) -> Callable[..., Tensor]:
    def function(x: Any, axis: Any = None, keepdims: bool = False, dim: Any = None, keepdim: bool = False) -> Tensor:
        return Plain(reduce, (("axis", dim if axis is None else axis), ("keepdims", keepdims or keepdim)))(x)

    function.__name__ = function.__qualname__ = reduce.__name__
    function.__doc__ = f"NumPy's `{reduce.__name__}`, on Tensors."
    return function


max, min = _values_only(amax, "max"), _values_only(amin, "min")
argmax, argmin, any, all = (_without_gradient(getattr(np, name)) for name in ("argmax", "argmin", "any", "all"))
