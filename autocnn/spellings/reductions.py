"""Reductions and sorting. PyTorch's give (values, indices), and its variance divides by N - 1."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NoReturn

import numpy as np

from ..autograd import Tensor, as_tensor
from ..ops import composed, elementwise, reduce
from ..ops.indexing import along, take_along_axis
from ..ops.inplace import change
from .arguments import renamed, with_dtype

prod = renamed(composed.prod, dim="axis", keepdim="keepdims")
cumsum = with_dtype(reduce.cumsum)
cumprod, diff = renamed(composed.cumprod, dim="axis"), renamed(composed.diff, dim="axis")


class Pair(tuple[Tensor, Tensor]):
    """PyTorch's (values, indices). NumPy gives only the values, so using a pair as an array is an error."""

    values, indices = property(itemgetter(0)), property(itemgetter(1))

    def __repr__(self) -> str:
        return f"(values={self.values!r}, indices={self.indices!r})"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"there is no {name!r}: {_NOT_AN_ARRAY}")


_NOT_AN_ARRAY = (
    "this is PyTorch's pair (values, indices), not an array; take its .values, "
    "or name the axis as in t.max(axis=1) to get the values alone"
)


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError(_NOT_AN_ARRAY)


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul":
    setattr(Pair, f"__{_name}__", _refuse)
    setattr(Pair, f"__r{_name}__", _refuse)
for _name in "array", "neg", "abs", "float", "eq", "ne", "lt", "le", "gt", "ge":
    setattr(Pair, f"__{_name}__", _refuse)


def _pair(x: Tensor, indices: Tensor, dim: int, keepdim: bool = True) -> Pair:
    """The entries of `x` at `indices`, which has as many axes. Only those entries get a gradient."""
    values = take_along_axis(x, indices, dim)
    return Pair((values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim)))


def _extreme(
    name: str, of_axes: Callable[..., Tensor], position: Callable[..., Tensor], of_two: Callable[..., Tensor]
) -> Callable[..., Any]:
    def function(x: Any, dim: Any = None, keepdim: bool = False, *, axis: Any = None, keepdims: bool = False) -> Any:
        if isinstance(dim, Tensor | np.ndarray):
            return of_two(x, dim)
        if dim is None or isinstance(dim, tuple):
            return of_axes(x, axis if dim is None else dim, keepdim or keepdims)
        if axis is not None or not isinstance(dim, int | np.integer):
            raise TypeError(f"{name} takes one axis or another tensor; for a bound such as {dim!r}, use ac.clip")
        x, keeps_axis = as_tensor(x), keepdim or keepdims
        indices = position(x, dim, True)
        if x.dtype.kind != "f" or not x.ndim:
            return _pair(x, indices, int(dim), keeps_axis)
        # A mask needs no check of the indices, so a compiled step stays in one piece.
        places = np.indices(x.shape, sparse=True)[dim]
        values = reduce.sum(elementwise.where(indices == places, x, 0), dim, keeps_axis)
        return Pair((values, indices if keeps_axis else indices.squeeze(dim)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"With `axis=`, the values. With `dim`, (values, indices). With a second tensor, `{name}imum`."
    return function


max = _extreme("max", reduce.amax, reduce.argmax, elementwise.maximum)
min = _extreme("min", reduce.amin, reduce.argmin, elementwise.minimum)


def _spread(of_numpy: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(x: Any, *arguments: Any, **options: Any) -> Tensor:
        says_divisor = any(type(argument) is bool for argument in arguments) or any(
            options.get(name) is not None for name in ("unbiased", "correction", "ddof")
        )
        if not says_divisor and ("dim" in options or "keepdim" in options):
            options["ddof"] = 1
        elif not says_divisor and len(arguments) == 1 and arguments[0] is not None and "dtype" not in options:
            raise TypeError(
                f"{of_numpy.__name__}({arguments[0]}) divides by N - 1 in PyTorch but by N in NumPy; "
                f"write dim={arguments[0]} for N - 1, or axis={arguments[0]} for N"
            )
        return of_numpy(x, *arguments, **options)

    function.__name__ = function.__qualname__ = of_numpy.__name__
    function.__doc__ = "With `dim=` it divides by N - 1, as PyTorch does; with `axis=` or no axis by N, as NumPy does."
    return function


var, std = _spread(reduce.var), _spread(reduce.std)
_NOT_GIVEN: Any = object()


def var_mean(
    x: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    """The variance, which divides by N - 1, and the mean."""
    return reduce.var(x, dim, unbiased, keepdim, correction=correction), reduce.mean(x, dim, keepdim)


def std_mean(
    x: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    return reduce.std(x, dim, unbiased, keepdim, correction=correction), reduce.mean(x, dim, keepdim)


def argsort(x: Any, axis: int = -1, descending: bool = False, *, dim: int | None = None, stable: bool = True) -> Tensor:
    """The positions that sort the entries. Equal ones always keep their order, and NaN counts as the largest."""
    return reduce.argsort(x, axis if dim is None else dim, descending=descending)


def sort(
    x: Any,
    position: int = -1,
    descending: bool | None = None,
    *,
    dim: int | None = None,
    axis: Any = _NOT_GIVEN,
    stable: bool = True,  # equal entries always keep their order
) -> Any:
    """With `axis=`, the sorted values. With `dim=` or `descending`, (values, indices)."""
    if dim is None and descending is None:
        if axis is _NOT_GIVEN:
            raise TypeError(
                "sort gives (values, indices) in PyTorch but the values in NumPy; "
                f"write dim={position} for the pair, or axis={position} for the values"
            )
        return composed.sort(x, axis)
    x, dim = as_tensor(x), next(given for given in (dim, axis, position) if given not in (None, _NOT_GIVEN))
    return _pair(x, reduce.argsort(x, dim, descending=bool(descending)), dim)


def sort_method(t: Tensor, *arguments: Any, **options: Any) -> Any:
    """As `ac.sort`, but with `axis=` it sorts in place and returns nothing, as a NumPy array does."""
    result = sort(t, *arguments, **options)
    if isinstance(result, Pair):
        return result
    change(t, lambda _: result)
    return None


def median(x: Any, dim: int | None = None, keepdim: bool = False, *, axis: Any = None, keepdims: bool = False) -> Any:
    """Of an even number of entries, NumPy (`axis=`) takes the mean of the middle two and PyTorch (`dim`) the lower."""
    x = as_tensor(x)
    if dim is None and axis is None:
        if x.size % 2 == 0:
            raise TypeError(
                "the median of an even number of entries is the lower middle one in PyTorch but a mean in NumPy; "
                "write t.flatten().median(dim=0).values or t.flatten().median(axis=0)"
            )
        return median(x.flatten(), 0).values
    axis = dim if axis is None else axis
    order, length = reduce.argsort(x, axis), x.shape[axis]
    has_nan = elementwise.isnan(x).any(axis, True)  # NaN sorts last, and is then the answer

    def middle(place: int) -> Pair:
        indices = elementwise.where(has_nan, along(order, axis, slice(-1, None)), along(order, axis, [place]))
        return _pair(x, indices, axis, keepdim or keepdims)

    lower = middle((length - 1) // 2)
    return lower if dim is not None else (lower.values + middle(length // 2).values) / 2


def count_nonzero(x: Any, *arguments: Any, **options: Any) -> Tensor:
    return reduce.sum(as_tensor(x) != 0, *arguments, **options)


def equal(a: Any, b: Any) -> bool:
    """PyTorch's `equal`: whether the shapes and all the entries are the same. `a == b` answers for each entry."""
    a, b = as_tensor(a), as_tensor(b)
    return a.shape == b.shape and bool((a == b).all())
