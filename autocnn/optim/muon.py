"""Muon (Jordan and others): descent with momentum, in which all singular values of a step are made about equal."""

from collections.abc import Iterable, Sequence
from math import sqrt
from typing import Any

import numpy as np

from ..autograd import Op
from ..kernels.types import Array, Kernels
from .adam import AdamW
from .optimizer import FirstOrder, Group
from .rule import RuleStep, State

_COEFFICIENTS = 3.4445, -4.775, 2.0315


def _norm(x: Array) -> Array:
    wide = x.astype(np.float64)  # the squares of small gradients would vanish in float32
    return np.sqrt((wide * wide).sum()).astype(x.dtype)


def _orthogonalise(kernels: Kernels, x: Array, coefficients: Sequence[float], steps: int, eps: float) -> Array:
    """The Newton-Schulz iteration. It keeps the singular vectors of `x`, and moves each singular value towards 1."""
    if len(x) > x.shape[1]:  # the Gram matrix of the shorter side is cheaper
        return _orthogonalise(kernels, x.transpose(), coefficients, steps, eps).transpose()
    a, b, c = coefficients
    x = x / np.maximum(_norm(x), eps)
    for _ in range(steps):
        gram = kernels.matmul(False, True, x, x)
        polynomial = b * gram + c * kernels.matmul(False, False, gram, gram)
        x = a * x + kernels.matmul(False, False, polynomial, x)
    return x


def _muon(kernels: Kernels, settings: list[float], w: Array, grad: Array, state: State) -> Array:
    rate, decay, momentum, nesterov, like_adamw, eps, steps, *coefficients = settings
    direction = state["momentum_buffer"] = momentum * state["momentum_buffer"] + (1 - momentum) * grad
    if nesterov:
        direction = momentum * direction + (1 - momentum) * grad
    matrix = _orthogonalise(kernels, direction.reshape(len(w), -1), coefficients, int(steps), eps)
    rows, columns = matrix.shape
    scale = 0.2 * sqrt(max(rows, columns)) if like_adamw else sqrt(max(1, rows / columns))
    return w * (1 - rate * decay) - rate * scale * matrix.reshape(w.shape)


class Muon(FirstOrder):
    """For matrices and kernels. A kernel counts as a matrix with one row for each index of its first axis."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = _COEFFICIENTS,
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        own = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "nesterov": nesterov, "eps": eps}
        iteration = {"ns_coefficients": tuple(ns_coefficients), "ns_steps": ns_steps, "adjust_lr_fn": adjust_lr_fn}
        super().__init__(params, own | iteration)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(f'adjust_lr_fn must be "original" or "match_rms_adamw", not {group["adjust_lr_fn"]!r}')
        if len(group["ns_coefficients"]) != 3:
            raise ValueError(f"ns_coefficients must be three numbers, not {group['ns_coefficients']}")
        for p in group["params"]:
            if p.ndim < 2:
                raise ValueError(
                    f"Muon trains matrices and kernels, not {p.describe()}; "
                    "give it [p for p in model.parameters() if p.ndim > 1], and the rest to AdamW or SGD"
                )

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        names = ("momentum_buffer",)
        return RuleStep(_muon, names, is_entrywise=False), names

    def _settings(self, group: Group) -> tuple[float, ...]:
        like_adamw = group["adjust_lr_fn"] == "match_rms_adamw"
        descent = group["lr"], group["weight_decay"], group["momentum"], group["nesterov"], like_adamw
        return *descent, group["eps"], group["ns_steps"], *group["ns_coefficients"]


def _turn(kernels: Kernels, settings: list[float], w: Array, grad: Array, state: State) -> Array:
    rate, momentum = settings
    velocity = state["momentum_buffer"] = momentum * state["momentum_buffer"] + grad
    direction = (grad + momentum * velocity).transpose(2, 3, 1, 0)  # as a layer's kernels lie in memory
    matrix = _orthogonalise(kernels, direction.reshape(-1, len(w)), _COEFFICIENTS, 3, 1e-7)
    norm = _norm(w)
    norm = np.where(norm == 0, 1, norm)  # or kernels that start at zero would stay there
    moved = w - rate * norm / sqrt(min(matrix.shape)) * matrix.reshape(direction.shape).transpose(3, 2, 0, 1)
    return moved * (norm / np.maximum(_norm(moved), 1e-30))


class MuonAdam(AdamW):
    """For a whole network with batch norm: Muon on its 2-D kernels, and AdamW at a quarter of the rate on the rest.

    Batch norm makes the size of the kernels meaningless, so each layer's kernels keep their norm and only turn.
    `lr` is about the angle of one step.
    """

    def __init__(self, params: Iterable[Any], lr: float = 0.05, momentum: float = 0.8, weight_decay: float = 0) -> None:
        super().__init__(params, lr, (momentum, 0.99), weight_decay=weight_decay)

    def add_param_group(self, group: Group) -> None:
        """It becomes up to two groups, one for each rule."""
        super().add_param_group(group)
        whole = self.param_groups.pop()
        for turns in True, False:
            if params := [p for p in whole["params"] if (p.ndim == 4) == turns]:
                self.param_groups.append(whole | {"params": params, "turns": turns})

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        names = ("momentum_buffer",)
        return (RuleStep(_turn, names, is_entrywise=False), names) if group["turns"] else super()._rule(group)

    def _settings(self, group: Group) -> tuple[float, ...]:
        if group["turns"]:
            return group["lr"], group["betas"][0]
        return super()._settings(group | {"lr": group["lr"] / 4})
