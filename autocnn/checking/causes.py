"""Naming the mistake. An explanation counts only if it reproduces the wrong gradient, or undoing it mends that."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations
from math import isclose, isqrt

import numpy as np

from ..kernels.types import Array
from ..ops.custom import GradientShapeError
from .differences import TOLERANCE, jittered, length
from .evidence import Evidence
from .layout import Cause, borders, edge_unread, misplaced, rearranged, undilated
from .subject import Alone, replaced


def explain(evidence: Evidence) -> tuple[str, str | None]:
    """The kind of mistake and a sentence about it; the most specific explanations are tried first."""
    if evidence.is_flat:  # anything that makes the gradient zero would seem to mend it
        return "unknown", None
    for test in (
        _unrepeatable, _missing, _upstream_ignored, _constant_factor, _wrong_order, rearranged, _activation,
        _elementwise_slips, edge_unread, _terms_dropped, _misrouted_in_window, misplaced, undilated, borders,
        _misrouted,
    ):  # fmt: skip
        with suppress(Exception):  # the user's backward need not survive every experiment
            if cause := test(evidence):
                return cause
    return "unknown", None


def explain_shape(alone: Alone, dy: Array, error: Exception, rng: np.random.Generator) -> Cause:
    """Why a backward raised: most often, its gradient has the wrong shape."""
    x = alone.arrays[alone.position]
    try:
        dx = alone.pullback(alone.arrays)(dy, True)
    except GradientShapeError as raised:
        dx = raised.gradient
    except Exception:
        dx = x
    if dx.shape == x.shape:
        whose = f"its backward raises {type(error).__name__}: " if not str(error).startswith("the backward of") else ""
        return "raises", f"{whose}{error}"

    def is_right(mended: Array, where: Array | bool = True) -> bool:
        slopes = alone.slopes(alone.arrays, dy, np.asarray(mended, float).reshape(x.shape))
        return slopes.compare(slopes.direction(rng) * where).kind != "differs"

    said = f"the gradient has shape {dx.shape} where the input has shape {x.shape}"
    for count in range(1, dx.ndim + 1):
        for axes in combinations(range(dx.ndim), count):
            kept = [size for axis, size in enumerate(dx.shape) if axis not in axes and size > 1]
            fits = dx.size > x.size and kept == [size for size in x.shape if size > 1]
            if fits and all(dx.shape[axis] > 1 for axis in axes) and is_right(dx.sum(axes)):
                return (
                    "broadcast",
                    f"{said}: a broadcast is not summed; sum over axis {axes[0] if count == 1 else axes}.",
                )
    for a, b in combinations(range(dx.ndim), 2):
        if dx.swapaxes(a, b).shape == x.shape and is_right(dx.swapaxes(a, b)):
            return "axes", f"{said}: it is transposed, with axes {a} and {b} swapped."
    if dx.ndim == x.ndim and all(got >= size for got, size in zip(dx.shape, x.shape)):
        middle = tuple(slice((got - size) // 2, (got + size) // 2) for got, size in zip(dx.shape, x.shape))
        if is_right(dx[middle]):
            return "padding", f"{said}: the padding is not cropped off."
    if dx.ndim == x.ndim > 1 and all(got <= size for got, size in zip(dx.shape, x.shape)):
        if not dx.size:
            return "padding", f"{said}: it is empty, as the crop [p:-p] is for a padding of 0."
        lost = [size - got for got, size in zip(dx.shape, x.shape)]
        for share in (0, 0.5, 1) if np.count_nonzero(lost) > 1 else ():
            widths = [(int(share * count), count - int(share * count)) for count in lost]
            if is_right(np.pad(dx, widths), np.pad(np.ones(dx.shape), widths)):
                return "padding", f"{said}: the padding or borders are mishandled, and too much is cropped off."
    if dx.size == x.size and is_right(dx):
        return "shape", f"{said}: its values are right, so reshape it."
    others = [i for i, other in enumerate(alone.arrays) if other.shape == dx.shape]
    return "shape", said + (f"; input {others[0]} has that shape." if others else ".")


def _unrepeatable(e: Evidence) -> Cause | None:
    backward = e.alone.pullback(e.arrays)
    first, rewind = backward(e.dy), e.alone.tape.sandbox.rewinder()
    second = backward(e.dy)
    if length(first - second) <= 1e-6 * length(first):
        return None
    rewind()
    if np.array_equal(backward(e.dy), second):
        return "random", "its backward draws new random numbers; it must reuse those that the forward drew."
    return (
        "state",
        "its backward gives another result each time: it keeps state, such as a buffer that is never zeroed.",
    )


def _missing(e: Evidence) -> Cause | None:
    if any(map(np.any, e.claims)):
        return None
    return (
        "missing",
        "the gradient is missing: the backward gives zero or None, though the output depends on this input.",
    )


def _upstream_ignored(e: Evidence) -> Cause | None:
    if not all(np.allclose(claim, e.claimed, rtol=1e-9, atol=0) for claim in e.claims):
        return None
    if not np.allclose(e.backward(-3 * e.dy), e.claimed, rtol=1e-9, atol=0):
        return None
    return "upstream", "the upstream gradient is ignored: the result is the same whatever gradient comes in."


def _constant_factor(e: Evidence) -> Cause | None:
    true = np.concatenate([e.true_along(dy) for dy in e.dys])
    factor = float(np.concatenate([e.along(claim) for claim in e.claims]) @ true / (true @ true))
    if not e.mends(lambda dy: e.backward(dy) / factor):
        return None
    # At one point, any wrong derivative of a single number is a multiple of the right one. So try two others.
    for move in (lambda x: jittered(x, e.rng)), (lambda x: np.asarray(x + e.rng.random(x.shape))):
        moved = [move(x) if needed else x for x, needed in zip(e.arrays, e.alone.call.needs)]
        with suppress(Exception):
            elsewhere = e.alone.slopes(moved, e.dy, e.alone.pullback(moved)(e.dy) / factor)
            verdict = elsewhere.compare(elsewhere.direction(e.rng))
            if verdict.kind == "differs" and verdict.error > 2e-5:
                return None
    if isclose(factor, -1, rel_tol=10 * TOLERANCE):
        return "sign", "the sign is flipped: the gradient is the negative of the true one."
    ratio = max(abs(factor), 1 / abs(factor))
    whole = isclose(ratio, round(ratio), rel_tol=2e-5)
    said = f"the gradient is off by a constant factor: it is {factor:.5g} times the true one"
    said += f" (1/{round(ratio)})" if whole and 0 < factor < 1 else ""
    said += ", so its sign is flipped too" if factor < 0 else ""
    meanings = list(_meanings(e, round(ratio))) if whole else []
    return "factor", said + (f"; {round(ratio)} is {', and '.join(meanings)}." if meanings else ".")


def _meanings(e: Evidence, number: int) -> Iterator[str]:
    """What a whole number may stand for in this op."""
    first = e.arrays[0]
    k, pools = isqrt(number), e.x.ndim >= 2 and e.y.ndim == e.x.ndim
    is_window = pools and k > 1 and k * k == number and np.count_nonzero(_first_row(e)) == number
    if is_window or (pools and k * k == number and e.y.size == number * e.x.size):
        yield f"k² for a {k}x{k} window"
    elif pools and np.count_nonzero(_first_row(e)) == number * number > 4 and e.y.size < e.x.size:
        yield f"the side of the {number}x{number} window"
    if first.ndim and len(first) == number and (first.ndim > 1 or not e.y.ndim):
        yield "the batch size"
    elif number in (e.x.size, e.y.size) and number > 2:
        yield f"the number of entries of the {'input' if number == e.x.size else 'output'}"
    elif number > 2 and number * e.x.size == e.y.size and e.x.ndim < e.y.ndim:
        yield "the number of uses of each entry, by which a mean differs from a sum"
    elif number in e.x.shape and number > 2 and not is_window:
        yield "the length of axis " + " or ".join(str(axis) for axis, size in enumerate(e.x.shape) if size == number)
    elif k > 1 and k * k == number and not is_window and any(x.shape[-2:] == (k, k) for x in e.arrays):
        yield f"k² for a {k}x{k} kernel"


def _first_row(e: Evidence) -> Array:
    """What the middle output sends back. The backward is right but for a factor, so this shows its window."""
    dy = np.zeros(e.y.shape)
    dy[tuple(size // 2 for size in dy.shape)] = 1
    return e.backward(dy)


def _wrong_order(e: Evidence) -> Cause | None:
    for other, x in enumerate(e.arrays):
        if other != e.position and x.shape == e.x.shape and e.alone.call.needs[other]:
            alone = Alone(e.alone.call, other, e.alone.tape)
            backward, theirs = alone.pullback(e.arrays), alone.slopes(e.arrays, e.dy, e.claimed)
            if e.mends(backward) and theirs.compare(theirs.direction(e.rng)).kind == "agrees":
                pair = sorted((e.position, other))
                return "order", f"the gradients of inputs {pair[0]} and {pair[1]} are swapped: each gets the other's."
    return None


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _leak(slope: float, x: Array) -> Array:
    return np.where(x > 0, 1, slope)


# Each activation's derivative, from its input and from its output.
_DERIVATIVES: list[tuple[str, Callable[[Array], Array], Callable[[Array], Array]]] = [
    ("tanh", lambda x: 1 - np.tanh(x) ** 2, lambda y: 1 - y * y),
    ("the sigmoid", lambda x: _sigmoid(x) * _sigmoid(-x), lambda y: y * (1 - y)),
    ("ReLU", lambda x: x > 0, lambda y: y > 0),
    ("softplus", _sigmoid, lambda y: -np.expm1(-y)),
    ("ELU", lambda x: np.exp(np.minimum(x, 0)), lambda y: np.minimum(y, 0) + 1),
    ("exp", np.exp, lambda y: y),
    *((f"leaky ReLU with slope {s}", partial(_leak, s), partial(_leak, s)) for s in (0.01, 0.1, 0.2)),
]


def _activation(e: Evidence) -> Cause | None:
    for name, by_input, by_output in _DERIVATIVES:
        after, before = by_output(e.y), by_input(e.x)
        if e.mends(lambda dy: e.backward(dy * after)) or e.mends(lambda dy: e.backward(dy) * before):  # noqa: B023
            return "activation", f"an activation's derivative is missing: multiplying by that of {name} mends it."
    if e.x.shape == e.y.shape and all(map(np.allclose, e.claims, e.dys)) and not _only_moves_values(e):
        whose = "activation's" if len(e.arrays) == 1 else "op's own"
        return "activation", f"the {whose} derivative is missing: the incoming gradient is passed on unchanged."
    return None


def _only_moves_values(e: Evidence) -> bool:
    return bool(np.isin(e.y, e.x).all())


def _elementwise_slips(e: Evidence) -> Cause | None:
    if np.array_equal(e.claimed, np.trunc(e.claimed)) and e.close(np.trunc(e.true), e.given).all() and e.given.any():
        return "integer", "the gradient is cut to whole numbers: it is stored in an integer array."
    if e.x.shape != e.y.shape:
        return None
    diagonal = e.columns[np.arange(len(e.entries)), e.entries]
    if np.count_nonzero(e.columns) > np.count_nonzero(diagonal):
        if e.close(diagonal * e.dy.ravel()[e.entries], e.given).all() and e.x.size > 4:
            return "diagonal", "only the Jacobian's diagonal is used, though each output depends on other entries too."
        return None
    gain = diagonal[np.argmax(np.abs(diagonal))]  # 1 for a ReLU, more for dropout
    if not diagonal.all() and np.allclose(diagonal * (gain - diagonal), 0, atol=1e-5 * gain**2):
        if e.mends(lambda dy: gain * dy - e.backward(dy)):
            return "mask", "the mask is inverted: the gradient passes exactly where it should be stopped."
        if all(np.allclose(claim, gain * dy, rtol=1e-5) for claim, dy in zip(e.claims, e.dys)):
            return "mask", "the mask is not applied: the gradient passes where the forward stopped the values too."
    if e.mends(e.backward_with(e.position, e.y)):
        return "argument", "the activation's derivative is a formula in its output, but is given its input."
    at_output = e.alone.slopes(replaced(e.arrays, e.position, e.y), e.dy, e.claimed)
    if np.isfinite(at_output.y).all() and at_output.compare(at_output.direction(e.rng)).kind == "agrees":
        return "argument", "the activation's derivative is taken at its output, where its input belongs."
    return None


def _terms_dropped(e: Evidence) -> Cause | None:
    """Each entry's gradient is a sum over outputs. Does the backward keep only one turn of a loop over some axes?"""
    terms = (e.columns * e.dy.ravel()).reshape(-1, *e.y.shape)
    axes = [axis for axis, size in enumerate(e.y.shape, 1) if size > 1]
    uses = np.count_nonzero(e.columns, axis=1)
    is_broadcast = np.count_nonzero(e.columns, axis=0).max() == 1 and uses.max() * e.x.size == e.y.size
    is_broadcast = is_broadcast and (e.x.ndim < e.y.ndim or 1 in e.x.shape or e.x.ndim == 0)
    for looped in (chosen for count in range(len(axes), 0, -1) for chosen in combinations(axes, count)):
        turns = terms.sum(tuple(axis for axis in axes if axis not in looped)).reshape(len(terms), -1)
        present, rows = turns != 0, np.arange(len(turns))
        several = present.sum(axis=1) > 1
        for end, index in ("last", -1 - present[:, ::-1].argmax(axis=1)), ("first", present.argmax(axis=1)):
            kept = e.close(turns[rows, index], e.given)
            erased = e.given == 0  # a later window that holds no winner writes its zeros over the entry
            if (kept | erased).all() and (kept & several & ~erased & e.wrong).any():
                if is_broadcast and end == "first":
                    return (
                        "broadcast",
                        "a broadcast is not summed: each entry is used many times, and only one use counts.",
                    )
                also = " The input is broadcast, and its uses are not summed." if is_broadcast else ""
                return "overwrite", (
                    "`=` where `+=` belongs: an entry that feeds several outputs keeps only one of their "
                    f"contributions, which overwrite each other and do not accumulate.{also}"
                )
    return None


def _misrouted_in_window(e: Evidence) -> Cause | None:
    """Tell a wrong winner from a wrong window. If the entry lies in the right window, an extreme value there wins."""
    if not (cause := _misrouted(e)):
        return None
    far = 2 * np.abs(e.x).max()
    for output in e.rng.permutation(e.y.size)[: 8 if e.is_large else 32]:
        dy = np.zeros(e.y.shape)
        dy.flat[output] = 1
        chosen = e.backward(dy) != 0
        if not any(e.slopes.f(np.where(chosen, value, e.x)).flat[output] == value for value in (far, -far)):
            return None
    return cause


def _misrouted(e: Evidence) -> Cause | None:
    """An op that picks winners, whose backward hands out whole gradients, but not to them."""
    if e.y.size >= e.x.size or not _only_moves_values(e) or not e.given[~e.columns.any(axis=1)].any():
        return None
    copies = [claim.sum() / dy.sum() for claim, dy in zip(e.claims, e.dys)]
    if not np.allclose(copies, max(round(copies[0]), 1), rtol=1e-9):
        return None
    return "routing", "the gradient goes to entries that the forward did not select; only the winners may get it."
