"""Run the engine's backward pass on a copy of a graph, and write down what it does."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd import Node, Observer, Tensor, backpropagate, no_grad, observe, reverse_order
from ..autograd.random import generator
from ..kernels import host
from ..kernels.types import Array
from ..nn import Module
from .names import Names, printable, role
from .record import Record, Step, Use, Value

_FORGOTTEN = "a later backward has released this graph's values; run the forward pass again"
_UNREPEATABLE = "backward has freed this graph, and an op gives another result when run again; look before backward"


def replay(t: Tensor, model: Module | None = None) -> Record:
    """The graph behind `t`, with all the values and gradients that can still be had."""
    if not isinstance(t, Tensor):
        raise TypeError(f"expected a Tensor, such as a loss, not {type(t).__name__}")
    if not t.requires_grad:
        raise ValueError(
            "this tensor has no graph: it was made under no_grad, detached, returned by a compiled step, "
            "or computed from no tensor with requires_grad=True"
        )
    result = t.numpy()
    record = _structure(t, model)
    if not all(step.node.leaf_values for step in record.steps):
        record.gap = _FORGOTTEN
        return record
    with undisturbed(), no_grad():
        copies = _forward(record)
        freed = any(step.node.extras is None for step in record.steps)
        if freed and not np.allclose(record.root.array, result, 1e-4, 1e-6, equal_nan=True):  # type: ignore[arg-type]
            record = _structure(t, model)
            record.gap = _UNREPEATABLE
        elif result.size != 1:
            record.gap = f"gradients need a scalar loss, not shape {t.shape}; sum it, or apply a loss function"
        else:
            _backward(record, copies)
    return record


def replay_in_full(loss: Tensor, model: Module | None = None) -> Record:
    """As `replay`, for a caller that cannot do without gradients."""
    record = replay(loss, model)
    if record.gap:
        raise ValueError(record.gap)
    return record


@contextmanager
def undisturbed() -> Iterator[None]:
    """Run users' code unseen by other tools, without warnings, and put back any random numbers that it draws."""
    bits = generator().bit_generator
    before = bits.state, np.random.get_state(), random.getstate()
    try:
        with observe(None), np.errstate(all="ignore"):
            yield
    finally:
        bits.state = before[0]
        np.random.set_state(before[1])
        random.setstate(before[2])


def _structure(t: Tensor, model: Module | None) -> Record:
    order = reverse_order([t._node])
    names = Names(model, order)
    steps, values, leaves = [], {}, []
    for number, node in enumerate(order, 1):
        value = values[id(node)] = Value(node, "", node.shape, True)
        value.step = Step(number, node, value, names.of_scope(node.scope))
        value.name = printable(value.step.op)
        steps.append(value.step)
    for step in reversed(steps):
        node = step.node
        for position, (source, needed) in enumerate(zip(node.sources, node.needs)):
            if source is None:  # a constant that an old graph has let go of
                continue
            if id(source) not in values:
                name = names.of_tensor(source) or role(node, position, step is steps[-1])
                values[id(source)] = Value(source, name, source.shape, needed, bool(names.of_tensor(source)))
                leaves.append(values[id(source)])
            value = values[id(source)]
            value.needs_grad |= needed
            step.uses.append(Use(value, step, position))
        for saved in node.inputs:  # only here can the name of a tensor inside the graph be found
            if saved.name and id(saved._node) in values:
                values[id(saved._node)].name = printable(str(saved.name))
                values[id(saved._node)].is_named = True
    for step in steps:
        for use in step.uses:
            use.value.uses.append(use)
    if not steps:
        leaves.append(Value(t, "leaf", t.shape, True))
    root = steps[0].result if steps else leaves[0]
    root.name, root.array = names.of_tensor(t) or root.name, t._array
    root.is_named = bool(names.of_tensor(t))
    return Record(root, steps, leaves)


def _forward(record: Record) -> dict[Node, Step]:
    """Fill in the values, and make a node for each step that is whole even if backward has freed the original."""
    kept: dict[Node, Array] = {t._node: t._array for step in record.steps for t in step.node.inputs if t._node}
    if record.root.step:
        kept[record.root.source] = record.root.array  # type: ignore[assignment]
    tensors: dict[Value, Tensor] = {}
    copies = {}
    for step in reversed(record.steps):
        node, inputs = step.node, []
        for use, array in zip(step.uses, node.leaf_values):
            inputs.append(tensors[use.value] if array is None else Tensor(array))
            use.array = use.value.array = inputs[-1]._array
        output, extras = kept.get(node, node.output), node.extras
        if output is None or extras is None:
            results = node.op.forward(host, *[t._array for t in inputs])
            output, *further = results if type(results) is tuple else (results,)
            extras = tuple(map(Tensor, further)) if extras is None else extras
        y = tensors[step.result] = Tensor(output)
        copy = Node(node.op, tuple(inputs), (y, *extras))
        copy.sources = [t._node or source for t, source in zip(inputs, node.sources)]
        copy.needs, copy._hooks = node.needs, node._hooks
        copy.leaf_values = [None] * len(inputs)  # the copy has its own values, so the leaves may have changed
        y._node, y._requires_grad = copy, True
        step.result.array, step.extras = y._array, tuple(t._array for t in extras)
        copies[copy] = step
    return copies


class _Scribe(Observer):
    def __init__(self, steps: dict[Node, Step]) -> None:
        self._steps = steps

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        if step := self._steps.get(node):  # a user's op may run a backward pass of its own
            step.result.grad = dy._array
            for use, dx in zip(step.uses, grads):
                use.grad = None if dx is None else dx._array


def _backward(record: Record, copies: dict[Node, Step]) -> None:
    start: Any = next(reversed(copies), record.root.source)
    with observe(_Scribe(copies)):
        totals = backpropagate({start: Tensor(np.ones_like(record.root.array))}, None, True, False)
    for leaf in record.leaves:
        if leaf.needs_grad and leaf.source in totals:
            leaf.grad = totals[leaf.source]._array
    for value in *record.leaves, *(step.result for step in record.steps):
        senders = [use for use in value.uses if use.grad is not None]
        for received, use in enumerate(senders, 1):
            use.received, use.expected = received, len(senders)
