"""Each entry along one axis as a weighted sum of a few others."""

import numpy as np

from ..kernel import kernel
from ..taps import Taps
from ..types import Array, Spec


def _resampled(axis: int, taps: Taps, x: Array) -> Spec:
    return Spec((*x.shape[:axis], taps.outputs, *x.shape[axis + 1 :]), x.dtype)


@kernel(settings=2, result=_resampled)
def resample(axis: int, taps: Taps, x: Array) -> Array:
    padded = np.pad(x, [(0, int(other == axis)) for other in range(x.ndim)])
    weights = taps.weights.astype(x.dtype).reshape(taps.weights.shape + (1,) * (x.ndim - axis - 1))
    return (padded.take(taps.sources, axis) * weights).sum(axis + 1, x.dtype)
