"""An update op made from a plain function of one parameter, for the optimisers that have no tuned kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..kernels.types import Array, Kernels
from ..ops.base import Constant

State = dict[str, Array]


@dataclass(frozen=True, slots=True)
class RuleStep(Constant):
    """Its arrays come parameter by parameter: the value, the gradient, and then the state in the order of `names`."""

    rule: Callable[[Kernels, list[float], Array, Array, State], Array]  # returns the new value, and updates the dict
    names: tuple[str, ...]

    def forward(self, kernels: Kernels, settings: Array, *arrays: Array) -> tuple[Array, ...]:
        results: list[Array] = []
        count = 2 + len(self.names)
        for start in range(0, len(arrays), count):
            w, grad, *kept = arrays[start : start + count]
            state = dict(zip(self.names, kept))
            new_w = self.rule(kernels, settings.tolist(), w, grad, state)
            results += map(_laid_out_like, (w, *kept), (new_w, *state.values()))
        return tuple(results)


def _laid_out_like(old: Array, new: Array) -> Array:
    """Layers keep their weights in the order in memory that their kernels read fastest."""
    if new.strides == old.strides:
        return np.asarray(new)
    result = np.empty_like(old)
    result[...] = new
    return result


def descent_gradient(w: Array, grad: Array, weight_decay: float, maximize: float) -> Array:
    """The gradient of what is minimised: the loss or its negative, plus the penalty on large weights."""
    grad = -grad if maximize else grad
    return grad + weight_decay * w if weight_decay else grad
