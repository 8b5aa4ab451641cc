"""NumPy's override protocols: `np.f(tensor)` is recorded, or refused where it would drop a gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import Tensor, state
from ..kernels.types import Array
from . import activation, creation, elementwise, indexing, matmul, reduce, shape


def _numpy_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """NumPy's third argument is a dtype, where ours is `keepdims`."""

    def reduction(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Tensor:
        return function(a if dtype is None else shape.astype(a, dtype), axis, **options)

    return reduction


_NAMESAKES = {
    elementwise: "add subtract multiply divide power maximum minimum exp log log1p sqrt sin cos negative absolute sign "
    "floor ceil rint isnan isinf isfinite invert logical_not equal not_equal less less_equal greater greater_equal "
    "bitwise_and bitwise_or bitwise_xor logical_and logical_or floor_divide remainder square",
    activation: "tanh",
    creation: "zeros_like ones_like full_like",
    indexing: "take_along_axis",
    matmul: "matmul dot outer",
    reduce: "amax amin argmax argmin any all",
    shape: "astype reshape transpose swapaxes moveaxis expand_dims squeeze broadcast_to flip repeat tile concatenate "
    "stack split pad",
}
_RECORDED: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **{getattr(np, name): _numpy_reduction(getattr(reduce, name)) for name in ("sum", "mean", "var", "std")},
    np.max: reduce.amax,
    np.min: reduce.amin,
    np.ravel: lambda a: shape.flatten(a),
    np.copy: lambda a: a.clone(),
    np.clip: lambda a, a_min=None, a_max=None, min=None, max=None: elementwise.clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    np.where: lambda condition, *branches: (
        elementwise.where(condition, *branches) if branches else np.nonzero(condition.numpy())
    ),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(a._array, axis),
}
_COMPARISONS = {np.allclose, np.isclose, np.array_equal, np.argsort, np.count_nonzero, np.nonzero}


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
    if _drops_gradient(value) and function not in _COMPARISONS:
        raise TypeError(f"autocnn has no gradient for np.{function.__name__}; pass t.numpy() if only the values matter")
    values = value.numpy()  # read-only, so that a function that writes to it fails rather than changes nothing
    values.flags.writeable = False
    return values


def _on_values(function: Any, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    return call(*_unwrap(args, function), **{name: _unwrap(value, function) for name, value in kwargs.items()})


def array_function(t: Tensor, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _RECORDED:
        return _RECORDED[function](*args, **kwargs)
    return _on_values(function, function, args, kwargs)


def array_ufunc(t: Tensor, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    if method == "__call__" and not kwargs and ufunc in _RECORDED:
        return _RECORDED[ufunc](*args)
    if "out" in kwargs and any(isinstance(x, Tensor) and _drops_gradient(x) for x in args):
        raise TypeError("writing into a NumPy array would drop the gradient; write a = a + t for a += t")
    if method == "at" and isinstance(args[0], Tensor):
        raise TypeError("NumPy cannot write into a tensor; use t.assign(values)")
    return _on_values(ufunc, getattr(ufunc, method), args, kwargs)
