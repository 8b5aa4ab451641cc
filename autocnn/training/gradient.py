"""The gradient of one batch's loss, exact however the batch is cut: into ranks' shares, or into chunks.

A built-in loss is a sum over samples divided by a known denominator, so the parts' gradients are weighted and added.
Nothing is known of a user's own loss, so it is always called on the outputs of the whole batch.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..autograd import Tensor, no_grad, reverse_order, wrap
from ..autograd.random import generator
from ..kernels.types import Array
from ..nn import Module
from ..nn.module import clear_gradients
from ..ops.norm import BatchNorm
from .collectives import AllGather, AllReduce
from .criterion import Criterion
from .world import World

CHUNKED_BATCH_NORM = (
    "batch norm in training mode needs a whole batch at once, so its gradient cannot be taken in chunks; "
    "use mini-batches, a chunk_size as large as the set, or eval() on those layers"
)


class Gradient:
    """Sets the `.grad` of the model's and any `other` parameters to that of the loss on a batch."""

    def __init__(self, model: Module, criterion: Criterion, world: World, other: Sequence[Tensor] = ()) -> None:
        self.model, self.criterion, self.world = model, criterion, world
        self.parameters = list(dict.fromkeys([*model.parameters(), *other]))
        self._statistics = [b for b in model.buffers() if b.dtype.kind == "f" and world.size > 1]

    def at_once(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's loss and this rank's outputs, from this rank's `rows` of the inputs and all the labels."""
        clear_gradients(self.parameters, set_to_none=True)
        before = self._copy_statistics()
        output = self.model(x)
        loss = self._loss(output, y)
        loss.backward()
        return self._combine(loss.detach(), y, self._portion, before), output.detach()

    def in_chunks(self, read: Callable[[slice], Tensor], y: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """As `at_once`, holding activations for `size` samples at a time. `read` gives a slice of this rank's rows."""
        clear_gradients(self.parameters, set_to_none=True)
        own, before = y._array[self.world.share(len(y))], self._copy_statistics()
        chunks = [slice(start, min(start + size, len(own))) for start in range(0, len(own), size)]
        if self.criterion.function is None:
            loss, whole = self._in_two_passes(read, chunks, y)
            return self._combine(loss, y, self._portion, before), whole
        denominator, total, outputs = self.criterion.rules.denominator(y._array), 0.0, []
        for chunk in chunks:
            output = self._forward_chunk(read(chunk))
            outputs.append(output._array)
            if portion := self.criterion.portion(own[chunk], denominator):
                part = self.criterion(output, wrap(own[chunk]))
                part.backward(np.array(portion))
                total += portion * part.item()
        loss = wrap(np.array(total, outputs[0].dtype))
        return self._combine(loss, y, _already_weighted, before), wrap(np.concatenate(outputs))

    def _in_two_passes(self, read: Callable[[slice], Tensor], chunks: list[slice], y: Tensor) -> tuple[Tensor, Tensor]:
        """Find all outputs and the loss's gradient for them, then run each chunk again to carry that to the weights."""
        random_state = generator().bit_generator.state
        with no_grad():
            outputs = wrap(np.concatenate([self.model(read(chunk))._array for chunk in chunks]))
        outputs.requires_grad = True
        generator().bit_generator.state = random_state  # the second pass must draw the same dropout masks
        loss = self._loss(outputs, y)
        loss.backward()
        for chunk in chunks if outputs.grad is not None else ():
            self._forward_chunk(read(chunk)).backward(outputs.grad[chunk])  # type: ignore[index]
        return loss.detach(), outputs.detach()

    def _forward_chunk(self, x: Tensor) -> Tensor:
        output = self.model(x)
        if any(isinstance(node.op, BatchNorm) for node in reverse_order([output._node])):
            raise ValueError(CHUNKED_BATCH_NORM)
        return output

    def _loss(self, output: Tensor, y: Tensor) -> Tensor:
        if self.world.size == 1:
            return self.criterion(output, y)
        own = y[self.world.rows(len(y))]
        if self.criterion.function:
            return self.criterion(output, own)
        gather = AllGather(self.world, len(y))
        return self.criterion(gather(output), gather(own))

    def _portion(self, y: Array) -> float:
        if self.criterion.function is None:
            return 1 / self.world.size
        return self.criterion.portion(y[self.world.share(len(y))], self.criterion.rules.denominator(y))

    def _copy_statistics(self) -> list[Tensor]:
        return [buffer._without_graph() for buffer in self._statistics]

    def _combine(self, loss: Tensor, y: Tensor, portion: Callable[[Array], float], before: list[Tensor]) -> Tensor:
        """Add up the ranks' losses and gradients, and average what the pass did to their running statistics."""
        if self.world.size == 1:
            return loss
        trained = [p for p in self.parameters if p.requires_grad]
        reached = [p.grad is not None for p in trained]  # a graph that depends on the data can differ between ranks
        grads = [wrap(np.zeros_like(p._array)) if p.grad is None else p.grad for p in trained]
        pairs = [t for pair in zip(before, self._statistics) for t in pair]
        flags = wrap(np.array(reached, loss.dtype))
        loss, flags, *results = AllReduce(self.world, portion, 2 + len(grads))(y, loss, flags, *grads, *pairs)
        for p, grad, anywhere in zip(trained, results, flags._array):
            p.grad = grad if anywhere else None
        for buffer, value in zip(self._statistics, results[len(grads) :]):
            buffer.assign(value)
        return loss


def _already_weighted(y: Array) -> float:
    return 1
