"""Gradient descent. The three classes share one update rule and differ in the samples per step that they ask for."""

from collections.abc import Iterable
from typing import Any

from ..autograd import Op
from ..ops.update import SgdStep
from .optimizer import FirstOrder, Group

_PLAIN, _WITH_MOMENTUM = (SgdStep(False), ()), (SgdStep(True), ("momentum_buffer",))


class SGD(FirstOrder):
    """Online descent: `fit` gives it one sample a step, by `sampling` "shuffle", "sequential" or "replacement"."""

    batch_size: int | None = 1

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        sampling: str = "shuffle",
        **switches: Any,
    ) -> None:
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0")
        if sampling not in ("shuffle", "sequential", "replacement"):
            raise ValueError(f'sampling must be "shuffle", "sequential" or "replacement", not {sampling!r}')
        self.sampling = sampling
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(params, defaults, dampening=dampening, **switches)

    def add_param_group(self, group: Group) -> None:
        super().add_param_group({"dampening": 0, **group})  # PyTorch needs this key when it loads our state

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        return _WITH_MOMENTUM if group["momentum"] else _PLAIN

    def _settings(self, group: Group) -> tuple[float, ...]:
        return group["lr"], group["momentum"], group["weight_decay"], group["nesterov"]


class MiniBatchGD(SGD):
    """Descent on `batch_size` samples a step."""

    def __init__(self, params: Iterable[Any], *args: Any, batch_size: int = 64, **kwargs: Any) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        super().__init__(params, *args, **kwargs)
        self.batch_size = batch_size


class BatchGD(SGD):
    """Descent on the whole set, whose gradient `fit` accumulates in chunks."""

    batch_size = None
