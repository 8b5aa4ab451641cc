"""NumPy code as courses teach it: a forward and backward pair, or a loss that returns its own gradient."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from ..autograd import Tensor, observe, tensor
from ..ops.custom import custom_op
from .sandbox import Sandbox


def call_on_arrays(function: Callable[..., Any], args: Sequence[Any], sandbox: Sandbox) -> Any:
    """What the function returns for plain arrays. Its side effects are undone."""
    sandbox.keep_state_in([getattr(function, "__self__", None), *(x for x in args if isinstance(x, dict))])
    try:
        with observe(None), observe(sandbox):
            return function(*[x.numpy() if isinstance(x, Tensor) else x for x in args])
    finally:
        sandbox.restore()


def from_pair(
    forward: Callable[..., Any], backward: Callable[..., Any], args: Sequence[Any], sandbox: Sandbox
) -> Callable[..., Any]:
    """The pair as a function of Tensors. The backward's signature tells what it takes after the gradients."""
    returned = len(_listed(call_on_arrays(forward, args, sandbox)))
    has_cache = returned > 1 and _takes(backward, returned)
    wants_args = not has_cache and _takes(backward, returned + len(args))
    if not (has_cache or wants_args or _takes(backward, returned)):
        raise TypeError(
            f"the forward takes {len(args)} argument(s) and returns {returned} value(s), which does not fit a backward"
            f"{inspect.signature(backward)}. As with ac.custom_op, the backward takes a gradient for each output, "
            "and then the cache that the forward returns last, or the forward's arguments"
        )
    count = returned - has_cache
    layer = getattr(forward, "__self__", None)
    attributes = getattr(layer, "__dict__", {})  # a layer object keeps its cache there

    def op_for(number: int) -> Callable[..., Any]:
        """One output as an op of its own. The other outputs get a gradient of zero."""

        @wraps(forward)
        def one_output(*args: Any) -> tuple[Any, Any]:
            sandbox.keep_state_in([layer])
            kept = [x.copy() if isinstance(x, np.ndarray) else x for x in args] if wants_args else []
            results = _listed(forward(*args))
            return results[number], (results[:count], results[count:] + kept, dict(attributes))

        @wraps(backward)
        def its_backward(dy: np.ndarray, cache: Any) -> Any:
            outputs, rest, attributes_after_forward = cache
            attributes.update(attributes_after_forward)
            return backward(*[dy if i == number else np.zeros_like(y, dy.dtype) for i, y in enumerate(outputs)], *rest)

        name = _layer_kind(forward)
        if count > 1:
            name = f"{name or getattr(forward, '__name__', 'forward')} (output {number})"
        return custom_op(one_output, its_backward, name, cache=True)

    ops = [op_for(number) for number in range(count)]
    return lambda *args: [op(*args) for op in ops]


def _layer_kind(function: Callable[..., Any]) -> str | None:
    """A method's class says more than its name, which is "forward" in every layer."""
    return type(function.__self__).__name__ if inspect.ismethod(function) else None


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def takes_nothing(backward: Callable[..., Any]) -> bool:
    return _takes(backward, 0) and not _takes(backward, 1)


def is_float_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def _begins_with_loss(result: Any) -> bool:
    first = result[0] if isinstance(result, tuple) and result else None
    return isinstance(first, float | np.floating | np.ndarray) and np.size(first) == 1


def _gradients_in(result: Sequence[Any]) -> list[Any]:
    """`(loss, dx, dw)` and `(loss, (dx, dw))` say the same."""
    return _listed(result[1]) if len(result) == 2 else list(result[1:])


def inputs_with_gradients(result: Any, args: Sequence[Any]) -> list[int]:
    """If `result` is NumPy's `(loss, dx, ...)`, the argument of each gradient: the first free one that fits it."""
    if not _begins_with_loss(result):
        return []
    free = [i for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad]
    positions = []
    for dx in _gradients_in(result):
        fitting = [i for i in free if isinstance(dx, np.ndarray) and dx.size == args[i].size]
        if not fitting:
            return []
        positions.append(next((i for i in fitting if args[i].shape == dx.shape), fitting[0]))
        free.remove(positions[-1])
    return positions


def from_loss(
    loss: Callable[..., Any], positions: Sequence[int], source: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """A loss that returns the gradients for the arguments at `positions`, as a function of Tensors."""

    @wraps(loss)
    def forward(*args: Any) -> tuple[Any, Any]:
        result = loss(*args)
        given = dict(zip(positions, _gradients_in(result)))
        return result[0], [given.get(position) for position in range(len(args))]

    return _loss_op(forward, source or loss)


def from_loss_pair(
    forward: Callable[..., Any], backward: Callable[..., Any], args: Sequence[Any], sandbox: Sandbox
) -> tuple[Callable[..., Any], list[int]]:
    """A loss whose backward takes nothing, as a function of Tensors, and the arguments that it has gradients for."""

    @wraps(forward)
    def both(*args: Any) -> tuple[Any, Any]:
        sandbox.keep_state_in([getattr(forward, "__self__", None)])
        return forward(*args), backward()

    positions = inputs_with_gradients(call_on_arrays(both, args, sandbox), args)
    if not positions:
        raise TypeError(
            "a backward that takes nothing must belong to a loss: the forward returns one number, and the backward "
            "returns the gradient for an argument, in that argument's shape"
        )
    return from_loss(both, positions, backward), positions


def dictionary_with_gradients(result: Any, loss: Any, args: Sequence[Any]) -> dict[Any, Any] | None:
    """If `result` is `(loss, {name: gradient})`, the argument or the attribute that has arrays under those names."""
    if not (_begins_with_loss(result) and len(result) == 2 and isinstance(result[1], dict) and result[1]):
        return None
    attributes = getattr(getattr(loss, "__self__", None), "__dict__", {})
    for holder in *args, *attributes.values(), attributes:
        is_candidate = isinstance(holder, dict) and holder is not result[1]
        if is_candidate and all(is_float_array(holder.get(name)) for name in result[1]):
            return holder
    return None


def from_dictionary_loss(
    loss: Callable[..., Any], args: Sequence[Any], parameters: dict[Any, Any], names: Sequence[Any], sandbox: Sandbox
) -> Callable[[], Any]:
    """A loss that returns gradients by name, as a function that has a Tensor for each of those `parameters`."""

    @wraps(loss)
    def forward(**arrays: np.ndarray) -> tuple[Any, Any]:
        sandbox.keep_state_in([parameters, getattr(loss, "__self__", None), *(x for x in args if isinstance(x, dict))])
        parameters.update(zip(names, arrays.values()))
        value, gradients = loss(*[x.copy() if isinstance(x, np.ndarray) else x for x in args])
        return value, [np.array(gradients[name]) for name in names]

    tensors = {str(name): tensor(parameters[name], requires_grad=True, name=str(name)) for name in names}
    op = _loss_op(forward, loss)
    return lambda: op(**tensors)


def _loss_op(forward: Callable[..., Any], source: Callable[..., Any]) -> Callable[..., Any]:
    """An op whose forward returns its gradients as the cache. Reports point at `source`, which computes them."""

    @wraps(source)
    def backward(dy: np.ndarray, gradients: list[Any]) -> list[Any]:
        return [None if dx is None else dy.item() * dx for dx in gradients]

    return custom_op(forward, backward, _layer_kind(source), cache=True)
