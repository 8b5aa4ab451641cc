"""ResNet-18 (He et al., 2016), under the state-dict keys of torchvision and timm."""

from typing import Any

import numpy as np

from .. import nn
from ..autograd import Tensor
from ..kernels.types import Array, Shape
from ..nn import functional as F

# Wightman, Touvron and Jégou (2021), "ResNet strikes back": ImageNet-1k weights, Apache 2.0.
PRETRAINED = "timm/resnet18.a1_in1k"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class BasicBlock(nn.Module):
    """Two 3x3 convolutions, added to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = None
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Any) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet18(nn.Module):
    """`features` turns pictures of any size into 512 numbers each, and `fc` turns those into logits."""

    def __init__(self, classes: int, channels: int) -> None:
        self.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128, 2), BasicBlock(128, 128))
        self.layer3 = nn.Sequential(BasicBlock(128, 256, 2), BasicBlock(256, 256))
        self.layer4 = nn.Sequential(BasicBlock(256, 512, 2), BasicBlock(512, 512))
        self.fc = nn.Linear(512, classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def features(self, x: Any) -> Tensor:
        x = F.relu(F.max_pool2d(self.bn1(self.conv1(x)), 3, stride=2, padding=1))  # as ReLU first, on a quarter
        return F.adaptive_avg_pool2d(self.layer4(self.layer3(self.layer2(self.layer1(x)))), 1).flatten(1)

    def forward(self, x: Any) -> Tensor:
        return self.fc(self.features(x))


def resnet18(classes: int = 1000, shape: Shape = (3, 224, 224), pretrained: bool = False) -> ResNet18:
    """ResNet-18: 11,689,512 parameters. It returns logits.

    `pretrained` downloads ImageNet weights from Hugging Face, once (47 MB). They expect what `imagenet_batch` gives.
    With other than 1,000 classes, `fc` stays freshly drawn, ready for fine-tuning.
    """
    if len(shape) != 3 or (pretrained and shape[0] != 3):
        raise ValueError(f"resnet18 needs pictures ({3 if pretrained else 'channels'}, height, width), not {shape}")
    model = ResNet18(classes, shape[0])
    if pretrained:
        head = {} if classes == 1000 else {f"fc.{key}": t for key, t in model.fc.state_dict().items()}
        model.load_state_dict(_download() | head)
    return model


def _download() -> dict[str, Any]:
    from safetensors.numpy import load_file

    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError("pretrained=True needs huggingface_hub: pip install 'autocnn[pretrained]'") from error
    return load_file(hf_hub_download(PRETRAINED, "model.safetensors"))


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
