"""Data sets as PyTorch has them: a sample is whatever one call of `__getitem__` returns."""

import math
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from autocnn.autograd import random

Sample = TypeVar("Sample")


class BaseDataset(Generic[Sample]):
    """`autocnn.utils.data.Dataset`. Subclass it, and define `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> "ConcatDataset":
        return ConcatDataset([self, other])


class IterableDataset(BaseDataset[Sample]):
    """Samples that come one after another and have no index. Subclass it, and define `__iter__`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class TensorDataset(BaseDataset[tuple[Any, ...]]):
    """Sample `i` is the tuple of row `i` of each Tensor or array."""

    def __init__(self, *tensors: Any) -> None:
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) != 1:
            raise ValueError(f"TensorDataset needs tensors of one length, but their lengths are {lengths}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(BaseDataset[Any]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[self.rows(index) if isinstance(index, list) else _plain(self.indices[index])]

    def __len__(self) -> int:
        return len(self.indices)

    def rows(self, indices: Iterable[int]) -> list[Any]:
        """Where these samples are in the whole data set."""
        return [_plain(self.indices[index]) for index in indices]


class ConcatDataset(BaseDataset[Any]):
    """Several data sets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset needs at least one data set")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        owner = bisect_right(self.cumulative_sizes, index)
        start = self.cumulative_sizes[owner - 1] if owner else 0
        return self.datasets[owner][index - start]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(dataset: Any, lengths: Sequence[float], generator: np.random.Generator | None = None) -> list[Subset]:
    """Share the samples at random among subsets. `lengths` are their sizes, or fractions that add up to 1."""
    count = len(dataset)
    if min(lengths) < 0:
        raise ValueError(f"the lengths of a split cannot be negative: {list(lengths)}")
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(count * fraction) for fraction in lengths]
        for extra in range(count - sum(sizes)):
            sizes[extra % len(sizes)] += 1
        if 0 in sizes:
            warnings.warn(f"part {sizes.index(0)} of the split has no samples", stacklevel=2)
    else:
        sizes = [int(length) for length in lengths]
    if sum(sizes) != count:
        raise ValueError(f"the lengths must add up to the {count} samples, or to 1, but they are {list(lengths)}")
    order = (generator or random.generator()).permutation(count).tolist()
    return [Subset(dataset, order[start:stop]) for start, stop in pairwise([0, *accumulate(sizes)])]


def is_plain(dataset: Any, kind: Any) -> bool:
    """Whether `dataset` reads samples just as `kind` does. A subclass with its own `__getitem__` must be called."""
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__


def _plain(index: Any) -> Any:
    """An index that came out of an array or a Tensor, as the Python number that a user's `__getitem__` expects."""
    return index.tolist() if hasattr(index, "tolist") else index
