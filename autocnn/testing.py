"""The op suite that autocnn runs on itself, for your own ops and tests.

def test_my_conv():
    check_op(
        lambda x, w, stride, padding: my_conv(x, w, stride, padding),
        lambda size, k: [(2, 3, size, size + 1), (4, 3, k, k)],
        size=[5, 8], k=[1, 3], stride=[1, 2, 3], padding=[0, 1, 2],
    )
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from .autograd import Tensor, no_grad
from .checking import Failure, GradcheckError, Report, gradcheck
from .checking.sandbox import Sandbox
from .checking.subject import outputs_of
from .nn import functional as F
from .tracing import user_line

__all__ = ["SweepError", "check_conv2d", "check_op", "check_pool2d", "gradcheck"]

Case = dict[str, Any]
Choice = tuple[int, ...]  # for each option, the number of its value


class SweepError(GradcheckError):
    """A sweep failed. `case` is its smallest failing case, and `condition` says when it fails."""

    def __init__(self, report: Report, case: Case, condition: str) -> None:
        super().__init__(report)
        self.args, self.case, self.condition = (report, case, condition), case, condition

    def __str__(self) -> str:
        return f"{self.condition}\nsmallest failing case: {_spelt(self.case)}\n{self.report}"


def check_op(
    function: Callable[..., Any],
    inputs: Any,
    *,
    reference: Callable[..., Any] | None = None,
    valid: Callable[..., bool] | None = None,
    order: int = 1,
    dtype: Any = np.float32,
    max_cases: int = 40,
    seed: int = 0,
    **sweep: Iterable[Any],
) -> int:
    """Run `gradcheck` on `function` over a sweep of options, and return the number of cases checked.

    Every further keyword lists the values of one option, simplest first. `function`, `inputs`, `reference` and
    `valid` each get the options that their signatures name (all of them, for `**options`).

    `inputs` is the list of the function's arguments, or a function of the options that returns it; that function may
    also name `rng`. A tuple of integers stands for normal random values of that shape in `dtype`, and anything else
    is passed as it is. `reference` computes the right output from float64 arrays. `valid` says which cases exist.
    `order=2` adds second derivatives. In float32, the tuned kernels are also compared with the reference ones.

    A sweep of more than `max_cases` is sampled, every pair of values being tried as early as possible.
    A failure is shrunk to its smallest case and raised as a `SweepError`.
    """
    runner = _Sweep(function, inputs, reference, valid, order, dtype, seed, {k: list(v) for k, v in sweep.items()})
    chosen = runner.sample(max_cases)
    if not chosen:
        raise ValueError("check_op has nothing to check: no case of the sweep is valid")
    for choice in chosen:
        if runner.fails(choice):
            smallest = runner.shrink(choice)
            raise SweepError(runner.reports[smallest], runner.case(smallest), runner.condition(smallest, chosen))
    return len(chosen)


def check_conv2d(conv: Callable[..., Any], *, bias: bool = True, **options: Any) -> int:
    """Sweep `conv(x, w, b, stride, padding)`, or without `bias` `conv(x, w, stride, padding)`, against `F.conv2d`.

    Keywords replace the values of batch, channels, filters, height, width, kernel, stride and padding,
    or go to `check_op`.
    """

    def inputs(batch: int, channels: int, filters: int, height: int, width: int, kernel: int) -> list[Any]:
        return [(batch, channels, height, width), (filters, channels, kernel, kernel), (filters,)][: 2 + bias]

    def reference(x: Any, w: Any, *b: Any, stride: int, padding: int) -> Tensor:
        return F.conv2d(x, w, b[0] if b else None, stride, padding)

    defaults = {**_MAPS, "filters": [1, 2], "kernel": [1, 2, 3], "stride": [1, 2, 3], "padding": [0, 1, 2]}
    options = {**defaults, "reference": reference, **options}
    return check_op(lambda *args, stride, padding: conv(*args, stride, padding), inputs, **options)


def check_pool2d(pool: Callable[..., Any], **options: Any) -> int:
    """Sweep `pool(x, kernel, stride)`, with windows that overlap, touch and skip cells. Keywords are as above."""
    return check_op(
        lambda x, kernel, stride: pool(x, kernel, stride),
        lambda batch, channels, height, width: [(batch, channels, height, width)],
        **{**_MAPS, "kernel": [1, 2, 3], "stride": [1, 2, 3], **options},
    )


_MAPS: dict[str, Any] = {"batch": [1, 2], "channels": [1, 3], "height": [4, 5, 7], "width": [4, 5, 6]}


class _Sweep:
    def __init__(
        self, function: Any, inputs: Any, reference: Any, valid: Any, order: int, dtype: Any, seed: int,
        values: dict[str, list[Any]],
    ) -> None:  # fmt: skip
        self.function, self.inputs, self.reference, self.valid = function, inputs, reference, valid
        self.order, self.dtype, self.seed, self.values = order, dtype, seed, values
        self.reports: dict[Choice, Report] = {}
        used = {name for f in (function, inputs) if callable(f) for name in _wanted(f, values)}
        if unused := values.keys() - used:
            raise TypeError(f"neither the function nor its inputs take the option {min(unused)!r}")

    def case(self, choice: Choice) -> Case:
        return {name: values[number] for (name, values), number in zip(self.values.items(), choice)}

    def exists(self, choice: Choice) -> bool:
        return self.valid is None or bool(self.valid(**_wanted(self.valid, self.case(choice))))

    def sample(self, count: int) -> list[Choice]:
        sizes, rng = [len(values) for values in self.values.values()], np.random.default_rng(self.seed)
        if prod(sizes) <= 20 * count:
            pool: list[Choice] = list(np.ndindex(*sizes))
        else:
            pool = list(dict.fromkeys(map(tuple, rng.integers(sizes, size=(20 * count, len(sizes))).tolist())))
        pool = list(filter(self.exists, pool))
        if len(pool) <= count:
            return sorted(pool, key=sum)
        untried = {pool[i]: set(_pairs(pool[i])) for i in rng.permutation(len(pool))}
        chosen = []
        for _ in range(count):
            chosen.append(max(untried, key=lambda choice: len(untried[choice])))
            if tried := untried.pop(chosen[-1]):
                untried = {choice: pairs - tried for choice, pairs in untried.items()}
        return sorted(chosen, key=sum)

    def fails(self, choice: Choice) -> bool:
        if choice not in self.reports:
            try:
                self.reports[choice] = self._check(self.case(choice))
            except Exception as error:
                error.add_note(f"in the case {_spelt(self.case(choice))}")
                raise
        return not self.reports[choice].ok

    def _check(self, case: Case) -> Report:
        rng, given = np.random.default_rng(self.seed), self.inputs
        if callable(given):
            given = given(
                **_wanted(given, case), **({"rng": rng} if "rng" in inspect.signature(given).parameters else {})
            )
        args = [np.asarray(rng.standard_normal(x), self.dtype) if _is_shape(x) else x for x in given]
        options = _wanted(self.function, case)
        if self.reference and (failure := self._wrong_output(args, options, case)):
            return Report([failure])
        return gradcheck(lambda *args: self.function(*args, **options), args, self.order, raise_exception=False)

    def _wrong_output(self, args: list[Any], options: Case, case: Case) -> Failure | None:
        plain = [x.numpy() if isinstance(x, Tensor) else x for x in args]
        plain = [x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in plain]
        sandbox = Sandbox(self.function)
        with no_grad():
            got = outputs_of(self.function(*[Tensor(x) if isinstance(x, np.ndarray) else x for x in plain], **options))
            sandbox.restore()
            wanted = outputs_of(self.reference(*plain, **_wanted(self.reference, case)))
            sandbox.restore()
        if [t.shape for t in got] != [t.shape for t in wanted]:
            cause = f"the output has shape {[t.shape for t in got]}, and the reference {[t.shape for t in wanted]}."
        elif not all(
            np.allclose(a._array, b._array, 1e-6, 1e-6 * np.abs(b._array).max(initial=0)) for a, b in zip(got, wanted)
        ):
            error = max(np.abs(a._array - b._array).max(initial=0) for a, b in zip(got, wanted))
            cause = f"the output differs from the reference by up to {error:.3g}."
        else:
            return None
        return Failure("forward", None, user_line(), cause, "forward", "the forward pass is wrong")

    def _with(self, choice: Choice, option: int, number: int) -> Choice:
        return (*choice[:option], number, *choice[option + 1 :])

    def shrink(self, choice: Choice) -> Choice:
        """Take the simplest value of each option that still fails, until none is left to take."""
        simpler = (self._with(choice, i, n) for i, number in enumerate(choice) for n in range(number))
        return next((self.shrink(other) for other in simpler if self.exists(other) and self.fails(other)), choice)

    def condition(self, smallest: Choice, sampled: Sequence[Choice]) -> str:
        """What all the failing cases have in common. "Only" holds for every case that was tried."""
        near = [self._with(smallest, i, n) for i, values in enumerate(self.values.values()) for n in range(len(values))]
        tried = [choice for choice in dict.fromkeys([*near, *sampled, *self.reports]) if self.exists(choice)]
        failing = [choice for choice in tried if self.fails(choice)]
        if len(failing) == len(tried):
            return "fails in every case"
        clauses = []
        for i, (name, values) in enumerate(self.values.items()):
            bad = sorted({choice[i] for choice in failing})
            good = sorted({choice[i] for choice in tried} - set(bad))
            # A value that the smallest case still fails with, or cannot take, is not what makes the difference.
            if any(self._with(smallest, i, n) in tried for n in good):
                clauses.append(_clause(name, [values[n] for n in bad], [values[n] for n in good]))
        if len(clauses) != 1:
            clauses = list(self._relations(tried, failing))[:1] or clauses
        share = f"{len(failing)} of {len(tried)} cases"
        return f"fails only when {' and '.join(clauses)} ({share})" if clauses else f"fails in {share}"

    def _relations(self, tried: list[Choice], failing: list[Choice]) -> Iterator[str]:
        """Comparisons of two options that hold in every failing case, and in few others."""
        numeric = [name for name, values in self.values.items() if all(type(v) is int for v in values)]
        for sign, holds in (">", int.__gt__), ("!=", int.__ne__):
            for a, b in ((a, b) for a in numeric for b in numeric if a != b):
                cases = {c for c in tried if holds(self.case(c)[a], self.case(c)[b])}
                if cases >= set(failing) and len(cases) - len(failing) <= (len(tried) - len(failing)) / 2:
                    yield f"{a} {sign} {b}"


def _clause(name: str, bad: list[Any], good: list[Any]) -> str:
    if all(type(value) in (int, float) for value in bad + good):
        if min(bad) > max(good):
            return f"{name} > {max(good)}"
        if max(bad) < min(good) and len(bad) > 1:
            return f"{name} < {min(good)}"
    if len(bad) == 1:
        return f"{name} = {bad[0]!r}"
    return f"{name} != {good[0]!r}" if len(good) == 1 else f"{name} is one of {bad}"


def _pairs(choice: Choice) -> Iterator[tuple[int, ...]]:
    return ((i, a, j, b) for i, a in enumerate(choice) for j, b in enumerate(choice) if i <= j)


def _is_shape(x: Any) -> bool:
    return type(x) is tuple and all(isinstance(size, int | np.integer) for size in x)


def _wanted(function: Callable[..., Any], options: Case) -> Case:
    if isinstance(function, np.ufunc):  # it has no options of ours, and older NumPy gives it no signature
        return {}
    parameters = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return {name: value for name, value in options.items() if takes_all or name in parameters}


def _spelt(case: Case) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in case.items()) or "(no options)"
