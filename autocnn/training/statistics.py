"""Batch norm's running statistics, measured directly where a training was too short for them to settle."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ..autograd import Tensor, no_grad, wrap
from ..data import as_dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..nn.normalisation import BatchNorm
from .batches import Batches, Key
from .criterion import Criterion
from .reading import is_loader, pairs
from .world import World

SETTLING_STEPS = 100  # at the usual momentum of 0.1, the starting values have then faded to 3e-5


def running_norms(model: Module) -> list[BatchNorm]:
    return [m for m in model.modules() if isinstance(m, BatchNorm) and m.tracking]


def measure_statistics(model: Module, data: Any, batch_size: int = 64) -> None:
    """Set the running statistics to their average over one shuffled pass through `data`, at the present weights."""
    _average(model, map(wrap, _inputs(data, batch_size)))


def catch_up_statistics(model: Module, criterion: Criterion, batches: Batches, key: Key) -> None:
    """Measure the running statistics on the epoch `key` if they lag so far that they double the loss of a batch.

    Otherwise they stay the running averages that a hand-written loop would leave.
    """
    layers = running_norms(model)
    if not layers:
        return
    # Every rank takes whole batches, so that the ranks agree.
    blocks = replace(batches, world=World(), chunk_size=None).blocks(key, 0)
    steps = (step for block in blocks for step in zip(block.inputs, block.labels))
    with borrowed(model, training=True, undo=True), no_grad():  # the training's random draws must not change
        x, y = next(steps)
        with borrowed(model):
            by_running_averages = criterion(model(x), y).item()
        by_batch = criterion(model(x), y).item()
        if not by_running_averages - by_batch > abs(by_batch):
            return
        _average(model, chain([x], (inputs for inputs, _ in steps)))
        measured = [(layer, layer.running_mean.clone(), layer.running_var.clone()) for layer in layers]
    for layer, mean, variance in measured:
        layer.running_mean.assign(mean)
        layer.running_var.assign(variance)


def _average(model: Module, batches: Iterable[Tensor]) -> None:
    with borrowed(model, training=True), no_grad():
        before = [(layer, layer.momentum, layer.num_batches_tracked.item()) for layer in running_norms(model)]
        try:
            for count, x in enumerate(batches if before else (), 1):
                for layer, *_ in before:
                    layer.momentum = 1 / count
                model(x)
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
