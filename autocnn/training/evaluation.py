"""A model's outputs, loss and accuracy on a data set."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from ..autograd import Tensor, enable_grad, no_grad
from ..data import DataLoader, Dataset, Splits, as_dataset
from ..kernels.types import Array
from ..nn import Module
from .criterion import DISTANCES, Criterion
from .world import World

CHUNK_VALUES = 1 << 17  # of input at a time: the activations then stay within a few tens of megabytes


def default_chunk(data: Dataset) -> int:
    return max(1, min(1024, CHUNK_VALUES // max(1, prod(data.shape))))


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Train or evaluate within the block. In a model that is already training, layers set to `eval()` stay so."""
    before = {module: module.training for module in model.modules()}
    if not (training and model.training):
        model.train(training)
    try:
        yield
    finally:
        for module, mode in before.items():
            if module.training != mode:
                module.training = mode


def predict(model: Module, data: Any) -> Array:
    """The model's outputs in eval mode for every sample, computed a few samples at a time."""
    if isinstance(data, list) and data and not isinstance(data[0], tuple):
        data = Dataset(data)  # inputs alone, even if there are two of them
    data = _held_out(data)
    size = default_chunk(data)
    with in_mode(model, False), no_grad():
        chunks = (Tensor(data.batch(slice(start, start + size))[0]) for start in range(0, len(data), size))
        return np.concatenate([model(x)._array for x in chunks])


def evaluate(
    model: Module, data: Any, loss: Any = "cross_entropy", targets: tuple[float, float] | None = None
) -> dict[str, float]:
    """The "loss" and, where the targets are classes, the "accuracy" in eval mode. `loss` and `targets` are `fit`'s."""
    data = _held_out(data)
    criterion = Criterion(loss, data.labels, targets)
    if criterion.function in DISTANCES:  # it finds its targets from the graph behind an output
        with in_mode(model, False), enable_grad():
            x, y = map(Tensor, data.batch([0]))
            criterion(model(x), y)
    return measure(model, data, criterion, World())


def measure(model: Module, data: Dataset, criterion: Criterion, world: World) -> dict[str, float]:
    share = data.subset(world.share(len(data)))
    parts = world.gather(predict(model, share) if len(share) else None)
    outputs = np.concatenate([part for part in parts if part is not None])
    with no_grad():
        loss = criterion(Tensor(outputs), Tensor(data.labels)).item()
    right, counted = criterion.hits(outputs, data.labels)
    return {"loss": loss / len(data) if criterion.summed else loss} | ({"accuracy": right / counted} if counted else {})


def _held_out(data: Any) -> Dataset:
    if isinstance(data, Splits):
        raise TypeError("say which split to use, such as data.test")
    if not len(data := data.as_dataset() if isinstance(data, DataLoader) else as_dataset(data)):
        raise ValueError("the data holds no samples")
    return data
