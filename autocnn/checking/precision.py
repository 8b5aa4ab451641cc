"""Checking what trains: each float32 op, forward and backward, against its definition on the very same inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import Node, Op, Tensor, state
from ..kernels import reference
from ..kernels.types import Array
from ..tracing.source import user_line
from .differences import Mismatch, length, random_signs
from .report import Failure
from .sandbox import Keeper
from .subject import Alone, Whole
from .tape import Call, as_tuple, run_in_float64

KERNEL_TOLERANCE = 1e-4  # of the largest entry; Winograd's rounding stays below a tenth of it


class _Comparer(Keeper):
    def __init__(self, whole: Whole, rng: np.random.Generator) -> None:
        super().__init__(whole.sandbox)
        self.rng = rng
        self.calls: dict[Node, Call] = {}
        self.failures: list[Failure] = []
        self.compared = 0

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        arrays, results = [t._array for t in inputs], [t._array for t in outputs]
        call = Call(op, arrays, [t._requires_grad for t in inputs], results[0], user_line(), state.scope, None)
        if outputs[0]._node:
            self.calls[outputs[0]._node] = call
        if not op.is_built_in or op.is_random or not any(array.dtype == np.float32 for array in arrays):
            return
        self.compared += 1
        if mismatch := _against_definition(op, arrays, results, self.rng):
            node = state.reversing
            owner = self.calls.get(node, call) if node else call
            cause = f"the tuned float32 kernel of {op.name} disagrees with the reference kernel on the same inputs."
            problem = "has a wrong float32 gradient" if node else "has a wrong float32 result"
            self.failures.append(Failure.of(owner, None, problem, cause=cause, kind="float32").showing(mismatch))


def _worst(got: Array, wanted: Array) -> Mismatch:
    errors = np.where(np.isfinite(wanted), np.nan_to_num(np.abs(got.astype(float) - wanted), nan=np.inf), 0)
    entry = tuple(int(i) for i in np.unravel_index(np.argmax(errors), errors.shape))
    return Mismatch(entry, float(got[entry]), float(wanted[entry]), 0.0)


def _peak(array: Any) -> float:
    return float(np.abs(array, dtype=float).max(initial=0, where=np.isfinite(array)))


def _shaken(arrays: Sequence[Array], amount: float, rng: np.random.Generator) -> list[Array]:
    return [
        np.asarray(x * (1 + amount * random_signs(rng, x.shape)), x.dtype) if x.dtype.kind == "f" else x for x in arrays
    ]


def _against_definition(op: Op, arrays: list[Array], results: list[Array], rng: np.random.Generator) -> Mismatch | None:
    for number, (got, plain) in enumerate(zip(results, map(np.asarray, as_tuple(op.forward(reference, *arrays))))):
        if not got.size or np.array_equal(got, plain):
            continue
        if got.dtype.kind != "f":
            return _worst(got, plain)
        mismatch = _worst(got, plain)
        if abs(mismatch.claimed - mismatch.measured) <= KERNEL_TOLERANCE * _peak(plain) + 1e-30:
            continue
        # Where terms cancel, float32 cannot do better: allow what it costs the definition, and what the inputs do.
        exact = as_tuple(run_in_float64(op, arrays))[number]
        shaken = as_tuple(run_in_float64(op, _shaken(arrays, KERNEL_TOLERANCE, rng)))[number]
        allowed = KERNEL_TOLERANCE * _peak(exact) + 4 * _peak(plain - exact) + _peak(shaken - exact)
        mismatch = _worst(got, np.where(np.isfinite(plain), exact, np.nan))
        if not abs(mismatch.claimed - mismatch.measured) <= allowed:
            return mismatch
    return None


def compare_kernels(whole: Whole, rng: np.random.Generator) -> tuple[int, list[Failure]]:
    """Run the function as it trains; return how many ops were compared, and those that differ."""
    comparer = _Comparer(whole, rng)
    with whole.running([leaf._array for leaf in whole.leaves], comparer) as outputs:
        whole.gradients(outputs, random_signs(rng, (sum(t.size for t in outputs),)))
    return comparer.compared, comparer.failures


def compare_users_op(alone: Alone, rng: np.random.Generator) -> Failure | None:
    """A user's op may have a float32 path of its own. Only an error far beyond its rounding counts."""
    single = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in alone.arrays]
    dy = random_signs(rng, alone.call.output.shape)
    try:
        got, shaken = (alone.pullback(arrays, native=True)(dy) for arrays in (single, _shaken(single, 1e-5, rng)))
    except Exception:  # this op runs in float64 only, though the model has float32 in it
        return None
    wanted = alone.pullback([x.astype(float) if x.dtype.kind == "f" else x for x in single])(dy)
    saturation = 1e-5 * length(dy) * max([1, *(_peak(x) for i, x in enumerate(single) if i != alone.position)])
    if not length(got - wanted) > 5e-3 * length(wanted) + 4 * length(got - shaken) + saturation:
        return None
    cause = "its backward is right in float64, but gives another gradient in float32, which is what trains."
    failure = Failure.of(alone.call, alone.position, "has a wrong float32 gradient", cause=cause, kind="float32")
    return failure.showing(_worst(got, wanted))
