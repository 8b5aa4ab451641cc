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
MOST_EXACT_PROGRAMS = 16
MOST_WAITING_OPS = 10_000
MOST_WAITING_BYTES = 64 * 2**20  # of the data that waiting ops keep alive, not counting the largest array
MOST_MISSES = 256  # after this many runs without a program, the tree is thrown away and built again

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
    data_bytes: int = 0  # of the arrays from outside up to here, other than parameters
    largest_bytes: int = 0  # of the largest of those
    is_full: bool = False  # the waiting ops must run before another joins them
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
        point.data_bytes, point.largest_bytes = self.data_bytes, self.largest_bytes
        self.branches.append(point)
        return point

    def count_data(self, sizes: list[int]) -> None:
        """Add the arrays that this op is the first to read. A step that loops over batches must not keep them all."""
        self.data_bytes += sum(sizes)
        self.largest_bytes = max([self.largest_bytes, *sizes])
        self.is_full = self.op_count >= MOST_WAITING_OPS or self.data_bytes - self.largest_bytes > MOST_WAITING_BYTES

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

    def __init__(self, exact_start: bool) -> None:
        self.exact_start = exact_start  # whether a path gets its program at once
        self.root, self.programs, self._misses = Point(), 0, 0
        self.varying: set[str] = set()  # the names of the ops whose settings change from call to call

    def note_program(self) -> None:
        self.programs += 1
        if self.programs >= MOST_EXACT_PROGRAMS:  # the step may never repeat, and then each call would wait for one
            self.exact_start = False

    def note_miss(self) -> None:
        self._misses += 1
        if self._misses > MOST_MISSES:
            self.root, self.programs, self._misses = Point(), 0, 0
