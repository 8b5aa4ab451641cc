"""Pooling, one cell of the window at a time. A winner is the number of such a cell, counted along the rows."""

from collections.abc import Iterator
from functools import reduce
from math import prod

import numpy as np

from ..geometry import Window
from ..kernel import kernel
from ..types import Array, Spec
from .windows import pad


def _cells(padded: Array, window: Window) -> Iterator[Array]:
    """For each cell, a view of what it holds at every position of the window."""
    return (padded[visited] for _, _, visited in window.taps())


def _pooled(window: Window, x: Array) -> Spec:
    return Spec(x.shape[:2] + window.output, x.dtype)


def _unpooled(window: Window, dy: Array) -> Spec:
    return Spec(dy.shape[:2] + window.input, dy.dtype)


def winner_dtype(window: Window) -> np.dtype:
    return np.dtype(np.uint8 if prod(window.size) <= 256 else np.int32)


def _winners(window: Window, x: Array) -> Spec:
    return Spec(x.shape[:2] + window.output, winner_dtype(window))


@kernel(settings=1, result=lambda window, x: (_pooled(window, x), _winners(window, x)))
def max_pool(window: Window, x: Array) -> tuple[Array, Array]:
    """The maxima and their winners: the first of equal cells, a NaN before any number, and never the padding."""
    cells = list(_cells(pad(x, window, -np.inf), window))
    inside = list(_cells(pad(np.ones((1, 1, *window.input), bool), window), window))
    y = reduce(np.maximum, cells)
    winners = np.zeros(y.shape, winner_dtype(window))
    for number, cell in reversed(list(enumerate(cells))):
        np.putmask(winners, ((cell == y) | np.isnan(cell)) & inside[number], number)
    return y, winners


@kernel(settings=1, result=lambda window, x, winners: _pooled(window, x))
def max_pool_gather(window: Window, x: Array, winners: Array) -> Array:
    y = np.zeros(winners.shape, x.dtype)
    for number, cell in enumerate(_cells(pad(x, window), window)):
        np.copyto(y, cell, where=winners == number)
    return y


@kernel(settings=1, result=lambda window, dy, winners: _unpooled(window, dy))
def max_pool_scatter(window: Window, dy: Array, winners: Array) -> Array:
    dx = np.zeros(dy.shape[:2] + window.padded, dy.dtype)
    for number, cell in enumerate(_cells(dx, window)):
        cell += np.where(winners == number, dy, 0)
    return dx[window.interior]


@kernel(settings=2, result=lambda window, scale, x: _pooled(window, x))
def sum_pool(window: Window, scale: float, x: Array) -> Array:
    return reduce(np.add, _cells(pad(x, window), window)) * scale


@kernel(settings=2, result=lambda window, scale, dy: _unpooled(window, dy))
def sum_pool_spread(window: Window, scale: float, dy: Array) -> Array:
    dx, share = np.zeros(dy.shape[:2] + window.padded, dy.dtype), dy * scale
    for cell in _cells(dx, window):
        cell += share
    return dx[window.interior]
