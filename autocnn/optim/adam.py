"""Adam (Kingma and Ba) and AdamW (Loshchilov and Hutter)."""

from collections.abc import Iterable
from typing import Any

from ..autograd import Op
from ..ops.update import AdamStep
from .optimizer import FirstOrder, Group

_RULE = AdamStep(), ("exp_avg", "exp_avg_sq", "step")


class Adam(FirstOrder):
    """Steps scaled by running moments of the gradient. Weight decay is added to the gradient."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        if len(betas) != 2:
            raise ValueError(f"betas must be two numbers in [0, 1), not {betas}")
        super().__init__(params, {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay})

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        return _RULE

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], *group["betas"], group["eps"], group["weight_decay"], 0


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], *group["betas"], group["eps"], 0, group["weight_decay"]
