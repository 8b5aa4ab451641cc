"""Communication between ranks as ops, so that gradients can pass through it.

They are not declared `built_in`, since each must run in its turn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ..autograd import NOTHING, Op, Tensor
from ..kernels.types import Array, Kernels
from ..ops.base import Constant
from .world import World


@dataclass(frozen=True, slots=True)
class AllReduce(Constant):
    """The sum over the ranks of each array, times that rank's `portion` of the labels, in one flat message.

    The inputs are the labels, `summed` arrays, and pairs (old, new) of statistics, which move by their mean change.
    """

    world: World
    portion: Callable[[Array], float]
    summed: int

    def forward(self, kernels: Kernels, labels: Array, *arrays: Array) -> tuple[Array, ...]:
        olds, news = arrays[self.summed :: 2], arrays[self.summed + 1 :: 2]
        parts = [*arrays[: self.summed], *map(np.subtract, news, olds)]
        ends = list(accumulate(part.size for part in parts))
        flat = np.empty(ends[-1], np.result_type(*{part.dtype for part in parts}))
        # Each part is laid out as the weights are in memory, so neither packing nor the update transposes anything.
        results = [_laid_out_like(part, flat[end - part.size : end]) for part, end in zip(parts, ends)]
        share = self.world.share(len(labels))
        factors = [self.portion(labels)] * self.summed + [(share.stop - share.start) / len(labels)] * len(olds)
        for result, part, factor in zip(results, parts, factors):
            if factor == 0:
                result.fill(0)  # a mean over no samples is NaN
            else:
                np.multiply(part, factor, out=result)
        self.world.sum(flat)
        for result, old in zip(results[self.summed :], olds):
            result += old
        return tuple(result.astype(part.dtype, copy=False) for result, part in zip(results, parts))


def _laid_out_like(array: Array, flat: Array) -> Array:
    if array.ndim < 2:
        return flat.reshape(array.shape)
    first, second, *rest = array.shape
    return flat.reshape(*rest, second, first).transpose(-1, -2, *range(len(rest)))


@dataclass(frozen=True, slots=True)
class AllGather(Op):
    """Joins the ranks' rows of a batch of `count`. Every rank goes on with the whole, so dx = size * dy[own rows]."""

    world: World
    count: int
    saves = NOTHING

    def forward(self, kernels: Kernels, rows: Array) -> Array:
        share = self.world.share(self.count)
        return np.concatenate(self.world.gather(rows[: share.stop - share.start]))

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        share = self.world.share(self.count)
        return dy[self.world.rows(self.count)] * (self.world.size if share.stop > share.start else 0)
