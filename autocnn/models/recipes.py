"""The models that go by name on the command line, each with the settings that train it well."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..kernels.types import Shape
from ..nn import Module
from .convnets import cnn, convnet
from .quicknet import quicknet
from .resnet import resnet18, resnet50
from .textbook import face_net, lenet5, mlp


@dataclass(frozen=True)
class Recipe:
    """How to make a model and train it. `build` takes `classes` and `shape`, with the published defaults."""

    build: Callable[..., Module]
    optimizer: str = "adamw"  # as `--optimizer` names it
    lr: float = 0.01  # the peak, under a schedule
    epochs: int = 8
    min_steps: int = 300  # a small set gets more epochs, to make this many updates
    batch_size: int = 64
    momentum: float = 0.9  # of gradient descent; the one-cycle schedule moves it from 0.05 above to 0.05 below
    weight_decay: float = 0.05
    schedule: str = "onecycle"  # or "linear" or "constant"
    loss: str = "cross_entropy"  # a name in nn.functional
    label_smoothing: float = 0.0
    shift: int = 0  # pictures are moved at random by up to this many pixels
    flip: bool = False


DEFAULT = "cnn"
RECIPES = {
    "cnn": Recipe(cnn, label_smoothing=0.1),
    "quicknet": Recipe(
        quicknet, "muon", lr=0.05, epochs=6, momentum=0.8, weight_decay=0, schedule="linear", label_smoothing=0.2
    ),
    "convnet": Recipe(convnet, batch_size=128, label_smoothing=0.1),
    "lenet5": Recipe(lenet5, "minibatch", lr=0.07, epochs=16, min_steps=1000, weight_decay=2e-4, shift=1),
    "face_net": Recipe(face_net, "sgd", epochs=20, batch_size=1, momentum=0, weight_decay=0, loss="sum_squared_error"),
    "resnet18": Recipe(resnet18, lr=0.002, label_smoothing=0.1),
    "resnet50": Recipe(resnet50, lr=0.002, label_smoothing=0.1),
    "mlp": Recipe(mlp, lr=0.005, epochs=15, min_steps=1000),
}


def quicknet_maps(shape: Shape, is_high_effort: bool) -> tuple[int, ...]:
    """Grey pictures hold less, so they get a narrower network."""
    widths = (16, 48, 96), (32, 64, 128), (48, 160, 256)
    return widths[(shape[0] > 1) + is_high_effort]


def quicknet_recipe(shape: Shape, samples: int) -> Recipe:
    """A large set gets large batches, which cost less for each picture. A small one needs the updates more."""
    batch_size = 256 if samples >= 20_000 else 128 if samples >= 5_000 else 64
    return replace(RECIPES["quicknet"], batch_size=batch_size, shift=max(1, min(shape[1:]) // 32))


def with_high_effort(recipe: Recipe) -> Recipe:
    return replace(recipe, epochs=2 * recipe.epochs, min_steps=3 * recipe.min_steps, shift=2 * recipe.shift)


def fine_tuning_recipe(shape: Shape, samples: int, mistakes: int | None = None) -> Recipe:
    """How to train either ResNet from ImageNet's weights, if its head alone gets `mistakes` of the pictures wrong.

    Those pictures are all that the stages can learn from. With only a few, large steps just damage good features.
    """
    mistakes = samples // 4 if mistakes is None else mistakes
    return replace(
        RECIPES["resnet18"],
        lr=max(1e-6, round(0.001 * min(1, mistakes / 250) ** 2, 6)),
        epochs=4 if mistakes >= 25 else 1,
        min_steps=0,
        batch_size=min(32, max(8, samples // 8)),
        weight_decay=0,
        shift=min(shape[1:]) // 16,
    )
