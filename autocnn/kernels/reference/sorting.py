"""Sorting along an axis."""

import numpy as np

from ..kernel import kernel
from ..types import FLOAT32, Array


@kernel(settings=3)
def ranking(axis: int, descending: bool, count: int, x: Array) -> Array:
    """The positions of the first `count` entries in sorted order. Equal ones keep their order; NaN is the largest."""
    rows = np.moveaxis(x, axis, -1)
    if x.dtype == FLOAT32 and x.size > 1000:
        order = _ranking_by_keys(descending, count, rows)
    elif descending:
        order = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], stable=True)[..., ::-1]
    else:
        order = np.argsort(rows, stable=True)
    return np.moveaxis(order[..., :count], -1, axis)


def _ranking_by_keys(descending: bool, count: int, rows: Array) -> Array:
    """NumPy sorts integers much faster than it finds a stable order, so a value and its position make one key."""
    with np.errstate(invalid="ignore"):
        bits = (rows + 0).view(np.int32)  # adding 0 turns -0 into 0
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # the bits of negative floats count in the wrong direction
    ordered[np.isnan(rows)] = 0x7FFFFFFF
    keys = (~ordered if descending else ordered).astype(np.int64)
    keys <<= 32
    keys |= np.arange(rows.shape[-1])
    if count == 1:
        keys = keys.min(axis=-1, keepdims=True)
    elif 0 < 8 * count < rows.shape[-1]:
        keys = np.partition(keys, count - 1)[..., :count]
    keys.sort()
    return keys & 0xFFFFFFFF
