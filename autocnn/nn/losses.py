"""The losses as layers."""

from collections.abc import Callable
from typing import Any, ClassVar

from ..autograd import Tensor
from . import functional as F
from .module import Module


class Loss(Module):
    """A loss function together with its options. Weights are buffers, so they are converted with the module."""

    function: ClassVar[Callable[..., Tensor]]
    reduction: str

    def __init__(self, weight: Any = None, **options: Any) -> None:
        defaults = dict(type(self).function.__kwdefaults__ or {})
        if weight is not None:
            defaults["weight"] = options["weight"] = weight
        if unknown := options.keys() - defaults:
            raise TypeError(f"{type(self).__name__} has no option {', '.join(unknown)}")
        self._options, self.weight = tuple(defaults), None
        for name, value in (defaults | options).items():
            self.register_buffer(name, value) if name.endswith("weight") else setattr(self, name, value)

    def forward(self, input: Any, target: Any) -> Tensor:
        return type(self).function(input, target, **{name: getattr(self, name) for name in self._options})


class CrossEntropyLoss(Loss):
    function = F.cross_entropy


class NLLLoss(Loss):
    function = F.nll_loss


class BCELoss(Loss):
    function = F.binary_cross_entropy


class BCEWithLogitsLoss(Loss):
    function = F.binary_cross_entropy_with_logits


class MSELoss(Loss):
    function = F.mse_loss


class L1Loss(Loss):
    function = F.l1_loss


class SumSquaredErrorLoss(Loss):
    function = F.sum_squared_error
