"""Choose the boxes of a drawing: an op or a leaf each while they are few, else a module or a run of ops each."""

from dataclasses import dataclass, field
from itertools import groupby
from math import ceil
from operator import index

from ..nn import Parameter
from .record import ModuleCall, Record, Step, Value

MAX_NODES, NODE_LIMIT = 60, 1000
_TANGLED = 1000  # with edges longer than this, a drawing is slow to lay out and hard to read
_TOO_COARSE = 8  # fewer boxes than this say too little about a large graph


@dataclass(eq=False)
class Box:
    """Steps that follow one another, in forward order, and the leaves that are drawn with them."""

    steps: list[Step]
    within: ModuleCall | None
    module: ModuleCall | None = None  # the module that the box stands for
    leaves: list[Value] = field(default_factory=list)

    @property
    def values(self) -> list[Value]:
        return [*self.leaves, *(step.result for step in self.steps)]


def fold(record: Record, depth: int | None, max_nodes: int) -> list[Box]:
    """At most `max_nodes` boxes, showing modules down to `depth` or, without one, as deep as they fit."""
    if not 1 <= index(max_nodes) <= NODE_LIMIT:
        raise ValueError(f"max_nodes must be between 1 and {NODE_LIMIT}, not {max_nodes}")
    boxes = _boxes(record, depth, max_nodes)
    while _edge_length(boxes) > _TANGLED + 2 * len(boxes):
        boxes = _boxes(record, depth, len(boxes) * 2 // 3)
    return boxes


def _edge_length(boxes: list[Box]) -> int:
    """How many rows of the drawing its edges pass in all, which is what the time of a layout grows with."""
    owners = {value: box for box in boxes for value in box.values}
    rows, edges = dict.fromkeys(boxes, 0), []
    for box in reversed(boxes):
        for used in {owners[use.value] for step in box.steps for use in step.uses} - {box}:
            rows[used] = max(rows[used], rows[box] + 1)
            edges.append((box, used))
    return sum(rows[used] - rows[user] for user, used in edges)


def _boxes(record: Record, depth: int | None, max_nodes: int) -> list[Box]:
    steps = record.steps[::-1]
    drawn = [leaf for leaf in record.leaves if not is_literal(leaf)]
    if depth is None and len(steps) + len(drawn) <= max_nodes:
        ops = [Box([step], step.within, None, [u.value for u in step.uses if is_literal(u.value)]) for step in steps]
        return [Box([], _home(leaf), leaves=[leaf]) for leaf in drawn] + ops
    level = deepest_level(steps, depth)
    boxes = by_module(steps, level)
    while len(boxes) > max_nodes and level > 1:
        level -= 1
        coarser = by_module(steps, level)
        if len(coarser) < min(_TOO_COARSE, max_nodes):
            break
        boxes = coarser
    if len(boxes) > max_nodes:
        boxes = _in_runs(boxes, max(1, max_nodes // 2))
    owners = {step: box for box in boxes for step in box.steps}
    for leaf in record.leaves:
        if not leaf.uses or (leaf is (record.input or record.leaves[0]) and len(boxes) < max_nodes):
            boxes.insert(0, Box([], None, leaves=[leaf]))
        else:
            owners[leaf.uses[-1].step].leaves.append(leaf)
    return boxes


def deepest_level(steps: list[Step], depth: int | None) -> int:
    """How many levels of modules to show: all that there are, or at most `depth`."""
    if depth is not None and index(depth) < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")
    deepest = max((len(step.within.lineage) for step in steps if step.within), default=1)
    return deepest if depth is None else min(depth, deepest)


def is_literal(leaf: Value) -> bool:
    """A nameless number, such as the 2 of `x * 2`, which is written in its op's box."""
    return not leaf.needs_grad and not leaf.shape and not leaf.source.name and len(leaf.uses) == 1


def _home(leaf: Value) -> ModuleCall | None:
    """A leaf is drawn beside its first user, unless it is that module's input."""
    inside = leaf.uses and (leaf.uses[-1].position or isinstance(leaf.source, Parameter))
    return leaf.uses[-1].step.within if inside else None


def by_module(steps: list[Step], depth: int) -> list[Box]:
    """A box for each module at `depth` and each shallower one with none inside it; other ops stand alone."""
    parents = {call.parent for step in steps if step.within for call in step.within.lineage}

    def unit(step: Step) -> ModuleCall | Step:
        if step.within and len(step.within.lineage) >= depth:
            return step.within.lineage[depth - 1]
        return step.within if step.within and step.within not in parents else step

    return [
        Box(list(run), key.parent, key) if isinstance(key, ModuleCall) else Box([key], key.within)
        for key, run in groupby(steps, unit)
    ]


def _in_runs(boxes: list[Box], count: int) -> list[Box]:
    length = ceil(len(boxes) / count)
    runs = (boxes[start : start + length] for start in range(0, len(boxes), length))
    return [Box([step for box in run for step in box.steps], None) for run in runs]
