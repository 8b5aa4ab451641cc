"""The dense layer, and how it and the convolutions make their weights."""

from math import prod
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.tensor import check_device
from . import functional as F
from . import init
from .module import Module
from .normalisation import refresh_statistics as refresh_statistics  # The manual gives it this address.
from .parameter import Parameter


class Weighted(Module):
    """A weight and an optional bias, drawn as PyTorch draws them."""

    def _allocate(self, shape: tuple[int, ...], outputs: int, bias: bool, device: Any, dtype: Any) -> None:
        check_device(device)
        if min(shape) < 1:
            raise ValueError(f"{type(self).__name__} needs positive sizes, and its weight would have shape {shape}")
        # In memory the first axis runs fastest, which is how the tuned kernels read a weight.
        # The depth of a 3-D kernel lies next to the channels, since the convolution merges those two axes.
        spatial = list(range(2, len(shape)))
        order = (*spatial[-2:], *spatial[:-2], 1, 0)
        weight = np.zeros([shape[axis] for axis in order], dtype or np.float32).transpose(np.argsort(order))
        self.weight = Parameter(weight)
        self.register_parameter("bias", Parameter(np.zeros(outputs, weight.dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = prod(self.weight.shape[1:]) ** -0.5
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(Weighted):
    """A dense layer: x @ weight.T + bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._allocate((out_features, in_features), out_features, bias, device, dtype)

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)
