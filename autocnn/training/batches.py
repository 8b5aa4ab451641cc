"""Which samples each step of an epoch gets. They are read a block of steps at a time, which keeps the loop lean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Tensor, wrap
from ..autograd.random import generator
from ..data import AlternatingFlips, Augment, Dataset
from ..data.augment import mirrored
from ..kernels.types import Array
from .reading import pairs
from .world import World

BLOCK_VALUES, BLOCK_STEPS = 1 << 19, 256  # a block stays in the cache, and ends soon enough to answer Ctrl-C
Key = tuple[int, ...]  # a seed from which some random choices follow


class Block(NamedTuple):
    inputs: list[Any]  # for each step this rank's rows as a Tensor or, if it is taken in chunks, their reader
    labels: list[Tensor]  # for each step those of the whole batch
    own_labels: Array  # of all the rows in `inputs`
    counted: Any  # an index that drops the rows which this rank only borrowed


@dataclass
class Batches:
    """What the two sources of batches share: how a block is divided into steps, ranks' shares and chunks."""

    chunk_size: int | None  # a rank's share of a batch is read in pieces if it is larger
    augment: Callable[[Array, np.random.Generator], Array] | None
    world: World

    @property
    def samples(self) -> int:
        """In one epoch."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def blocks(self, key: Key, first_step: int) -> Iterator[Block]:
        """An epoch from `first_step` on. Its random choices follow from `key`, so it can be entered anywhere."""
        raise NotImplementedError

    def _block(self, inputs: Callable[[Array], Array], y: Array, edges: list[int], key: Key) -> Block:
        """`inputs` gives some of the block's rows, `y` has all its labels, and `edges` are where its steps meet."""
        labels = [wrap(y[start:stop]) for start, stop in pairwise(edges)]
        own, counted, key = np.arange(len(y)), slice(None), (*key, self.world.rank)
        if self.world.size > 1:
            parts = [own[start:stop][self.world.rows(stop - start)] for start, stop in pairwise(edges)]
            shares = [self.world.share(stop - start) for start, stop in pairwise(edges)]
            sizes = [len(part) for part in parts]
            counted = np.repeat([share.stop > share.start for share in shares], sizes)  # type: ignore[assignment]
            own, edges = np.concatenate(parts), [0, *np.cumsum(sizes).tolist()]

        def read_chunk(rows: slice) -> Tensor:
            return wrap(self._augmented(inputs(own[rows]), (*key, rows.start)))

        if self.chunk_size is not None and len(y) // self.world.size > self.chunk_size:
            return Block([read_chunk], labels, y[own], counted)
        x = self._augmented(inputs(own), key)
        return Block([wrap(x[start:stop]) for start, stop in pairwise(edges)], labels, y[own], counted)

    def _augmented(self, x: Array, key: Key) -> Array:
        # The trailing 1 sets this stream apart from the epoch's, since NumPy ignores zeros at the end of a seed.
        return x if self.augment is None else np.array(self.augment(x, np.random.default_rng((*key, 1))))


@dataclass
class DatasetBatches(Batches):
    data: Dataset
    batch_size: int
    sampling: str
    avoid_single: bool  # a last batch of one sample joins the one before
    drop_last: bool

    @property
    def samples(self) -> int:
        return len(self.data) - len(self.data) % self.batch_size if self.drop_last else len(self.data)

    def __len__(self) -> int:
        full, rest = divmod(self.samples, self.batch_size)
        joined = rest == 1 and self.avoid_single and full > 0
        return full + 1 if rest and not joined else full

    def blocks(self, key: Key, first_step: int) -> Iterator[Block]:
        count, random = len(self.data), np.random.default_rng(key)
        if self.sampling == "sequential" or (self.sampling == "shuffle" and self.batch_size == count):
            order = np.arange(count)
        else:
            order = random.permutation(count) if self.sampling == "shuffle" else random.integers(count, size=count)
        edges = [*range(0, len(self) * self.batch_size, self.batch_size), self.samples]
        per_step = ceil(self.batch_size / self.world.size) * max(1, prod(self.data.shape))
        steps = 1 if self.chunk_size else max(1, min(BLOCK_STEPS, BLOCK_VALUES // per_step))
        batches, is_mirrored = self, None
        if isinstance(self.augment, AlternatingFlips):
            *start, epoch = key
            is_mirrored = (np.random.default_rng((*start, 0, 2)).integers(2, size=count) + epoch) % 2 == 1
            batches = replace(self, augment=Augment(shift=self.augment.shift))
        for step in range(first_step, len(self), steps):
            bounds = edges[step : step + steps + 1]
            indices = order[bounds[0] : bounds[-1]]
            inputs, y = self._read(indices)
            if is_mirrored is not None:
                inputs = partial(_read_mirrored, inputs, is_mirrored[indices])
            yield batches._block(inputs, y, [edge - bounds[0] for edge in bounds], (*key, step))

    def _read(self, indices: Array) -> tuple[Callable[[Array], Array], Array]:
        if self.data.lazy:  # a sample may differ at each reading, so its input and its label must come from one
            x, y = self.data.batch(indices)
            return x.__getitem__, y
        return lambda rows: self.data.batch(indices[rows])[0], self.data.labels[indices]


def _read_mirrored(read: Callable[[Array], Array], chosen: Array, rows: Array) -> Array:
    return mirrored(read(rows), chosen[rows])


@dataclass
class LoaderBatches(Batches):
    """The batches that a loop over the loader gives, one to a block."""

    loader: Any
    _seen: int = 0

    @property
    def samples(self) -> int:
        return self._seen

    def __len__(self) -> int:
        return self._steps

    @cached_property
    def _steps(self) -> int:
        try:
            return len(self.loader)
        except TypeError:  # a stream of samples has no length
            return sum(1 for _ in self.loader)

    def blocks(self, key: Key, first_step: int) -> Iterator[Block]:
        self._seen = 0
        for step, (x, y) in enumerate(self._batches(key)):
            self._seen += len(x)
            if step >= first_step:
                yield self._block(x.__getitem__, y, [0, len(y)], (*key, step))
        if not self._seen:
            raise ValueError("the loader gave no batch in this epoch; it must start anew each time it is looped over")

    def _batches(self, key: Key) -> Iterator[tuple[Array, Array]]:
        """While the loader runs, autocnn's generator follows `key`, whatever dropout has drawn in between."""
        bits, loader_state = generator().bit_generator, np.random.default_rng(key).bit_generator.state
        batches = pairs(self.loader)
        while True:
            model_state, bits.state = bits.state, loader_state
            try:
                batch = next(batches, None)
            finally:
                loader_state, bits.state = bits.state, model_state
            if batch is None:
                return
            yield batch
