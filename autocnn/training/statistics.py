"""Batch norm's running statistics, measured directly where a training was too short for them to settle."""

from typing import Any

import numpy as np

from ..autograd import Tensor, no_grad
from ..data import as_dataset
from ..nn import Module
from ..nn.layers import _BatchNorm
from .evaluation import in_mode

SETTLING_STEPS = 100  # at the usual momentum of 0.1, the starting values have then faded to 3e-5


def running_norms(model: Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.training and m.running_mean is not None]


def measure_statistics(model: Module, data: Any, batch_size: int = 64) -> None:
    """Set the running statistics to their average over one shuffled pass through `data`, at the present weights."""
    data = as_dataset(data)
    with in_mode(model, True), no_grad():
        before = [(layer, layer.momentum, layer.num_batches_tracked.item()) for layer in running_norms(model)]
        batches = np.array_split(np.random.default_rng(0).permutation(len(data)), max(1, len(data) // batch_size))
        try:
            for count, rows in enumerate(batches if before else (), 1):
                for layer, *_ in before:
                    layer.momentum = 1 / count
                model(Tensor(data.batch(rows)[0]))
        finally:
            for layer, momentum, steps in before:
                layer.momentum = momentum
                layer.num_batches_tracked.assign(steps)
