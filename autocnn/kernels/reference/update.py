"""The optimisers' update rules, for all parameters at once.

The arrays come parameter by parameter: its value, its gradient, then its state.
The result has the same order, less the gradients.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from ..kernel import fused
from ..types import Array


@singledispatch
def laid_out_like(old: Any, new: Any) -> Any:
    """Layers keep their weights in the order in memory that their kernels read fastest."""
    if new.strides == old.strides:
        return np.asarray(new)
    result = np.empty_like(old)
    result[...] = new
    return result


def either(switch: float, on: Callable[[], Array], off: Array) -> Array:
    """`on()`, or `off` if the switch is 0. A generated loop learns the switch only as it runs, so it has both."""
    if isinstance(switch, float):
        return on() if switch else off
    return np.where(switch != 0, on(), off)


def decayed(w: Array, grad: Array, decay: float) -> Array:
    """The gradient of the loss plus that of the penalty on large weights."""
    return either(decay, lambda: grad + decay * w, grad)


def _with_momentum(grad: Array, velocity: Array, momentum: float, nesterov: float) -> tuple[Array, Array]:
    velocity = momentum * velocity + grad
    return either(nesterov, lambda: grad + momentum * velocity, velocity), velocity


@fused(settings=1)
def sgd_step(with_momentum: bool, settings: Array, *arrays: Array) -> tuple[Array, ...]:
    rate, momentum, decay, nesterov = settings.tolist()
    results = []
    for w, grad, *state in zip(*[iter(arrays)] * (2 + with_momentum)):
        direction = decayed(w, grad, decay)
        if with_momentum:
            direction, *state = _with_momentum(direction, state[0], momentum, nesterov)
        results += [laid_out_like(w, w - rate * direction), *state]
    return tuple(results)


@fused()
def adam_step(settings: Array, *arrays: Array) -> tuple[Array, ...]:
    rate, beta1, beta2, eps, decay, decoupled_decay = settings.tolist()
    results = []
    for w, grad, mean, square, step in zip(*[iter(arrays)] * 5):
        count = step.item() + 1
        unbiased_rate, unbias = rate / (1 - beta1**count), 1 / (1 - beta2**count)
        kept, grad = w * (1 - rate * decoupled_decay), decayed(w, grad, decay)
        mean = beta1 * mean + (1 - beta1) * grad
        square = beta2 * square + (1 - beta2) * grad * grad
        new_w = kept - unbiased_rate * mean / (np.sqrt(square * unbias) + eps)
        results += [laid_out_like(w, new_w), mean, square, step + 1]
    return tuple(results)
