"""Data parallelism for a hand-written training loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor
from ..autograd.random import generator
from ..nn import Module
from .criterion import Criterion
from .gradient import Gradient
from .world import World, mpi_world


class DataParallel:
    """Trains `model` on all ranks of an MPI job: `backward(x, y)` takes the place of the forward and backward passes.

    Making one gives every rank the weights and the random state of rank 0, so the ranks also shuffle alike.
    """

    def __init__(self, model: Module, loss: Any = "cross_entropy") -> None:
        self._world = mpi_world()
        self.rank, self.size = self._world.rank, self._world.size
        self._gradient = Gradient(model, _AsWritten(loss, np.zeros(1)), self._world)
        synchronise(self._world, [*model.parameters(), *model.buffers()])

    def backward(self, x: Any, y: Any) -> Tensor:
        """Set every `.grad` to that of the loss on this batch, and return the loss.

        Every rank passes the same whole batch, and computes its own share of it.
        """
        x, y = as_tensor(x), as_tensor(y)
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} samples but y has {len(y)}")
        self._world.part_streams()
        loss, _ = self._gradient.at_once(x[self._world.rows(len(x))], y)
        self._world.join_streams()
        return loss


class _AsWritten(Criterion):
    """Passes the labels to the loss unchanged, as the loop did."""

    def _targets(self, output: Tensor, y: Tensor) -> Tensor:
        return y


def synchronise(world: World, tensors: Sequence[Tensor]) -> None:
    """Give every rank the values and the random state that rank 0 has."""
    layouts = world.gather([(t.shape, t.dtype) for t in tensors])
    if other := next((rank for rank, layout in enumerate(layouts) if layout != layouts[0]), None):
        raise ValueError(f"rank {other} has another model than rank 0: their weights differ in number, shape or dtype")
    arrays, generator().bit_generator.state = world.broadcast(
        ([t._array for t in tensors], generator().bit_generator.state)
    )
    for t, array in zip(tensors, arrays) if world.rank else ():
        t.assign(array)
