"""All the gradients of a layer in one program, which reads dy once and returns to Python once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import Observer, Op, Tensor, observe, state, wrap
from ..kernels.executable import Executable


class Together(Op):
    """An op whose vjps are ops that each call one tuned kernel. Tools and second derivatives see them one by one."""

    __slots__ = ()

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Tensor) -> Sequence[Tensor | None]:
        if not (state.observers or state.grad_enabled) and type(self).__base__ is Together:
            arrays = _TOGETHER.run(self, tuple(needs), dy._array, saved[0]._array, saved[1]._array)
            if arrays:
                grads = map(wrap, arrays)
                return [next(grads) if needed else None for needed in needs]
        return Op.vjps(self, needs, dy, *saved)


class _Planning(Observer):
    """Runs ops on a planner's buffers, for which Tensors of the same shapes stand in."""

    def __init__(self, kernels: Any) -> None:
        self.kernels = kernels
        self.buffers: dict[int, Any] = {}

    def stand_in(self, buffer: Any) -> Any:
        array = np.broadcast_to(np.zeros((), buffer.dtype), buffer.shape)
        self.buffers[id(array)] = buffer
        return array

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        return self.stand_in(op.forward(self.kernels, *[self.buffers[id(t._array)] for t in inputs]))


def _plan_vjps(kernels: Any, op: Op, needs: Sequence[bool], *buffers: Any) -> tuple[Any, ...]:
    with observe(_Planning(kernels)) as planning:
        grads = Op.vjps(op, needs, *[wrap(planning.stand_in(buffer)) for buffer in buffers])
    return tuple(planning.buffers[id(grad._array)] for grad in grads if grad is not None)


_TOGETHER = Executable(_plan_vjps, lambda *_: (), settings=2)  # it gives () where tuned kernels would not be used
