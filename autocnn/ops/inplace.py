"""The spellings of a change in place. All go through `Tensor.assign`, and none is lost without an error."""

import weakref
from collections.abc import Callable
from typing import Any

from ..autograd import Tensor, as_tensor, no_grad, state
from .base import cast
from .creation import rand_like, randn_like
from .elementwise import add, clip, divide, multiply, power, subtract
from .shape import Detach


class _Data(Tensor):
    """What `t.data` gives: the values without the graph. Changing them changes `t`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Tensor) -> None:
        super().__init__(Detach()(owner)._array)
        self._owner, self._base = owner, weakref.ref(owner._origin())

    def assign(self, value: Any) -> Tensor:
        self._array = Detach()(self._owner.assign(value))._array
        return self


def _set_data(t: Tensor, value: Any) -> None:
    value = as_tensor(value, t.dtype)
    if value.shape != t.shape:
        raise ValueError(f"data of shape {value.shape} does not fit {t.describe()}; make a new tensor or Parameter")
    t.assign(value)


def is_borrowed(t: Tensor) -> bool:
    """Whether NumPy and PyTorch would pass a change of `t` on to another tensor."""
    t = t._owner if isinstance(t, _Data) else t
    return t._origin() is not t and not t._requires_grad


def _change(t: Tensor, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Tensor:
    if is_borrowed(t):
        raise RuntimeError(
            "this tensor is a slice, reshape or detach() of another, which a change in place would not reach; "
            "write t.assign(...) or t[key] = ... on the original, or clone() this one first"
        )
    if isinstance(t, _Data):  # which is outside the graph, and may have been kept while its owner changed
        with no_grad():
            return t.assign(function(t._owner, *args, **kwargs))
    if state.grad_enabled and any(isinstance(x, Tensor) and x._requires_grad for x in (t, *args, *kwargs.values())):
        raise RuntimeError(
            "a change in place is not recorded; wrap it in `with ac.no_grad():`, "
            "or compute a new tensor (y = y + x, ac.where, ac.concatenate)"
        )
    return t.assign(function(t, *args, **kwargs))


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda t, *args, **kwargs: _change(t, function, *args, **kwargs)


def _arithmetic(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(t, *args, **kwargs)
        if result.dtype.kind == "f" and t.dtype.kind != "f":
            raise TypeError(f"a {result.dtype} result does not fit in a tensor of {t.dtype}; compute a new tensor")
        return result

    return _method(checked)


def _augmented(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(t: Tensor, other: Any) -> Tensor:
        if isinstance(t, _Data):
            return _arithmetic(function)(t, other)
        result = function(t, other)
        if t._node is None and not is_borrowed(t):
            fits = result.shape == t.shape and result.dtype.kind == t.dtype.kind
            if t._requires_grad or (fits and not state.grad_enabled):
                return _change(t, lambda _: result)
        return result

    return operator


def _scaled(other: Any, alpha: float) -> Any:
    return other if alpha == 1 else alpha * (other if isinstance(other, int | float) else as_tensor(other))


def add_scaled(t: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return t + _scaled(other, alpha)


def subtract_scaled(t: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return t - _scaled(other, alpha)


def _with_item(t: Tensor, key: Any, value: Any) -> Tensor:
    if state.observer:
        state.observer.hooked()
    values = t.numpy()
    parts = key if isinstance(key, tuple) else (key,)
    values[tuple(p.numpy() if isinstance(p, Tensor) else p for p in parts)] = cast(value, t.dtype).numpy()
    return Tensor(values)


METHODS: dict[str, Any] = {
    "data": property(_Data, _set_data),
    "__iadd__": _augmented(add),
    "__isub__": _augmented(subtract),
    "__imul__": _augmented(multiply),
    "__itruediv__": _augmented(divide),
    "__ipow__": _augmented(power),
    "__setitem__": _method(_with_item),
    "zero_": _method(lambda t: 0),
    "fill_": _method(lambda t, value: value),
    "copy_": _method(lambda t, source: source),
    "add_": _arithmetic(add_scaled),
    "sub_": _arithmetic(subtract_scaled),
    "mul_": _arithmetic(multiply),
    "div_": _arithmetic(divide),
    "addcmul_": _arithmetic(lambda t, a, b, *, value=1: t + _scaled(multiply(a, b), value)),
    "addcdiv_": _arithmetic(lambda t, a, b, *, value=1: t + _scaled(divide(a, b), value)),
    "clamp_": _arithmetic(clip),
    "normal_": _arithmetic(lambda t, mean=0.0, std=1.0: mean + std * randn_like(t)),
    "uniform_": _arithmetic(lambda t, a=0.0, b=1.0: a + (b - a) * rand_like(t)),
}
