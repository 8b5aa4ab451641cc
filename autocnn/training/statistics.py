"""Batch norm's running statistics, measured directly where a training was too short for them to settle."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..autograd import no_grad, wrap
from ..data import as_dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..nn.normalisation import BatchNorm
from .reading import is_loader, pairs

SETTLING_STEPS = 100  # at the usual momentum of 0.1, the starting values have then faded to 3e-5


def running_norms(model: Module) -> list[BatchNorm]:
    return [m for m in model.modules() if isinstance(m, BatchNorm) and m.tracking]


def measure_statistics(model: Module, data: Any, batch_size: int = 64) -> None:
    """Set the running statistics to their average over one shuffled pass through `data`, at the present weights."""
    with borrowed(model, training=True), no_grad():
        before = [(layer, layer.momentum, layer.num_batches_tracked.item()) for layer in running_norms(model)]
        try:
            for count, x in enumerate(_inputs(data, batch_size) if before else (), 1):
                for layer, *_ in before:
                    layer.momentum = 1 / count
                model(wrap(x))
        finally:
            for layer, momentum, steps in before:
                layer.momentum = momentum
                layer.num_batches_tracked.assign(steps)


def _inputs(data: Any, batch_size: int) -> Iterator[Array]:
    if is_loader(data):
        return (x for x, _ in pairs(data))
    data = as_dataset(data)
    order = np.random.default_rng(0).permutation(len(data))
    return (data.batch(rows)[0] for rows in np.array_split(order, max(1, len(data) // batch_size)))
