"""Batches of Tensors for a hand-written training loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autocnn.autograd import Tensor, random, wrap
from autocnn.data.collate import collate
from autocnn.data.dataset import Dataset, as_array
from autocnn.data.pairs import Collate, LazyDataset, as_dataset, as_samples
from autocnn.data.samplers import BatchSampler, RandomSampler, SequentialSampler
from autocnn.data.samples import IterableDataset, Subset, TensorDataset, is_plain


class DataLoader:
    """Iterates over `dataset` in batches that have the structure of its samples: `(x, y)`, `x` alone, a dict, ...

    dataset: a data set or any sequence of samples, `(x, y)` as arrays, `x` alone, or what `load` returns.
    batch_size: None gives the samples one by one, as they are.
    sampler, batch_sampler: the indices of an epoch, one by one or in lists.
    collate_fn: makes a batch from a list of samples.
    augment: a function of (images, generator) that changes the inputs of each batch.
    generator: for `shuffle` and `augment`. The default is the one that `autocnn.manual_seed` seeds.

    Samples are fetched in this process, since the kernels use every core. So any `num_workers` acts as 0: nothing is
    started or fetched ahead, and `worker_init_fn` is never called. The other options for workers change nothing.
    """

    def __init__(
        self,
        dataset: Any = None,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Collate | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
        generator: np.random.Generator | None = None,
        data: Any = None,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self.dataset = as_samples(data if dataset is None else dataset)
        self.has_own_order = sampler is not None or batch_sampler is not None
        if num_workers < 0:
            raise ValueError(f"num_workers cannot be negative, but it is {num_workers}")
        if shuffle and self.has_own_order:
            raise ValueError("a sampler decides the order, so leave out shuffle=True")
        if batch_sampler is not None and (batch_size != 1 or sampler is not None or drop_last):
            raise ValueError("a batch_sampler decides the batches, so leave out batch_size, sampler and drop_last")
        if isinstance(self.dataset, IterableDataset):
            if shuffle or self.has_own_order:
                raise ValueError("an IterableDataset decides its own order, so leave out shuffle and the samplers")
            sampler = self.dataset  # it gives the samples themselves, in place of their indices
        elif sampler is None:
            sampler = RandomSampler(self.dataset, generator=generator) if shuffle else SequentialSampler(self.dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.batch_size, self.shuffle, self.drop_last = batch_size, bool(shuffle), drop_last
        self.sampler, self.batch_sampler, self.collate_fn = sampler, batch_sampler, collate_fn
        self.augment, self.generator, self.num_workers = augment, generator, num_workers

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        for chosen in self.sampler if self.batch_sampler is None else self.batch_sampler:
            batch = self._sample(chosen) if self.batch_sampler is None else self._batch(chosen)
            yield batch if self.augment is None else self._augmented(batch, self.augment)

    def as_dataset(self) -> Dataset:
        """All the samples as inputs and labels, through `collate_fn` but without `augment`."""
        data = as_dataset(self.dataset)
        return LazyDataset(self.dataset, self.collate_fn) if self.collate_fn else data

    def _sample(self, index: Any) -> Any:
        sample = index if isinstance(self.dataset, IterableDataset) else self.dataset[index]
        return self.collate_fn(sample) if self.collate_fn else _as_tensors(sample)

    def _batch(self, chosen: Sequence[Any]) -> Any:
        if isinstance(self.dataset, IterableDataset):
            samples, indices = list(chosen), list(range(len(chosen)))
        else:
            indices = [index.item() if isinstance(index, Tensor) else index for index in chosen]
            if self.collate_fn is None and (batch := _from_arrays(self.dataset, indices)) is not None:
                return batch
            samples = [self.dataset[index] for index in indices]
        return self.collate_fn(samples) if self.collate_fn else collate(samples, indices)

    def _augmented(self, batch: Any, augment: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Any:
        if isinstance(batch, tuple | list):
            return (self._augmented(batch[0], augment), *batch[1:])
        if not hasattr(batch, "shape"):
            raise TypeError(f"augment needs samples such as (x, y), but these are a {type(batch).__name__}")
        changed = augment(as_array(batch), self.generator or random.generator())
        return wrap(np.array(changed))  # a copy, since the function may reuse its buffer


def _from_arrays(dataset: Any, indices: list[int]) -> Any:
    """A batch cut straight from arrays, which is much quicker than sample by sample. None for other data sets."""
    if is_plain(dataset, Subset):
        return _from_arrays(dataset.dataset, dataset.rows(indices))
    if is_plain(dataset, Dataset):
        x, y = dataset.batch(indices)
        return wrap(x) if y is None else _as_tensors((x, y))
    if is_plain(dataset, TensorDataset) and all(isinstance(part, Tensor | np.ndarray) for part in dataset.tensors):
        return _as_tensors(dataset[np.array(indices)])
    return None


def _as_tensors(sample: Any) -> Any:
    """The same structure, with a Tensor for each array of numbers."""
    if type(sample) is dict:
        return {key: _as_tensors(part) for key, part in sample.items()}
    if type(sample) in (tuple, list):
        return type(sample)(map(_as_tensors, sample))
    if isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind in "biuf":
        return wrap(np.array(sample))
    return sample
