"""A closure seen as a function of one long vector of weights, which is what a line search needs."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from ..autograd import Observer, Tensor, enable_grad, observe, wrap
from ..autograd.random import rewinder
from ..kernels.types import Array
from ..nn.module import clear_gradients


class Point(NamedTuple):
    weights: Array
    loss: float
    gradient: Array
    grads: list[Tensor | None]  # as the closure left them, without weight decay


class _Changes(Observer):
    """Notes what each changed tensor held at first."""

    def __init__(self) -> None:
        self._before: dict[ref[Tensor], Array] = {}  # weakly, since a view that is kept alive cannot change in place

    def changing(self, tensors: Sequence[Tensor]) -> None:
        for t in tensors:
            self._before.setdefault(ref(t), t._array)

    def statistics(self) -> dict[Tensor, Array]:
        """The former values of the changed tensors that are not trained."""
        alive = {t: array for reference, array in self._before.items() if (t := reference()) is not None}
        return {t: array for t, array in alive.items() if t._array is not array and not t.requires_grad}


class Objective:
    """Calls the closure once as an ordinary training pass, and then repeats that very pass at other weights.

    Every repeat starts from the same random state and running statistics, so it draws the same dropout masks,
    and `settle` leaves both as the first pass left them.
    """

    def __init__(self, parameters: list[Tensor], closure: Callable[[], Any], weight_decay: float) -> None:
        self._parameters, self._closure, self._weight_decay = parameters, closure, weight_decay
        self._ends = list(accumulate(p.size for p in parameters))
        self._dtype = np.result_type(np.float32, *{p.dtype for p in parameters})
        self.calls = 0
        self._rewind_to_start = rewinder()
        with observe(_Changes()) as changes:
            self.first_result, self.start = self._call()
        self._rewind_to_end = rewinder()
        self._before = changes.statistics()
        self._after = {t: t._array for t in self._before}

    def at(self, weights: Array) -> Point:
        self._restore(weights, self._before, self._rewind_to_start)
        return self._call()[1]

    def settle(self, point: Point) -> None:
        """Leave the model at `point`, with that point's gradients."""
        self._restore(point.weights, self._after, self._rewind_to_end)
        for p, grad in zip(self._parameters, point.grads):
            p.grad = grad

    def _restore(self, weights: Array, statistics: dict[Tensor, Array], rewind: Callable[[], None]) -> None:
        for p, end in zip(self._parameters, self._ends):
            p.assign(weights[end - p.size : end].reshape(p.shape))
        for t, array in statistics.items():
            t.assign(wrap(array))
        rewind()

    def _call(self) -> tuple[Any, Point]:
        clear_gradients(self._parameters, set_to_none=True)
        with enable_grad():
            result = self._closure()
        self.calls += 1
        grads = [p.grad for p in self._parameters]
        if result is None or all(grad is None for grad in grads):
            raise RuntimeError("the closure must compute the loss, call loss.backward() and return the loss")
        loss = float(result.item() if isinstance(result, Tensor) else result)
        weights = self._join([p._read() for p in self._parameters])
        gradient = self._join([np.zeros(p.size) if g is None else g._read() for p, g in zip(self._parameters, grads)])
        if self._weight_decay:
            loss += self._weight_decay / 2 * dot(weights, weights)
            gradient += self._weight_decay * weights
        return result, Point(weights, loss, gradient, grads)

    def _join(self, arrays: list[Array]) -> Array:
        return np.concatenate(arrays, axis=None, dtype=self._dtype)


def dot(a: Array, b: Array) -> float:
    """Summed in float64, where the squares of float32 gradients neither overflow nor vanish."""
    return float(np.einsum("i,i", a, b, dtype=np.float64))
