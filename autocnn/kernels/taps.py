"""A sparse linear map along one axis: what resizing, adaptive pooling and unfolding have in common."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .types import Array


@dataclass(frozen=True, eq=False)
class Taps:
    """Output j is the sum over t of weights[j, t] * x[sources[j, t]]. The source `inputs`, past the end, reads 0."""

    inputs: int
    sources: Array = field(repr=False)
    weights: Array = field(repr=False)

    @classmethod
    def of(cls, inputs: int, sources: Array, weights: Array | float = 1.0) -> "Taps":
        """A tap outside the input, or with a weight of 0, reads nothing. So a NaN there does not spread."""
        sources, weights = np.broadcast_arrays(sources, weights)
        is_read = (sources >= 0) & (sources < inputs) & (weights != 0)
        return cls(inputs, np.where(is_read, sources, inputs).astype(np.int64), np.where(is_read, weights, 0.0))

    @property
    def outputs(self) -> int:
        return len(self.sources)

    @cached_property
    def transposed(self) -> "Taps":
        """The same connections in the other direction, which give the gradient."""
        readers, taps = np.nonzero(self.sources < self.inputs)
        order = np.argsort(self.sources[readers, taps], kind="stable")
        readers, taps = readers[order], taps[order]
        rows = self.sources[readers, taps]
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)  # These count from 0 within each row.
        shape = self.inputs, columns.max(initial=0) + 1
        sources, weights = np.full(shape, self.outputs, np.int64), np.zeros(shape)
        sources[rows, columns], weights[rows, columns] = readers, self.weights[readers, taps]
        return Taps(self.outputs, sources, weights)
