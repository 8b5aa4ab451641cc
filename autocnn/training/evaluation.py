"""A model's outputs, loss and accuracy on a data set. The model is only read, so any number of threads may share it."""

from collections.abc import Iterable, Iterator
from inspect import unwrap
from itertools import islice
from math import nan
from typing import Any

import numpy as np

from ..autograd import Tensor, no_grad, wrap
from ..data import Dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from .criterion import Criterion
from .reading import Pair, first_pair, for_scoring, labels_of, pairs
from .world import World


def predict(model: Module, data: Any) -> Array:
    """The model's outputs in eval mode for every sample, computed a few samples at a time."""
    if isinstance(data, list) and data and not isinstance(data[0], tuple):
        data = Dataset(data)  # inputs alone, even if there are two of them
    chunks = list(outputs(model, data))
    if not chunks:
        raise ValueError("the data holds no samples")
    return np.concatenate(chunks)


def outputs(model: Module, data: Any) -> Iterator[Array]:
    """As `predict`, chunk by chunk, for a caller that need not hold all outputs at once."""
    for x, _ in pairs(for_scoring(data, keep_last=True)):
        yield _output(model, x)


def _output(model: Module, x: Array) -> Array:
    if not isinstance(unwrap(model), Module):  # a function's modules could not be put in eval mode
        raise TypeError(f"the model must be an autocnn.nn.Module, not {type(model).__name__}")
    with borrowed(model), no_grad():
        output = model(wrap(x))
    if not isinstance(output, Tensor):
        raise TypeError(f"the model must return one Tensor, not {type(output).__name__}")
    return output._array


def evaluate(
    model: Module, data: Any, loss: Any = "cross_entropy", targets: tuple[float, float] | None = None
) -> dict[str, float]:
    """The "loss" and, where the targets are classes, the "accuracy" in eval mode. `loss` and `targets` are `fit`'s."""
    data = for_scoring(data)
    example = first_pair(data)
    criterion = Criterion(loss, labels_of(data), targets)
    criterion.learn_levels(model, lambda: example)
    return measure(model, data, criterion, World(), "the data")


def measure(model: Module, data: Any, criterion: Criterion, world: World, name: str) -> dict[str, float]:
    """Each rank scores its share of `data`. An error calls that data by `name`."""
    total = denominator = right = counted = 0.0
    kept: list[Pair] = []
    for first, (x, y) in _share(data, world):
        _refuse(np.isnan, "a NaN", (x, y), first, data, name)
        output = _output(model, x)
        if np.isnan(output).any() or np.isposinf(output).any():  # otherwise the model can handle an infinity
            _refuse(np.isinf, "an infinity", (x, y), first, data, name)
        if criterion.function is None:  # a user's own loss may not be a sum over samples, so it needs them all
            kept.append((output, y))
        else:
            part = len(y) if criterion.summed else criterion.rules.denominator(y)
            if part:
                total += _loss(criterion, output, y) * (1 if criterion.summed else part)
                denominator += part
        hits = criterion.rules.hits(output, y)
        right, counted = right + hits[0], counted + hits[1]
    total, denominator, right, counted = np.sum(world.gather((total, denominator, right, counted)), axis=0).tolist()
    if criterion.function is None:
        loss = _own_loss(criterion, [pair for part in world.gather(kept) for pair in part])
    else:
        loss = total / denominator if denominator else nan
    return {"loss": loss, "accuracy": right / counted} if counted else {"loss": loss}


def _share(data: Any, world: World) -> Iterable[tuple[int, Pair]]:
    """This rank's batches, each with the number of its first sample."""
    if isinstance(data, Dataset):
        share = world.share(len(data))
        return _numbered(pairs(data.subset(share)), share.start)
    return islice(_numbered(pairs(data), 0), world.rank, None, world.size)


def _numbered(batches: Iterable[Pair], first: int) -> Iterator[tuple[int, Pair]]:
    for x, y in batches:
        yield first, (x, y)
        first += len(x)


def _refuse(is_bad: np.ufunc, what: str, batch: Pair, first: int, data: Any, name: str) -> None:
    for part, values in zip(("input", "target"), batch):
        if values.dtype.kind == "f" and is_bad(values).any():
            row = first + int(is_bad(values).reshape(len(values), -1).any(axis=1).argmax())
            where = f"sample {row} of {name}"
            if isinstance(data, Dataset) and data._rows is not None:
                where += f", which is sample {data._rows[row]} of the set that it was taken from"
            raise ValueError(f"there is {what} in the {part} of {where}")


def _loss(criterion: Criterion, output: Array, y: Array) -> float:
    with no_grad():
        return criterion(wrap(output), wrap(y)).item()


def _own_loss(criterion: Criterion, batches: list[Pair]) -> float:
    """On all outputs at once. Batches of differing shapes cannot be joined, so their losses are averaged."""
    if len({(output.shape[1:], y.shape[1:]) for output, y in batches}) == 1:
        return _loss(criterion, *map(np.concatenate, zip(*batches)))
    losses = [_loss(criterion, output, y) for output, y in batches]
    return float(np.average(losses, weights=[len(y) for _, y in batches]))
