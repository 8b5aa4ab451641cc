"""Which samples each step of an epoch gets. They are read a block of steps at a time, which keeps the loop lean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Tensor
from ..data import Dataset
from ..kernels.types import Array
from .world import World

BLOCK_VALUES, BLOCK_STEPS = 1 << 19, 256  # a block stays in the cache, and ends soon enough to answer Ctrl-C


class Block(NamedTuple):
    inputs: list[Any]  # for each step this rank's rows as a Tensor or, if it is taken in chunks, their reader
    labels: list[Tensor]  # for each step those of the whole batch
    own_labels: Array  # of all the rows in `inputs`
    counted: Any  # an index that drops the rows which this rank only borrowed


@dataclass(frozen=True)
class Batches:
    data: Dataset
    batch_size: int
    sampling: str
    chunk_size: int | None  # a rank's share of a batch is read in pieces if it is larger
    augment: Callable[[Array, np.random.Generator], Array] | None
    world: World
    avoid_single: bool  # a last batch of one sample joins the one before
    drop_last: bool

    @property
    def samples(self) -> int:
        """In one epoch."""
        return len(self.data) - self.drop_last * (len(self.data) % self.batch_size)

    def __len__(self) -> int:
        full, rest = divmod(self.samples, self.batch_size)
        return full + (rest > (self.avoid_single and full > 0))

    def blocks(self, key: tuple[int, ...], first_step: int) -> Iterator[Block]:
        """An epoch from `first_step` on. All its random choices follow from `key`, so it can be entered anywhere."""
        count, random = len(self.data), np.random.default_rng(key)
        if self.sampling == "sequential" or (self.sampling == "shuffle" and self.batch_size == count):
            order = np.arange(count)
        else:
            order = random.permutation(count) if self.sampling == "shuffle" else random.integers(count, size=count)
        edges = [*range(0, len(self) * self.batch_size, self.batch_size), self.samples]
        per_step = -(-self.batch_size // self.world.size) * max(1, prod(self.data.shape))
        steps = 1 if self.chunk_size else max(1, min(BLOCK_STEPS, BLOCK_VALUES // per_step))
        for step in range(first_step, len(self), steps):
            bounds = edges[step : step + steps + 1]
            indices = order[bounds[0] : bounds[-1]]
            yield self._block(indices, [edge - bounds[0] for edge in bounds], (*key, step, self.world.rank))

    def _block(self, indices: Array, edges: list[int], key: tuple[int, ...]) -> Block:
        y, counted = self.data.labels[indices], slice(None)
        labels, own_labels = [Tensor(y[start:stop]) for start, stop in pairwise(edges)], y
        chunked = self.chunk_size is not None and len(indices) // self.world.size > self.chunk_size
        if self.world.size > 1:
            parts = [np.arange(start, stop)[self.world.rows(stop - start)] for start, stop in pairwise(edges)]
            shares = [self.world.share(stop - start) for start, stop in pairwise(edges)]
            sizes, own = [len(part) for part in parts], np.concatenate(parts)
            counted = np.repeat([share.stop > share.start for share in shares], sizes)  # type: ignore[assignment]
            indices, own_labels, edges = indices[own], y[own], [0, *np.cumsum(sizes).tolist()]
        if chunked:
            return Block(
                [lambda rows: Tensor(self._read(indices[rows], (*key, rows.start)))], labels, own_labels, counted
            )
        x = self._read(indices, key)
        return Block([Tensor(x[start:stop]) for start, stop in pairwise(edges)], labels, own_labels, counted)

    def _read(self, indices: Array, key: tuple[int, ...]) -> Array:
        x = self.data.batch(indices)[0]
        # The trailing 1 sets this stream apart from the epoch's, since NumPy ignores zeros at the end of a seed.
        return x if self.augment is None else np.array(self.augment(x, np.random.default_rng((*key, 1))))
