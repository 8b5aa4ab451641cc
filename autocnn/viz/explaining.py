"""One entry of a gradient, written as the sum that it is."""

from collections.abc import Callable, Iterator
from math import prod
from operator import index as as_integer
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Tensor
from ..kernels.geometry import Window
from ..kernels.types import Array, Shape
from ..ops.conv import Conv2d, ConvTranspose2d
from ..ops.elementwise import Add, Multiply
from ..ops.indexing import IndexAdd
from ..ops.matmul import Linear, MatMul
from ..ops.norm import BatchNorm, Normalize, Standardize
from ..ops.shape import Cast, Reshape
from .moves import GATHERS, destinations, origins
from .names import layer
from .record import Use, Value
from .replay import replay_in_full, undisturbed

_MOVES = *GATHERS, IndexAdd, Cast
_SPATIAL_AXES = {0: (), 1: ("position",), 2: ("row", "column"), 3: ("slice", "row", "column")}


class _Block(NamedTuple):
    """The terms from one use of the entry. `axes` names the axes of both factors."""

    origin: str
    axes: tuple[str, ...]
    deltas: Array
    inputs: Array


class Explanation:
    """A gradient's entry as `terms = deltas * inputs`, largest first, which add up to `total`."""

    def __init__(self, entry: str, blocks: list[_Block]) -> None:
        self._entry, self._blocks = entry, blocks
        self._starts = np.cumsum([0, *(block.deltas.size for block in blocks)])
        deltas = np.concatenate([np.zeros(0), *(block.deltas.ravel() for block in blocks)])
        inputs = np.concatenate([np.zeros(0), *(block.inputs.ravel() for block in blocks)])
        with np.errstate(all="ignore"):
            terms = deltas * inputs + 0.0  # Adding 0 turns -0 into 0.
            self.total = float(terms.sum())
        self._order = np.argsort(np.where(np.isnan(terms), -np.inf, -np.abs(terms)), kind="stable")
        self.terms, self.deltas, self.inputs = terms[self._order], deltas[self._order], inputs[self._order]

    def place(self, rank: int) -> str:
        """Where `terms[rank]` comes from: the op, the sample and the position."""
        flat = self._order[rank]
        number = int(np.searchsorted(self._starts, flat, "right")) - 1
        block = self._blocks[number]
        position = np.unravel_index(flat - self._starts[number], block.deltas.shape)
        return ", ".join([block.origin, *(f"{axis} {i}" for axis, i in zip(block.axes, position))])

    def table(self, rows: int = 10) -> str:
        """The largest `rows` terms, what the others come to, and the total. It is ASCII, for any terminal."""
        count, zeros = len(self.terms), int((self.terms == 0).sum())
        noun = "term" if count == 1 else "terms"
        lines = [
            f"dE/d{self._entry} = sum of delta * x = {self.total:.6g}   ({count:,} {noun}, {zeros:,} zero)",
            f"{'delta':>12}   {'x':>11}   {'delta * x':>12}   from",
        ]
        for rank, (delta, x, term) in enumerate(zip(self.deltas[:rows], self.inputs, self.terms)):
            lines.append(f"{delta:>12.5g} * {x:>11.5g} = {term:>+12.5g}   {self.place(rank)}")
        if count > rows:
            lines.append(f"{f'the other {count - rows:,}':>26} = {self.terms[rows:].sum():>+12.5g}")
        return "\n".join([*lines, f"{'total':>26} = {self.total:>+12.5g}"])

    def __repr__(self) -> str:
        return self.table()


def explain(loss: Tensor, parameter: Tensor, index: Any = ()) -> Explanation:
    """Write the gradient of `loss` for `parameter[index]` as its sum of δ·x terms, over every use of the parameter.

    A bias is a weight on an input of 1. A use that is no weighted sum, such as a penalty, gives one term.
    """
    if not isinstance(parameter, Tensor):
        raise TypeError(f"expected a parameter, such as layer.weight, not {type(parameter).__name__}")
    index = _entry_of(parameter.shape, index)
    record = replay_in_full(loss)
    values = (*record.leaves, *(step.result for step in record.steps))
    value = next((v for v in values if v.source is (parameter._node or parameter) and v.needs_grad), None)
    if value is None:
        reason = "the loss does not depend on it" if parameter.requires_grad else "it does not require one"
        raise ValueError(f"{parameter.describe()} has no gradient to explain: {reason}")
    with undisturbed():
        return Explanation(value.name + (str(list(index)) if index else ""), list(_blocks(value, index)))


def _entry_of(shape: Shape, index: Any) -> Shape:
    try:
        entry = tuple(map(as_integer, index if np.iterable(index) else (index,)))
    except TypeError:
        raise TypeError(f"the index must be integers that pick one entry, not {index!r}") from None
    if len(entry) != len(shape) or not all(-size <= i < size for i, size in zip(entry, shape)):
        raise IndexError(f"the index {entry} does not pick one entry of a tensor of shape {shape}")
    return tuple(i % size for i, size in zip(entry, shape))


def _blocks(start: Value, entry: Shape) -> Iterator[_Block]:
    """Follow the entry through ops that only move or scale it, to each op that weighs something with it."""
    pending = [(start, entry, 1.0)]
    while pending:
        value, entry, scale = pending.pop()
        uses = [use for use in value.uses if use.grad is not None]
        if value.grad is not None and (value.source._hooks or not uses):
            change = value.grad[entry] - sum(use.grad[entry] for use in uses)
            if change:
                yield _Block("a hook" if uses else "the loss itself", (), np.array(change), np.array(scale))
        for use in uses:
            step, op = use.step, use.step.node.op
            if isinstance(op, _MOVES):
                pending += [(step.result, moved, scale) for moved in _moved(use, entry)]
            elif isinstance(op, Multiply) and _becomes_a_weight(step.result):
                factors = np.broadcast_to(_arrays(use)[2 - use.position], step.node.shape)
                pending += [(step.result, place, scale * float(factors[place])) for place in _moved(use, entry)]
            else:
                axes, deltas, inputs = _FACTORS.get(type(op), _as_sent)(use, entry) or _as_sent(use, entry)
                origin = f"step {step.number} {step.op}{step.module and f' in {layer(step.module)}'}"
                yield _Block(origin, axes, *np.broadcast_arrays(deltas, np.multiply(inputs, scale, dtype=float)))


def _moved(use: Use, entry: Shape) -> list[Shape]:
    """The entries of the op's result that this entry of its input becomes."""
    step, shape = use.step, use.value.shape
    if isinstance(step.node.op, IndexAdd):
        return [np.unravel_index(destinations(step)[entry] - 1, step.result.shape)]
    marked = np.zeros(shape, bool)
    marked[entry] = True
    if isinstance(step.node.op, GATHERS):
        earlier = sum(prod(other.value.shape) for other in step.uses[: use.position])
        marked = origins(step) == earlier + marked.argmax() + 1
    return [tuple(place) for place in np.argwhere(np.broadcast_to(marked, step.result.shape)).tolist()]


def _becomes_a_weight(value: Value) -> bool:
    """Whether a product is on its way to being a layer's weight, as a masked kernel is, and not an activation."""
    while len(value.uses) == 1 and isinstance(value.uses[0].step.node.op, (Multiply, *_MOVES)):
        value = value.uses[0].step.result
    layers = Conv2d, ConvTranspose2d, Linear
    return bool(value.uses) and all(use.position and isinstance(use.step.node.op, layers) for use in value.uses)


def _as_sent(use: Use, entry: Shape) -> Any:
    return (), use.grad[entry], 1


def _under_tap(maps: Array, window: Window, row: int, column: int) -> Array:
    """What one cell of the window sees at each of its positions, in maps of shape (N, H, W)."""
    padded = np.zeros((len(maps), *window.padded), maps.dtype)
    padded[window.interior] = maps
    return next(padded[visited] for i, j, visited in window.taps() if (i, j) == (row, column))


def _over_maps(use: Use, deltas: Array, inputs: Any) -> Any:
    """The factors of an op on maps, with the axes that the user's own maps have."""
    shape = _users_shape(use.step.result, deltas.shape)
    axes = _SPATIAL_AXES.get(len(shape) - 1, ("position",) * (len(shape) - 1))
    return ("sample", *axes), deltas.reshape(shape), np.broadcast_to(inputs, deltas.shape).reshape(shape)


def _convolution(use: Use, entry: Shape) -> Any:
    op: Any = use.step.node.op
    dy, x, w = _arrays(use)
    if use.position == 0:
        return None
    deltas, inputs = dy[:, entry[0]], np.ones(())
    if use.position == 1:
        first, second, row, column = entry
        channel = first // (len(w) // op.groups) * w.shape[1] + second
        if isinstance(op, ConvTranspose2d):
            deltas, inputs = _under_tap(dy[:, channel], op.window, row, column), x[:, first]
        else:
            inputs = _under_tap(x[:, channel], op.window, row, column)
    return _over_maps(use, deltas, inputs)


def _users_shape(result: Value, shape: Shape) -> Shape:
    """A layer over one or three axes runs as one over two, and a reshape then gives its result the user's axes."""
    if len(result.uses) != 1 or not isinstance(result.uses[0].step.node.op, Reshape):
        return shape
    after = result.uses[0].step.result.shape
    if 1 in shape[1:] and after[:2] == result.shape[:2]:
        return shape[0], *after[2:]
    return (*after[:2], *shape[1:]) if len(after) > 4 and prod(after[:2]) == shape[0] else shape


def _dense(use: Use, entry: Shape) -> Any:
    dy, x, _ = _arrays(use)
    return (("sample",), dy[:, entry[0]], x[:, entry[1]] if use.position == 1 else 1) if use.position else None


def _normalisation(use: Use, entry: Shape) -> Any:
    """The weight multiplies the normalised input, so that is its x."""
    step: Any = use.step
    if use.position != 1:
        return _over_maps(use, step.dy[:, entry[0]], 1) if use.position else None
    mean, variance = (statistic[entry] for statistic in step.call.results[1:] or step.inputs[3:])
    normalised = (step.inputs[0][:, entry[0]] - mean) / np.sqrt(variance + step.node.op.eps)
    return _over_maps(use, step.dy[:, entry[0]], normalised)


def _standardisation(use: Use, entry: Shape) -> Any:
    op: Any = use.step.node.op
    x = use.step.call.arrays[0]
    if use.position != 1:
        return _broadcast_terms(use, entry, 1) if use.position else None
    deviation = np.sqrt(x.var(op.axes, keepdims=True) + op.eps)
    return _broadcast_terms(use, entry, (x - x.mean(op.axes, keepdims=True)) / deviation)


def _product(use: Use, entry: Shape) -> Any:
    op: Any = use.step.node.op
    dy, a, b = _arrays(use)
    a, b = a.mT if op.transpose_a else a, b.mT if op.transpose_b else b
    i, j = entry[-2:][:: -1 if (op.transpose_a, op.transpose_b)[use.position] else 1]
    deltas, inputs = (dy[..., j], a[..., i]) if use.position else (dy[..., i, :], b[..., j, :])
    stack = _broadcast_from(entry[:-2], np.shape(use.array)[:-2], dy.ndim - 2)
    axes = ("stack",) * (dy.ndim - 2) + ("row" if use.position else "column",)
    return axes, deltas[stack], np.broadcast_to(inputs, deltas.shape)[stack]


def _entrywise(use: Use, entry: Shape) -> Any:
    other = use.step.call.arrays[1 - use.position] if isinstance(use.step.node.op, Multiply) else 1
    return _broadcast_terms(use, entry, other)


def _broadcast_terms(use: Use, entry: Shape, inputs: Any) -> Any:
    """The factors at each entry of the result that this entry of an input was broadcast to."""
    dy = use.step.dy
    reached = _broadcast_from(entry, use.array.shape, dy.ndim)
    names = {2: ("sample", "unit"), 3: ("sample", "channel", "position"), 4: ("sample", "channel", "row", "column")}
    numbered = tuple(f"axis {axis} at" for axis in range(dy.ndim))
    axes = tuple(name for name, key in zip(names.get(dy.ndim, numbered), reached) if isinstance(key, slice))
    return axes, dy[reached], np.broadcast_to(inputs, dy.shape)[reached]


def _broadcast_from(entry: Shape, shape: Shape, ndim: int) -> tuple[Any, ...]:
    """The part of an array of `ndim` axes that one entry of `shape` is broadcast over."""
    return (slice(None),) * (ndim - len(shape)) + tuple(i if n > 1 else slice(None) for i, n in zip(entry, shape))


def _arrays(use: Use) -> list[Any]:
    return [use.step.dy, *use.step.call.arrays[:2]]


_FACTORS: dict[type, Callable[[Use, Shape], Any]] = {
    Conv2d: _convolution,
    ConvTranspose2d: _convolution,
    Linear: _dense,
    BatchNorm: _normalisation,
    Normalize: _normalisation,
    Standardize: _standardisation,
    MatMul: _product,
    Add: _entrywise,
    Multiply: _entrywise,
}
