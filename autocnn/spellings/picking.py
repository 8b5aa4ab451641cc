"""Reading and writing entries by their positions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..autograd import Tensor, as_tensor, tensor
from ..ops import elementwise, inplace
from ..ops.indexing import add_at, along, getitem, key_along, put, take_along_axis
from .arguments import renamed

_ARRAYS = (Tensor, np.ndarray, list, tuple, range)


def _check_key(t: Tensor, key: Any) -> None:
    """Refuse the keys that both libraries accept, but read differently."""
    if type(key) is list and len(key) <= t.ndim and any(isinstance(part, _ARRAYS) for part in key):
        raise TypeError(
            "a list of lists is one index for each axis in PyTorch, but one index array in NumPy; "
            "write t[tuple(key)] for PyTorch's meaning, or t[np.array(key)] for NumPy's"
        )
    if isinstance(key, Tensor) and key.dtype == np.uint8 and key.shape == t.shape[: key.ndim]:
        raise TypeError("a uint8 index is a mask in PyTorch but positions in NumPy; write key.bool() or key.long()")
    if type(key) is not tuple or len(key) < 3:
        return
    arrays = [place for place, part in enumerate(key) if isinstance(part, _ARRAYS) and np.ndim(part)]
    if arrays:
        gaps = [place for place, part in enumerate(key) if part is None or part is ... or type(part) is slice]
        picks = [place for place in range(len(key)) if place not in gaps]  # the arrays and the integers
        numpy_moves = any(picks[0] < gap < picks[-1] for gap in gaps)
        pytorch_moves = any(arrays[0] < gap < arrays[-1] for gap in gaps)
        if numpy_moves and not pytorch_moves and gaps[0] < arrays[0]:
            raise TypeError(
                "with a slice between an integer and an index array, NumPy puts the array's axis first and PyTorch "
                "leaves it in place; index in two steps, as in t[0][:, [1, 2]], or write [0] for 0 to get NumPy's"
            )


def get_item(t: Tensor, key: Any) -> Tensor:
    _check_key(t, key)
    return getitem(t, key)


def set_item(t: Tensor, key: Any, value: Any) -> None:
    if isinstance(key, Tensor | list) or np.ndim(value):  # one number goes to the same places in both libraries
        _check_key(t, key)
    inplace.set_item(t, key, value)


def _positions(name: str, index: Any) -> Tensor:
    index = as_tensor(index)
    if index.dtype.kind not in "iu":
        raise TypeError(f"{name} needs an index of integers, not {index.dtype}; write index.long()")
    return index


def _entrywise_key(name: str, x: Tensor, dim: int, index: Tensor) -> tuple[Any, ...]:
    """The key that takes its place along `dim` from the index, and its other places from the index's own."""
    if index.ndim != x.ndim:
        raise ValueError(f"{name}: an index of shape {index.shape} needs as many axes as the tensor, {x.shape}")
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[normalize_axis_index(dim, x.ndim)] = index
    return tuple(key)


def gather(x: Any, dim: int, index: Any) -> Tensor:
    """y[i, j] = x[i, index[i, j]] for dim=1. Unlike `take_along_axis`, it does not broadcast the index."""
    x = as_tensor(x)
    return getitem(x, _entrywise_key("gather", x, dim, _positions("gather", index)))


def take_along_dim(x: Any, indices: Any, dim: int | None = None) -> Tensor:
    return take_along_axis(x, np.ravel(indices) if dim is None else indices, dim)


def _scattered(name: str, x: Tensor, dim: int, index: Any, src: Any) -> tuple[tuple[Any, ...], Tensor]:
    index, src = _positions(name, index), as_tensor(src, x.dtype)
    key = _entrywise_key(name, x, dim, index)
    if src.ndim == 0:
        return key, src
    if src.ndim != index.ndim or any(have < wanted for have, wanted in zip(src.shape, index.shape)):
        raise ValueError(f"{name}: src of shape {src.shape} must be at least as large as the index, {index.shape}")
    return key, src if src.shape == index.shape else src[tuple(map(slice, index.shape))]


def scatter(x: Any, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Tensor:
    """A copy y of x with y[i, index[i, j]] = src[i, j] for dim=1. `src` may be one number."""
    x = as_tensor(x)
    if (src is None) == (value is None):
        raise TypeError("scatter needs either a tensor src or a number value")
    return put(x, *_scattered("scatter", x, dim, index, value if src is None else src))


def scatter_add(x: Any, dim: int, index: Any, src: Any) -> Tensor:
    """As `scatter`, but it adds."""
    x = as_tensor(x)
    return add_at(x, *_scattered("scatter_add", x, dim, index, src))


def _vector(name: str, index: Any) -> Tensor:
    index = _positions(name, index)
    if index.ndim > 1:
        raise ValueError(f"{name} needs a vector of positions, not shape {index.shape}; write index.flatten()")
    return index.reshape(-1)


def index_select(x: Any, dim: int, index: Any) -> Tensor:
    """The slices at the positions `index` along one axis."""
    return along(as_tensor(x), dim, _vector("index_select", index))


def index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: float = 1) -> Tensor:
    x = as_tensor(x)
    return add_at(x, key_along(dim, x.ndim, _vector("index_add", index)), as_tensor(source) * alpha)


def index_copy(x: Any, dim: int, index: Any, source: Any) -> Tensor:
    x = as_tensor(x)
    return put(x, key_along(dim, x.ndim, _vector("index_copy", index)), source)


def index_fill(x: Any, dim: int, index: Any, value: Any) -> Tensor:
    return index_copy(x, dim, index, value)


def masked_fill(x: Any, mask: Any, value: Any) -> Tensor:
    x = as_tensor(x)
    return elementwise.where(as_tensor(mask).broadcast_to(x.shape), as_tensor(value, x.dtype), x)


def masked_select(x: Any, mask: Any) -> Tensor:
    x, mask = as_tensor(x), as_tensor(mask, bool)
    shape = np.broadcast_shapes(x.shape, mask.shape)
    return getitem(x.broadcast_to(shape), mask.broadcast_to(shape))


def argwhere(x: Any) -> Tensor:
    """The positions of the entries that are not zero, one in each row."""
    return tensor(np.argwhere(as_tensor(x).numpy()))


def nonzero(x: Any, *, as_tuple: bool | None = None) -> Any:
    """The rows of `argwhere` or, with `as_tuple`, its columns."""
    if as_tuple is None:
        raise TypeError(
            "nonzero gives a matrix in PyTorch but a tuple in NumPy; write t.argwhere() or t.nonzero(as_tuple=True)"
        )
    return tuple(map(tensor, np.atleast_1d(as_tensor(x).numpy()).nonzero())) if as_tuple else argwhere(x)


def where(condition: Any, a: Any = None, b: Any = None) -> Any:
    """`a` where the condition holds and `b` elsewhere. Given only the condition, the positions where it holds."""
    return nonzero(condition, as_tuple=True) if a is None and b is None else elementwise.where(condition, a, b)


where = renamed(where, input="a", other="b")


def unique(
    x: Any, *, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The distinct entries in order, without a gradient."""
    found = np.unique(  # type: ignore[call-overload]
        as_tensor(x).numpy(), return_inverse=return_inverse, return_counts=return_counts, axis=dim
    )
    return tuple(map(tensor, found)) if isinstance(found, tuple) else tensor(found)


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the sum of the weights of its occurrences."""
    x = _vector("bincount", x)
    counts = tensor(np.bincount(x.numpy(), minlength=minlength))
    return counts if weights is None else add_at(as_tensor(counts * 0, as_tensor(weights).dtype), x, weights)
