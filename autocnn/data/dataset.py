"""Samples with their labels, and the splits that a data set comes in."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autocnn.data.errors import DataError

VALUES_AT_ONCE = 1 << 18  # while all samples are passed over


class Dataset:
    """Samples and their labels, read a batch at a time.

    `x` is an array, a Tensor, or any object with a `shape` that an array of row numbers can index. `y` holds class
    ids or any other targets, or is None. Values and dtypes pass through unchanged, and arrays are not copied.
    """

    lazy = False  # whether a user's code makes each sample, perhaps differently every time

    def __init__(
        self, x: Any, y: Any = None, classes: Sequence[str] | None = None, files: Sequence[str] | None = None
    ) -> None:
        self._samples = x if isinstance(x, Rows) else as_array(x)
        self._rows: np.ndarray | None = None  # which samples a subset holds
        self._files = files
        self.labels: Any = None if y is None else as_array(y)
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

    def digests(self) -> np.ndarray:
        """A 64-bit number for each sample, which its copies share. They can be compared within one process only."""
        step = max(1, VALUES_AT_ONCE // max(1, math.prod(self.shape)))
        rows = np.arange(len(self)) if self._rows is None else self._rows
        read = self._samples.compact if isinstance(self._samples, Rows) else self._samples.__getitem__
        runs = (read(rows[start : start + step]) for start in range(0, len(self), step))
        return np.array([hash(sample.tobytes()) for run in runs for sample in run], np.int64)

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

    def compact(self, rows: np.ndarray) -> np.ndarray:
        """These samples in whatever form is quickest to compare."""
        return self[rows]


class JoinedRows(Rows):
    """Several runs of images, one after another."""

    def __init__(self, runs: Sequence[Rows]) -> None:
        self.runs, self.starts = runs, np.cumsum([0] + [run.shape[0] for run in runs])
        self.shape = (int(self.starts[-1]), *runs[0].shape[1:])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.where(rows < 0, rows + self.shape[0], rows)
        if ((rows < 0) | (rows >= self.shape[0])).any():
            raise IndexError(f"an index is out of bounds for {self.shape[0]} samples")
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        batch = np.empty((len(rows), *self.shape[1:]), np.float32)
        for owner in np.unique(owners):
            batch[owners == owner] = self.runs[owner][rows[owners == owner] - self.starts[owner]]
        return batch


def as_array(value: Any) -> np.ndarray:
    """Arrays as they are, Tensors by value, and Python floats as float32, as `autocnn.tensor` has them."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "numpy"):
        return value.detach().numpy()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | str):
        parts = [as_array(part) for part in value]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise DataError(f"samples must have one shape, but these have {sorted(shapes)[:3]}")
        return np.array(parts, np.float32 if any(part.dtype == np.float32 for part in parts) else None)
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == float and isinstance(value, float | list | tuple) else array
