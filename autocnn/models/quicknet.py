"""A classifier that learns much from few passes over the pictures.

It follows the CIFAR-10 speed record (Keller Jordan, arXiv 2404.00498), with fewer maps so that it suits a CPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import nn
from ..autograd import Tensor, as_tensor
from ..kernels.types import Array, Shape

LEAST_SIDE = 16
_MOST_PATCHES = 200_000  # from which the first layer is made


class Mirrored(nn.Sequential):
    """In eval mode it gives the mean of its scores for a picture and for the picture's mirror image."""

    def forward(self, input: Any) -> Tensor:
        scores = super().forward(input)
        return scores if self.training else (scores + super().forward(as_tensor(input).flip(3))) / 2


def quicknet(
    classes: int = 10,
    shape: Shape = (3, 32, 32),
    maps: Sequence[int] = (32, 64, 128),
    mirror: bool = False,
    examples: Array | None = None,
) -> nn.Sequential:
    """A fixed first layer, a block of two convolutions for each of `maps`, and the largest value of each map.

    The first layer whitens the patches of `examples`, a batch of training pictures. Without them it is random.
    Large pictures get further blocks like the last. It returns logits.
    """
    channels, height, width = shape
    if min(height, width) < LEAST_SIDE:
        raise ValueError(f"quicknet needs pictures of at least {LEAST_SIDE}x{LEAST_SIDE}, not {height}x{width}")
    stride = 2 if min(height, width) >= 48 else 1
    patch_values = channels * (2 + stride) ** 2
    # The kernels work on eight maps at a time. A wide network, or one that skips pixels, can use more patterns.
    patterns = min(16 if stride > 1 or maps[0] > 32 else 8, patch_values // 8 * 8)
    first = nn.Conv2d(channels, 2 * patterns, 2 + stride, stride, padding=1).requires_grad_(False)
    if examples is not None:
        _whiten(first, examples)
    layers: list[nn.Module] = [first, nn.GELU()]
    widths, side = list(maps), min(height, width) // stride
    while side >> len(widths) > 5:
        widths.append(widths[-1])
    for inputs, outputs in zip([first.out_channels, *widths], widths):
        layers += _like_identity(inputs, outputs), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.GELU()
        layers += _like_identity(outputs, outputs), nn.BatchNorm2d(outputs), nn.GELU()
    head = nn.Linear(widths[-1], classes)
    head.weight.assign(head.weight.detach() / 10)  # so that the first answers are all about equally likely
    return (Mirrored if mirror else nn.Sequential)(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), head)


def _like_identity(inputs: int, outputs: int) -> nn.Conv2d:
    """Its first maps start as copies of its inputs, so the signal reaches the deep layers from the first step."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    kernels, copied = layer.weight.numpy(), np.arange(min(inputs, outputs))
    kernels[copied] = 0
    kernels[copied, copied, 1, 1] = 1
    layer.weight.assign(kernels)
    return layer


def _whiten(layer: nn.Conv2d, examples: Array) -> None:
    """The kernels become the patterns that vary most among the patches, each scaled to give a variance of 1.

    Neighbouring pixels are nearly equal, which slows learning. These maps are not correlated at all.
    Each pattern comes with its negative, so the activation after it loses nothing.
    """
    windows = sliding_window_view(np.asarray(examples), layer.kernel_size, axis=(2, 3)).transpose(0, 2, 3, 1, 4, 5)
    places = np.random.default_rng(0).integers(windows.shape[:3], size=(_MOST_PATCHES, 3))
    patches = windows[*places.T].reshape(len(places), -1)
    variances, patterns = np.linalg.eigh(np.cov(patches.T))
    floor = 2e-5 * variances[-1] + 1e-8  # a pattern that hardly occurs must not be magnified without end
    kernels = (patterns / np.sqrt(np.abs(variances) + floor)).T[-layer.out_channels // 2 :]
    kernels = np.concatenate([kernels, -kernels])
    layer.weight.assign(kernels.reshape(layer.weight.shape))
    layer.bias.assign(-kernels @ patches.mean(axis=0, dtype=np.float64))
