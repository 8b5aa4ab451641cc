"""Put a graph through the shared recorder: its ops once more, and then the engine's backward pass on that copy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd import Node, Observer, Tensor, backpropagate, no_grad, observe, reverse_order, wrap
from ..kernels import host
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..tracing import Recorder
from .names import name_everything
from .record import Record

_FORGOTTEN = "a later backward has released this graph's values, or a compiled step has; run the forward pass again"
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
    result = t._read()  # first, since a compiled step makes the real nodes only now
    nodes, recorder, root = reverse_order([t._node]), Recorder(with_locations=False), t._node or t
    gap = None
    totals: dict[Any, Tensor] = {}
    with undisturbed(), no_grad():
        copies, lost = _run_again(nodes, recorder, root, result)
        freed = any(node.extras is None for node in nodes)
        if not all(node.leaf_values for node in nodes):
            gap, lost = _FORGOTTEN, set(copies)
        elif freed and (lost or not np.allclose(copies[root]._array, result, 1e-4, 1e-6, equal_nan=True)):
            gap, lost = _UNREPEATABLE, set(nodes)
        elif t.size != 1:
            gap = f"gradients need a scalar loss, not shape {t.shape}; sum it, or apply a loss function"
        else:
            with observe(_OnlyGradients(recorder)):
                seed = {copies[root]._node or copies[root]: wrap(np.ones_like(result))}
                totals = backpropagate(seed, None, retain_graph=True, create_graph=False)
    grads = {source: totals[copy]._array for source, copy in copies.items() if copy in totals}
    copied_nodes: list[Any] = [copies[node]._node for node in nodes]
    record = Record(t, [(node, recorder.by_node[copy]) for node, copy in zip(nodes, copied_nodes)], grads, lost, gap)
    name_everything(record, t, model)
    return record


def replay_in_full(loss: Tensor, model: Module | None = None) -> Record:
    """As `replay`, for a caller that cannot do without gradients."""
    record = replay(loss, model)
    if record.gap:
        raise ValueError(record.gap)
    return record


@contextmanager
def undisturbed(*models: Module) -> Iterator[None]:
    """Run users' code in eval mode, hidden from other tools and without warnings, and then undo what it changed."""
    with observe(None), borrowed(*models, undo=True), np.errstate(all="ignore"):
        yield


class _OnlyGradients(Observer):
    """Tells a recorder of each gradient. It would keep every array of the ops that compute them, so it sees none."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        self._recorder.reversed(node, dy, grads)


def _run_again(nodes: list[Node], recorder: Recorder, root: Any, result: Array) -> tuple[dict[Any, Tensor], set[Any]]:
    """A new Tensor for each node and leaf, and the nodes whose true values are lost."""
    saved = {source: array for node in nodes for source, array in zip(node.sources, node.arrays)}
    if not nodes or nodes[0].extras is not None:  # The result of a freed graph is computed again, as a check.
        saved[root] = result
    copies: dict[Any, Tensor] = {}
    lost: set[Any] = set()
    if not nodes:
        _copy_leaf(root, result, True, copies)
    for node in reversed(nodes):
        arrays = node.leaf_values or [np.zeros(())] * len(node.sources)
        inputs = tuple(
            copies[source] if type(source) is Node else _copy_leaf(source, array, needed, copies)
            for source, array, needed in zip(node.sources, arrays, node.needs)
        )
        output = saved.get(node, node.output)
        results, repeatable = _results(node, inputs, output, can_run=lost.isdisjoint(node.sources))
        if not repeatable:
            lost.add(node)
        outputs = tuple(map(wrap, results))
        copy = Node(node.op, inputs, outputs)
        copy._hooks, copy.needs = node._hooks, node.needs
        copy.leaf_values = [None] * len(inputs)  # Without these, the node does not mind a leaf that has changed since.
        outputs[0]._node, outputs[0]._requires_grad = copy, True
        recorder.applied(node.op, inputs, outputs)
        copies[node] = outputs[0]
    return copies, lost


def _copy_leaf(leaf: Tensor | None, array: Any, needed: bool, copies: dict[Any, Tensor]) -> Tensor:
    """One Tensor stands for a leaf in all its uses. Each time, it takes the values that the leaf had then."""
    if leaf not in copies:
        copies[leaf] = wrap(array)
    copy = copies[leaf]
    copy._array, copy._requires_grad, copy._hooks = array, needed, None if leaf is None else leaf._hooks
    return copy


def _results(node: Node, inputs: tuple[Tensor, ...], output: Array | None, can_run: bool) -> tuple[list[Array], bool]:
    """The op's output and further arrays, and whether they are surely those of the real forward pass."""
    extras = [t._array for t in node.extras or ()]
    if output is not None and node.extras is not None:
        return [output, *extras], True
    if not (can_run and node.leaf_values):
        return [np.broadcast_to(np.zeros((), node.dtype), node.shape), *extras], False

    def run() -> list[Array]:
        results = node.op.forward(host, *(t._array for t in inputs))
        return list(results) if type(results) is tuple else [results]

    results, repeatable = run(), not node.op.is_random
    if not node.op.is_built_in:  # A user's op may draw random numbers without declaring it.
        numeric = [(a, b) for a, b in zip(results, run()) if np.asarray(a).dtype != object]
        repeatable = repeatable and all(np.array_equal(a, b, equal_nan=True) for a, b in numeric)
    return (results if node.extras is None else [results[0], *extras]), repeatable
