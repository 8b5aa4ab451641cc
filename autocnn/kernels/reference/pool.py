"""Pooling. A winner is the number of a cell within its window, counted along the rows."""

from math import prod

import numpy as np

from ..geometry import Window
from ..types import Array
from .windows import fold, unfold


def _cells(x: Array, window: Window, fill: float = 0) -> Array:
    return unfold(x, window, fill).reshape(*x.shape[:2], prod(window.size), *window.output)


def winner_dtype(window: Window) -> np.dtype:
    return np.dtype(np.uint8 if prod(window.size) <= 256 else np.int32)


def max_pool(window: Window, x: Array) -> tuple[Array, Array]:
    """The maxima and their winners: the first of equal cells, a NaN before any number, and never the padding."""
    cells = _cells(x, window, -np.inf)
    y = cells.max(axis=2)
    inside = _cells(np.ones((1, 1, *window.input), bool), window)
    wins = ((cells == y[:, :, None]) | np.isnan(cells)) & inside
    return y, wins.argmax(axis=2).astype(winner_dtype(window))


def max_pool_gather(window: Window, x: Array, winners: Array) -> Array:
    return np.take_along_axis(_cells(x, window), winners[:, :, None], axis=2)[:, :, 0]


def max_pool_scatter(window: Window, dy: Array, winners: Array) -> Array:
    cell = np.arange(prod(window.size)).reshape(*window.size, 1, 1)
    return fold(np.where(winners[:, :, None, None] == cell, dy[:, :, None, None], 0), window)


def sum_pool(window: Window, scale: float, x: Array) -> Array:
    return _cells(x, window).sum(axis=2) * scale


def sum_pool_spread(window: Window, scale: float, dy: Array) -> Array:
    return fold(np.broadcast_to(dy[:, :, None, None] * scale, dy.shape[:2] + window.size + window.output), window)
