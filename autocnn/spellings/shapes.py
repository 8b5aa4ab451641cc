"""Moving, repeating and cutting, where the two libraries use one name for different things."""

from itertools import accumulate
from math import prod
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..autograd import Tensor, as_tensor
from ..ops import composed, shape
from ..ops.base import promote
from ..ops.indexing import along
from ..ops.sharing import is_contiguous
from .arguments import renamed

roll = renamed(shape.roll, shifts="shift")
rot90 = renamed(composed.rot90, dims="axes")
movedim = shape.moveaxis
tril, triu = renamed(composed.tril, diagonal="k"), renamed(composed.triu, diagonal="k")
diag, diagonal = renamed(composed.diag, diagonal="k"), renamed(composed.diagonal, dim1="axis1", dim2="axis2")


def transpose(x: Any, axes: Any = None, dim1: int | None = None, *, dim0: int | None = None) -> Tensor:
    """NumPy's `transpose(x, axes)` reorders all the axes, and PyTorch's `transpose(x, dim0, dim1)` swaps two."""
    if dim1 is None and dim0 is None:
        return shape.transpose(x, axes)
    first = axes if dim0 is None else dim0
    if first is None or dim1 is None:
        raise TypeError("transpose needs both dim0 and dim1, the two axes to swap")
    return shape.swapaxes(x, first, dim1)


def transpose_method(t: Tensor, *axes: Any, **dims: int) -> Tensor:
    if dims or (len(axes) == 2 and t.ndim != 2):  # two axes are too few for NumPy
        return transpose(t, *axes, **dims)
    if len(axes) == 2 and [axis % 2 for axis in axes] == [0, 1]:
        raise TypeError(
            f"transpose{axes} swaps a matrix's axes in PyTorch but keeps them in NumPy; write t.T or t.swapaxes{axes}"
        )
    if len(axes) == 2:
        return shape.swapaxes(t, *axes)
    return shape.transpose(t, None if not axes or axes[0] is None else shape.sizes(axes))


def permute(x: Any, *axes: Any, dims: Any = None) -> Tensor:
    return shape.transpose(x, shape.sizes(axes) if dims is None else dims)


def t(x: Any) -> Tensor:
    if np.ndim(x) > 2:
        raise ValueError(f"t() is for a matrix, not shape {np.shape(x)}; write t.mT or t.permute(...)")
    return shape.transpose(x)


def broadcast_tensors(*tensors: Any) -> tuple[Tensor, ...]:
    common = np.broadcast_shapes(*map(np.shape, tensors))
    return tuple(shape.broadcast_to(x, common) for x in tensors)


def cat(tensors: Any, axis: int | None = 0, *, dim: int | None = None) -> Tensor:
    """`concatenate`, where an empty vector fits any shape. Loops that collect batches often start from one."""
    parts = promote(*tensors) if len(tensors) else ()
    return shape.concatenate([part for part in parts if part.shape != (0,)] or parts, axis, dim=dim)


def unsqueeze(x: Any, dim: int) -> Tensor:
    return shape.expand_dims(x, dim)


def squeeze(x: Any, *dims: Any, dim: Any = None, axis: Any = None) -> Tensor:
    """Drop axes of length 1. A longer one stays, as in PyTorch; given as `axis=`, it is an error, as in NumPy."""
    if dims and dims[0] is not None:
        dim = shape.sizes(dims)
    return shape.squeeze(x, axis, dim=dim if np.ndim(x) else None)


def unflatten(x: Any, dim: int, sizes: Any) -> Tensor:
    x = as_tensor(x)
    axis = normalize_axis_index(dim, x.ndim)
    return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])


def reshape_method(t: Tensor, *sizes: Any) -> Tensor:
    return shape.reshape(t, shape.sizes(sizes))


def expand(t: Tensor, *sizes: Any) -> Tensor:
    wanted = shape.sizes(sizes)
    return t.broadcast_to([t.shape[axis] if size == -1 else size for axis, size in enumerate(wanted, -len(wanted))])


def contiguous(t: Tensor, memory_format: Any = None) -> Tensor:
    """The kernels choose the order in memory. But where PyTorch would copy, a change in place must not reach `t`."""
    return t if is_contiguous(t) else t.copy()


def flip(x: Any, *axes: Any, axis: Any = None, dims: Any = None) -> Tensor:
    """The entries in reverse order along the axes: a copy, as in PyTorch."""
    if axes and axes[0] is not None:
        axis = shape.sizes(axes)
    return shape.flip(x, axis, dims=dims).copy()


def tile(x: Any, *counts: Any, reps: Any = None, dims: Any = None) -> Tensor:
    """The whole tensor, repeated along each axis."""
    given = dims if reps is None else reps
    return shape.tile(x, [index(count) for count in shape.sizes(counts if given is None else (given,))]).copy()


def repeat_interleave(x: Any, repeats: Any, dim: int | None = None) -> Tensor:
    return shape.repeat(x, repeats, dim)


def _numpy_would_repeat(t: Tensor, repeats: Any, axis: Any = None, *more: Any) -> bool:
    if more or (axis is not None and not -t.ndim <= axis < t.ndim):
        return False
    return np.size(repeats) in (1, t.size if axis is None else t.shape[axis])


def repeat_method(t: Tensor, *arguments: Any, **named: Any) -> Tensor:
    """PyTorch's `repeat` tiles, and takes a count for each axis. NumPy's repeats each entry, and takes an axis."""
    counts = shape.sizes(arguments)
    if named or len(counts) < t.ndim or any(count is None or np.ndim(count) or count < 0 for count in counts):
        if not (named or _numpy_would_repeat(t, *arguments)):
            raise ValueError(f"repeat needs a count for each axis of shape {t.shape}, not {counts}")
        return shape.repeat(t, *arguments, **named)
    both_agree = len(counts) == max(t.ndim, 1) == len(arguments) and (prod(counts) == 1 or t.shape in ((), (1,)))
    if _numpy_would_repeat(t, *arguments) and not both_agree:
        written = ", ".join(map(str, arguments))
        raise TypeError(
            f"repeat({written}) tiles in PyTorch but repeats entries in NumPy; "
            f"write t.tile({written}) for PyTorch's meaning, or ac.repeat(t, {written}) for NumPy's"
        )
    return tile(t, counts)


def split_method(t: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """PyTorch's `split`: parts of one length, of which the last may be shorter, or of the lengths in a list."""
    length = t.shape[normalize_axis_index(dim, t.ndim)]
    if np.ndim(split_size) == 0:
        if split_size < 1:
            raise ValueError(f"split needs parts of at least 1 entry, not {split_size}")
        cuts = list(range(split_size, length, split_size))
    elif sum(split_size) != length or min(split_size) < 0:
        raise ValueError(f"the lengths {list(split_size)} must add up to {length}, the length of axis {dim}")
    else:
        cuts = list(accumulate(map(index, split_size)))[:-1]
    return tuple(along(t, dim, slice(start, stop)) for start, stop in zip([0, *cuts], [*cuts, None]))


def split(
    x: Any,
    indices_or_sections: Any = None,
    position: int | None = None,
    *,
    axis: int | None = None,
    dim: int | None = None,
    split_size_or_sections: Any = None,
) -> Any:
    """With `axis=`, NumPy's: the number of parts, or the cuts. With `dim=`, PyTorch's: the lengths of the parts."""
    x, parts = as_tensor(x), indices_or_sections if split_size_or_sections is None else split_size_or_sections
    if axis is not None:
        return shape.split(x, parts, axis=axis)
    if dim is not None or split_size_or_sections is not None:
        return split_method(x, parts, position or dim or 0)
    axis = position or 0
    length = x.shape[normalize_axis_index(axis, x.ndim)]
    if np.ndim(parts) and sum(parts) != length:
        return shape.split(x, parts, axis=axis)
    if np.ndim(parts) == 0 and (parts < 1 or length % parts or length == parts * parts):
        return split_method(x, parts, axis)  # NumPy refuses these, or agrees
    raise TypeError(
        "split takes the parts' lengths in PyTorch, but their number or the cuts in NumPy; "
        f"write dim={axis} for PyTorch's meaning, or axis={axis} for NumPy's"
    )


def tensor_split(x: Any, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """NumPy's `array_split`: this many parts of nearly equal length, or cuts at these positions."""
    x = as_tensor(x)
    parts = np.array_split(np.arange(x.shape[normalize_axis_index(dim, x.ndim)]), np.asarray(indices_or_sections))
    return tuple(along(x, dim, slice(int(part[0]), int(part[-1]) + 1) if len(part) else slice(0)) for part in parts)


def narrow(x: Any, dim: int, start: int, length: int) -> Tensor:
    x = as_tensor(x)
    size = x.shape[normalize_axis_index(dim, x.ndim)]
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise ValueError(f"narrow cannot take {length} entries from {start} on, along axis {dim} of shape {x.shape}")
    return along(x, dim, slice(first, first + length))


def select(x: Any, dim: int, index: int) -> Tensor:
    return along(as_tensor(x), dim, index)


def unbind(x: Any, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(shape.moveaxis(x, dim, 0))


def unfold(t: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """The windows of `size` entries along one axis, each laid out along a new last axis."""
    axis = normalize_axis_index(dimension, t.ndim)
    if step < 1 or not 0 <= size <= t.shape[axis]:
        raise ValueError(f"unfold needs a step of at least 1 and a size of at most {t.shape[axis]}, not {step}, {size}")
    starts = np.arange(0, t.shape[axis] - size + 1, step)
    if size == step:  # the windows lie side by side, so nothing need be picked
        covered = along(t, axis, slice(len(starts) * size))
        windows = covered.reshape(*t.shape[:axis], len(starts), size, *t.shape[axis + 1 :]).copy()
        return shape.moveaxis(windows, axis + 1, -1)
    return shape.moveaxis(along(t, axis, starts[:, None] + np.arange(size)), axis + 1, -1)


def meshgrid(*vectors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """The coordinates of a grid. With "ij" the first vector runs down the rows, and with "xy" along the columns."""
    if len(vectors) == 1 and isinstance(vectors[0], list | tuple) and all(isinstance(v, Tensor) for v in vectors[0]):
        vectors, indexing = tuple(vectors[0]), indexing or "ij"  # only PyTorch takes them in a list
    if indexing is None and len(vectors) > 1:
        raise TypeError('meshgrid has different defaults; write indexing="ij" for PyTorch\'s, or "xy" for NumPy\'s')
    return composed.meshgrid(*vectors, indexing=indexing or "ij")
