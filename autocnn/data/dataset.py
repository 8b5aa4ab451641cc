"""Samples with their labels, and the splits that a data set comes in."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autocnn.data.errors import DataError


class Dataset:
    """Samples and their labels, read a batch at a time.

    `x` is an array, a Tensor, or any object with a `shape` that an array of row numbers can index. `y` holds class
    ids or any other targets, or is None. Values and dtypes pass through unchanged, and arrays are not copied.
    """

    def __init__(
        self, x: Any, y: Any = None, classes: Sequence[str] | None = None, files: Sequence[str] | None = None
    ) -> None:
        self._samples = x if isinstance(x, Rows) else _as_array(x)
        self._rows: np.ndarray | None = None  # which samples a subset holds
        self._files = files
        self.labels: Any = None if y is None else _as_array(y)
        self.classes = None if classes is None else list(classes)
        if not self._samples.shape or (self.labels is not None and self.labels.ndim == 0):
            raise DataError("x and y need a first axis that counts the samples, but one is a single number")
        if self.labels is not None and len(self.labels) != len(self):
            raise DataError(f"x has {len(self)} samples (shape {self._samples.shape}) but y has {len(self.labels)}")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample: (channels, height, width) for images."""
        return tuple(self._samples.shape[1:])

    @property
    def files(self) -> list[str] | None:
        """The file that each sample came from, or None where samples have no files of their own."""
        if self._files is None:
            return None
        return list(self._files) if self._rows is None else [self._files[row] for row in self._rows]

    def batch(self, indices: ArrayLike | slice = slice(None)) -> tuple[np.ndarray, Any]:
        """New arrays of the samples and labels at `indices` (by default all), which the caller may keep or change."""
        chosen = self._positions(indices)
        x = self._samples[chosen if self._rows is None else self._rows[chosen]]
        return x, None if self.labels is None else self.labels[chosen]

    def subset(self, indices: ArrayLike | slice) -> "Dataset":
        """The samples at `indices`, without copying them."""
        chosen = self._positions(indices)
        part = copy.copy(self)
        part._rows = chosen.copy() if self._rows is None else self._rows[chosen]
        part.labels = None if self.labels is None else self.labels[chosen]
        return part

    def _positions(self, indices: ArrayLike | slice) -> np.ndarray:
        count = len(self)
        if isinstance(indices, slice):
            return np.arange(*indices.indices(count))
        chosen = np.asarray(indices)
        if chosen.dtype == bool and chosen.shape == (count,):
            return np.flatnonzero(chosen)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise IndexError(f"choose samples by a slice, a list of whole numbers or a mask of length {count}")
        return chosen.astype(np.intp, copy=False)

    def __len__(self) -> int:
        return self._samples.shape[0] if self._rows is None else len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        """One `(x, y)` sample for a number; a subset for a slice, a list or a mask."""
        if not isinstance(index, int | np.integer):
            return self.subset(index)
        x, y = self.batch([int(index)])
        return x[0], None if y is None else y[0]

    def __iter__(self) -> Iterator[tuple[np.ndarray, Any]]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Dataset({len(self):,} samples of shape {self.shape}{classes})"


@dataclass(frozen=True)
class Splits:
    """What `load` returns. Store `classes` and `preprocessing` (plain JSON) with a model to read more data for it."""

    train: Dataset
    validation: Dataset | None
    test: Dataset | None
    classes: list[str]
    preprocessing: dict[str, Any]


class Rows:
    """Samples that are not one array in memory. Indexing by an array of row numbers gives a new array."""

    shape: tuple[int, ...]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class _SampleRows(Rows):
    """The inputs of a PyTorch-style data set, fetched anew for each batch so that its random transforms still act."""

    def __init__(self, samples: Any, labelled: bool) -> None:
        self.samples, self.labelled = samples, labelled
        self.shape = (len(samples), *self._input(0).shape)

    def _input(self, row: int) -> np.ndarray:
        return _as_array(self.samples[row][0] if self.labelled else self.samples[row])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        inputs = [self._input(range(self.shape[0])[row]) for row in rows]
        for row, x in zip(rows, inputs):
            if x.shape != self.shape[1:]:
                raise DataError(f"sample {row} has shape {x.shape}, but sample 0 has {self.shape[1:]}")
        return np.stack(inputs) if inputs else np.empty((0, *self.shape[1:]), np.float32)


def as_dataset(data: Any) -> Dataset:
    """A Dataset from what `load` returns (its training split), `(x, y)`, `x` alone, or a sequence of samples."""
    if isinstance(data, Splits):
        return data.train
    if isinstance(data, Dataset):
        return data
    if isinstance(data, np.ndarray) or hasattr(data, "numpy"):
        return Dataset(data)
    if isinstance(data, tuple | list) and len(data) == 2:
        two_samples = all(isinstance(part, tuple) and len(part) == 2 for part in data)
        if not two_samples:
            return Dataset(*data)
    if isinstance(data, str | bytes) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        mend = "give its .dataset" if hasattr(data, "dataset") else "read files with autocnn.data.load"
        raise DataError(
            f"data must be a Dataset, (x, y) or a sequence of (x, y) samples, not {type(data).__name__}; {mend}"
        )
    if len(data) == 0:
        raise DataError("the data holds no samples")
    if not isinstance(data[0], tuple | list):
        return Dataset(_SampleRows(data, labelled=False))
    if len(data[0]) != 2:
        raise DataError(f"each sample must be a pair (x, y), but the first has {len(data[0])} parts")
    return Dataset(_SampleRows(data, labelled=True), [data[row][1] for row in range(len(data))])


def stratified_split(data: Any, fraction: float = 0.2, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Split into `(kept, held_out)`, holding out `fraction` of each class at random, but never a whole class.

    Targets that are not class ids are split at random. Both parts keep the samples' order.
    """
    if not 0 < fraction < 1:
        raise ValueError(f"the fraction to hold out must be between 0 and 1, not {fraction}")
    data = as_dataset(data)
    groups = np.zeros(len(data), np.intp)
    if data.labels is not None and data.labels.size == len(data) and data.labels.dtype.kind != "f":
        groups = np.unique(data.labels.ravel(), return_inverse=True)[1]
    sizes = np.bincount(groups)
    quotas = np.minimum(np.maximum(np.rint(sizes * fraction), 1), sizes - 1)
    order = np.random.default_rng(seed).permutation(len(data))
    order = order[np.argsort(groups[order], kind="stable")]
    rank_in_group = np.arange(len(data)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.zeros(len(data), bool)
    held[order] = rank_in_group < np.repeat(quotas, sizes)
    return data.subset(~held), data.subset(held)


def _as_array(value: Any) -> np.ndarray:
    """Arrays as they are, Tensors by value, and Python floats as float32, as `autocnn.tensor` has them."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "numpy"):
        return value.detach().numpy()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | str):
        parts = [_as_array(part) for part in value]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise DataError(f"samples must have one shape, but these have {sorted(shapes)[:3]}")
        return np.array(parts, np.float32 if any(part.dtype == np.float32 for part in parts) else None)
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == float and isinstance(value, float | list | tuple) else array
