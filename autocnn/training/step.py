"""One update as a function of a batch."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor
from ..compiler import compile
from ..nn import Module
from ..nn.normalisation import BatchNorm, refresh_statistics
from ..nn.utils import clip_grad_norm_
from ..optim import Optimizer
from .gradient import Gradient

Update = Callable[[Any, Tensor], tuple[Tensor, Tensor]]  # (inputs, labels) to (loss, outputs)


def make_step(
    gradient: Gradient, optimizer: Optimizer, chunk_size: int | None, clip: float | None, compiled: bool
) -> Update:
    """The step. Its inputs are a Tensor or, for a batch that is taken in chunks, a function that reads them."""

    def backward(x: Any, y: Tensor) -> tuple[Tensor, Tensor]:
        return gradient.at_once(x, y) if isinstance(x, Tensor) else gradient.in_chunks(x, y, chunk_size or len(y))

    def step(x: Any, y: Tensor) -> tuple[Tensor, Tensor]:
        result = backward(x, y)
        if clip is not None:
            clip_grad_norm_(gradient.parameters, clip)
        optimizer.step()
        return result

    def search(x: Any, y: Tensor) -> tuple[Tensor, Tensor]:
        first: list[tuple[Tensor, Tensor]] = []

        def closure() -> Tensor:
            result = backward(x, y)
            first[:] = first or [result]
            return result[0]

        optimizer.step(closure)
        refresh_statistics(gradient.model, closure)
        return first[0]

    if getattr(optimizer, "needs_closure", False):
        return search
    return compile(step, exact_start=True) if compiled else step


def uses_batch_statistics(model: Module) -> bool:
    return any(isinstance(m, BatchNorm) and (m.training or m.running_mean is None) for m in model.modules())
