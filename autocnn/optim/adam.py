"""Adam (Kingma and Ba) and AdamW (Loshchilov and Hutter)."""

from collections.abc import Iterable
from typing import Any

from ..autograd import Op
from ..ops.update import AdamStep
from .optimizer import FirstOrder, Group

_RULE = AdamStep(), ("exp_avg", "exp_avg_sq", "step")


class Adam(FirstOrder):
    """Steps scaled by running moments of the gradient. Weight decay is added to the gradient."""

    _decoupled = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **switches: Any,
    ) -> None:
        if len(betas) != 2:
            raise ValueError(f"betas must be two numbers in [0, 1), not {betas}")
        defaults = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults, **switches)

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        return _RULE

    def _settings(self, group: Group) -> tuple[float, ...]:
        # PyTorch's Adam becomes AdamW when it loads the state of one.
        decoupled = self._decoupled or group.get("decoupled_weight_decay")
        decays = (0, group["weight_decay"]) if decoupled else (group["weight_decay"], 0)
        return group["lr"], *group["betas"], group["eps"], *decays


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly."""

    _decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        **switches: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, **switches)
