"""What can be seen of a wrong gradient, as a lead to follow where no explanation fits."""

from contextlib import suppress

import numpy as np

from .differences import length
from .evidence import Evidence


def describe(e: Evidence, has_cause: bool) -> str:
    sampled = "" if len(e.entries) == e.x.size else " sampled"
    count = int(e.wrong.sum())
    said = f"{count} of {len(e.entries)}{sampled} entries {'is' if count == 1 else 'are'} wrong."
    for symptom in () if has_cause else (_flat, _not_linear, _factor_by_slice, _offset_by_slice, _one_side, _one_slice):
        with suppress(Exception):  # the user's backward need not survive every experiment
            if seen := symptom(e):
                return f"{said} {seen}"
    return said


def _flat(e: Evidence) -> str | None:
    if e.is_flat:
        return (
            "The forward is flat here, so its true gradient is zero. A straight-through estimator differs on purpose."
        )
    return None


def _not_linear(e: Evidence) -> str | None:
    constant = e.backward(0 * e.dy)
    if constant.any() and e.mends(lambda dy: e.backward(dy) - constant):
        return "It is right but for an added term that does not depend on the incoming gradient."
    if length(e.backward(-3 * e.dy) + 3 * e.claimed) > 1e-3 * length(e.claimed):
        return "It is not proportional to the incoming gradient, as every backward must be."
    return None


def _places(e: Evidence) -> list[tuple[int, np.ndarray]]:
    """For each axis of a table or a map, where along it the examined entries lie."""
    long = [(axis, index) for axis, index in enumerate(np.unravel_index(e.entries, e.x.shape)) if e.x.shape[axis] > 1]
    return long if len(long) > 1 else []


def _factor_by_slice(e: Evidence) -> str | None:
    for axis, index in _places(e):
        factors = np.bincount(index, e.given * e.true)[index] / np.bincount(index, e.true**2)[index]
        tested = np.count_nonzero(e.true) > 2 * len(set(index))
        if tested and e.wrong.mean() > 0.5 and e.close(factors * e.true, e.given).all():
            return f"It is off by one factor for each index along axis {axis}."
    return None


def _offset_by_slice(e: Evidence) -> str | None:
    for axis, index in _places(e):
        offsets = np.bincount(index, e.given - e.true)[index] / np.bincount(index)[index]
        if len(index) > 2 * len(set(index)) and e.close(e.true + offsets, e.given).all():
            return f"It is off by one added amount for each index along axis {axis}, as when a mean's term is lost."
    return None


def _one_side(e: Evidence) -> str | None:
    x = e.x.ravel()[e.entries]
    for side, name in (x < 0, "negative"), (x > 0, "positive"):
        if min(side.sum(), (~side).sum()) >= 4 and np.array_equal(side, e.wrong):
            return f"They are those where the input is {name}."
    return None


def _one_slice(e: Evidence) -> str | None:
    for axis, index in _places(e):
        if e.wrong.sum() >= 4 and len(set(index[e.wrong])) == 1:
            return f"All of them lie at index {index[e.wrong][0]} of axis {axis}."
    return None
