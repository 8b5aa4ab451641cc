"""An op from two plain NumPy functions."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..autograd import BOTH, NOTHING, Op, Tensor, state
from ..kernels.types import Array, Kernels
from .base import Constant, built_in


class GradientShapeError(ValueError):
    """A backward function gave `gradient`, whose shape is not that of its argument."""

    gradient: Array


@dataclass(frozen=True, slots=True, eq=False)
class Custom(Op):
    """The gradients are what the user's backward function returns."""

    title: str
    function: Callable[..., Any]
    backward: Callable[..., Any]
    cache: bool
    arguments: dict[int | str, Any]  # by position or keyword, with None in the place of each array
    places: tuple[int | str, ...]  # where the arrays go
    saves = BOTH  # the viewer could not compute a random output again

    @property
    def name(self) -> str:
        return self.title

    def call(self, function: Callable[..., Any], arrays: Sequence[Array], *first: Array) -> Any:
        """Call one of the user's functions with the op's arguments, and arrays that it may write to."""
        given = self.arguments | {place: array.copy() for place, array in zip(self.places, arrays)}
        positional = [value for place, value in given.items() if isinstance(place, int)]
        return function(*first, *positional, **{k: value for k, value in given.items() if isinstance(k, str)})

    def forward(self, kernels: Kernels, *arrays: Array) -> Any:
        result = self.call(self.function, arrays)
        if self.cache and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError(f"with cache=True, the forward of {self.name} must return (out, cache)")
        if not self.cache and isinstance(result, tuple):
            raise TypeError(f"the forward of {self.name} returned a tuple; for (out, cache), pass cache=True")
        y = _numbers(result[0] if self.cache else result, f"the forward of {self.name}")
        floats = [array.dtype for array in arrays if array.dtype.kind == "f"]
        y = y.astype(max(floats) if floats else y.dtype)  # a copy: the function may reuse its buffer
        if not self.cache:
            return y
        box = np.empty((), object)
        box[()] = result[1]
        return y, box

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Tensor) -> Sequence[Tensor | None]:
        grads = CustomGrad(self, tuple(needs))(dy, *saved)
        if state.grad_enabled:
            grads = [Opaque(self.name)(dx, dy, *saved[: len(needs)]) for dx in grads]
        remaining = iter(grads)
        return [next(remaining) if needed else None for needed in needs]


@dataclass(frozen=True, slots=True, eq=False)
class CustomGrad(Constant):
    """The user's backward function, giving one array for each input that needs a gradient."""

    op: Custom
    needs: tuple[bool, ...]

    @property
    def name(self) -> str:
        return f"{self.op.name} backward"

    def forward(self, kernels: Kernels, dy: Array, *saved: Array) -> tuple[Array, ...]:
        op, arrays = self.op, saved[: len(self.needs)]
        if op.cache:  # copied, so that a second backward pass finds it as the first did
            result = op.backward(dy.copy(), deepcopy(saved[-1][()]))
        else:
            result = op.call(op.backward, arrays, dy.copy())
        grads = self._by_input(list(result) if isinstance(result, tuple | list) else [result], arrays)
        if result is None:
            raise ValueError(f"the backward of {op.name} returned nothing")
        if any(needed and position not in grads for position, needed in enumerate(self.needs)):
            raise ValueError(
                f"the backward of {op.name} returned {len(grads)} gradient(s) for {len(arrays)} array argument(s); "
                "return one for each, or pass a constant such as a target as ac.tensor(values)"
            )
        return tuple(self._checked(grads[i], x, i) for i, x in enumerate(arrays) if self.needs[i])

    def _by_input(self, grads: list[Any], arrays: Sequence[Array]) -> dict[int, Any]:
        """Courses leave out the gradients of labels, and PyTorch's habit is a None for every other argument."""
        if len(grads) < len(arrays):
            return dict(zip((i for i, x in enumerate(arrays) if x.dtype.kind == "f"), grads))
        if len(grads) == len(self.op.arguments):
            grads = [dx for place, dx in zip(self.op.arguments, grads) if place in self.op.places]
        if len(grads) > len(arrays):
            raise ValueError(
                f"the backward of {self.op.name} returned {len(grads)} gradients for {len(arrays)} array argument(s)"
            )
        return dict(enumerate(grads))

    def _checked(self, gradient: Any, x: Array, position: int) -> Array:
        dx = np.zeros_like(x) if gradient is None else _numbers(gradient, f"the backward of {self.op.name}")
        if dx.shape != x.shape:
            error = GradientShapeError(
                f"the backward of {self.op.name} gave a gradient of shape {dx.shape} "
                f"for input {position} of shape {x.shape}"
            )
            error.gradient = dx
            raise error
        return dx.astype(x.dtype)


@built_in
class Opaque(Op):
    """A gradient that NumPy computed from the other inputs. Differentiating it is an error, not a zero."""

    owner: str
    saves = NOTHING

    def forward(self, kernels: Kernels, dx: Array, *sources: Array) -> Array:
        return dx.view()

    def vjp(self, wanted: int, dy: Tensor) -> Tensor:
        raise NotImplementedError(
            f"{self.owner} has no second derivative, since its backward is plain NumPy; "
            "subclass ac.Op and write its vjp with Tensors"
        )


def _numbers(value: Any, source: str) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{source} must return real numbers, not {type(value).__name__} of dtype {array.dtype}")
    return array


def custom_op(
    forward: Callable[..., Any], backward: Callable[..., Any], name: str | None = None, cache: bool = False
) -> Callable[..., Tensor]:
    """A differentiable function of Tensors from `forward(*args)` and `backward(grad, *args)` on NumPy arrays.

    `backward` returns one gradient per array argument: a tuple, or a bare array for one. Other arguments pass
    through. With `cache=True`, `forward` returns `(out, cache)` and `backward` takes `(grad, cache)`.
    Both get arrays that they may write to.
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("custom_op needs two functions, a forward and a backward")
    title = name or str(getattr(forward, "__name__", "<lambda>")).replace("<lambda>", "custom_op")

    def apply(*args: Any, **kwargs: Any) -> Tensor:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        inputs = {place: value for place, value in given.items() if isinstance(value, Tensor | np.ndarray)}
        op = Custom(title, forward, backward, cache, given | dict.fromkeys(inputs), tuple(inputs))
        result = op(*inputs.values())
        return result[0] if cache else result

    apply.__name__ = apply.__qualname__ = title
    apply.__doc__ = forward.__doc__
    return apply
