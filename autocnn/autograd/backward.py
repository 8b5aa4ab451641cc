"""Backpropagation: visit the graph in reverse, handing each node the sum of the gradients sent to it."""

import weakref
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .mode import set_grad_enabled, state
from .observers import announce_change
from .op import Node
from .tensor import Tensor, as_tensor, wrap

Gradients = dict[Any, Tensor]  # by node, or by tensor for a leaf


def reverse_order(roots: Iterable[Any]) -> list[Node]:
    """The nodes behind `roots`, each before those that it read.

    A node is made after its inputs, so newest first is a reverse topological order.
    """
    nodes = [root for root in dict.fromkeys(roots) if type(root) is Node]
    found = set(nodes)
    for node in nodes:  # the list grows as it is read
        for source in node.sources:
            if type(source) is Node and source not in found:
                found.add(source)
                nodes.append(source)
    return sorted(nodes, key=attrgetter("serial"), reverse=True)


def backpropagate(pending: Gradients, wanted: set[Any] | None, retain_graph: bool, create_graph: bool) -> Gradients:
    """Carry the `pending` gradients back to the `wanted` nodes and leaves, or to every leaf."""
    observers = state.observers
    for observer in observers:
        if (answer := observer.backpropagate(pending, wanted, retain_graph, create_graph)) is not None:
            return answer
    order = reverse_order(pending)
    useful = None if wanted is None else _leading_to(wanted, order)
    results: Gradients = {}
    with set_grad_enabled(create_graph):
        for node in order:
            dy = pending.pop(node, None)  # complete: every user of this node came earlier in the order
            if dy is None:
                continue
            if node._hooks:
                dy = _run_hooks(node, dy)
            if node.retained if wanted is None else node in wanted:
                results[node] = dy
            needs = node.needs if useful is None else [n and s in useful for n, s in zip(node.needs, node.sources)]
            if True not in needs:
                continue
            grads = input_gradients(node, needs, dy)
            for observer in observers:
                observer.reversed(node, dy, grads)
            for source, dx in zip(node.sources, grads):
                if dx is not None:
                    pending[source] = pending[source] + dx if source in pending else dx
            if not retain_graph:
                node.free()
        for leaf, dy in pending.items():
            results[leaf] = _run_hooks(leaf, dy) if leaf._hooks else dy
    if not retain_graph:
        _forget_previous_graph(order)
    # One Tensor may be the gradient of several inputs, as in a + b. Each of them gets a Tensor of its own.
    results = {source: dx if create_graph and dx._requires_grad else wrap(dx._array) for source, dx in results.items()}
    announce_change(list(results.values()))
    return results


def input_gradients(node: Node, needs: Sequence[bool], dy: Tensor) -> list[Tensor | None]:
    """One step back: the node's vjp for each input that needs it, in that input's shape and dtype."""
    outer, state.reversing = state.reversing, node
    try:
        grads = list(node.op.vjps(needs, dy, *node.saved()))
    finally:
        state.reversing = outer
    if len(grads) != len(needs):
        raise ValueError(f"{node.op.name} gave {len(grads)} gradients for {len(needs)} inputs")
    for position, dx in enumerate(grads):
        if dx is None or not needs[position]:
            grads[position] = None
            continue
        like = node.leaf_values[position]
        like = node.sources[position] if like is None else like
        if type(dx) is not Tensor or dx._array.shape != like.shape or dx._array.dtype is not like.dtype:
            grads[position] = as_tensor(_unbroadcast(as_tensor(dx), like.shape, node, position), like.dtype)
    return grads


def _unbroadcast(dx: Tensor, shape: tuple[int, ...], node: Node, position: int) -> Tensor:
    """An input that was broadcast was used many times, so its gradient is the sum over those uses."""
    added = dx.ndim - len(shape)
    if added < 0 or any(size not in (1, got) for size, got in zip(shape, dx.shape[added:])):
        raise ValueError(f"{node.op.name} gave a gradient of shape {dx.shape} for input {position} of shape {shape}")
    stretched = tuple(added + axis for axis, size in enumerate(shape) if size != dx.shape[added + axis])
    dx = dx.sum(axis=(*range(added), *stretched)) if added or stretched else dx
    return dx.reshape(shape) if stretched else dx


def _leading_to(wanted: set[Any], order: list[Node]) -> set[Any]:
    useful = set(wanted)
    for node in reversed(order):
        if not useful.isdisjoint(node.sources):
            useful.add(node)
    return useful


def _run_hooks(owner: Any, dy: Tensor) -> Tensor:
    for hook in tuple(owner._hooks):
        own = dy if dy._node else dy._without_graph()  # the same Tensor may be on its way to other inputs too
        result = hook(own)
        dy = own if result is None else as_tensor(result, owner.dtype)
        if dy.shape != owner.shape:
            raise ValueError(f"a hook turned a gradient of shape {owner.shape} into one of shape {dy.shape}")
    return dy


def _seed(output: Tensor, dy: Any) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"only a Tensor can be differentiated, not a {type(output).__name__}")
    if not output._requires_grad:
        raise RuntimeError(
            "this tensor does not require a gradient: it was made under no_grad, "
            "or from no tensor with requires_grad=True"
        )
    if dy is None:
        if output._array.size != 1:
            raise RuntimeError(f"backward needs a scalar, not shape {output.shape}; sum it, or pass its gradient")
        return wrap(np.array(1, output._array.dtype, ndmin=output._array.ndim))
    dy = as_tensor(dy, output.dtype)
    if dy.shape != output.shape:
        raise ValueError(f"a gradient of shape {dy.shape} does not fit an output of shape {output.shape}")
    return dy


def backward(
    output: Tensor,
    grad: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    gradient: Any = None,
    inputs: Any = None,
) -> None:
    """Add the gradient of `output` to the `.grad` of every leaf behind it, or only to that of the `inputs`.

    `gradient` is PyTorch's name for `grad`.
    """
    seed = _seed(output, gradient if grad is None else grad)
    retain_graph = retain_graph or create_graph
    wanted = None
    if inputs is not None:
        wanted = set()
        for t in [inputs] if isinstance(inputs, Tensor) else inputs:
            t.retain_grad()
            wanted.add(t._node or t)
    results = backpropagate({output._node or output: seed}, wanted, retain_graph, create_graph)
    announce_change([source for source in results if type(source) is not Node])
    for source, dx in results.items():
        owner = source.retained() if type(source) is Node else source  # type: ignore[misc]
        if owner is None or not owner._requires_grad or (wanted is not None and source not in wanted):
            continue
        if owner._grad is not None:
            with set_grad_enabled(create_graph):
                dx = owner._grad + dx
        owner._grad = dx._without_graph() if dx._requires_grad and dx._node is None else dx


def _forget_previous_graph(latest: list[Node]) -> None:
    """The latest graph keeps its data and weights so that it can still be drawn; a list of old losses must not."""
    for reference in state.last_graph:
        node = reference()
        if node and node.extras is None:
            node.forget()
    state.last_graph = list(map(weakref.ref, latest))


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    create_graph: bool = False,
    retain_graph: bool | None = None,
    allow_unused: bool = False,
    only_inputs: bool = True,
) -> tuple[Any, ...]:
    """The gradients of `outputs` for `inputs`, leaving every `.grad` alone. The graph stays usable by default.

    An input that the outputs do not depend on is an error, or gives None with `allow_unused`.
    `only_inputs` has no effect, as in PyTorch.
    """
    if isinstance(outputs, Tensor):
        listed = isinstance(grad_outputs, list | tuple) and len(grad_outputs) == 1
        listed = listed and np.ndim(grad_outputs[0]) == outputs.ndim
        outputs, grad_outputs = [outputs], grad_outputs if listed else [grad_outputs]
    elif isinstance(grad_outputs, Tensor | np.ndarray):
        grad_outputs = [grad_outputs]
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    for position, t in enumerate(inputs):
        if not (isinstance(t, Tensor) and t._requires_grad):
            raise RuntimeError(f"input {position} is not a tensor that requires a gradient")
    seeds: Gradients = {}
    for output, dy in zip(outputs, grad_outputs or [None] * len(outputs), strict=True):
        source, seed = output._node or output, _seed(output, dy)
        seeds[source] = seeds[source] + seed if source in seeds else seed
    sources = [t._node or t for t in inputs]
    results = backpropagate(seeds, set(sources), retain_graph is not False, create_graph)
    grads = [results.get(source) for source in sources]
    for position, dx in enumerate(grads):
        if dx is None and not allow_unused:
            raise RuntimeError(f"the outputs do not depend on input {position}; pass allow_unused=True to get None")
    return tuple(grads)
