"""Skip the Python of a module that is made of built-in layers alone.

What such a module runs follows from its attributes, its mode and its inputs' shapes. While all of those stay the same,
the walk can jump to the point that the module led to before. The path is the same one, so no result changes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from .. import nn
from ..autograd import NOTHING, Node, Op, Tensor, state, wrap
from ..nn.mode import has_private_modes
from .backlog import Backlog, Pending
from .paths import Key, Point

MOST_SHORTCUTS = 8  # of one kind, from one point
_IMMUTABLE = int, float, str, type(None), np.dtype, np.number, np.bool, frozenset
_array, _requires_grad, _training = attrgetter("_array"), attrgetter("_requires_grad"), attrgetter("training")
_forward = attrgetter("__class__.forward")

_CONSTRUCTION = {"__init__", "__module__", "__doc__", "__firstlineno__", "__static_attributes__"}


@lru_cache(256)
def built_in_forward(kind: Any) -> Any:
    """The `forward` of a built-in layer, or of a subclass that only has its own constructor. Else None."""
    while kind not in nn._FORWARDS:
        if len(kind.__bases__) != 1 or not _CONSTRUCTION.issuperset(vars(kind)):
            return None
        kind = kind.__base__
    return nn._FORWARDS[kind]


class Snapshot:
    """All that can be reached from a module's attributes."""

    def __init__(self, module: nn.Module) -> None:
        self.modules: list[nn.Module] = []
        self.tensors: dict[Tensor, None] = {}
        self._containers: list[Collection[Any]] = []  # those that can change
        self.is_complete = self._add(module)  # False if it holds a hook, a user's module or another unknown thing
        self._containers.append([object()])  # marks the end, so that `holds` also notices another length
        self._forwards = list(map(_forward, self.modules))
        self._contents = list(chain.from_iterable(self._containers))
        self._modes = list(map(_training, self.modules))
        self._modes_were_private = has_private_modes()

    def _add(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            self.tensors[value] = None
            return value._node is None
        kind: Any = type(value)
        if issubclass(kind, nn.Module) and kind.forward is built_in_forward(kind):
            self.modules.append(value)
            attributes = vars(value)
            self._containers.append(attributes.values())
            # A module replaces its `_roles` and never changes them, so their contents need no watching.
            return all(self._add(item) for name, item in attributes.items() if name != "_roles")
        if not isinstance(value, tuple | list | dict):
            return isinstance(value, _IMMUTABLE)
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, tuple):
            self._containers.append(items)
        return all(map(self._add, items))

    def holds(self) -> bool:
        """Whether all of it is still the same."""
        if not all(map(is_, chain.from_iterable(self._containers), self._contents)):
            return False
        if list(map(_forward, self.modules)) != self._forwards:
            return False
        if self._modes_were_private or has_private_modes():  # the attributes do not show a thread's own modes
            return self._modes == list(map(_training, self.modules))
        return True


class _Link(NamedTuple):
    """How to make one of the module's nodes."""

    point: Point
    needs: list[bool]
    scope: Any


class Log:
    """Notes what a module does, and turns that into a shortcut if nothing unusual happens."""

    def __init__(self, backlog: Backlog, module: nn.Module, args: Sequence[Tensor]) -> None:
        self.backlog, self.module, self.args = backlog, module, args
        self.start, self.snapshot = backlog.point, Snapshot(module)
        self.arrays_before = {t: t._array for t in (*args, *self.snapshot.tensors)}
        self.owners = {id(array): t for t, array in self.arrays_before.items()}
        self.surprises = backlog.surprises
        self.has_twins = len(self.owners) < len(args) + len(self.snapshot.tensors)
        self.entries: dict[int, tuple[Any, Any]] = {}  # each array from before the module with its key, by number
        self.draws: list[tuple[Op, Any]] = []
        self.links: list[_Link] = []
        self.last_node: Node | None = None
        self.kinds: dict[int, tuple[Any, Any]] = {}  # the shape and dtype of each result that is read, by number

    @property
    def is_spoilt(self) -> bool:
        """Whether the module may do something else next time, although its attributes stay the same."""
        return not self.snapshot.is_complete or self.backlog.surprises != self.surprises

    def note(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self.is_spoilt:
            return
        if op.is_random:
            self.draws.append((op, outputs[0]._array))
            return
        point = self.backlog.point
        for t, number, entry in zip(inputs, point.operands, point.key):
            if number < self.start.result_count:
                self.entries.setdefault(number, (t._array, entry))
            self.kinds[number] = t.shape, t.dtype
        if node := outputs[0]._node:
            self.links.append(_Link(point, node.needs, node.scope))
            self.last_node = node

    def finish(self, output: Any) -> None:
        shortcuts = self.start.module_shortcuts
        if len(shortcuts) >= MOST_SHORTCUTS:  # as when the step makes a new module in every call
            shortcuts.clear()
        if self.is_spoilt or not self._is_simple(output):
            shortcuts[self.module] = None
        elif not self.has_twins:  # two tensors with one array cannot be told apart, so wait for a later call
            earlier = shortcuts.get(self.module) or []
            shortcuts[self.module] = [Shortcut(self, output), *earlier[: MOST_SHORTCUTS - 1]]

    def _is_new(self, array: Any) -> bool:
        return self.backlog.owns(array) and array.number >= self.start.result_count

    def _is_simple(self, output: Any) -> bool:
        """Whether the module only makes one new Tensor, and gives results of its ops to its own buffers."""
        if not (isinstance(output, Tensor) and self._is_new(output._array) and output._node is self.last_node):
            return False
        if output in self.arrays_before or (output._view and len(output._view.family) > 1):
            return False
        used = {id(array) for array, _ in self.entries.values()}
        if not all(id(array) in used for array in (*map(_array, self.args), *(array for _, array in self.draws))):
            return False
        changed = [t for t, array in self.arrays_before.items() if t._array is not array]
        return all(t in self.snapshot.tensors and t._node is None and self._is_new(t._array) for t in changed)


class Shortcut(Op):
    """A jump over all the ops of a module. It is also the op of the one node that then stands for them."""

    saves = NOTHING

    def __init__(self, log: Log, output: Tensor) -> None:
        self.snapshot, self.end, self.links, self.kinds = log.snapshot, log.backlog.point, log.links, log.kinds
        self.output = _described(output._array)
        self.changes = [(t, _described(t._array)) for t, array in log.arrays_before.items() if t._array is not array]
        self.key: Key = [entry for _, entry in log.entries.values()]
        self.draws = [(~log.backlog.number(array), op) for op, array in log.draws]
        drawn = {id(array) for _, array in log.draws}
        # What the module reads, in order: its arguments, its own tensors, random numbers and constants.
        self.reads: list[Any] = []
        for array, _ in log.entries.values():
            if id(array) in drawn:  # only the shape and dtype matter here, so this takes no memory
                array = np.broadcast_to(np.zeros((), array.dtype), array.shape)
            self.reads.append(log.owners.get(id(array), wrap(array)))
        numbers = dict(zip(self.reads, log.entries))
        self.flags = state.grad_enabled, list(map(_requires_grad, self.reads))
        self.weights = [t for t in self.reads if t._requires_grad and t in self.snapshot.tensors]
        self.source_numbers = [numbers[t] for t in (*log.args, *self.weights)]
        self.places = [_position(self.reads, t) for t in log.args]
        for place in self.places:
            self.reads[place] = None

    def take(self, backlog: Backlog, args: Sequence[Tensor]) -> Tensor | None:
        """The module's output, or None if the shortcut does not apply."""
        if len(args) != len(self.places) or not self.snapshot.holds():
            return None
        reads = self.reads.copy()
        for place, t in zip(self.places, args):
            reads[place] = t
        if (state.grad_enabled, list(map(_requires_grad, reads))) != self.flags:
            return None
        input_count = len(backlog.inputs)
        if backlog.describe(reads) != self.key:
            backlog.drop_inputs_after(input_count)
            return None
        for position, op in self.draws:
            backlog.replace_input(position, op()._array)
        backlog.point = self.end
        output = wrap(Pending(backlog, *self.output))
        backlog.made.append(ref(output))
        if self.links:
            node = Node(self, tuple(args), (output,))
            node.sources += self.weights
            node.leaf_values += map(_array, self.weights)
            node.needs += [True] * len(self.weights)
            output._node, output._requires_grad = node, True
            backlog.nodes[self.end] = ref(node)
            backlog.skipped.append(ref(node))
        for t, result in self.changes:
            backlog.changed.add(ref(t))
            t._array = Pending(backlog, *result)  # type: ignore[assignment]
        return output

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Tensor) -> Sequence[Tensor | None]:
        raise RuntimeError("while a compiled step runs, only its own thread can call backward on its results")

    def unfold(self, last: Node, backlog: Backlog) -> None:
        """Make the nodes that the module would have made. The node that stood for them becomes the last one."""

        def holding(array: Any) -> Tensor:
            t = wrap(array)
            backlog.made.append(ref(t))
            return t

        def constant(number: int) -> Tensor:
            return holding(backlog.inputs[~number] if number < 0 else Pending(backlog, number, *self.kinds[number]))

        tensors: dict[int, Tensor] = {}
        leaves: dict[Tensor, Tensor] = {}  # a leaf may have changed since, so a stand-in has its old values
        for number, source, array in zip(self.source_numbers, last.sources, last.leaf_values):
            t = tensors[number] = constant(number) if array is None else holding(array)
            t._node, t._requires_grad = source if array is None else None, True
            if array is not None:
                leaves[t] = source
        serial, hooks, retained = last.serial, last._hooks, last.retained
        del backlog.nodes[self.end]
        for position, (point, needs, scope) in enumerate(self.links, 1 - len(self.links)):
            inputs = [tensors[number] if needed else constant(number) for number, needed in zip(point.operands, needs)]
            outputs = tuple(holding(Pending(backlog, *result)) for result in point.results)
            node = Node.__new__(Node) if position else last
            Node.__init__(node, point.op, tuple(inputs), outputs)
            node.sources = [leaves.get(source, source) for source in node.sources]
            node.tensors = [leaves.get(t, t) for t in node.tensors]
            node.serial, node.scope = serial + position / len(self.links), scope  # between its neighbours' serials
            outputs[0]._node, outputs[0]._requires_grad = node, True
            tensors[point.results[0][0]] = outputs[0]
            backlog.nodes[point] = ref(node)
        last._hooks, last.retained = hooks, retained


def _described(pending: Any) -> tuple[int, Any, Any]:
    return pending.number, pending.shape, pending.dtype


def _position(tensors: list[Tensor], t: Tensor) -> int:
    return next(position for position, other in enumerate(tensors) if other is t)
