"""ResNet-18 and ResNet-50 (He et al., 2016), under the state-dict keys of torchvision and timm."""

from typing import Any

import numpy as np

from .. import nn
from ..autograd import Tensor, as_tensor
from ..kernels.types import Array, Shape
from ..nn import functional as F
from .hub import download, load_published

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class BasicBlock(nn.Module):
    """Two 3x3 convolutions, added to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Any) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """A 3x3 convolution on a quarter of the maps, between two of 1x1, added to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        narrow = outputs // 4
        self.conv1 = nn.Conv2d(inputs, narrow, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(narrow)
        self.conv2 = nn.Conv2d(narrow, narrow, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(narrow)
        self.conv3 = nn.Conv2d(narrow, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Any) -> Tensor:
        y = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))
        return F.relu(self.bn3(self.conv3(y)) + (x if self.downsample is None else self.downsample(x)))


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module | None:
    """What gives a block's input the shape of its output, if they differ."""
    if stride == 1 and inputs == outputs:
        return None
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


class ResNet(nn.Module):
    """`features` turns pictures of any size into a row of numbers each, and `fc` turns those into logits.

    `stages` are the maps and the number of blocks of `layer1` to `layer4`. The network can prepare its own input:
    `standardize` is the means and the deviations of red, green and blue, and `enlarge` multiplies both sides.
    """

    def __init__(
        self, block: type, stages: dict[int, int], classes: int, shape: Shape, standardize: Any, enlarge: int
    ) -> None:
        if len(shape) != 3:
            raise ValueError(f"a ResNet needs pictures (channels, height, width), not {shape}")
        self.enlarge = enlarge
        for name, values in zip(("mean", "deviation"), standardize or (None, None)):
            self.register_buffer(name, values and np.array(values, np.float32).reshape(3, 1, 1), persistent=False)
        self.conv1 = nn.Conv2d(3 if standardize else shape[0], 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        inputs = 64
        for number, (maps, count) in enumerate(stages.items(), 1):
            first = block(inputs, maps, stride=1 if number == 1 else 2)
            self.add_module(f"layer{number}", nn.Sequential(first, *(block(maps, maps) for _ in range(count - 1))))
            inputs = maps
        self.fc = nn.Linear(inputs, classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def features(self, x: Any) -> Tensor:
        if self.mean is not None:
            x = (as_tensor(x) - self.mean) / self.deviation  # this also gives a grey picture three channels
        if self.enlarge > 1:
            x = F.interpolate(x, scale_factor=self.enlarge, mode="bilinear")
        x = F.relu(F.max_pool2d(self.bn1(self.conv1(x)), 3, stride=2, padding=1))  # as ReLU first, on a quarter
        return F.adaptive_avg_pool2d(self.layer4(self.layer3(self.layer2(self.layer1(x)))), 1).flatten(1)

    def forward(self, x: Any) -> Tensor:
        return self.fc(self.features(x))


def resnet18(
    classes: int = 1000,
    shape: Shape = (3, 224, 224),
    pretrained: bool = False,
    standardize: Any = None,
    enlarge: int = 1,
) -> ResNet:
    """ResNet-18: 11,689,512 parameters. It returns logits. `ResNet` explains the last two arguments.

    `pretrained` downloads ImageNet weights from Hugging Face, once (47 MB). They expect what `imagenet_batch` gives.
    With other than 1,000 classes, `fc` stays freshly drawn, ready for fine-tuning.
    """
    model = ResNet(BasicBlock, {64: 2, 128: 2, 256: 2, 512: 2}, classes, shape, standardize, enlarge)
    return _with_imagenet_weights(model, "resnet18") if pretrained else model


def resnet50(
    classes: int = 1000,
    shape: Shape = (3, 224, 224),
    pretrained: bool = False,
    standardize: Any = None,
    enlarge: int = 1,
) -> ResNet:
    """ResNet-50: 25,557,032 parameters (102 MB). The arguments are those of `resnet18`."""
    model = ResNet(Bottleneck, {256: 3, 512: 4, 1024: 6, 2048: 3}, classes, shape, standardize, enlarge)
    return _with_imagenet_weights(model, "resnet50") if pretrained else model


def _with_imagenet_weights(model: ResNet, name: str) -> ResNet:
    if (channels := model.conv1.in_channels) != 3:
        raise ValueError(f"pretrained weights need pictures (3, height, width), not {channels} channels")
    load_published(model, download(name), keep_head=model.fc.out_features == 1000)
    return model


def imagenet_batch(pictures: Any, size: int = 224) -> Array:
    """Pillow images, or uint8 arrays of shape (height, width[, colours]), as the pretrained weights expect them.

    Each is scaled so that its central square, less a 5% margin, has `size` pixels a side, and then standardised.
    """
    from PIL import Image, ImageOps

    if isinstance(pictures, Image.Image) or (isinstance(pictures, np.ndarray) and pictures.ndim < 4):
        raise TypeError("imagenet_batch takes a list of pictures; for one, pass [picture]")
    squares = []
    for picture in pictures:
        image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
        if image.mode[0] in "IF":
            raise ValueError(f"imagenet_batch needs 8-bit pixels from 0 to 255, not Pillow's mode {image.mode}")
        image = ImageOps.exif_transpose(image).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        squares.append(np.asarray(ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC, bleed=0.025)))
    return ((np.stack(squares) / 255 - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32).transpose(0, 3, 1, 2)
