"""An update op made from a plain function of one parameter."""

from collections.abc import Callable

from ..kernels.reference.update import decayed, either, laid_out_like
from ..kernels.types import Array, Kernels
from ..ops.base import Constant, WithSettings, built_in

State = dict[str, Array]
Rule = Callable[[Kernels, list[float], Array, Array, State], Array]  # returns the new value, and updates the dict


@built_in
class RuleStep(Constant):
    """Its arrays come parameter by parameter: the value, the gradient, and then the state in the order of `names`."""

    rule: Rule
    names: tuple[str, ...]
    is_entrywise: bool = True  # then its loops are generated

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, ...]:
        if self.is_entrywise:
            return kernels.fuse(WithSettings(_steps, (self.rule, self.names, None)), *arrays)
        return _steps(self.rule, self.names, kernels, *arrays)


def _steps(rule: Rule, names: tuple[str, ...], kernels: Kernels, settings: Array, *arrays: Array) -> tuple[Array, ...]:
    results: list[Array] = []
    numbers, count = settings.tolist(), 2 + len(names)
    for start in range(0, len(arrays), count):
        w, grad, *kept = arrays[start : start + count]
        state = dict(zip(names, kept))
        new_w = rule(kernels, numbers, w, grad, state)
        results += map(laid_out_like, (w, *kept), (new_w, *state.values()))
    return tuple(results)


def descent_gradient(w: Array, grad: Array, weight_decay: float, maximize: float) -> Array:
    """The gradient of what is minimised: the loss or its negative, plus the penalty on large weights."""
    return decayed(w, either(maximize, lambda: -grad, grad), weight_decay)
