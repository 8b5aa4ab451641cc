"""The networks of the textbooks. The defaults are the published ones; `classes` and `shape` fit them to other data."""

from math import gcd, prod
from typing import Any

import numpy as np

from .. import nn
from ..autograd import Tensor, as_tensor
from ..kernels.types import Shape
from ..nn import functional as F

# Table I of LeCun et al. (1998): the maps of S2 that each map of C3 reads.
LENET5_TABLE = (
    *(tuple((first + i) % 6 for i in range(run)) for run in (3, 4) for first in range(6)),
    (0, 1, 3, 4),
    (1, 2, 4, 5),
    (0, 2, 3, 5),
    (0, 1, 2, 3, 4, 5),
)


MNIST_SIDE = 28


def _margin(side: int) -> int:
    """The border that brings a picture to LeNet-5's 32x32."""
    return max(0, 33 - side) // 2


class CentredConv2d(nn.Conv2d):
    """LeNet-5's first layer. It pads as much as each batch needs, so it takes MNIST at 28x28 and at 32x32.

    Smaller pictures are enlarged first. If most of the input were padding, training would diverge.
    """

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        if x.ndim > 2 and min(x.shape[-2:]) < MNIST_SIDE:
            rows, columns = (np.arange(max(side, MNIST_SIDE)) * side // max(side, MNIST_SIDE) for side in x.shape[-2:])
            x = x[..., rows, :][..., columns]
        return F.conv2d(x, self.weight, self.bias, padding=tuple(map(_margin, x.shape[-2:])))


class EdgeConv2d(nn.Conv2d):
    """A first layer whose kernels start with a sum of zero.

    On pixels that are all positive, a kernel with a negative sum would leave its ReLU map dead from the start.
    """

    def reset_parameters(self) -> None:
        kernels = nn.init.he_uniform_(self.weight).numpy()
        self.weight.assign(kernels - kernels.mean(axis=(2, 3), keepdims=True))
        if self.bias is not None:
            nn.init.constant_(self.bias, 0.01)


def _image(name: str, shape: Shape, smallest: int) -> Shape:
    if len(shape) != 3 or min(shape[1:]) < smallest:
        raise ValueError(f"{name} needs pictures (channels, height, width) of at least {smallest}x{smallest}: {shape}")
    return tuple(shape)


def lenet5(classes: int = 10, shape: Shape = (1, 28, 28)) -> nn.Sequential:
    """LeNet-5 (LeCun et al., 1998) with a linear output layer: 60,850 parameters. It returns logits."""
    channels, *size = _image("lenet5", shape, 1)
    after_s4 = [((max(side, 32) - 4) // 2 - 4) // 2 for side in size]
    return nn.Sequential(
        {
            "c1": CentredConv2d(channels, 6, 5),
            "c1_tanh": nn.ScaledTanh(),
            "s2": nn.Subsample(6),
            "s2_tanh": nn.ScaledTanh(),
            "c3": nn.Conv2d(6, 16, 5, table=LENET5_TABLE),
            "c3_tanh": nn.ScaledTanh(),
            "s4": nn.Subsample(16),
            "s4_tanh": nn.ScaledTanh(),
            "flatten": nn.Flatten(),
            "c5": nn.Linear(16 * prod(after_s4), 120),  # a convolution whose kernels cover the whole map
            "c5_tanh": nn.ScaledTanh(),
            "f6": nn.Linear(120, 84),
            "f6_tanh": nn.ScaledTanh(),
            "output": nn.Linear(84, classes),
        }
    )


def face_net(classes: int = 2, shape: Shape = (3, 48, 48)) -> nn.Sequential:
    """A face classifier of 3,073 parameters, with one tanh output: +1 for a face and -1 for background.

    Each colour feeds two of the six maps, and each hidden unit reads one map. More classes get an output each.
    """
    channels, height, width = _image("face_net", shape, 6)
    return nn.Sequential(
        {
            "maps": EdgeConv2d(channels, 6, 5, groups=gcd(channels, 6)),
            "relu": nn.ReLU(),
            "pool": nn.MaxPool2d(2),
            "hidden": nn.Conv2d(6, 6, ((height - 4) // 2, (width - 4) // 2), groups=6),
            "hidden_tanh": nn.Tanh(),
            "flatten": nn.Flatten(),
            "output": nn.Linear(6, 1 if classes == 2 else classes),
            "output_tanh": nn.Tanh(),
        }
    )


def mlp(classes: int = 10, shape: Shape = (1, 28, 28), hidden: int = 256) -> nn.Sequential:
    """The two-layer perceptron: one tanh hidden layer and linear outputs."""
    return nn.Sequential(
        {
            "flatten": nn.Flatten(),
            "hidden": nn.Linear(prod(shape), hidden),
            "tanh": nn.Tanh(),
            "output": nn.Linear(hidden, classes),
        }
    )
