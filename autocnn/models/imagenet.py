"""A network that has learnt from ImageNet, made ready to learn other classes."""

from os import PathLike
from typing import Any

from ..kernels.types import Shape
from .hub import REPOSITORIES, download, load_published
from .recipes import RECIPES
from .resnet import IMAGENET_MEAN, IMAGENET_STD

LEAST_SIDE = 128  # the network shrinks a picture 32 times, so a smaller one leaves too few cells
MOST_SIDE = 256  # a photo of 4:3 then has about as many pixels as the 224x224 that the weights were trained on


def preparation(shape: Shape) -> dict[str, Any]:
    """The arguments with which a ResNet brings pixels in [0, 1] to the size and scale that ImageNet's weights need."""
    if len(shape) != 3 or shape[0] not in (1, 3):
        raise ValueError(f"pretrained weights need grey or colour pictures, (1 or 3, height, width), not {shape}")
    enlarge = max(1, round(LEAST_SIDE / max(shape[1:])))
    return {"standardize": [list(IMAGENET_MEAN), list(IMAGENET_STD)], "enlarge": enlarge}


def pretrained(
    name: str = "resnet18", classes: int = 10, shape: Shape = (3, 224, 224), weights: str | PathLike[str] | None = None
) -> Any:
    """ResNet-18 or ResNet-50 with ImageNet's weights under a new head, for `training.fine_tune`.

    It takes pictures of `shape` in [0, 1], as `data.load` gives them. `weights` is a local copy of the published file.
    """
    if name not in REPOSITORIES:
        raise ValueError(f"there are pretrained weights for {' and '.join(REPOSITORIES)}, not for {name!r}")
    model = RECIPES[name].build(classes, shape, **preparation(shape))
    load_published(model, weights or download(name), keep_head=False)
    return model
