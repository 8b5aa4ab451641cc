"""NumPy code as courses teach it: a forward and backward pair, or a loss that returns its own gradient."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from ..autograd import Tensor, observe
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

        name = f"{getattr(forward, '__name__', 'forward')} (output {number})" if count > 1 else None
        return custom_op(one_output, its_backward, name, cache=True)

    ops = [op_for(number) for number in range(count)]
    return lambda *args: [op(*args) for op in ops]


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _gradients_in(result: Sequence[Any]) -> list[Any]:
    """`(loss, dx, dw)` and `(loss, (dx, dw))` say the same."""
    return _listed(result[1]) if len(result) == 2 else list(result[1:])


def inputs_with_gradients(result: Any, args: Sequence[Any]) -> list[int]:
    """If `result` is NumPy's `(loss, dx, ...)`, the argument of each gradient: the first free one that fits it."""
    if not (isinstance(result, tuple) and result and isinstance(result[0], float | np.floating | np.ndarray)):
        return []
    free = [i for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad]
    positions = []
    for dx in _gradients_in(result) if np.size(result[0]) == 1 else ():
        fitting = [i for i in free if isinstance(dx, np.ndarray) and dx.size == args[i].size]
        if not fitting:
            return []
        positions.append(next((i for i in fitting if args[i].shape == dx.shape), fitting[0]))
        free.remove(positions[-1])
    return positions


def from_loss(loss: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    """A loss that returns the gradients for the arguments at `positions`, as a function of Tensors."""

    @wraps(loss)
    def forward(*args: Any) -> tuple[Any, Any]:
        result = loss(*args)
        given = dict(zip(positions, _gradients_in(result)))
        return result[0], [given.get(position) for position in range(len(args))]

    @wraps(loss)
    def backward(dy: np.ndarray, gradients: list[Any]) -> list[Any]:
        return [None if dx is None else dy.item() * dx for dx in gradients]

    return custom_op(forward, backward, cache=True)
