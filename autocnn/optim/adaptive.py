"""RMSprop, Adagrad and Adadelta, which divide each entry's step by the size of its past gradients."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..autograd import Op
from ..kernels.types import Array, Kernels
from .optimizer import FirstOrder, Group
from .rule import RuleStep, State, descent_gradient


def _rmsprop(kernels: Kernels, settings: list[float], w: Array, grad: Array, state: State) -> Array:
    rate, alpha, eps, momentum, decay, maximize = settings
    grad = descent_gradient(w, grad, decay, maximize)
    state["step"] = state["step"] + 1
    variance = state["square_avg"] = alpha * state["square_avg"] + (1 - alpha) * grad * grad
    if "grad_avg" in state:
        state["grad_avg"] = alpha * state["grad_avg"] + (1 - alpha) * grad
        variance = np.maximum(variance - state["grad_avg"] ** 2, 0)  # rounding can take it below 0
    direction = grad / (np.sqrt(variance) + eps)
    if "momentum_buffer" in state:
        direction = state["momentum_buffer"] = momentum * state["momentum_buffer"] + direction
    return w - rate * direction


class RMSprop(FirstOrder):
    """Divides by the root of a running mean of the squared gradient or, if `centered`, of its variance."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **switches: Any,
    ) -> None:
        own = {"lr": lr, "alpha": alpha, "eps": eps, "momentum": momentum, "centered": centered, "maximize": maximize}
        super().__init__(params, {**own, "weight_decay": weight_decay}, **switches)

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        names: tuple[str, ...] = ("step", "square_avg")
        if group["momentum"]:
            names += ("momentum_buffer",)
        if group["centered"]:
            names += ("grad_avg",)
        return RuleStep(_rmsprop, names), names

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], group["alpha"], group["eps"], group["momentum"], group["weight_decay"], group["maximize"]


def _adagrad(kernels: Kernels, settings: list[float], w: Array, grad: Array, state: State) -> Array:
    rate, rate_decay, eps, decay, maximize = settings
    grad = descent_gradient(w, grad, decay, maximize)
    rate = rate / (1 + state["step"].item() * rate_decay)
    state["step"] = state["step"] + 1
    state["sum"] = state["sum"] + grad * grad
    return w - rate * grad / (np.sqrt(state["sum"]) + eps)


class Adagrad(FirstOrder):
    """Divides by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **switches: Any,
    ) -> None:
        own = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, {**own, "initial_accumulator_value": initial_accumulator_value}, **switches)

    def add_param_group(self, group: Group) -> None:
        super().add_param_group(group)
        added = self.param_groups[-1]
        for p in added["params"]:
            start = {"step": 0, "sum": added["initial_accumulator_value"]}
            self.state[p] = {name: self._restore(p, name, value) for name, value in start.items()}

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        names = "step", "sum"
        return RuleStep(_adagrad, names), names

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], group["lr_decay"], group["eps"], group["weight_decay"], group["maximize"]


def _adadelta(kernels: Kernels, settings: list[float], w: Array, grad: Array, state: State) -> Array:
    rate, rho, eps, decay, maximize = settings
    grad = descent_gradient(w, grad, decay, maximize)
    state["step"] = state["step"] + 1
    state["square_avg"] = rho * state["square_avg"] + (1 - rho) * grad * grad
    delta = np.sqrt(state["acc_delta"] + eps) / np.sqrt(state["square_avg"] + eps) * grad
    state["acc_delta"] = rho * state["acc_delta"] + (1 - rho) * delta * delta
    return w - rate * delta


class Adadelta(FirstOrder):
    """As RMSprop, but it also multiplies by the size of its past steps, so that it needs almost no learning rate."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **switches: Any,
    ) -> None:
        own = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, own, **switches)

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        names = "step", "square_avg", "acc_delta"
        return RuleStep(_adadelta, names), names

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], group["rho"], group["eps"], group["weight_decay"], group["maximize"]
