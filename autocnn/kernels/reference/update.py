"""The optimisers' update rules, for all parameters at once.

The arrays come parameter by parameter: its value, its gradient, then its state.
The result has the same order, less the gradients.
"""

import numpy as np

from ..kernel import kernel, like
from ..types import Array, Spec


def _less_gradients(arrays: tuple[Array, ...], each: int) -> tuple[Spec, ...]:
    return tuple(like(x) for position, x in enumerate(arrays) if position % each != 1)


@kernel(settings=1, result=lambda with_momentum, settings, *arrays: _less_gradients(arrays, 2 + with_momentum))
def sgd_step(with_momentum: bool, settings: Array, *arrays: Array) -> tuple[Array, ...]:
    rate, momentum, decay, nesterov = settings.tolist()
    results = []
    for w, grad, *state in zip(*[iter(arrays)] * (2 + with_momentum)):
        direction = grad + decay * w if decay else grad
        if with_momentum:
            state = [momentum * state[0] + direction]
            direction = direction + momentum * state[0] if nesterov else state[0]
        results += [w - rate * direction, *state]
    return tuple(results)


@kernel(result=lambda settings, *arrays: _less_gradients(arrays, 5))
def adam_step(settings: Array, *arrays: Array) -> tuple[Array, ...]:
    rate, beta1, beta2, eps, decay, decoupled_decay = settings.tolist()
    results = []
    for w, grad, mean, square, step in zip(*[iter(arrays)] * 5):
        grad = grad + decay * w if decay else grad
        mean = beta1 * mean + (1 - beta1) * grad
        square = beta2 * square + (1 - beta2) * grad * grad
        count = int(step) + 1
        direction = mean / (1 - beta1**count) / (np.sqrt(square / (1 - beta2**count)) + eps)
        results += [w * (1 - rate * decoupled_decay) - rate * direction, mean, square, step + 1]
    return tuple(results)
