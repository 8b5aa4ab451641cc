"""A search along a line for a step that meets the strong Wolfe conditions.

With f(t) the loss a distance t along a downhill direction, a step is good when

    f(t) <= f(0) + 1e-4 t f'(0)       the loss has fallen enough, and
    |f'(t)| <= curvature |f'(0)|      the slope has flattened.

The search strides out until a minimum is bracketed, then narrows the bracket by cubic interpolation.
"""

from collections.abc import Callable
from math import copysign, inf, isfinite, nan, sqrt
from typing import Any, NamedTuple

SUFFICIENT_DECREASE = 1e-4


class Probe(NamedTuple):
    """The loss and its slope at one step. `found` is whatever else the caller wants back with it."""

    step: float
    loss: float
    slope: float
    found: Any = None

    @property
    def is_finite(self) -> bool:
        return isfinite(self.loss) and isfinite(self.slope)


def strong_wolfe(
    probe: Callable[[float], Probe], start: Probe, step: float, curvature: float, budget: int, resolution: float = 0
) -> Probe:
    """The first good step, trying `step` first; failing that the lowest, which may be `start` itself.

    It gives up after `budget` probes, or when the bracket is no wider than `resolution`.
    A probe that is not finite counts as too far, so the result is always finite and never above the start.
    """
    best, other = start, None  # once there is an `other`, a minimum lies between the two
    width = inf
    for _ in range(budget):
        trial, before = probe(step), best
        enough = start.loss + SUFFICIENT_DECREASE * step * start.slope
        # A loss that rounding has left exactly as it was is judged by its slope alone.
        if not trial.is_finite or trial.loss > best.loss or (trial.loss > enough and trial.loss != start.loss):
            other = trial
        elif abs(trial.slope) <= -curvature * start.slope:
            return trial
        else:
            best = trial
            if trial.slope * (trial.step - before.step) > 0:
                other = before
        if other is None:
            step = _stride_out(before, best)
            continue
        width, previous_width = abs(other.step - best.step), width
        if width <= resolution:
            break
        step = _narrow(best, other, stalled=width > 0.9 * previous_width)
    return best


def _stride_out(before: Probe, best: Probe) -> float:
    """The next step while the loss is still falling steeply."""
    stride = best.step - before.step
    ahead = (_cubic_minimum(before, best) - best.step) / stride
    return best.step + stride * (min(max(ahead, 0.1), 100) if ahead > 0 else 4)


def _narrow(best: Probe, other: Probe, stalled: bool) -> float:
    """The next step inside a bracket."""
    span = other.step - best.step
    share = (_cubic_minimum(best, other) - best.step) / span if other.is_finite else 0.25
    return best.step + span * (min(max(share, 1e-3), 0.999) if 0 <= share <= 1 and not stalled else 0.5)


def _cubic_minimum(a: Probe, b: Probe) -> float:
    """Where the cubic with these two losses and slopes has its minimum; NaN if it has none."""
    span = b.step - a.step
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / span
    discriminant = bend * bend - a.slope * b.slope
    if not discriminant >= 0:
        return nan
    root = copysign(sqrt(discriminant), span)
    denominator = b.slope - a.slope + 2 * root
    return b.step - span * (b.slope + root - bend) / denominator if denominator else nan
