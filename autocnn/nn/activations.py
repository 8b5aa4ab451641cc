"""The activations as layers."""

from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.tensor import check_device
from . import functional as F
from .module import Module
from .parameter import Parameter
from .stateless import Stateless, settings


class Tanh(Stateless):
    _function = F.tanh


class Sigmoid(Stateless):
    _function = F.sigmoid


class LogSigmoid(Stateless):
    _function = F.logsigmoid


class Softsign(Stateless):
    _function = F.softsign


@settings
class _InPlace(Stateless):
    inplace: bool = False


class ReLU(_InPlace):
    _function = F.relu


class ReLU6(_InPlace):
    _function = F.relu6


class SELU(_InPlace):
    _function = F.selu


class SiLU(_InPlace):
    _function = F.silu


class Mish(_InPlace):
    _function = F.mish


class Hardsigmoid(_InPlace):
    _function = F.hardsigmoid


class Hardswish(_InPlace):
    _function = F.hardswish


@settings
class LeakyReLU(Stateless):
    negative_slope: float = 0.01
    inplace: bool = False
    _function = F.leaky_relu


@settings
class ELU(Stateless):
    alpha: float = 1.0
    inplace: bool = False
    _function = F.elu


@settings
class CELU(Stateless):
    alpha: float = 1.0
    inplace: bool = False
    _function = F.celu


@settings
class Hardtanh(Stateless):
    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False
    _function = F.hardtanh


@settings
class Threshold(Stateless):
    threshold: float
    value: float
    inplace: bool = False
    _function = F.threshold


@settings
class GELU(Stateless):
    approximate: str = "none"
    _function = F.gelu


@settings
class Softplus(Stateless):
    beta: float = 1.0
    threshold: float = 20.0
    _function = F.softplus


@settings
class GLU(Stateless):
    dim: int = -1
    _function = F.glu


@settings
class Softmax(Stateless):
    dim: int | None = None
    _function = F.softmax


@settings
class LogSoftmax(Stateless):
    dim: int | None = None
    _function = F.log_softmax


class Softmax2d(Module):
    """A softmax over the channels of each pixel."""

    def forward(self, input: Any) -> Tensor:
        return F.softmax(input, -3)


class PReLU(Module):
    """A leaky ReLU whose slope is trained: one for all channels, or one for each."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        check_device(device)
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(np.full(num_parameters, init, dtype or np.float32))

    def reset_parameters(self) -> None:
        self.weight.assign(self.init)

    def forward(self, input: Any) -> Tensor:
        return F.prelu(input, self.weight)
