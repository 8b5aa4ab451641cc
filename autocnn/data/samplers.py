"""The order in which a loader takes samples. Without a `generator`, it follows `autocnn.manual_seed`."""

from collections.abc import Iterator, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np

from autocnn.autograd import random
from autocnn.data.dataset import as_array

Index = TypeVar("Index")


class Sampler(Generic[Index]):
    """Subclass it, and define `__iter__` to give the indices of one epoch. Any other iterable serves too."""

    def __init__(self, data_source: Any = None) -> None:
        """PyTorch's subclasses often pass their data set on, so it is accepted."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices, by default one for each sample. Without `replacement`, all come before any repeats."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: np.random.Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self.num_samples = None if num_samples is None else _checked_count("num_samples", num_samples)

    def __iter__(self) -> Iterator[int]:
        count, generator = len(self.data_source), self.generator or random.generator()
        if self.replacement:
            return iter(generator.integers(count, size=len(self)).tolist())
        rounds = [generator.permutation(count) for _ in range(0, len(self) or 1, count or 1)]
        return iter(np.concatenate(rounds)[: len(self)].tolist())

    def __len__(self) -> int:
        return self.num_samples or len(self.data_source)


class SubsetRandomSampler(Sampler[int]):
    """The given indices in a random order."""

    def __init__(self, indices: Any, generator: np.random.Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        generator = self.generator or random.generator()
        return iter(generator.permutation(as_array(self.indices)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight. There is a weight for each sample, not class."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: np.random.Generator | None = None
    ) -> None:
        self.weights = as_array(weights).astype(np.float64)
        self.num_samples = _checked_count("num_samples", num_samples)
        self.replacement, self.generator = replacement, generator
        if self.weights.ndim != 1:
            raise ValueError(f"weights must be one number for each sample, not of shape {self.weights.shape}")
        if not (np.isfinite(self.weights).all() and (self.weights >= 0).all() and self.weights.any()):
            raise ValueError("weights must be finite and at least 0, and one of them must be above 0")
        if not replacement and num_samples > (possible := np.count_nonzero(self.weights)):
            raise ValueError(f"cannot draw {num_samples} of {possible} weighted samples without replacement")

    def __iter__(self) -> Iterator[int]:
        generator, chances = self.generator or random.generator(), self.weights / self.weights.sum()
        return iter(generator.choice(len(chances), len(self), self.replacement, chances).tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """What `sampler` gives, in lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, _checked_count("batch_size", batch_size), drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        remaining = iter(self.sampler)
        while batch := list(islice(remaining, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + 1 if rest and not self.drop_last else full


def _checked_count(name: str, count: Any) -> int:
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")
    return int(count)
