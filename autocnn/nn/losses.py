"""The losses and distances as layers."""

from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar

from ..autograd import Tensor
from ..ops.loss import read_reduction
from . import functional as F
from .module import Module
from .stateless import Stateless, settings


class Loss(Module):
    """A loss function together with its options. Weights are buffers, so they are converted with the module."""

    function: ClassVar[Callable[..., Tensor]]
    reduction: str

    def __init__(self, weight: Any = None, *mistaken: Any, **options: Any) -> None:
        defaults = dict(type(self).function.__kwdefaults__ or {})
        if "weight" in signature(type(self).function).parameters:
            defaults["weight"] = weight
        if mistaken or (weight is not None and "weight" not in defaults):
            raise TypeError(f"{type(self).__name__} takes its options by name, such as reduction='sum'")
        older = {name: options.pop(name) for name in ("size_average", "reduce") if name in options}
        options["reduction"] = read_reduction(options.get("reduction", defaults["reduction"]), **older)
        if unknown := options.keys() - defaults:
            raise TypeError(f"{type(self).__name__} has no option {', '.join(unknown)}")
        self._options = tuple(defaults)
        for name, value in (defaults | options).items():
            if name in ("weight", "pos_weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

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


class SmoothL1Loss(Loss):
    function = F.smooth_l1_loss


class HuberLoss(Loss):
    function = F.huber_loss


class KLDivLoss(Loss):
    function = F.kl_div


class _Comparison(Stateless):
    def forward(self, *inputs: Any, **named: Any) -> Tensor:
        return type(self)._function(*inputs, **named, **self._arguments())


@settings
class TripletMarginLoss(_Comparison):
    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    reduction: str = "mean"
    _function = F.triplet_margin_loss


@settings
class PairwiseDistance(_Comparison):
    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False
    _function = F.pairwise_distance


@settings
class CosineSimilarity(_Comparison):
    dim: int = 1
    eps: float = 1e-8
    _function = F.cosine_similarity
