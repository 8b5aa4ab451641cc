"""The float64 check of first derivatives: every op alone, and then the function as a whole."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from math import ceil
from typing import Any, Literal

import numpy as np

from ..autograd import reverse_order
from ..kernels.types import Array
from ..ops.shape import Detach
from ..tracing import Call
from ..tracing.source import quoted, user_line
from .blame import Inquiry
from .differences import TOLERANCE, Mismatch, Slopes, jittered, length, scale_of
from .report import Checked, Failure, Report
from .subject import Run, Whole
from .tape import widened

# Every entry gets a difference of its own while there are at most this many, and this many values to compute for them.
CHEAP_ENTRIES, CHEAP_WORK = 128, 1_000_000
# Each difference runs the whole function. So where there are more tensors than this, they move in a few groups.
MOST_TENSORS_ALONE, GROUPS = 40, 8
_CUT = (
    "the gradient is cut off: values leave the graph here, as with .numpy(), .item() or ac.tensor(t), and the result "
    "depends on them. Keep them as tensors, or give that code a backward of its own with ac.custom_op or a Function."
)


class FirstOrder:
    """Making this object runs the check, and leaves the result in `report`."""

    def __init__(self, whole: Whole, rng: np.random.Generator) -> None:
        self.whole, self.rng = whole, rng
        self.run = run = whole.run([widened(leaf._array) for leaf in whole.leaves], rng)
        self.inquiry = Inquiry(whole, run, rng)
        self.report = Report()
        entries = sum(x.size for x in run.arrays)
        cheap = entries <= CHEAP_ENTRIES and entries * sum(c.output.size + 200 for c in run.tape.calls) <= CHEAP_WORK
        self.method: Literal["entries", "directions"] = "entries" if cheap else "directions"
        if failure := self.inquiry.non_finite():
            self.report.failures = [failure]
            return
        self._require_repeatable()
        guilty = self.inquiry.writers() + self.inquiry.guilty()
        if run.error and not guilty:
            raise run.error
        wrong = self._end_to_end(_leaves_behind(guilty))
        if wrong and not guilty:
            guilty = self.inquiry.guilty(as_it_ran=True)
            self.report.failures = [] if guilty else next(filter(None, (self._outside_the_ops(*w) for w in wrong)), [])
        self.report.failures += [failure for _, failure in guilty]
        self.report.ops_passed = len(run.calls) - len({call for call, _ in guilty})
        if self.report.ok and all(call.dy is None for call in run.tape.calls) and not any(map(np.any, run.grads)):
            raise ValueError("gradcheck has nothing to check: no gradient flows from the output to any input")
        self._add_notes()

    def _add_notes(self) -> None:
        notes, tape = self.report.notes, self.run.tape
        for call in self.inquiry.unclear:
            notes.append(
                f"Checked only roughly, since rounding hides its slope: {call.op.name} at {quoted(call.location)}"
            )
        for call in tape.calls:
            line = quoted(call.location) if call in tape.held and isinstance(call.op, Detach) else ""
            if "detach" in line or ".data" in line:  # library functions detach too, which is no news to their caller
                notes.append(f"Held fixed, as detach() asks, at {line}")

    def _require_repeatable(self) -> None:
        y, tape = self.whole.rerun(self.run, self.run.arrays)
        if y.shape != self.run.y.shape or length(y - self.run.y) > 1e-12 * length(y):
            pairs = zip(self.run.tape.calls, tape.calls)
            call = next((a for a, b in pairs if not np.array_equal(a.output, b.output, equal_nan=True)), None)
            where = f", first in {call.op.name} at {quoted(call.location)}" if call else ""
            raise ValueError(
                f"gradcheck needs the same result from the same inputs, and got another{where}\nDraw from np.random "
                "or from a generator that outlives the call, so that the draws can be held fixed."
            )

    def _directions(self, slopes: Slopes) -> Iterable[Array]:
        return map(slopes.unit, range(slopes.x.size)) if self.method == "entries" else [slopes.direction(self.rng)]

    def _end_to_end(self, behind_guilty_ops: set[Any]) -> list[tuple[int, Mismatch]]:
        """Fill in the report's row for each tensor, and return the mismatches that no guilty op accounts for."""
        run, rows = self.run, self.report.tensors
        rows += [Checked(name, x.shape, self.method, "unclear", None) for name, x in zip(self.whole.names, run.arrays)]
        suspects = [i for i, leaf in enumerate(self.whole.leaves) if leaf in behind_guilty_ops]
        if run.error:
            for position in suspects:
                rows[position].status = "wrong"
            return []
        others = [i for i, leaf in enumerate(self.whole.leaves) if leaf not in behind_guilty_ops]
        wrong = []
        groups = self._grouped(suspects) + self._grouped(others)
        for group in self.whole.progress.through(groups, "groups of tensors checked end to end"):
            wrong += self._check_group(group, is_suspect=group[0] in suspects)
            if wrong and len(rows) > MOST_TENSORS_ALONE:  # one is enough to find the cause
                break
        return wrong

    def _grouped(self, positions: list[int]) -> list[list[int]]:
        """Tensors with about the same effect on the result go together, so that none hides behind a larger one."""
        count = len(self.run.arrays)
        if count <= MOST_TENSORS_ALONE or self.method == "entries":
            return [[position] for position in positions]
        ordered = sorted(positions, key=lambda i: scale_of(self.run.arrays[i]) * length(self.run.grads[i]))
        size = ceil(count / GROUPS)
        return [ordered[start : start + size] for start in range(0, len(ordered), size)]

    def _check_group(self, group: list[int], is_suspect: bool) -> list[tuple[int, Mismatch]]:
        """A suspect lies behind a guilty op, so it needs no search for a wrong entry."""
        slopes, errors = self.whole.slopes(self.run, *group), []
        for v in self._directions(slopes):
            verdict = slopes.compare(v, quick=True) if len(group) == 1 else slopes.compare_gently(v)
            errors.append(verdict.error)
            if verdict.kind != "agrees":
                break
        else:
            self._record(group, "ok", max(errors))
            return []
        if is_suspect:
            self._record(group, "wrong", slopes.step(v, 1e-6).error if len(group) == 1 else verdict.error)
            return []
        # The values may sit on a kink, where differences mean nothing. A wrong gradient is also wrong close by.
        near = self.whole.slopes(self._near, *group) if self._near else slopes
        if len(group) == 1:
            verdict, mismatch = near.examine(self._directions(near))
        else:
            verdict, mismatch = near.compare(near.direction(self.rng)), None
            if verdict.kind == "differs":
                middle = len(group) // 2
                return self._check_group(group[:middle], False) or self._check_group(group[middle:], False)
        self._record(
            group, "wrong" if mismatch else "ok" if verdict.kind == "agrees" else "unclear", verdict.error, True
        )
        if mismatch is None:
            return []
        entry = slopes.unit(int(np.ravel_multi_index(mismatch.entry, v.shape))) > 0
        return [(group[0], slopes.mismatch(entry) or mismatch)]

    def _record(self, group: list[int], status: Any, error: float, moved: bool = False) -> None:
        for position in group:
            row = self.report.tensors[position]
            row.status, row.error, row.moved = status, error, moved

    @cached_property
    def _near(self) -> Run | None:
        return self._run_nearby()

    def _outside_the_ops(self, position: int, mismatch: Mismatch) -> list[Failure]:
        """Every op is right and the whole is not, so part of the computation went past the graph."""
        run, name = self.run, self.whole.names[position]
        headline = f"the gradient of {name} (shape {run.arrays[position].shape}) is wrong, though each op is right"
        failures = []
        for place in run.tape.exits:
            with suppress(Exception):
                if length(self.whole.rerun(run, run.arrays, place)[0] - run.y) > 1e-12 * length(run.y):
                    failures.append(Failure(place.inside or "numpy", position, place.location, _CUT, "cut"))
        if not failures and (hook := run.tape.changing_hook):
            failures = [Failure("hook", position, hook, "a hook changes the gradient on its way.", "hook")]
        if not failures and not self.inquiry.unclear and self._beyond_doubt(position, mismatch):
            failures = [Failure("function", position, user_line())]
        for failure in failures:
            failure.showing(mismatch).headline = headline
        if not failures:
            self.report.tensors[position].status = "unclear"
        return failures

    def _beyond_doubt(self, position: int, mismatch: Mismatch) -> bool:
        """With nothing to blame, a mismatch must exceed the backward's own rounding and recur at another point."""
        largest = max(
            np.abs(dy).max(initial=0) for dy in (self.run.dy, *(c.dy for c in self.run.calls)) if dy is not None
        )
        if abs(mismatch.claimed - mismatch.measured) < 1e-9 * largest:
            return False
        slopes = self.whole.slopes(self._run_nearby() or self.run, position)
        verdict, again = slopes.examine([slopes.direction(self.rng)])
        return again is not None and verdict.error > 10 * TOLERANCE

    def _run_nearby(self) -> Run | None:
        with suppress(Exception):  # the function may accept no other values
            run = self.whole.run([jittered(x, self.rng) for x in self.run.arrays], self.rng)
            return None if run.error else run
        return None


def _leaves_behind(guilty: list[tuple[Call, Failure]]) -> set[Any]:
    sources = [call.node.sources[f.input] for call, f in guilty if call.node and f.input is not None]
    return {*sources, *(source for node in reverse_order(sources) for source in node.sources)}
