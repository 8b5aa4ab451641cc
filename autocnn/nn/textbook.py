"""The layers of LeCun et al. (1998) and of Bouvrie's notes that later frameworks dropped.

Each is a few ordinary ops, so the engine derives its gradients. As with `Conv2d`, the activation is a layer of its own.
"""

from math import prod
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.tensor import check_device
from ..kernels.geometry import per_axis
from ..ops.base import cast, floating
from . import functional as F
from . import init
from .convolution import Sliding
from .module import Module
from .parameter import Parameter


class ScaledTanh(Module):
    """amplitude * tanh(slope * x). LeCun's defaults map ±1 to ±1, so targets of ±1 do not saturate a unit."""

    def __init__(self, amplitude: float = 1.7159, slope: float = 2 / 3) -> None:
        self.amplitude, self.slope = amplitude, slope

    def forward(self, x: Any) -> Tensor:
        return F.tanh(floating(x) * self.slope) * self.amplitude


class Subsample(Module):
    """Trainable subsampling: β * (the sum over a block) + b, with one β (`weight`) and one b (`bias`) per map.

    It starts as mean pooling.
    """

    def __init__(
        self, channels: int, kernel_size: Any = 2, stride: Any = None, device: Any = None, dtype: Any = None
    ) -> None:
        check_device(device)
        if channels < 1:
            raise ValueError(f"Subsample needs at least one map, not {channels}")
        self.channels, self.kernel_size = channels, per_axis(kernel_size, 2, "kernel_size")
        self.stride = self.kernel_size if stride is None else per_axis(stride, 2, "stride")
        zeros = np.zeros(channels, dtype or np.float32)
        self.weight, self.bias = Parameter(zeros), Parameter(zeros)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, 1 / prod(self.kernel_size))
        init.zeros_(self.bias)

    def forward(self, x: Any) -> Tensor:
        x = cast(x, self.weight.dtype)
        if x.ndim not in (3, 4) or x.shape[-3] != self.channels:
            raise ValueError(f"Subsample({self.channels}) needs maps (N, {self.channels}, H, W), not shape {x.shape}")
        down = F.avg_pool2d(x, self.kernel_size, self.stride, divisor_override=1)
        per_map = (1,) * (x.ndim - 3) + (self.channels, 1, 1)
        return down * self.weight.reshape(per_map) + self.bias.reshape(per_map)


class MapCombination(Sliding):
    """A connection table that is learned: output map j is the sum over i of alpha[j, i] * conv(x[i], k[i]), plus b[j].

    Each input map has one kernel (`weight`), and `alpha` is the softmax of `logits` over the input maps.
    """

    _axes = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"MapCombination needs maps on both sides, not {in_channels} in and {out_channels} out")
        self._configure(in_channels, out_channels, kernel_size, stride, padding, dilation, 1)
        self.logits = Parameter(np.zeros((out_channels, in_channels), dtype or np.float32))
        self._allocate((in_channels, *self.kernel_size), out_channels, bias, device, dtype)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        init.normal_(self.logits)  # with equal logits, the output maps would differ only by their biases

    @property
    def alpha(self) -> Tensor:
        """The (out, in) shares of the input maps in each output map. Every row sums to 1."""
        return F.softmax(self.logits, 1)

    def entropy(self) -> Tensor:
        """The summed entropy of `alpha`'s rows. Add some of it to the loss to make each map read few others."""
        log_alpha = F.log_softmax(self.logits, 1)
        return -(log_alpha.exp() * log_alpha).sum()

    def forward(self, x: Any) -> Tensor:
        kernels = self.alpha.reshape(*self.logits.shape, 1, 1) * self.weight  # a convolution is linear in its kernel
        return F.conv2d(x, kernels, self.bias, self.stride, self.padding, self.dilation)
