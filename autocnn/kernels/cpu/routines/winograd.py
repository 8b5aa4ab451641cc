"""Winograd's transforms on 6 x 6 tiles, at the points 0, 1, -1, 2, -2 and infinity.

A kernel of r taps and m = 7 - r outputs are polynomials, and a correlation is then 6 products instead of m * r:
    y = collect(evaluate(kernel) * SCALE * expand(x))
The kernel's gradient swaps the roles of the kernel and y, and the input's gradient those of x and y.
"""

from __future__ import annotations

from typing import Any

from .jit import Floats, Ints, routine
from .vectors import LANES, helper, load, prefetch, registers, splat, store

EXPAND, EVALUATE, COLLECT, SPREAD = range(4)  # the first two lead to the points, the others back
AHEAD = 4  # a table of tiles is read this far past its end


@helper
def _expand(t: Any, at: int, step: int, size: int) -> None:
    d0, d1, d2, d3, d4, d5 = t[at], t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + 4 * step], t[at + 5 * step]
    outer, inner = d4 - d2, d3 - d1
    even, odd = d4 - 4.0 * d2, d3 - 4.0 * d1
    t[at], t[at + 5 * step] = 4.0 * (d0 - d2) + outer, d5 - d3 - 4.0 * inner
    t[at + step], t[at + 2 * step] = even + odd, even - odd
    t[at + 3 * step], t[at + 4 * step] = outer + 2.0 * inner, outer - 2.0 * inner


@helper
def _evaluate(t: Any, at: int, step: int, size: int) -> None:
    even1, odd1, highest = t[at], t[at + step], t[at + (size - 1) * step]
    even2, odd2 = even1, odd1
    if size > 2:
        even1, even2 = even1 + t[at + 2 * step], even2 + 4.0 * t[at + 2 * step]
    if size > 3:
        odd1, odd2 = odd1 + t[at + 3 * step], odd2 + 4.0 * t[at + 3 * step]
    if size > 4:
        even1, even2 = even1 + highest, even2 + 16.0 * highest
    t[at + step], t[at + 2 * step] = even1 + odd1, even1 - odd1
    t[at + 3 * step], t[at + 4 * step], t[at + 5 * step] = even2 + 2.0 * odd2, even2 - 2.0 * odd2, highest


@helper
def _collect(t: Any, at: int, step: int, size: int) -> None:
    """The transpose of `_evaluate`."""
    m1, m2, m3, m4, m5 = t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + 4 * step], t[at + 5 * step]
    even1, odd1, even2, odd2 = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    t[at], t[at + step], t[at + 2 * step] = t[at] + even1 + even2, odd1 + 2.0 * odd2, even1 + 4.0 * even2
    t[at + 3 * step], t[at + 4 * step] = odd1 + 8.0 * odd2, even1 + 16.0 * even2
    t[at + (size - 1) * step] += m5


@helper
def _spread(t: Any, at: int, step: int, size: int) -> None:
    """The transpose of `_expand`."""
    m0, m1, m2, m3, m4, m5 = t[at], t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + 4 * step], t[at + 5 * step]
    even1, odd1, even2, odd2 = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    t[at], t[at + step] = 4.0 * m0, 4.0 * (m5 - odd1) - 2.0 * odd2
    t[at + 2 * step], t[at + 3 * step] = -5.0 * m0 - 4.0 * even1 - even2, odd1 + 2.0 * odd2 - 5.0 * m5
    t[at + 4 * step] = m0 + even1 + even2


@helper
def _scale(point: int) -> float:
    return 1 / 4 if point == 0 else -1 / 6 if point < 3 else 1 / 24 if point < 5 else 1.0


@routine
def transform(kind: int, size: int, is_kernel: bool, cold: bool) -> Any:
    """Between tiles of size x size cells and their 36 points: SPREAD adds to the cells, since its tiles overlap.

    `tiles` holds each tile's offset, and a bit (6 * row + column) for each cell that lies inside the map.
    `cold` cells are fetched some tiles ahead, since the processor cannot follow so many streams.
    """
    line = (_expand, _evaluate, _collect, _spread)[kind]
    inward = kind < COLLECT
    ahead, fresh = AHEAD if is_kernel else 1, 2 if kind == EXPAND else 0  # neighbouring input tiles overlap
    before, after = (size, 6) if inward else (6, size)

    def loop(cells: Floats, row_step: int, column_step: int, tiles: Ints, count: int, channels: int,
             points: Floats, point_step: int, tile_step: int, bias: Floats, biased: int) -> None:  # fmt: skip
        t = registers()
        for n in range(count):
            inside = -1 if is_kernel else tiles[2 * n + 1]
            for c in range(0, channels, LANES):
                cell, point, lanes = tiles[2 * n] + c, n * tile_step + c, channels - c
                for i in range(size if cold else 0):
                    for j in range(fresh, size):
                        prefetch(cells, tiles[2 * (n + ahead)] + c + i * row_step + j * column_step)
                for j in range(before):
                    for i in range(before):
                        if not inward:
                            value = load(points, point + (6 * i + j) * point_step, LANES)
                            t[6 * i + j] = value * (_scale(i) * _scale(j)) if is_kernel else value
                        elif inside >> (6 * i + j) & 1:
                            t[6 * i + j] = load(cells, cell + i * row_step + j * column_step, lanes)
                        else:
                            t[6 * i + j] = splat(0.0)
                    line(t, j, 6, size)
                offset = load(bias, c, lanes) if biased else splat(0.0)
                for i in range(after):
                    line(t, 6 * i, 1, size)
                    for j in range(after):
                        if inward:
                            value = t[6 * i + j] * (_scale(i) * _scale(j)) if is_kernel else t[6 * i + j]
                            store(points, point + (6 * i + j) * point_step, value, LANES)
                        elif inside >> (6 * i + j) & 1:
                            to = cell + i * row_step + j * column_step
                            store(
                                cells, to, t[6 * i + j] + (load(cells, to, lanes) if kind == SPREAD else offset), lanes
                            )

    return loop
