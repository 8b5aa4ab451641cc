"""`gradcheck`: every op alone, then the function as a whole, then the float32 kernels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np

from ..autograd import Tensor, grad, reverse_order
from ..kernels.types import Array
from ..nn import Module
from ..ops.shape import Detach
from ..tracing import Call
from ..tracing.source import quoted, user_line
from .blame import Inquiry
from .differences import TOLERANCE, Mismatch, Slopes, jittered, length, random_signs
from .precision import compare_kernels, compare_users_op
from .report import Checked, Failure, GradcheckError, Report
from .sandbox import Sandbox
from .source import outermost
from .subject import Run, Whole, outputs_of
from .tape import Tape, as_tuple, widened

# Every entry gets a difference of its own while there are at most this many, and this many values to compute for them.
CHEAP_ENTRIES, CHEAP_WORK = 128, 1_000_000
_CUT = (
    "the gradient is cut off: values leave the graph here, as with .numpy(), .item() or ac.tensor(t), and the result "
    "depends on them. Keep them as Tensors, or wrap the NumPy code in ac.custom_op."
)


def gradcheck(fn: Callable[..., Any], inputs: Any = (), order: int = 1, raise_exception: bool = True) -> Report:
    """Check the gradients of a function or a Module against central differences, and explain any that are wrong.

    `inputs` is one argument or a tuple of them. Floating-point arrays and tensors that require a gradient are
    checked, as are all the parameters that `fn` uses; other arguments pass through. `order=2` also checks second
    derivatives. A failure raises `GradcheckError`, or with `raise_exception=False` is left in the report.
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    rng = np.random.default_rng(0)
    with prepared(fn, inputs) as (whole, names):
        check = _Check(whole, names, rng)
        report = check.report
        report.notes += [
            f"Not checked: the arrays inside input {i}. For that, make each ac.tensor(values, requires_grad=True)."
            for i, x in enumerate(_as_arguments(inputs))
            if _hides_arrays(x)
        ]
        if report.ok and any(leaf.dtype == np.float32 for leaf in whole.leaves):
            report.kernels_compared, report.failures = compare_kernels(whole, rng)
            users = (alone for alone in check.inquiry.each_input() if not alone.call.op.is_built_in)
            report.failures += filter(None, (compare_users_op(alone, rng) for alone in users))
        if report.ok and order == 2:
            report.failures = _second_order(check, rng)
    report.failures = _distinct(report.failures)
    if raise_exception and not report.ok:
        raise GradcheckError(report)
    return report


def _distinct(failures: list[Failure]) -> list[Failure]:
    """One line may run many times, and a backward that raises does so for all of its inputs."""
    first: dict[Any, Failure] = {}
    for f in failures:
        first.setdefault((f.op, f.location, f.layer, f.kind, f.cause if f.kind == "raises" else f.input), f)
    return list(first.values())


@contextmanager
def prepared(fn: Callable[..., Any], inputs: Any) -> Iterator[tuple[Whole, list[str]]]:
    """`fn` with the tensors to be checked and their names. Nothing that it changes outlasts the block."""
    if not callable(fn):
        raise TypeError(f"gradcheck needs a function or a Module, not {type(fn).__name__}")
    args = [_argument(x) for x in _as_arguments(inputs)]
    names = {t: f"input {i}" for i, t in enumerate(args) if isinstance(t, Tensor) and t._requires_grad}
    sandbox = Sandbox((fn, args))
    try:
        with np.errstate(all="ignore"):
            whole = Whole(lambda: fn(*args), list(names), sandbox)
            whole.leaves = list(dict.fromkeys([*names, *_captured(whole, fn, names)]))
            whole.leaves = [leaf for leaf in whole.leaves if leaf.size]
            if not whole.leaves:
                raise ValueError(
                    "gradcheck has nothing to check: pass floating-point arrays, tensors with requires_grad=True, "
                    "or a function that uses parameters"
                )
            yield whole, [names.get(t) or t.name or f"captured {i}" for i, t in enumerate(whole.leaves)]
    finally:
        sandbox.restore()


def _as_arguments(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, tuple | list) else [inputs]


def _hides_arrays(x: Any) -> bool:
    items = x.values() if isinstance(x, dict) else x if isinstance(x, tuple | list) else ()
    return any((isinstance(item, np.ndarray) and item.dtype.kind == "f") or _hides_arrays(item) for item in items)


def _argument(x: Any) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind == "f":
        return Tensor(np.array(x, x.dtype.newbyteorder("="))).requires_grad_()
    return x


def _captured(whole: Whole, fn: Any, names: dict[Tensor, str]) -> list[Tensor]:
    """The tensors with gradients that `fn` finds for itself. Those that it makes anew each time are not among them."""
    tapes = Tape(whole.sandbox), Tape(whole.sandbox)
    arrays = [widened(leaf._array) for leaf in whole.leaves]
    with whole.running(arrays, tapes[0]) as outputs:
        if not any(t.size for t in outputs):
            raise ValueError("gradcheck has nothing to check: the function returns no floating-point values")
        for t in outputs:
            tapes[0].capture(t)
    modules = [fn] * isinstance(fn, Module) + [outermost(call.scope) for call in tapes[0].calls if call.scope]
    roots = [module for module in dict.fromkeys(modules) if any(True for _ in module.parameters())]
    for root in roots:
        prefix = "" if len(roots) == 1 else f"{type(root).__name__}."
        names |= {p: prefix + name for name, p in root.named_parameters() if p not in names}
    if all(t in names for t in tapes[0].captured):
        return [t for t in names if t in tapes[0].captured]
    with whole.running(arrays, tapes[1]) as outputs:
        for t in outputs:
            tapes[1].capture(t)
    return [t for t in tapes[0].captured if t in tapes[1].captured]


class _Check:
    """The float64 check of one function, at first order."""

    def __init__(self, whole: Whole, names: Sequence[str], rng: np.random.Generator) -> None:
        self.whole, self.names, self.rng = whole, names, rng
        self.run = run = whole.run([widened(leaf._array) for leaf in whole.leaves], rng)
        self.inquiry = Inquiry(whole, run, rng)
        self.report = Report()
        self._near: Run | None = None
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
        behind = _leaves_behind(guilty)
        wrong = [(i, found) for i in range(len(names)) if (found := self._end_to_end(i, whole.leaves[i] in behind))]
        if wrong and not guilty:
            guilty = self.inquiry.guilty(as_it_ran=True)
            self.report.failures = [] if guilty else next(filter(None, (self._outside_the_ops(*w) for w in wrong)), [])
        self.report.failures += [failure for _, failure in guilty]
        self.report.ops_passed = len(run.calls) - len({call for call, _ in guilty})
        if self.report.ok and not any(call.dy is not None for call in run.calls) and not any(map(np.any, run.grads)):
            raise ValueError("gradcheck has nothing to check: no gradient flows from the output to any input")
        self.report.notes += dict.fromkeys(
            f"Checked only roughly, since rounding hides its slope: {call.op.name} at {quoted(call.location)}"
            for call in self.inquiry.unclear
        )
        held = dict.fromkeys(c.location for c in run.tape.calls if c in run.tape.held and isinstance(c.op, Detach))
        self.report.notes += [f"Held fixed, as detach() asks, at {quoted(line)}" for line in held if _says_so(line)]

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

    def _end_to_end(self, position: int, suspect: bool) -> Mismatch | None:
        """Add one tensor's row to the report. A `suspect` lies behind a guilty op, and needs no further search."""
        row = Checked(self.names[position], self.run.arrays[position].shape, self.method, "wrong", None)
        self.report.tensors.append(row)
        if self.run.error:
            row.status = "wrong" if suspect else "unclear"
            return None
        slopes, errors = self.whole.slopes(self.run, position), []
        for v in self._directions(slopes):
            verdict = slopes.compare(v, quick=True)
            errors.append(verdict.error)
            if verdict.kind != "agrees":
                break
        else:
            row.status, row.error = "ok", max(errors)
            return None
        if suspect:
            row.error = slopes.step(v, 1e-6).error
            return None
        self._near = self._near or self._run_nearby()
        near = self.whole.slopes(self._near, position) if self._near else slopes
        verdict, mismatch = near.examine(self._directions(near))
        row.error, row.moved = verdict.error, True
        row.status = "wrong" if mismatch else "ok" if verdict.kind == "agrees" else "unclear"
        if mismatch:
            return slopes.mismatch(slopes.unit(int(np.ravel_multi_index(mismatch.entry, v.shape))) > 0) or mismatch
        return None

    def _outside_the_ops(self, position: int, mismatch: Mismatch) -> list[Failure]:
        """Every op is right and the whole is not, so part of the computation went past the graph."""
        run, name = self.run, self.names[position]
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


def _says_so(location: str) -> bool:
    """Library functions detach too, which is no news to their caller."""
    return any(word in quoted(location) for word in ("detach", ".data"))


def _leaves_behind(guilty: list[tuple[Call, Failure]]) -> set[Any]:
    sources = [call.node.sources[f.input] for call, f in guilty if call.node and f.input is not None]
    return {*sources, *(source for node in reverse_order(sources) for source in node.sources)}


def _check_gradient_of(whole: Whole, names: Sequence[str], rng: np.random.Generator) -> list[Failure]:
    """Check the function that gives the first derivatives, by the leaves and by the incoming gradient."""
    with whole.running([widened(leaf._array) for leaf in whole.leaves], Tape(whole.sandbox)) as outputs:
        seeds = [Tensor(random_signs(rng, t.shape)).requires_grad_() for t in outputs if t._requires_grad]

    def gradients() -> list[Tensor]:
        live = [t for t in outputs_of(whole.function()) if t._requires_grad]
        found = [dx for dx in grad(live, whole.leaves, seeds, True, allow_unused=True) if dx is not None]
        return [*found, *seeds]  # with the seeds there is something to check even when every gradient is zero

    seeds_used = [seed for seed in seeds if seed.size]
    second = Whole(gradients, whole.leaves + seeds_used, whole.sandbox)
    return _Check(second, [*names, *["the incoming gradient"] * len(seeds_used)], rng).report.failures


def _second_order(first: _Check, rng: np.random.Generator) -> list[Failure]:
    failures = _check_gradient_of(first.whole, first.names, rng)
    if any(failure.kind == "cut" or failure.op == "function" for failure in failures):
        failures = [failure for call in first.run.calls for failure in _second_order_of(call, first, rng)] or failures
    for failure in failures:
        failure.order = 2
    return failures


def _second_order_of(call: Call, first: _Check, rng: np.random.Generator) -> Iterator[Failure]:
    inputs = [Tensor(widened(x)).requires_grad_(needed) for x, needed in zip(call.arrays, call.needs)]
    positions = [i for i, t in enumerate(inputs) if t._requires_grad and t.size]
    alone = Whole(lambda: as_tuple(call.op(*inputs))[0], [inputs[i] for i in positions], first.whole.sandbox)
    for found in _check_gradient_of(alone, [f"input {i}" for i in positions], rng)[:1] if positions else ():
        position = positions[min(found.input or 0, len(positions) - 1)]
        failure = Failure.of(call, position, kind=found.kind, cause=found.cause)
        failure.index, failure.analytic, failure.numeric = found.index, found.analytic, found.numeric
        if found.kind == "cut":
            failure.detail = f"its vjp does so at {quoted(found.location)}"
        else:
            failure.detail = "its vjp has the right value, but depends on its inputs in a way that is not recorded."
        yield failure
