"""Ops that wait, and the tensors and nodes that wait for their results.

Only ops that depend on their inputs alone may wait, and arrays never change. So a result can be computed at any
later time, and it is always the one that the op would have given at once.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any
from weakref import ref

import numpy as np

from ..autograd import Node, Tensor, state, wrap
from ..kernels.types import Array, Shape, Shaped
from .paths import Key, Point
from .replay import evaluate


class Pending(Shaped):
    """Stands in a Tensor for an array that may not exist yet. Asking for its values computes them."""

    __slots__ = ("array", "backlog", "dtype", "number", "shape")

    def __init__(self, backlog: Backlog, number: int, shape: Shape, dtype: np.dtype) -> None:
        self.backlog, self.number = backlog, number
        self.shape, self.dtype = shape, dtype
        self.array: Array | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        for observer in state.observers:
            observer.read(wrap(self))
        if self.array is None:  # another thread is asking, and the step has not got that far
            self.backlog.compute_plainly([self])
        return np.array(self.array, dtype, copy=copy)

    def astype(self, dtype: Any) -> Array:
        return np.asarray(self).astype(dtype)

    @property
    def strides(self) -> Shape:
        return np.asarray(self).strides


class Backlog:
    """A walk along one path, from the root to the place where values are needed."""

    def __init__(self, root: Point) -> None:
        self.point = root
        self.inputs: list[Any] = []  # the arrays from outside
        self.positions: dict[int, int] = {}  # the number of each, by its id
        # These references are weak, since a result that nobody holds any more need not be stored.
        self.made: list[ref[Tensor]] = []  # the outputs of ops
        self.changed: set[ref[Tensor]] = set()  # other tensors that may hold a result
        self.nodes: dict[Point, ref[Node]] = {}
        self.skipped: list[ref[Node]] = []  # nodes that each stand for all the ops of a module
        self.has_values = False  # a new path is being recorded, so each op runs at once to show its shapes
        self.surprises = 0  # how often Python has seen values; a shortcut may skip no such moment
        self.novelty = ""  # where and how this walk left the known paths

    def describe(self, tensors: Sequence[Tensor]) -> Key:
        """The key of an op's inputs. Arrays that are new here become inputs of the backlog."""
        key: Key = []
        positions, inputs = self.positions, self.inputs
        for t in tensors:
            array: Any = t._array
            if type(array) is Pending and array.backlog is self:
                key.append(array.number)
            elif (identity := id(array)) in positions:
                key.append(positions[identity])
            else:
                positions[identity] = ~len(inputs)
                inputs.append(array)
                key.append((array.shape, array.dtype))
        return key

    def add_input(self, array: Array) -> None:
        self.positions[id(array)] = ~len(self.inputs)
        self.inputs.append(array)

    def replace_input(self, position: int, array: Array) -> None:
        self.positions[id(array)] = self.positions.pop(id(self.inputs[position]))
        self.inputs[position] = array

    def drop_inputs_after(self, count: int) -> None:
        while len(self.inputs) > count:
            del self.positions[id(self.inputs.pop())]

    def owns(self, array: Any) -> bool:
        return type(array) is Pending and array.backlog is self

    def number(self, array: Any) -> int:
        return array.number if self.owns(array) else self.positions[id(array)]

    def unfold_skipped(self) -> None:
        """Put the real nodes in the place of each that stands for a skipped module."""
        while self.skipped:
            node: Any = self.skipped.pop()()
            if node and node.extras is not None:
                node.op.unfold(node, self)
            elif node:  # it is freed, so only its name can still be seen
                node.op = node.op.links[-1].point.op

    def holders(self) -> tuple[list[Tensor], list[Node], list[Pending]]:
        """The live tensors and nodes that wait for results, and what they wait for: first that of each tensor."""
        self.unfold_skipped()
        nodes = []
        for reference in reversed(self.nodes.values()):
            node = reference()
            if node and node.extras is None:
                node.forget()  # or else results that only this freed node holds would be computed and stored
            elif node:
                nodes.append(node)
        tensors = []
        waiting: list[Any] = []
        for holder in (*self.made, *self.changed):
            t: Any = holder()
            if t is not None and type(array := t._array) is Pending and array.backlog is self:
                tensors.append(t)
                waiting.append(array)
        for node in nodes:
            waiting += filter(self.owns, [node.output, *node.leaf_values, *node.arrays])
        return tensors, nodes, waiting

    def compute_plainly(self, waiting: Collection[Pending]) -> None:
        """Run the ops one by one, as define-by-run code does."""
        missing = [pending for pending in waiting if pending.array is None]
        if missing:
            point = self.point  # taken before the inputs, since the step's thread may go on adding to both
            inputs = [np.asarray(x) for x in self.inputs.copy()]
            trace = point.trace(inputs, [pending.number for pending in missing])
            for pending, array in zip(missing, evaluate(trace, inputs)):
                pending.array = array

    def deliver(self, tensors: list[Tensor], nodes: list[Node], waiting: list[Pending]) -> None:
        """Give the holders their arrays, which have now been computed."""
        for t, pending in zip(tensors, waiting):
            t._array = pending.array  # type: ignore[assignment]
        for node in nodes:
            node.output = self._computed(node.output)
            node.leaf_values = [self._computed(array) for array in node.leaf_values]
            node.arrays = [self._computed(array) for array in node.arrays]

    def _computed(self, array: Any) -> Any:
        return array.array if self.owns(array) else array
