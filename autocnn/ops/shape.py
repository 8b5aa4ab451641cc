"""Ops that move values about without changing them; each vjp moves the gradient back."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..autograd import NOTHING, Op, Tensor, as_tensor
from ..kernels.reference.rearranging import Run, Runs, runs_of
from ..kernels.types import Array, Kernels, Shape
from .base import Constant, built_in, promote
from .indexing import getitem


@built_in
class Reshape(Op):
    """The same entries in another shape, so dx is dy in the old one."""

    before: Shape
    after: Shape
    saves, is_view = NOTHING, True

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.reshape(self.after, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return Reshape(dy.shape, self.before)(dy)


@built_in
class Transpose(Op):
    """The axes reordered, so dx is dy with the order undone."""

    axes: Shape
    saves, is_view = NOTHING, True

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.transpose(self.axes, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return Transpose(tuple(map(self.axes.index, range(len(self.axes)))))(dy)


@built_in
class Broadcast(Op):
    """Each entry used many times, so dx is the sum of dy over those uses."""

    shape: Shape
    saves, is_view = NOTHING, True

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.broadcast_to(self.shape, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return dy  # the engine does the sum


@built_in
class Cast(Op):
    """The same values in another dtype, so dx = dy."""

    dtype: np.dtype
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.cast(self.dtype, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return dy


@built_in
class Detach(Constant):
    is_view = True

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.sliced((...,), x)


@built_in
class Concatenate(Op):
    """The inputs side by side, so each gets its own stretch of dy."""

    axis: int
    bounds: Shape
    saves = NOTHING

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return kernels.concatenate(self.axis, *arrays)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return _along(dy, self.axis, slice(*self.bounds[wanted : wanted + 2]))


@built_in
class Pad(Op):
    """A constant border, so dx is dy without it."""

    widths: tuple[tuple[int, int], ...]
    value: float
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.pad(self.widths, self.value, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return dy[tuple(slice(before, size - after) for (before, after), size in zip(self.widths, dy.shape))]


@built_in
class Rearrange(Op):
    """Each y is a copy of one x, so each x gets the sum of the dy of its copies."""

    runs: Runs
    shape: Shape  # of x
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.rearrange(self.runs, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return RearrangeBack(self.runs, self.shape)(dy)


@built_in
class RearrangeBack(Op):
    """Each x added to the place that it was copied from, so dx copies dy from there."""

    runs: Runs
    shape: Shape  # of y
    saves = NOTHING

    def forward(self, kernels: Kernels, x: Array) -> Array:
        return kernels.rearrange_back(self.runs, self.shape, x)

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        return Rearrange(self.runs, self.shape)(dy)


def sizes(arguments: tuple[Any, ...]) -> Shape:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    return tuple(arguments[0] if len(arguments) == 1 and np.iterable(arguments[0]) else arguments)


def _along(x: Tensor, axis: int, key: Any) -> Tensor:
    return getitem(x, (slice(None),) * normalize_axis_index(axis, x.ndim) + (key,))


def astype(x: Any, dtype: Any, copy: bool = True) -> Tensor:
    x, dtype = as_tensor(x), np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {dtype}")
    return x if not copy and x._array.dtype == dtype else Cast(dtype)(x)


def reshape(x: Any, shape: Any) -> Tensor:
    x = as_tensor(x)
    return Reshape(x.shape, sizes((shape,)))(x)


def flatten(x: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    x = as_tensor(x)
    shape = x._array.shape or (1,)
    start, end = normalize_axis_index(start_dim, len(shape)), normalize_axis_index(end_dim, len(shape)) + 1
    if start >= end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return Reshape(x._array.shape, shape[:start] + (prod(shape[start:end]),) + shape[end:])(x)


def transpose(x: Any, axes: Any = None, *mistaken: int) -> Tensor:
    if mistaken:
        raise TypeError("transpose takes all the axes in one tuple; to swap two, write ac.swapaxes(t, a, b)")
    x = as_tensor(x)
    return Transpose(tuple(reversed(range(x.ndim))) if axes is None else normalize_axis_tuple(axes, x.ndim))(x)


def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    x = as_tensor(x)
    axes = list(range(x.ndim))
    axes[axis1], axes[axis2] = normalize_axis_index(axis2, x.ndim), normalize_axis_index(axis1, x.ndim)
    return transpose(x, axes)


def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    x = as_tensor(x)
    return transpose(x, np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)  # sizes name the axes


def expand_dims(x: Any, axis: Any) -> Tensor:
    x = as_tensor(x)
    return reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), axis).shape)


def squeeze(x: Any, axis: Any = None, *, dim: Any = None) -> Tensor:
    """Drop axes of length 1. A longer `axis` is an error, as in NumPy; a longer `dim` stays, as in PyTorch."""
    x = as_tensor(x)
    if dim is not None:
        axis = tuple(a for a in normalize_axis_tuple(dim, x.ndim) if x.shape[a] == 1)
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim)
    if any(x.shape[a] != 1 for a in axes or ()):
        raise ValueError(f"axis {axis} of shape {x.shape} is not of length 1; squeeze(dim={axis}) would leave it be")
    return reshape(x, [size for a, size in enumerate(x.shape) if size != 1 or (axes is not None and a not in axes)])


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return Broadcast(sizes((shape,)))(x)


def flip(x: Any, axis: Any = None, *, dims: Any = None) -> Tensor:
    x, axis = as_tensor(x), dims if axis is None else axis
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


def roll(x: Any, shift: Any, axis: Any = None, *, dims: Any = None) -> Tensor:
    x, axis = as_tensor(x), dims if axis is None else axis
    if axis is None:
        return roll(flatten(x), shift, 0).reshape(x.shape)
    shifts = [0] * x.ndim
    for step, along in np.broadcast(shift, axis):
        shifts[normalize_axis_index(along, x.ndim)] += int(step)
    runs: list[Any] = []
    for step, size in zip(shifts, x.shape):
        moved = step % size if size else 0
        runs.append((Run(size - moved, 1, moved), Run(0, 1, size - moved)) if moved else None)
    return Rearrange(tuple(runs), x.shape)(x) if any(runs) else x.clone()


def repeated(x: Tensor, counts: Sequence[int], whole: bool = False) -> Tensor:
    """Along each axis, each entry that many times in a row. With `whole`, all the axis that many times."""
    if all(count == 1 for count in counts):
        return x.clone()
    split: list[int] = []
    spread: list[int] = []
    for size, count in zip(x.shape, counts):
        if count < 0:
            raise ValueError(f"entries cannot be repeated {count} times")
        split += (size,) if count == 1 else (1, size) if whole else (size, 1)
        spread += (size,) if count == 1 else (count, size) if whole else (size, count)
    return x.reshape(split).broadcast_to(spread).reshape([size * count for size, count in zip(x.shape, counts)])._twin()


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (as_tensor(x), axis)
    axis = normalize_axis_index(axis, x.ndim)
    if isinstance(repeats, int):
        return repeated(x, [repeats if other == axis else 1 for other in range(x.ndim)])
    return _along(x, axis, np.arange(x.shape[axis]).repeat(repeats))


def tile(x: Any, reps: Any) -> Tensor:
    x, reps = as_tensor(x), sizes((reps,))
    x = x.reshape((1,) * (len(reps) - x.ndim) + x.shape)
    return repeated(x, (1,) * (x.ndim - len(reps)) + reps, whole=True)


def concatenate(tensors: Sequence[Any], axis: int | None = 0, *, dim: int | None = None) -> Tensor:
    if not len(tensors):
        raise ValueError("there are no tensors to join")
    parts = promote(*(map(flatten, tensors) if axis is None else tensors))
    shapes = [t.shape for t in parts]
    if not all(shapes):
        raise ValueError("a tensor without axes cannot be concatenated; use ac.stack")
    axis = normalize_axis_index((axis or 0) if dim is None else dim, min(map(len, shapes)))
    return Concatenate(axis, (0, *accumulate([shape[axis] for shape in shapes])))(*parts)


def stack(tensors: Sequence[Any], axis: int = 0, *, dim: int | None = None) -> Tensor:
    axis = axis if dim is None else dim
    return concatenate([expand_dims(t, axis) for t in promote(*tensors)] if len(tensors) else [], axis)


def split(x: Any, indices_or_sections: Any, *mistaken: int, axis: int | None = None, dim: None = None) -> list[Tensor]:
    """NumPy's `split`; `axis` must be given by name."""
    if axis is None or mistaken or dim is not None:
        raise TypeError(
            "split takes the parts' sizes in PyTorch, but their number or the cuts in NumPy; "
            "write ac.split(t, sections, axis=0) for NumPy's meaning"
        )
    x = as_tensor(x)
    positions = np.split(np.arange(x.shape[axis]), indices_or_sections)
    return [_along(x, axis, slice(part[0], part[-1] + 1) if len(part) else slice(0)) for part in positions]


def chunk(x: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """PyTorch's `chunk`: at most `chunks` equal parts, of which the last may be shorter."""
    if chunks < 1:
        raise ValueError(f"chunks must be at least 1, not {chunks}")
    length = np.shape(x)[dim]
    step = -(-length // chunks) or 1
    return tuple(split(x, range(step, length, step), axis=dim))


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tensor:
    """NumPy's `pad`, in the modes that copy: constant, edge, reflect, symmetric and wrap."""
    x = as_tensor(x)
    widths = tuple(map(tuple, np.broadcast_to(pad_width, (x.ndim, 2)).tolist()))
    if mode == "constant":
        value = constant_values.item() if isinstance(constant_values, Tensor) else constant_values
        return Pad(widths, value)(x)
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad has no mode {mode!r}; use constant, edge, reflect, symmetric or wrap")
    runs = tuple(_padding_runs(size, width, mode) if any(width) else None for size, width in zip(x.shape, widths))
    return Rearrange(runs, x.shape)(x) if any(runs) else x


@lru_cache(256)
def _padding_runs(size: int, width: tuple[int, int], mode: Any) -> tuple[Run, ...]:
    positions = np.pad(np.arange(size), width, mode)
    return *runs_of(positions[: width[0]]), Run(0, 1, size), *runs_of(positions[width[0] + size :])
