"""Dropout as layers, which do nothing in eval mode."""

from typing import Any

from ..autograd import Tensor
from ..ops.activation import check_probability
from . import functional as F
from .stateless import Stateless, settings


@settings
class _Dropout(Stateless):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        check_probability(self.p)

    def forward(self, input: Any) -> Tensor:
        return type(self)._function(input, self.p, self.training, inplace=self.inplace)


class Dropout(_Dropout):
    _function = F.dropout


class Dropout1d(_Dropout):
    _function = F.dropout1d


class Dropout2d(_Dropout):
    _function = F.dropout2d


class Dropout3d(_Dropout):
    _function = F.dropout3d
