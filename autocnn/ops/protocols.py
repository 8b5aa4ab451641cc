"""NumPy's override protocols: `np.f(tensor)` is recorded, or refused where it would drop a gradient."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any

import numpy as np

from ..autograd import Tensor, state
from ..kernels.types import Array
from . import activation, angles, composed, creation, einsum, elementwise, indexing, matmul, reduce, shape


# Where our arguments differ from NumPy's, an adapter takes NumPy's, in NumPy's order.
def _total(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: function(a, axis, keepdims=keepdims, dtype=dtype)


def _spread(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, *, ddof=0, keepdims=False, correction=None: function(
        a, axis, ddof=ddof, keepdims=keepdims, correction=correction, dtype=dtype
    )


def _choice(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: function(a, axis, keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_matrices = np.ndim(x) > 1 if axis is None else np.size(axis) > 1
    if ord not in (None, "fro") and (of_matrices or isinstance(ord, str) or ord < 1):
        return NotImplemented
    return reduce.norm(x, ord, axis, keepdims)


_NAMESAKES = {
    elementwise: "expm1 "
    "add subtract multiply divide power maximum minimum exp log log1p log2 log10 sqrt sin cos negative "
    "absolute sign floor ceil rint round isnan isinf isfinite invert logical_not equal not_equal less less_equal "
    "greater greater_equal bitwise_and bitwise_or bitwise_xor logical_and logical_or floor_divide remainder square",
    activation: "tanh",
    angles: "arccos arcsin arctan arctan2",
    composed: "cumprod diff sort take meshgrid tril triu diagonal diag trace rot90 vstack hstack "
    "tan sinh cosh arctanh trunc logaddexp nan_to_num",
    einsum: "einsum",
    indexing: "take_along_axis",
    matmul: "matmul dot outer",
    reduce: "cumsum",
    shape: "astype reshape transpose swapaxes moveaxis expand_dims squeeze broadcast_to flip roll repeat tile "
    "concatenate stack pad",
}
_RECORDED: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **{getattr(np, name): _total(getattr(reduce, name)) for name in ("sum", "mean")},
    **{getattr(np, name): _spread(getattr(reduce, name)) for name in ("var", "std")},
    **{
        getattr(np, name): _choice(getattr(reduce, name)) for name in ("amax", "amin", "argmax", "argmin", "any", "all")
    },
    np.prod: _total(composed.prod),
    np.max: _choice(reduce.amax),
    np.min: _choice(reduce.amin),
    np.linalg.norm: _norm,
    np.zeros_like: lambda a, dtype=None: creation.zeros_like(a, dtype=dtype),
    np.ones_like: lambda a, dtype=None: creation.ones_like(a, dtype=dtype),
    np.full_like: lambda a, fill_value, dtype=None: creation.full_like(a, fill_value, dtype=dtype),
    np.split: lambda ary, indices_or_sections, axis=0: shape.split(ary, indices_or_sections, axis=axis),
    np.ravel: lambda a: shape.flatten(a),
    np.copy: lambda a: a.clone(),
    np.clip: lambda a, a_min=None, a_max=None, *, min=None, max=None: elementwise.clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    np.where: lambda condition, x, y: elementwise.where(condition, x, y),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(a._array, axis),
}
_WITHOUT_GRADIENT = {
    np.allclose, np.isclose, np.array_equal, np.argsort, np.argwhere, np.count_nonzero, np.nonzero, np.result_type,
    np.empty_like, np.iscomplexobj, np.isposinf, np.isneginf, np.signbit,
}  # fmt: skip


def _drops_gradient(t: Tensor) -> bool:
    return t._requires_grad and state.grad_enabled


def to_array(t: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    if _drops_gradient(t):
        raise TypeError(
            "turning this tensor into a NumPy array would drop its gradient; use autocnn's functions "
            "(ac.stack for a list of tensors, array @ t for array.dot(t)), or t.numpy() if only the values matter"
        )
    if copy is False:
        raise ValueError("a tensor shares its memory with no array")
    return np.array(t._read(), dtype, order="C")


def _unwrap(value: Any, function: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, function) for item in value)
    if not isinstance(value, Tensor):
        return value
    if _drops_gradient(value) and function not in _WITHOUT_GRADIENT:
        raise TypeError(
            f"autocnn has no gradient for this call of np.{function.__name__}; pass t.numpy() if only the values matter"
        )
    values = value.numpy()  # read-only, so that a function that writes to it fails rather than changes nothing
    values.flags.writeable = False
    return values


def _on_values(function: Any, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    return call(*_unwrap(args, function), **{name: _unwrap(value, function) for name, value in kwargs.items()})


@cache
def _takes(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> bool:
    try:
        signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def array_function(t: Tensor, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An option that we lack, such as `order` or `out`, is left to NumPy itself rather than ignored."""
    ours = _RECORDED.get(function)
    result = ours(*args, **kwargs) if ours and _takes(ours, len(args), tuple(kwargs)) else NotImplemented
    return _on_values(function, function, args, kwargs) if result is NotImplemented else result


def array_ufunc(t: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    if method == "__call__" and not kwargs and ufunc in _RECORDED:
        return _RECORDED[ufunc](*args)
    if "out" in kwargs and any(isinstance(x, Tensor) and _drops_gradient(x) for x in args):
        raise TypeError("writing into a NumPy array would drop the gradient; write a = a + t for a += t")
    if method == "at" and isinstance(args[0], Tensor):
        raise TypeError("NumPy cannot write into a tensor; use t.assign(values)")
    return _on_values(ufunc, getattr(ufunc, method), args, kwargs)
