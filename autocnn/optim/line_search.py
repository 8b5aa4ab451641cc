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
PARABOLIC = 1e-4  # how far a line may stray from a parabola, as a share of its bend, and still count as one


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
    probe: Callable[[float], Probe],
    start: Probe,
    step: float,
    curvature: float,
    budget: int,
    resolution: float = 0,
    exact: bool = False,
) -> Probe:
    """The first good step, trying `step` first; failing that the lowest, which may be `start` itself.

    If `exact`, and the first probe shows a parabola, the second goes to its very bottom.
    It gives up after `budget` probes, or when the bracket is no wider than `resolution`.
    A probe that is not finite counts as too far, so the result is always finite and never above the start.
    """
    best, other = start, None  # once there is an `other`, a minimum lies between the two
    width = inf
    for count in range(budget):
        trial, before = probe(step), best
        enough = start.loss + SUFFICIENT_DECREASE * step * start.slope
        # A loss that rounding has left exactly as it was is judged by its slope alone.
        if not trial.is_finite or trial.loss > best.loss or (trial.loss > enough and trial.loss != start.loss):
            other = trial
        else:
            best = trial
            if trial.slope * (trial.step - before.step) > 0:
                other = before
        bottom = _parabola_minimum(start, trial) if exact and count == 0 else nan
        if abs(bottom - step) > 1e-6 * step:
            step = bottom
        elif abs(best.slope) <= -curvature * start.slope:
            break
        elif other is None:
            step = _stride_out(before, best)
        else:
            width, previous_width = abs(other.step - best.step), width
            if width <= resolution:
                break
            step = _narrow(best, other, stalled=width > 0.9 * previous_width)
    return best


def _parabola_minimum(start: Probe, trial: Probe) -> float:
    """Where the slope would reach zero, if the two losses and slopes lie on one upright parabola; else NaN."""
    rise = trial.slope - start.slope
    if not (trial.is_finite and rise > 0):
        return nan
    misfit = abs(trial.loss - start.loss - trial.step * (start.slope + trial.slope) / 2)
    return trial.step * -start.slope / rise if misfit <= PARABOLIC * trial.step * rise else nan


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
