"""How large a gradient is, and whether that is cause for worry."""

import math

import numpy as np

from ..kernels.types import Array

VANISHING, EXPLODING = 1e-6, 1e4  # norms; a norm varies far less with a layer's size than a mean entry does
TROUBLES = {"non-finite": "#d6119b", "exploding": "#dc2626", "dead": "#64748b", "vanishing": "#2563eb"}  # worst first
CANCELLED = "terms cancel"  # a gradient of zero that is no cause for worry
_RAMP = {-6: (96, 150, 240), -4: (38, 166, 190), -2: (52, 160, 105), 0: (214, 150, 20), 2: (232, 100, 30)}


def norm(array: Array) -> float:
    """The Euclidean norm, scaled so that neither tiny nor huge entries are lost in the squares."""
    if array.size == 1:
        return abs(float(array.item()))
    peak = float(np.abs(array).max(initial=0))
    if peak == 0 or not math.isfinite(peak):
        return peak
    return peak * math.sqrt(np.square(array / peak).sum(dtype=np.float64))


def trouble(size: float | None) -> str | None:
    """What is wrong with a gradient of this norm, as a key of TROUBLES."""
    if size is None or VANISHING <= size <= EXPLODING:
        return None
    if not math.isfinite(size):
        return "non-finite"
    return "dead" if size == 0 else "vanishing" if size < VANISHING else "exploding"


def colour(size: float) -> str:
    """From blue for a small norm to orange for a large one."""
    if problem := trouble(size):
        return TROUBLES[problem]
    channels = (np.interp(math.log10(size), list(_RAMP), levels) for levels in zip(*_RAMP.values()))
    return "#" + "".join(f"{round(level):02x}" for level in channels)
