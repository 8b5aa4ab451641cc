"""In place: the Tensor takes the result's array and node, so all its names see it, and no shared array changes.

A view does not share in the change, as it would in NumPy and PyTorch. So a change that would reach a live view raises.
Only a change of a whole slice, as in `t[0] += 1` or `t[0].zero_()`, is passed on to the tensor that it was cut from.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor, no_grad, state, wrap
from ..autograd.views import link_view
from ..kernels.reference.indexing import whole_key
from .indexing import Index, put
from .shape import Detach
from .sharing import is_sole_owner, plain_key, reached, refuse_current_snapshot, relatives, steps_between


class Data(Tensor):
    """What `t.data` gives: the values without the graph. Changing them changes `t`."""

    __slots__ = ("_owner",)
    _owner: Tensor

    def __init__(self, owner: Tensor) -> None:
        owner = _owner(owner)
        values = Detach()(owner)
        wrap(values._array, self)._become(values)
        self._owner = owner
        link_view(Detach(), (owner,), self)

    def assign(self, value: Any) -> Tensor:
        self._owner.assign(value)
        _follow(self, self._owner)
        return self


def _owner(t: Tensor) -> Tensor:
    return t._owner if isinstance(t, Data) else t


def set_data(t: Tensor, value: Any) -> None:
    """`t.data = value` points `t` at other values. In PyTorch too, its views keep the old ones."""
    value = as_tensor(value, t.dtype)
    if value.shape != t.shape:
        raise ValueError(f"data of shape {value.shape} does not fit {t.describe()}; make a new tensor or Parameter")
    if isinstance(value, Data) and value._owner is t:  # the end of `t.data -= step`
        return
    _take_values(t, value)
    if t._view:
        t._view.family.difference_update([member for member in t._view.family if member() is t])
        t._view = None


def fill(t: Tensor, values: Any) -> Tensor:
    """`t.assign(values)`, for a tensor that may be a view."""
    if _owner(t)._view is None or _is_parameter(_owner(t)):
        return t.assign(values)
    with no_grad():
        return change(t, lambda old: as_tensor(values, old.dtype).broadcast_to(old.shape))


def _is_parameter(t: Tensor) -> bool:
    return t._requires_grad and t._node is None


def _follow(view: Tensor, t: Tensor) -> None:
    """Take `view` from `t` again, now that `t` has changed."""
    fresh = t
    for step in steps_between(t._view, view._view) or ():
        fresh = step.op(fresh, *step.indices)  # type: ignore[misc]
    if fresh is not t:
        view._become(fresh)


def _followers(t: Tensor, key: Any, operands: Sequence[Any]) -> list[Tensor]:
    """The views that must change with `t[key]`: `t.data`, and operands as in `t[0] = t[1]`. Any other is an error."""
    refuse_current_snapshot(t)
    followers, others = [], []
    for other in relatives(t):
        takes_part = isinstance(other, Data) or any(other is operand for operand in operands)
        if takes_part and steps_between(t._view, other._view) is not None:
            followers.append(other)
        elif not isinstance(other, Data):  # for which its owner stands
            others.append(other)
    if _is_parameter(t):  # as at an optimiser's step, the views of a parameter keep their values
        return followers
    for other in reached(t, key, others):
        if steps_between(t._view, other._view) is None:
            raise RuntimeError(
                f"this tensor is a slice, reshape or detach() that shares its entries with {other.describe()}, "
                "which a change in place would not reach; write t[key] = ... or t.assign(...) on the original, "
                "compute a new tensor (y = y + x, inplace=False), or clone() this one first"
            )
        raise RuntimeError(
            f"{other.describe()} is a slice, reshape or detach() of this one, and a change in place would not reach "
            "it; clone() that view or del it first, or compute a new tensor (y = y + x, inplace=False)"
        )
    return followers


def _take_values(t: Tensor, values: Tensor) -> None:
    """Change the values of `t`, but not its place in the graph."""
    if t._node is None:
        t.assign(values)
        return
    result = Detach()(values)
    result._node, result._requires_grad = t._node, True
    t._become(result)


def _take(t: Tensor, result: Tensor) -> None:
    if not (state.grad_enabled and (result._requires_grad or t._requires_grad)):
        _take_values(t, result)
        return
    if not result._requires_grad:  # y.zero_() stays in the graph, and sends zeros back
        result = put(t._twin(), ..., result)
    retained = t._node.retained if t._node else None
    if t._node and retained:
        t._node.retained = None
    t._become(result)
    if retained:
        t.retain_grad()


def _fitted(result: Tensor, t: Tensor) -> Tensor:
    if result.shape != t.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit in {t.describe()}; compute a new tensor")
    if not _can_hold(t, result):
        raise TypeError(f"a {result.dtype} result does not fit in a tensor of {t.dtype}; compute a new tensor")
    return as_tensor(result, t.dtype)


_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


def _can_hold(t: Tensor, result: Tensor) -> bool:
    return _RANKS[result.dtype.kind] <= _RANKS[t.dtype.kind]


def _source(t: Tensor, operands: Sequence[Any]) -> Tensor:
    """What to compute from. A node that held `t` itself would form a cycle, once `t` holds that node."""
    is_recorded = state.grad_enabled and any(isinstance(x, Tensor) and x._requires_grad for x in (t, *operands))
    return t._twin() if is_recorded and not _is_parameter(t) else t


def _write(t: Tensor, key: Any, result: Tensor, operands: Sequence[Any]) -> Tensor:
    """Let `t` become `result`, which differs from it in `t[key]` at most."""
    if state.grad_enabled and _is_parameter(t):
        raise RuntimeError(
            f"{t.describe()} is a leaf that requires a gradient, so a change in place cannot be recorded; "
            "wrap it in `with ac.no_grad():`, or compute a new tensor (y = y + x, inplace=False)"
        )
    result = _fitted(result, t)
    followers = _followers(t, key, operands) if t._view else ()
    _take(t, result)
    for view in followers:
        _follow(view, t)
    return t


def change(t: Any, function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Let `t` become `function(t, *args, **kwargs)`, with the right gradient, and return it."""
    if isinstance(t, Data):
        with no_grad():
            change(t._owner, function, *args, **kwargs)
        _follow(t, t._owner)
        return t
    if not isinstance(t, Tensor):
        raise TypeError(f"only a Tensor can be changed in place, not a {type(t).__name__}; use the result instead")
    operands = (*args, *kwargs.values())
    whole = _sliced_from(t)
    _catch_up(t, whole)
    source = _source(t, operands)
    result = function(source, *args, **kwargs)
    if result is source:  # dropout in eval mode changes nothing
        return t
    return _write_all(t, whole, result, operands)


def with_inplace(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function(input, ...)` with PyTorch's `inplace=False` as a further, last argument."""
    own = signature(function)
    flag = Parameter("inplace", Parameter.POSITIONAL_OR_KEYWORD, default=False, annotation=bool)
    settings = len(own.parameters) - 1

    @wraps(function)
    def wrapper(input: Any, *args: Any, inplace: bool = False, **kwargs: Any) -> Tensor:
        if len(args) == settings + 1:
            args, inplace = args[:-1], args[-1]
        if inplace and isinstance(input, Tensor):  # an array is copied on its way in, so only the result matters
            return change(input, function, *args, **kwargs)
        return function(input, *args, **kwargs)

    wrapper.__signature__ = own.replace(parameters=[*own.parameters.values(), flag])  # type: ignore[attr-defined]
    return wrapper


def set_item(t: Tensor, key: Any, value: Any, *operands: Any) -> None:
    """`t[key] = value`."""
    if isinstance(t, Data):
        with no_grad():
            set_item(t._owner, key, value, *operands)
        _follow(t, t._owner)
        return
    parts = key if isinstance(key, tuple) else (key,)
    is_recorded = t._requires_grad or (state.grad_enabled and getattr(value, "requires_grad", False))
    if is_recorded or state.observers:
        _write(t, key, put(_source(t, [value]), key, value), (value, *operands, *parts))
        return
    followers = _followers(t, key, (value, *operands, *parts))
    # An array that nothing else can see needs no copy. Otherwise filling n rows in a loop would copy n * n of them.
    array = t._array if is_sole_owner(t) else np.array(t._array)
    array[plain_key(key)] = as_tensor(value, t.dtype)._read()
    t._array = array
    for view in followers:
        _follow(view, t)


def _sliced_from(t: Tensor) -> Tensor | None:
    """The live tensor of which `t` is a slice."""
    if t._view is None or t._view.parent is None or not isinstance(t._view.op, Index) or _is_parameter(t):
        return None
    parent, alive = t._view.parent, {id(other._view): other for other in relatives(t)}
    whole = alive.get(id(parent))
    if whole is None and isinstance(parent.op, Detach) and id(parent.parent) in alive:
        whole = Data(alive[id(parent.parent)])  # in `w.data[0].zero_()`, that `w.data` is gone by now
    return whole


def _catch_up(t: Tensor, whole: Tensor | None) -> None:
    """A slice of a leaf has kept its values through that leaf's later steps. A change must start from the new ones."""
    if whole is not None and _owner(whole).is_leaf:
        _follow(t, _owner(whole))


def _write_all(t: Tensor, whole: Tensor | None, result: Tensor, operands: Sequence[Any]) -> Tensor:
    """Let `t` become `result`, also within the tensor `whole` that it is a slice of."""
    if whole is None:
        return _write(t, ..., result, operands)
    key = whole_key(t._view.op.key, t._view.indices)  # type: ignore[union-attr]
    set_item(whole, key, _fitted(result, t), t, *operands)
    return t


def augmented(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The operator `+=` for `add`, and so on."""

    def operator(t: Tensor, other: Any) -> Tensor:
        if isinstance(t, Data):
            return change(t, function, other)
        # Python runs `x[0] += 1` as `v = x[0]; v += 1; x[0] = v`, so this change has to reach the original.
        whole = _sliced_from(t)
        _catch_up(t, whole)
        result = function(_source(t, [other]), other)
        if not _is_parameter(t) and (result.shape != t.shape or not _can_hold(t, result)):
            return result  # no change in place is possible, so this is `t = t + other`
        return _write_all(t, whole, result, [other])

    return operator
