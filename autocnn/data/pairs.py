"""Whatever a user gives as data, seen as a Dataset of inputs and labels."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autocnn.data.collate import collate
from autocnn.data.dataset import Dataset, Splits, as_array
from autocnn.data.errors import DataError
from autocnn.data.samples import IterableDataset, Subset, TensorDataset, is_plain

LABELS_AT_ONCE = 64  # samples that are in memory together while only their labels are wanted
Collate = Callable[[list[Any]], Any]


class LazyDataset(Dataset):
    """A sequence of samples, fetched anew for each batch. An input and its label always come from the same call."""

    lazy = True

    def __init__(self, samples: Any, collate_fn: Collate | None = None) -> None:
        self._sequence, self._collate_fn = samples, collate_fn
        self._rows = self._files = self.classes = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._fetch([0])[0].shape[1:]

    @cached_property
    def labels(self) -> Any:
        """From a pass of its own. Where the samples are random, these are not the labels of any later batch."""
        runs = []
        for start in range(0, len(self) or 1, LABELS_AT_ONCE):
            if (labels := self.batch(slice(start, start + LABELS_AT_ONCE))[1]) is None:
                return None
            runs.append(labels)
        return np.concatenate(runs)

    def batch(self, indices: ArrayLike | slice = slice(None)) -> tuple[np.ndarray, Any]:
        rows = self._rows_at(indices).tolist()
        if rows:
            return self._fetch(rows)
        x, y = self._fetch([0])  # an empty batch still has the shapes and dtypes of a sample
        return x[:0], None if y is None else y[:0]

    def subset(self, indices: ArrayLike | slice) -> Dataset:
        part = copy.copy(self)
        part._rows = self._rows_at(indices)
        if vars(self).get("labels") is not None:  # they have been read already
            part.labels = self.labels[self._positions(indices)]
        return part

    def __len__(self) -> int:
        return len(self._sequence if self._rows is None else self._rows)

    def _rows_at(self, indices: ArrayLike | slice) -> np.ndarray:
        rows = range(len(self)) if self._rows is None else self._rows
        return np.array([rows[position] for position in self._positions(indices)], np.intp)

    def _fetch(self, rows: list[int]) -> tuple[np.ndarray, Any]:
        samples = [self._sequence[row] for row in rows]
        batch = self._collate_fn(samples) if self._collate_fn else collate(samples, rows)
        x, y = batch if isinstance(batch, tuple | list) and len(batch) == 2 else (batch, None)
        if isinstance(x, tuple | list | Mapping) or isinstance(y, tuple | Mapping):
            raise DataError(
                f"here each sample must be a pair of arrays or numbers, (x, y), but its {len(batch)} parts are not; "
                "give a DataLoader whose collate_fn returns (x, y), or loop over a loader"
            )
        return as_array(x), None if y is None else as_array(y)


def as_dataset(data: Any) -> Dataset:
    """A Dataset from what `load` returns (its training split), `(x, y)`, `x` alone, or a sequence of samples."""
    data = as_samples(data)
    if is_plain(data, Dataset):
        return data
    if is_plain(data, TensorDataset) and len(data.tensors) <= 2:
        return Dataset(*data.tensors)
    if isinstance(data, IterableDataset):
        raise DataError("here the samples need an index, which an IterableDataset lacks; loop over a loader of it")
    if len(data) == 0:
        raise DataError("the data holds no samples")
    if is_plain(data, Subset) and not isinstance(data.dataset, tuple | list):
        return as_dataset(data.dataset).subset(data.rows(range(len(data))))
    return LazyDataset(data)


def as_samples(data: Any) -> Any:
    """Something that gives samples. Arrays become a Dataset; a user's own data set stays as it is, and unread."""
    if isinstance(data, Splits):
        return data.train
    if isinstance(data, np.ndarray) or hasattr(data, "numpy"):
        return Dataset(data)
    if _is_x_and_y(data):
        return Dataset(*data)
    if isinstance(data, str | bytes) or not hasattr(data, "__getitem__"):
        mend = "give its .dataset" if hasattr(data, "dataset") else "read files with autocnn.data.load"
        raise DataError(f"data must be a Dataset, (x, y) or a sequence of samples, not {type(data).__name__}; {mend}")
    return data


def _is_x_and_y(data: Any) -> bool:
    """Whether this is all the inputs and all the labels, and not a sequence that happens to hold two samples."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    first, second = data
    if isinstance(first, tuple) and isinstance(second, tuple):
        return isinstance(data, tuple) and len(first) != 2  # as `tuple(zip(*samples))` gives
    return isinstance(first, tuple | list) or hasattr(first, "shape")
