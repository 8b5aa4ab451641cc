"""The spellings of a change in place. All go through `Tensor.assign`, and none is lost without an error."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor, as_tensor, state
from .base import cast
from .creation import rand_like, randn_like
from .elementwise import add, clip, divide, multiply, power, subtract
from .shape import Detach


class _Data(Tensor):
    """What `t.data` gives: the values without the graph. Changing them changes `t`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Tensor) -> None:
        super().__init__(Detach()(owner)._array)
        self._owner = owner

    def assign(self, value: Any) -> Tensor:
        self._array = Detach()(self._owner.assign(value))._array
        return self


def _is_borrowed(t: Tensor) -> bool:
    return t._is_view and not t._requires_grad


def _change(t: Tensor, values: Callable[[], Any], *operands: Any) -> Tensor:
    if _is_borrowed(t):
        raise RuntimeError(
            "this tensor is a slice, reshape or detach() of another, which a change in place would not reach; "
            "write t.assign(...) or t[key] = ... on the original, or clone() this one first"
        )
    if state.grad_enabled and any(isinstance(x, Tensor) and x._requires_grad for x in (t, *operands)):
        raise RuntimeError(
            "a change in place is not recorded; wrap it in `with ac.no_grad():`, "
            "or compute a new tensor (y = y + x, ac.where, ac.concatenate)"
        )
    return t.assign(values())


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda t, *args, **kwargs: _change(t, lambda: function(t, *args, **kwargs), *args)


def _augmented(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def operator(t: Tensor, other: Any) -> Tensor:
        is_own_leaf = t._node is None and not _is_borrowed(t)
        if is_own_leaf and (t._requires_grad or not state.grad_enabled or isinstance(t, _Data)):
            result = function(t, other)
            if t._requires_grad or (result.shape == t.shape and result.dtype.kind == t.dtype.kind):
                return _change(t, lambda: result)
        return function(t, other)

    return operator


def _with_item(t: Tensor, key: Any, value: Any) -> Tensor:
    values = t.numpy()
    parts = key if isinstance(key, tuple) else (key,)
    values[tuple(p.numpy() if isinstance(p, Tensor) else p for p in parts)] = cast(value, t.dtype).numpy()
    return Tensor(values)


METHODS: dict[str, Any] = {
    "data": property(_Data, Tensor.assign),  # type: ignore[arg-type]
    "__iadd__": _augmented(add),
    "__isub__": _augmented(subtract),
    "__imul__": _augmented(multiply),
    "__itruediv__": _augmented(divide),
    "__ipow__": _augmented(power),
    "__setitem__": _method(_with_item),
    "zero_": _method(lambda t: 0),
    "fill_": _method(lambda t, value: value),
    "copy_": _method(lambda t, source: source),
    "add_": _method(lambda t, other, alpha=1: t + alpha * as_tensor(other, t.dtype)),
    "sub_": _method(lambda t, other, alpha=1: t - alpha * as_tensor(other, t.dtype)),
    "mul_": _method(multiply),
    "div_": _method(divide),
    "clamp_": _method(clip),
    "normal_": _method(lambda t, mean=0.0, std=1.0: mean + std * randn_like(t)),
    "uniform_": _method(lambda t, a=0.0, b=1.0: a + (b - a) * rand_like(t)),
}
