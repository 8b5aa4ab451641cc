"""Two small convolutional classifiers: one for Fashion-MNIST, and one that fits itself to any pictures."""

from .. import nn
from ..kernels.types import Shape


def convnet(classes: int = 10, shape: Shape = (1, 28, 28)) -> nn.Sequential:
    """Three blocks of convolution, batch norm, ReLU and max pooling, then dropout and a linear layer.

    It has 83,050 parameters for Fashion-MNIST, and returns logits.
    """
    channels, height, width = shape
    if min(height, width) < 8:
        raise ValueError(f"convnet needs pictures of at least 8x8, not {height}x{width}")
    layers: list[nn.Module] = []
    for maps in 32, 64, 96:
        layers += [*_convolution(channels, maps, True), nn.MaxPool2d(2)]
        channels, height, width = maps, height // 2, width // 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.25), nn.Linear(channels * height * width, classes))


def cnn(classes: int = 10, shape: Shape = (1, 8, 8), batch_norm: bool = True) -> nn.Sequential:
    """For small sets: as many blocks of convolution and pooling as bring the picture down to a few cells a side.

    It returns logits. `batch_norm=False` suits training on one sample at a time, or on the whole set at once.
    """
    channels, height, width = shape
    layers: list[nn.Module] = []
    maps = 16 if max(height, width) > 48 else 32
    blocks = 0
    while max(height, width) > 4 or blocks < 2:
        pool = min(height, 2), min(width, 2)
        layers += _convolution(channels, maps, batch_norm)
        if max(height, width) > (8 if blocks == 0 else 4):  # a tiny picture gets two convolutions before it shrinks
            layers.append(nn.MaxPool2d(pool))
            height, width = height // pool[0], width // pool[1]
        channels, maps, blocks = maps, min(2 * maps, 128), blocks + 1
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.25), nn.Linear(channels * height * width, classes))
    for layer in model:
        if isinstance(layer, nn.Conv2d) and not batch_norm:  # nothing else keeps the signal from fading with depth
            nn.init.kaiming_normal_(layer.weight)
    return model


def _convolution(channels: int, maps: int, batch_norm: bool) -> list[nn.Module]:
    norm = [nn.BatchNorm2d(maps)] if batch_norm else []
    return [nn.Conv2d(channels, maps, 3, padding=1, bias=not batch_norm), *norm, nn.ReLU()]
