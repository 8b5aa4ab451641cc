"""The two things that get checked: a whole function, and one of its ops alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..autograd import Observer, Op, Tensor, enable_grad, grad, no_grad, observe, reverse_order
from ..autograd.backward import input_gradients
from ..kernels.types import Array
from ..spellings.function import FunctionCall
from ..tracing import Call
from .differences import Slopes, random_signs, scale_of
from .progress import Progress
from .report import Failure
from .sandbox import Sandbox
from .tape import Exit, Float64, Tape, as_tuple, run_in_float64, widened


class Trusted(Op):
    """An op that hands on what another library has computed. It cannot run again, so it is not checked alone."""

    def __init_subclass__(cls) -> None:
        cls.is_built_in = True  # the checker looks for faults in the other ops


def replaced(arrays: Sequence[Array], position: int, x: Array) -> list[Array]:
    return [*arrays[:position], x, *arrays[position + 1 :]]


def outputs_of(result: Any) -> list[Tensor]:
    """The floating-point tensors in what a function returned."""
    if isinstance(result, dict | tuple | list):
        return [t for part in (result.values() if isinstance(result, dict) else result) for t in outputs_of(part)]
    if isinstance(result, np.ndarray | np.floating | float):  # it has left the graph, which the check will show
        result = Tensor(np.asarray(result))
    return [result] if isinstance(result, Tensor) and result.dtype.kind == "f" else []


def _or_nan(f: Callable[[Array], Array], like: Array) -> Callable[[Array], Array]:
    """A step may leave the function's domain, which says nothing about its gradient."""

    def guarded(x: Array) -> Array:
        with suppress(Exception):
            if (y := f(x)).shape == like.shape:
                return y
        return np.full(like.shape, np.nan)

    return guarded


@dataclass
class Run:
    """A whole function at one point: its outputs as one vector and, for a random `dy`, its gradients."""

    arrays: list[Array]
    tape: Tape
    y: Array
    dy: Array
    calls: list[Call]  # those to check alone, which the gradient passes through, in forward order
    grads: list[Array]
    error: Exception | None  # what the backward pass raised


@dataclass
class Whole:
    """A function of no arguments, seen as a function of the `leaves` that it uses."""

    function: Callable[[], Any]
    leaves: list[Tensor]
    names: list[str]  # of the leaves
    sandbox: Sandbox
    notes: list[str]  # for the report
    progress: Progress = field(default_factory=Progress)
    last_check: Callable[[], list[Failure]] = list  # for mistakes that only another library's engine can show

    @contextmanager
    def running(self, arrays: Sequence[Array], observer: Observer) -> Iterator[list[Tensor]]:
        """Call the function with these values in its leaves. All is put back when the block ends."""
        self.sandbox.restore()
        try:
            self.sandbox.changing(self.leaves)
            for leaf, array in zip(self.leaves, arrays):
                leaf._array, leaf._node = array, None
            with observe(None), observe(observer), observe(self.sandbox), enable_grad():
                yield outputs_of(self.function())
        finally:
            if isinstance(observer, Tape):
                observer.end_nudge()
            self.sandbox.restore()

    def gradients(self, outputs: list[Tensor], dy: Array) -> list[Tensor | None]:
        parts = np.split(dy, np.cumsum([t.size for t in outputs])[:-1])
        live = [(t, part.reshape(t.shape)) for t, part in zip(outputs, parts) if t._requires_grad]  # one may repeat
        return list(grad([t for t, _ in live], self.leaves, [d for _, d in live], allow_unused=True))

    def run(self, arrays: list[Array], rng: np.random.Generator) -> Run:
        tape, error = Tape(self.sandbox), None
        with self.running(arrays, tape) as outputs:
            tape.end_nudge()
            y, tape.in_backward = _joined(outputs), True
            dy = random_signs(rng, y.shape)
            nodes = reverse_order(t._node for t in outputs)[::-1]
            try:
                found = self.gradients(outputs, dy)
            except NotImplementedError:
                raise
            except Exception as raised:  # the check of each op will say whose fault it is
                found, error = [None] * len(arrays), raised
        grads = [np.zeros_like(x) if dx is None else widened(dx._array) for x, dx in zip(arrays, found)]
        calls = [tape.by_node[node] for node in nodes if node in tape.by_node and not isinstance(node.op, Trusted)]
        return Run(arrays, tape, y, dy, calls, grads, error)

    def rerun(self, run: Run, arrays: Sequence[Array], nudge: Exit | None = None) -> tuple[Array, Tape]:
        tape = Tape(self.sandbox, run.tape, nudge)
        with self.running(arrays, tape) as outputs:
            tape.end_nudge()
            return _joined(outputs), tape

    def slopes(self, run: Run, *positions: int) -> Slopes:
        """The slopes by one leaf, or by several that are joined into one vector, each in units of its own scale."""
        if len(positions) == 1:
            f = _or_nan(lambda x: self.rerun(run, replaced(run.arrays, positions[0], x))[0], run.y)
            return Slopes(f, run.arrays[positions[0]], run.y, run.dy, run.grads[positions[0]])
        units = {i: 2.0 ** round(np.log2(scale_of(run.arrays[i]))) for i in positions}  # powers of 2 divide exactly
        ends = np.cumsum([run.arrays[i].size for i in positions])

        def of_all(joined: Array) -> Array:
            arrays = list(run.arrays)
            for i, part in zip(positions, np.split(joined, ends)):
                arrays[i] = (part * units[i]).reshape(arrays[i].shape)
            return self.rerun(run, arrays)[0]

        x = np.concatenate([run.arrays[i].ravel() / unit for i, unit in units.items()])
        claimed = np.concatenate([run.grads[i].ravel() * unit for i, unit in units.items()])
        return Slopes(_or_nan(of_all, run.y), x, run.y, run.dy, claimed)


def _joined(outputs: list[Tensor]) -> Array:
    return np.concatenate([np.zeros(0), *(t._array.ravel() for t in outputs)])


@dataclass
class Alone:
    """One input of a recorded op, with the rest of the graph taken away."""

    call: Call
    position: int
    tape: Tape

    @property
    def arrays(self) -> list[Array]:
        return [widened(array) for array in self.call.arrays]

    @cached_property
    def unused(self) -> list[slice]:
        """Where a Function's packed output has results that the program ignores, and its backward may ignore too."""
        call = self.call
        if not isinstance(call.op, FunctionCall) or call.dy is None or not call.dy.any():
            return []
        run = call.results[1].item()
        ends = np.cumsum([0, *(run.outputs[place].size for place in run.packed)])
        parts = [slice(start, end) for start, end in pairwise(ends)]
        return [part for part in parts if not call.dy.ravel()[part].any()]

    def _only_used(self, y: Array) -> Array:
        y = np.array(y, order="C")
        for part in self.unused:
            y[part] = 0
        return y

    def rewind(self) -> None:
        """Let a user's op find the random generators as it did in the recorded run."""
        if not self.call.op.is_built_in:
            self.tape.sandbox.keep_state_of(self.call.op)
            self.tape.rewinders[self.tape.calls.index(self.call)]()

    def value(self, arrays: Sequence[Array]) -> Array:
        self.rewind()
        return self._only_used(as_tuple(run_in_float64(self.call.op, arrays))[0])

    def pullback(self, arrays: Sequence[Array], native: bool = False) -> Callable[..., Array]:
        """Run the op forward, and return its backward as a function of dy. `native` keeps the arrays' dtypes."""
        inputs, observer = [Tensor(array.copy()) for array in arrays], None if native else Float64()
        for t, needed in zip(inputs, self.call.needs):
            t._requires_grad = needed
        needs = [position == self.position for position in range(len(inputs))]
        self.rewind()
        with observe(observer), enable_grad():
            node = as_tuple(self.call.op(*inputs))[0]._node

        def backward(dy: Array, raw: bool = False) -> Array:
            seed = Tensor(self._only_used(dy).astype(node.dtype))
            with observe(observer), no_grad():
                grads = node.op.vjps(needs, seed, *node.saved()) if raw else input_gradients(node, needs, seed)
            dx = grads[self.position] if self.position < len(grads) else None
            return np.zeros(arrays[self.position].shape) if dx is None else widened(getattr(dx, "_array", dx)).copy()

        return backward

    def slopes(self, arrays: Sequence[Array], dy: Array, claimed: Array | None = None) -> Slopes:
        y = self.value(arrays)
        finite = np.isfinite(y)  # such as the log-probability of a class that is masked out
        claimed = self.pullback(arrays)(dy * finite) if claimed is None else claimed
        f = _or_nan(lambda x: self.value(replaced(arrays, self.position, x)), y)
        if finite.all():
            return Slopes(f, arrays[self.position], y, dy, claimed)
        return Slopes(lambda x: np.where(finite, f(x), 0), arrays[self.position], np.where(finite, y, 0), dy, claimed)
