"""Reductions along axes. They take NumPy's `axis` and `keepdims`, or PyTorch's `dim` and `keepdim`."""

from collections.abc import Callable
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..autograd import BOTH, NOTHING, Op, Tensor, as_tensor
from ..kernels.reference.reductions import extreme_grad
from ..kernels.types import Array, Kernels, Shape
from .base import Constant, Fused, built_in, floating
from .elementwise import Plain, absolute, exp, isfinite, log, sqrt, square, where
from .indexing import take_along_axis


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@built_in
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


@built_in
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
        return kernels.extreme(self.largest, self.axes, self.keepdims, x)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        kept = _kept(x.shape, self.axes)
        return Fused(extreme_grad, (self.axes,))(dy.reshape(kept), x, y.reshape(kept))


@built_in
class ExtremePosition(Constant):
    """Where the first of the largest or smallest entries is."""

    largest: bool
    axis: int | None
    keepdims: bool

    @property
    def name(self) -> str:
        return "argmax" if self.largest else "argmin"

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.extreme_position(self.largest, self.axis, self.keepdims, x)


@built_in
class CumulativeSum(Op):
    """An entry counts in every later sum, so dx sums dy from the far end."""

    axis: int
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.cumulative_sum(self.axis, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return self(dy.flip(self.axis)).flip(self.axis)


@built_in
class Ranking(Constant):
    """The positions of the first `count` entries in sorted order."""

    axis: int
    descending: bool
    count: int

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.ranking(self.axis, self.descending, self.count, x)


def _read(x: Tensor, axis: Any, keepdims: bool, dim: Any = None, keepdim: bool = False) -> tuple[Shape, bool]:
    if type(axis) is bool or keepdims not in (False, True):
        raise TypeError(f"axis={axis!r}, keepdims={keepdims!r} makes no sense; give the arguments by name")
    if axis is None and dim not in ((), []):  # to PyTorch, no axes means all axes
        axis = dim
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim), keepdims or keepdim


def sum(x: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **torch_names: Any) -> Tensor:
    x = as_tensor(x, dtype)
    return as_tensor(Sum(*_read(x, axis, keepdims, **torch_names), x.shape)(x), dtype)


def mean(x: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, **torch_names: Any) -> Tensor:
    x = floating(as_tensor(x, dtype))
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    return as_tensor(sum(x, axes, keepdims) / prod(x.shape[a] for a in axes), dtype)


def cumsum(x: Any, axis: int | None = None, *, dim: int | None = None) -> Tensor:
    x, axis = as_tensor(x), dim if axis is None else axis
    return CumulativeSum(0)(x.ravel()) if axis is None else CumulativeSum(axis)(x)


def var(
    x: Any,
    axis: Any = None,
    unbiased: bool | None = None,
    keepdims: bool = False,
    *,
    ddof: float = 0,
    correction: float | None = None,
    dtype: Any = None,
    **torch_names: Any,
) -> Tensor:
    """The variance. It divides by N, as NumPy does; `ddof=1` gives PyTorch's default."""
    if type(axis) is bool:  # PyTorch's var(unbiased)
        axis, unbiased = None, axis
    if unbiased not in (None, False, True):
        raise TypeError(f"unbiased={unbiased!r} makes no sense; give axis, ddof and dtype by name")
    x = floating(as_tensor(x, dtype))
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    ddof = next(given for given in (correction, unbiased, ddof) if given is not None)
    freedom = prod(x.shape[a] for a in axes) - ddof
    return sum(square(x - mean(x, axes, True)), axes, keepdims) / (freedom if freedom > 0 else 0)


def _root(x: Tensor, degree: float = 2) -> Tensor:
    """A root, with a gradient of 0 rather than NaN at 0."""
    safe = where(x == 0, 1, x)
    return where(x == 0, 0, sqrt(safe) if degree == 2 else safe ** (1 / degree))


def std(x: Any, *arguments: Any, **options: Any) -> Tensor:
    """The square root of `var`, with the same arguments."""
    return _root(var(x, *arguments, **options))


def norm(x: Any, p: Any = 2, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    """The p-norm of the entries, taken as one vector."""
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    if p in (2, "fro", None):
        return _root(sum(square(x), axes, keepdims))
    if isinstance(p, str) or p < 1:
        raise ValueError(f"norm needs a number p of at least 1, not {p!r}")
    return amax(absolute(x), axes, keepdims) if p == inf else _root(sum(absolute(x) ** p, axes, keepdims), p)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    x = floating(x)
    axes, keepdims = _read(x, axis, keepdims, **torch_names)
    peak = amax(x, axes, True).detach()
    peak = where(isfinite(peak), peak, 0)
    total = sum(exp(x - peak), axes, True)
    result = where(total == 0, -inf, log(where(total == 0, 1, total))) + peak  # all entries may be -inf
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
        axis = dim if axis is None else axis
        axis = tuple(axis) if isinstance(axis, list) else axis
        return Plain(reduce, (("axis", axis), ("keepdims", keepdims or keepdim)))(x)

    function.__name__ = function.__qualname__ = reduce.__name__
    function.__doc__ = f"NumPy's `{reduce.__name__}`, on Tensors."
    return function


def _position(largest: bool, name: str) -> Callable[..., Tensor]:
    def function(x: Any, axis: Any = None, keepdims: bool = False, dim: Any = None, keepdim: bool = False) -> Tensor:
        x, axis = as_tensor(x), dim if axis is None else axis
        axis = normalize_axis_index(axis, x.ndim) if axis is not None and x.ndim else axis
        return ExtremePosition(largest, axis, keepdims or keepdim)(x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`, on Tensors."
    return function


max, min = _values_only(amax, "max"), _values_only(amin, "min")
argmax, argmin = _position(True, "argmax"), _position(False, "argmin")
any, all = _without_gradient(np.any), _without_gradient(np.all)


def argsort(x: Any, axis: int = -1, *, dim: int | None = None, descending: bool = False) -> Tensor:
    """The positions that sort the entries. Equal ones keep their order, and NaN counts as the largest."""
    x, axis = as_tensor(x), axis if dim is None else dim
    x = x if x.ndim else x.reshape(1)
    return Ranking(normalize_axis_index(axis, x.ndim), descending, x.shape[axis])(x)


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


def topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Ranked:
    """The k largest or smallest entries along an axis, in order, and their positions."""
    x = as_tensor(x)
    if not 0 <= k <= x.shape[dim]:
        raise ValueError(f"topk cannot take {k} entries along axis {dim} of shape {x.shape}")
    indices = Ranking(dim % x.ndim, largest, k)(x)
    return Ranked(take_along_axis(x, indices, dim), indices)
