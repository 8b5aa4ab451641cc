"""Skip the Python of a backward pass whose graph is the same as in an earlier call.

A built-in op's vjp follows from the op and the shapes. The path fixes those, so only the graph's wiring is compared.
"""

from operator import attrgetter
from typing import Any, NamedTuple
from weakref import ref

from ..autograd import Node, Tensor, backpropagate, wrap
from .backlog import Backlog, Pending
from .paths import Point
from .skip_modules import MOST_SHORTCUTS

_facts = attrgetter("op", "needs", "_hooks", "retained")


class _Shortcut(NamedTuple):
    wiring: Any
    end: Point
    constants: list[Any]  # the arrays that the vjps made themselves
    uses: list[int]  # the places, among the sources of all the nodes, of the leaves that are reached
    grads: list[tuple[int, tuple[int, Any, Any]]]  # for each such leaf its place, and the result that is its gradient
    freed: list[int]  # the positions of the nodes that are reached


def gradients(backlog: Backlog, pending: dict[Any, Tensor]) -> dict[Any, Tensor]:
    """What `backpropagate` gives for every leaf, with the graph freed."""
    points, nodes, sources, leaf_values = [], [], [], []
    for point, reference in backlog.nodes.items():
        node = reference()
        if node and node.extras is not None:
            points.append(point)
            nodes.append(node)
            sources += node.sources
            leaf_values += node.leaf_values
    # The wiring says which node or leaf feeds which input. A node that was made off this path counts as a leaf here.
    places = dict(zip(sources, range(len(sources))))
    places.update(zip(nodes, points))  # type: ignore[arg-type]
    input_count, start = len(backlog.inputs), backlog.point
    seeds = backlog.describe(list(pending.values()))
    wiring = points, seeds, list(map(places.get, (*pending, *sources))), list(map(_facts, nodes))

    for shortcut in () if backlog.has_values else start.backward_shortcuts:
        if shortcut.wiring == wiring and _are_plain_leaves(shortcut.uses, sources, leaf_values):
            return _take(shortcut, backlog, nodes, sources)

    backlog.drop_inputs_after(input_count)
    reached = _reached(pending, nodes)
    uses = [place for place, node in enumerate(n for n in nodes for _ in n.sources) if node in reached]
    needs = [needed for node in nodes for needed in node.needs]
    uses = [place for place in uses if needs[place] and sources[place] not in reached]
    is_simple = reached.issuperset(pending) and _are_plain_leaves(uses, sources, leaf_values)
    is_simple = is_simple and not any(node._hooks or node.retained for node in nodes)
    seed_arrays, surprises = [t._array for t in pending.values()], backlog.surprises
    backlog.unfold_skipped()
    results = backpropagate(pending, None, False, False)
    grads: list[Any] = [dx._array for dx in results.values()]
    new_inputs = backlog.inputs[input_count:]
    seeds_come_first = list(map(id, new_inputs[: len(seeds)])) == list(map(id, seed_arrays))
    if is_simple and seeds_come_first and backlog.surprises == surprises and all(map(backlog.owns, grads)):
        found = [(places[leaf], (dx.number, dx.shape, dx.dtype)) for leaf, dx in zip(results, grads)]
        freed = [position for position, node in enumerate(nodes) if node in reached]
        shortcut = _Shortcut(wiring, backlog.point, new_inputs[len(seeds) :], uses, found, freed)
        start.backward_shortcuts[:] = [shortcut, *start.backward_shortcuts[: MOST_SHORTCUTS - 1]]
    return results


def _reached(roots: dict[Any, Tensor], nodes: list[Node]) -> set[Any]:
    reached, wanted = set(), set(roots)
    for node in sorted(nodes, key=attrgetter("serial"), reverse=True):
        if node in wanted:
            reached.add(node)
            wanted.update(node.sources)
    return reached


def _are_plain_leaves(places: list[int], sources: list[Any], leaf_values: list[Any]) -> bool:
    """Whether these sources are tensors that have no hook, and still hold the values that the graph saw."""
    for place in places:
        leaf = sources[place]
        if type(leaf) is Node or leaf._hooks or leaf._array is not leaf_values[place]:
            return False
    return True


def _take(shortcut: _Shortcut, backlog: Backlog, nodes: list[Node], sources: list[Any]) -> dict[Any, Tensor]:
    backlog.point = shortcut.end
    for array in shortcut.constants:
        backlog.add_input(array)
    for position in shortcut.freed:
        nodes[position].free()
    results = {}
    for place, (number, shape, dtype) in shortcut.grads:
        results[sources[place]] = wrap(Pending(backlog, number, shape, dtype))
    backlog.changed.update(map(ref, results.values()))
    return results
