"""The sequences of ops that a step has run, as a tree: calls share a path for as long as they run the same ops.

Along a path, the arrays from outside are numbered -1, -2, ... and the results of ops 0, 1, ... in order of appearance.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..kernels.types import Array
from ..tracing import Instruction, Trace
from .replay import Replay

MOST_PROGRAMS = 32
MOST_MISSES = 256  # after this many runs without a program, the tree is probably out of date

Key = list[Any]  # for each input of an op: its number or, at its first appearance, its shape and dtype


@dataclass(eq=False, slots=True)
class Ending:
    """A place where the waiting ops were run, for the sake of some of their results."""

    novelty: str  # what was new about the first call that came here
    visits: int = 0
    replay: Replay | None = None


@dataclass(eq=False, slots=True)
class Point:
    """The place on a path just after one op. The root comes before any op."""

    before: Point | None = None
    op: Any = None
    key: Key = field(default_factory=list)
    operands: tuple[int, ...] = ()  # the numbers of the op's inputs
    results: Sequence[tuple[int, Any, Any]] = ()  # the number, shape and dtype of each output
    gives_tuple: bool = False
    op_count: int = 0  # from the root to here
    result_count: int = 0
    weights: Sequence[int] = ()  # those of the operands that were parameters
    branches: list[Point] = field(default_factory=list)
    endings: dict[frozenset[int], Ending] = field(default_factory=dict)  # by the results that were wanted
    module_shortcuts: dict[Any, Any] = field(default_factory=dict)
    backward_shortcuts: list[Any] = field(default_factory=list)

    def extended(self, op: Any, key: Key, operands: tuple[int, ...], result: Any) -> Point:
        """A new branch, for an op that has given this array or tuple of arrays."""
        arrays = result if type(result) is tuple else (result,)
        results = [(number, x.shape, x.dtype) for number, x in enumerate(arrays, self.result_count)]
        counts = self.op_count + 1, self.result_count + len(arrays)
        point = Point(self, op, key, operands, results, type(result) is tuple, *counts)
        self.branches.append(point)
        return point

    def path(self) -> list[Point]:
        """The points from the first op up to here."""
        points, point = [], self
        while point.before:
            points.append(point)
            point = point.before
        return points[::-1]

    def trace(self, inputs: Sequence[Array], wanted: Iterable[int]) -> Trace:
        """The path up to here, as a function from arrays like `inputs` to the `wanted` results."""
        trace = Trace()
        values = {~position: trace.value(x.shape, x.dtype) for position, x in enumerate(inputs)}
        trace.inputs = list(values.values())
        for point in self.path():
            for number, shape, dtype in point.results:
                values[number] = trace.value(shape, dtype)
            outputs = tuple(values[number] for number, _, _ in point.results)
            trace.instructions.append(Instruction(point.op, tuple(values[n] for n in point.operands), outputs))
        trace.outputs = [values[number] for number in wanted]
        return trace


class Paths:
    """The tree, kept within bounds."""

    def __init__(self) -> None:
        self.root, self.programs, self._misses = Point(), 0, 0

    def note_miss(self) -> None:
        self._misses += 1
        if self._misses > MOST_MISSES:
            self.root, self.programs, self._misses = Point(), 0, 0
