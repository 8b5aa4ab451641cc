"""Checking what trains: each float32 op, forward and backward, against its definition on the very same inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd import no_grad, observe, wrap
from ..autograd.backward import input_gradients
from ..kernels import reference
from ..kernels.types import Array
from ..tracing import Call, Recorder
from .differences import Mismatch, length, random_signs
from .report import Failure
from .subject import Alone, Whole
from .tape import as_tuple, run_in_float64

KERNEL_TOLERANCE = 1e-4  # of the largest entry; Winograd's rounding stays below a tenth of it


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


def _against_definition(call: Call, rng: np.random.Generator) -> Mismatch | None:
    op, arrays, results = call.op, call.arrays, call.results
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


def _against_unwatched(call: Call, rng: np.random.Generator) -> Mismatch | None:
    """When no tool watches, as in training, an op may compute all its gradients in one fused program."""
    if call.node is None or call.dy is None:
        return None
    needs = [dx is not None for dx in call.grads]
    with observe(None), no_grad():
        fused = input_gradients(call.node, needs, wrap(call.dy))
        for position, (got, wanted) in enumerate(zip(fused, call.grads)):
            if got is None or wanted is None or np.array_equal(got._array, wanted):
                continue
            (shaken_dy,) = _shaken([call.dy], KERNEL_TOLERANCE, rng)
            shaken: Any = input_gradients(call.node, needs, wrap(shaken_dy))[position]
            allowed = KERNEL_TOLERANCE * _peak(wanted) + 4 * _peak(shaken._array - got._array)
            mismatch = _worst(got._array, wanted)
            if abs(mismatch.claimed - mismatch.measured) > allowed or np.isnan(mismatch.claimed):
                return mismatch
    return None


def compare_kernels(whole: Whole, rng: np.random.Generator) -> tuple[int, list[Failure]]:
    """Run the function as it trains; return how many ops were compared, and those that differ."""
    recorder, failures = Recorder(), []
    with whole.running([leaf._array for leaf in whole.leaves], recorder) as outputs:
        whole.gradients(outputs, random_signs(rng, (sum(t.size for t in outputs),)))
        calls = [call for call in recorder.calls if call.op.is_built_in and not call.op.is_random]
        calls = [call for call in calls if any(array.dtype == np.float32 for array in call.arrays)]
        for call in whole.progress.through(calls, "float32 kernels compared"):
            owner = recorder.by_node.get(call.reversing, call) if call.reversing else call
            problem = "has a wrong float32 gradient"
            if mismatch := _against_definition(call, rng):
                cause = f"the tuned float32 kernel of {call.op.name} disagrees with the reference kernel."
                problem = problem if call.reversing else "has a wrong float32 result"
            elif mismatch := _against_unwatched(call, rng):
                cause = "the fused backward that training runs disagrees with the same gradients computed one by one."
            else:
                continue
            failures.append(Failure.of(owner, None, problem, cause=cause, kind="float32").showing(mismatch))
    return len(calls), failures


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
