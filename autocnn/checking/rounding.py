"""Checking an op whose forward rounds so much, as float16 does, that small steps cannot show its slope.

The change of the output along a path is the integral of the slope. That holds for a long path too, where the change
is far larger than the rounding.
"""

from contextlib import suppress
from math import isfinite

import numpy as np

from ..kernels.types import Array
from .differences import Mismatch, Slopes, length
from .subject import Alone, replaced

_TOLERANCE, _MARGIN = 0.1, 3
_SIMPSON = np.array([1, 4, 2, 4, 1]) / 12  # the weights that integrate over five evenly spaced points


def mismatch_along_paths(alone: Alone, arrays: list[Array], slopes: Slopes) -> Mismatch | None:
    """Entries whose gradients have the same sign move together, so that their effects add up."""
    for chosen, sign in (slopes.claimed >= 0, 1.0), (slopes.claimed < 0, -1.0):
        with suppress(Exception):  # the path may leave the op's domain
            if chosen.any() and (mismatch := _follow(alone, arrays, slopes, chosen, sign)):
                return mismatch
    return None


def _follow(alone: Alone, arrays: list[Array], slopes: Slopes, chosen: Array, sign: float) -> Mismatch | None:
    """Double the path again and again. The backward is wrong if it fails at three lengths and is right at none."""
    x, dy, v = slopes.x, slopes.dy, sign * chosen

    def claimed_slope(distance: float) -> float:
        moved = replaced(arrays, alone.position, np.asarray(x + distance * v))
        return float(np.sum(alone.pullback(moved)(dy) * v))

    unit = np.finfo(float).eps * slopes.coarseness
    # Rounding changes the inputs, and also terms inside the op, which may stand beside a 1 as in log(1 + x).
    hidden = length(slopes.claimed * x) + length(dy) * max(1, x.size / dy.size) ** 0.5
    start, end = 0.0, max(10 * unit, 1e-6) * slopes.scale
    claimed = integration_error = jumps = 0.0
    found: list[Mismatch] = []
    while end < 16 * max(slopes.scale, 1):
        distances = np.linspace(start, end, 5)
        claims = [claimed_slope(distance) for distance in distances]
        ys = [slopes.f(np.asarray(x + distance * v)) for distance in distances]
        claimed += float(_SIMPSON @ claims) * (end - start)
        measured = float(np.sum(dy * (ys[-1] - slopes.y)))
        if not isfinite(measured + claimed):
            break
        # The fourth difference is near zero for a smooth curve, and at least as large as any one jump in it.
        integration_error += abs(np.diff(claims, 4).item()) * (end - start) / 12
        jumps += float(np.abs(dy * np.diff(ys, 4, axis=0)).sum())
        doubt = _MARGIN * (unit * (length(dy * ys[-1]) + hidden) + integration_error) + 2 * jumps
        if abs(claimed - measured) <= _TOLERANCE * abs(measured):
            if doubt < abs(measured) or found:
                return None
        elif doubt < min(abs(measured), abs(claimed - measured)):
            entry = tuple(np.argwhere(chosen)[0].tolist())
            found.append(Mismatch(entry, sign * claimed / end, sign * measured / end, end, int(np.sum(chosen))))
        start, end = end, 2 * end
    return found[0] if len(found) >= 3 else None
