"""Checking each recorded op alone, on the values that it really met."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from ..kernels import reference
from ..kernels.types import Array
from ..tracing import Call
from ..tracing.source import quoted
from .anomaly import first_bad
from .causes import explain, explain_shape
from .differences import AGREEMENT, TOLERANCE, Mismatch, Slopes, jittered, length, random_signs, scale_of
from .evidence import Evidence
from .report import Failure
from .rounding import mismatch_along_paths
from .source import raising_line
from .subject import Alone, Run, Whole
from .symptoms import describe

_IF_CONSTANT = "if this input needs no gradient, as a target does not, pass it as a tensor that requires none."


class Inquiry:
    """Finds the ops of one run whose backward is wrong."""

    def __init__(self, whole: Whole, run: Run, rng: np.random.Generator) -> None:
        self.whole, self.run, self.rng = whole, run, rng
        self.unclear: list[Call] = []  # users' ops that differences could neither confirm nor refute

    def each_input(self) -> Iterator[Alone]:
        for call in self.whole.progress.through(self.run.calls, "ops checked alone"):
            for position, needed in enumerate(call.needs):
                if needed and call.arrays[position].size and call.output.size:
                    yield Alone(call, position, self.run.tape)

    def guilty(self, as_it_ran: bool = False) -> list[tuple[Call, Failure]]:
        """Try every op with a random dy or, `as_it_ran`, with the dy that it got and the gradient that it gave."""
        found = []
        for alone in self.each_input():
            failure = self._in_context(alone) if as_it_ran else self._judge(alone)
            if failure:
                found.append((alone.call, failure))
        return found

    def _judge(self, alone: Alone, dy: Array | None = None) -> Failure | None:
        call, rng = alone.call, self.rng
        given, dy = dy is not None, random_signs(rng, call.output.shape) if dy is None else dy
        try:
            exact = alone.slopes(alone.arrays, dy)
        except NotImplementedError:
            raise
        except Exception as error:
            kind, reason = explain_shape(alone, dy, error, rng)
            line = raising_line(error) if kind == "raises" else None
            detail = line and f"it does so at {quoted(line)}"
            return Failure.of(call, alone.position, "has a broken backward", cause=reason, kind=kind, detail=detail)
        if exact.compare(exact.direction(rng), quick=True).kind == "agrees":
            return None
        # The values may sit on a kink, where differences mean nothing. A wrong backward is also wrong close by.
        near = [jittered(x, rng) if needed else x for x, needed in zip(alone.arrays, call.needs)]
        try:
            slopes = alone.slopes(near, dy)
        except Exception:  # the op accepts no such values
            near, slopes = alone.arrays, exact
        verdict, mismatch = slopes.examine([slopes.direction(rng)])
        if mismatch is None and given:
            return None
        if mismatch is None:
            is_hidden = verdict.kind == "unclear" and not call.op.is_built_in
            return (self._despite_rounding(alone, near, slopes) if is_hidden else None) or self._at_ties(alone, exact)
        if not given and verdict.error > TOLERANCE and self._right_for_possible_moves(alone, exact):
            return None
        evidence = Evidence(alone, near, slopes, mismatch, rng)
        kind, cause = explain(evidence)
        worst = evidence.worst()
        mismatch = exact.mismatch(worst) or slopes.mismatch(worst) or mismatch
        detail = _IF_CONSTANT if kind == "missing" else describe(evidence, has_cause=cause is not None)
        failure = Failure.of(call, alone.position, cause=cause, kind=kind, detail=detail)
        return failure.showing(mismatch)

    def _despite_rounding(self, alone: Alone, arrays: list[Array], slopes: Slopes) -> Failure | None:
        """A forward that computes in float32 or less, whatever it is given, needs long steps."""
        if not (mismatch := mismatch_along_paths(alone, arrays, slopes)):
            self.unclear.append(alone.call)
            return None
        detail = "its forward rounds too much to show single entries. For a cause, let it keep its input's dtype."
        return Failure.of(alone.call, alone.position, detail=detail).showing(mismatch)

    def _at_ties(self, alone: Alone, slopes: Slopes) -> Failure | None:
        """Equal values that move together stay tied, and then the gradient has only one right value."""
        values, groups = np.unique(np.round(slopes.x / slopes.scale, 9), return_inverse=True)
        groups, v = groups.reshape(slopes.x.shape), random_signs(self.rng, values.shape)
        for direction in [v, v * (values != 0)] if 0 in values else [v]:
            along = np.asarray(direction[groups])
            verdict = slopes.compare(along)
            if verdict.kind == "agrees":
                return None
            mismatch = slopes.wrong_entry(along, verdict, groups) if verdict.kind == "differs" else None
            if mismatch and not self._right_for_possible_moves(alone, slopes, at_tie=True):
                return _tie_failure(alone, slopes, mismatch, groups)
        return None

    @cached_property
    def _moved_calls(self) -> list[Call]:
        arrays = [x + 1e-7 * scale_of(x) * random_signs(self.rng, x.shape) for x in self.run.arrays]
        with suppress(Exception):
            calls = self.whole.rerun(self.run, [np.asarray(x) for x in arrays])[1].calls
            if [call.output.shape for call in calls] == [call.output.shape for call in self.run.tape.calls]:
                return calls
        return self.run.tape.calls

    def _right_for_possible_moves(self, alone: Alone, slopes: Slopes, at_tie: bool = False) -> bool:
        """An op need only be right for the changes that its input can undergo: a symmetric matrix stays symmetric."""
        moved = self._moved_calls[self.run.tape.calls.index(alone.call)].arrays[alone.position]
        v = np.nan_to_num(moved - alone.arrays[alone.position])
        if not v.any():
            return at_tie
        # Some entries cannot move, such as those that a ReLU has set to zero. That excuses a fault at a tie only.
        if not at_tie and np.abs(v).min() < 1e-6 * np.abs(v).max():
            return False
        verdict = slopes.compare(np.asarray(v / np.abs(v).max()))
        return verdict.kind == "agrees" and verdict.error < AGREEMENT

    def _in_context(self, alone: Alone) -> Failure | None:
        call = alone.call
        if call.dy is None or not call.dy.any():
            return None
        dx = call.grads[alone.position] if alone.position < len(call.grads) else None
        if not call.op.is_built_in and dx is not None:
            again = alone.pullback(alone.arrays)(call.dy)
            if length(again - dx) > TOLERANCE * length(again):
                cause = (
                    "its backward is right when it directly follows its forward, but not in this graph: "
                    "it keeps something that a later call overwrites."
                )
                return Failure.of(call, alone.position, cause=cause, kind="state")
        return self._judge(alone, call.dy)

    def writers(self) -> list[tuple[Call, Failure]]:
        """The users' ops that write to an argument, which would change a Tensor that others have saved."""
        found = []
        for call in filter(lambda call: not call.op.is_built_in, self.run.calls):
            copies = [array.copy() for array in call.arrays]
            Alone(call, 0, self.run.tape).rewind()
            call.op.forward(reference, *copies)
            for position, (copy, array) in enumerate(zip(copies, call.arrays)):
                if copy.tobytes() != array.tobytes():
                    cause = "its forward writes to this argument, which other ops still need; work on a copy."
                    failure = Failure.of(
                        call, position, "spoils the values", in_forward=True, cause=cause, kind="writes"
                    )
                    found.append((call, failure))
        return found

    def non_finite(self) -> Failure | None:
        """Follow a NaN or an infinity in the output or the gradients to the op that made it."""
        run = self.run
        if first_bad(run.y):
            return _non_finite_output(run.tape.calls) or Failure(
                "output", None, "", f"the output holds {first_bad(run.y)}: it is not finite.", "non-finite",
                "the function returns a non-finite value",
            )  # fmt: skip
        if not any(map(first_bad, run.grads)):
            return None
        for call in reversed(run.tape.calls):
            for position, dx in enumerate(call.grads):
                if dx is not None and (bad := first_bad(dx)):
                    cause = f"its backward gives a non-finite value, {bad}, from a finite incoming gradient."
                    detail = f"the input is {call.arrays[position][bad.entry]:.6g} there."
                    problem = "has a non-finite gradient"
                    return Failure.of(call, position, problem, cause=cause, kind="non-finite", detail=detail)
        return None


def _non_finite_output(calls: list[Call]) -> Failure | None:
    makers = {id(call.output): call for call in reversed(calls)}
    call = next((call for call in reversed(calls) if first_bad(call.output)), None)
    while call:
        spoilt = [position for position, array in enumerate(call.arrays) if first_bad(array)]
        maker = makers.get(id(call.arrays[spoilt[0]])) if spoilt else None
        if maker is None or maker is call:
            if spoilt:
                cause = f"input {spoilt[0]} already holds a non-finite value, {first_bad(call.arrays[spoilt[0]])}."
            else:
                cause = f"its forward gives a non-finite value, {first_bad(call.output)}, from finite inputs."
            position = spoilt[0] if spoilt else call.needs.index(True) if True in call.needs else None
            return Failure.of(
                call, position, "gives a non-finite result", in_forward=True, cause=cause, kind="non-finite"
            )
        call = maker
    return None


def _tie_failure(alone: Alone, slopes: Slopes, mismatch: Mismatch, groups: Array) -> Failure:
    detail = "it is right at points close by."
    failure = Failure.of(alone.call, alone.position, detail=detail).showing(mismatch)
    if mismatch.entries > 1:
        failure.detail = f"those entries are equal, and {detail}"
        tied = groups == groups[mismatch.entry]
        gain = np.abs(alone.pullback(alone.arrays)(np.ones_like(slopes.dy))[tied].sum()) * slopes.scale
        _, ahead, behind = slopes.sides(np.asarray(tied, float), mismatch.step)
        if gain > 1.001 * abs((ahead - behind).sum()) / (2 * mismatch.step) > 0:
            failure.kind = "ties"
            failure.cause = "ties are counted more than once: equal values each get the whole gradient, not a share."
    return failure
