"""A map laid out window by window, and the reverse: what convolution is defined on."""

import numpy as np

from ..geometry import Window
from ..types import Array


def pad(x: Array, window: Window, fill: float = 0) -> Array:
    if window.padded == window.input:
        return x
    padded = np.full(x.shape[:2] + window.padded, fill, x.dtype)
    padded[window.interior] = x
    return padded


def unfold(x: Array, window: Window) -> Array:
    """(N, C, H, W) to (N, C, window rows, window columns, output rows, output columns)."""
    padded = pad(x, window)
    patches = np.empty(x.shape[:2] + window.size + window.output, x.dtype)
    for i, j, visited in window.taps():
        patches[:, :, i, j] = padded[visited]
    return patches


def fold(patches: Array, window: Window) -> Array:
    """Add each window back where it came from; overlapping windows accumulate."""
    padded = np.zeros(patches.shape[:2] + window.padded, patches.dtype)
    for i, j, visited in window.taps():
        padded[visited] += patches[:, :, i, j]
    return padded[window.interior]
