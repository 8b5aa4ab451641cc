"""Winograd's transforms of square tiles, at the points 0, 1, -1, 2 and infinity, and at -2 too if their side is 6.

A kernel of r taps and m = side + 1 - r outputs are polynomials, so a correlation takes `side` products, not m * r:
    y = collect(evaluate(kernel) * scale * expand(x))
The kernel's gradient swaps the roles of the kernel and y, and the input's gradient those of x and y.
Each helper transforms one row or column of the tile `t` in place. A tile's rows are always 6 entries apart.
"""

from __future__ import annotations

from typing import Any

from .jit import Floats, Ints, routine
from .vectors import (
    LANES,
    VECTOR,
    address_of,
    call,
    helper,
    instruction,
    load,
    prefetch,
    registers,
    select,
    splat,
    store,
    vector,
)

EXPAND, EVALUATE, COLLECT, SPREAD = range(4)  # the first two lead to the points, the others back
# A table of tiles has these fields for each: its offset in the maps, a bit (6 * row + column) for each cell that
# lies inside the map, and the number of its sample. It is read one tile past its end.
OFFSET, INSIDE, SAMPLE, FIELDS = range(4)
_ROUNDING = 2.0**-22  # of a result, relative to the sum of the sizes of its terms

_magnitude = instruction(vector, vector)(lambda builder, x: call(builder, f"fabs.v{LANES}f32", VECTOR, x))


@helper
def _expand(t: Any, at: int, step: int, size: int, side: int) -> None:
    d0, d1, d2, d3, d4 = t[at], t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + 4 * step]
    outer, inner = d4 - d2, d3 - d1
    if side == 5:
        t[at], t[at + step], t[at + 2 * step] = 2.0 * (d0 - d2) + inner, d3 - d2 - 2.0 * d1, d3 - 3.0 * d2 + 2.0 * d1
        t[at + 3 * step], t[at + 4 * step] = inner, outer - 2.0 * inner
    else:
        even, odd = d4 - 4.0 * d2, d3 - 4.0 * d1
        t[at], t[at + 5 * step] = 4.0 * (d0 - d2) + outer, t[at + 5 * step] - d3 - 4.0 * inner
        t[at + step], t[at + 2 * step] = even + odd, even - odd
        t[at + 3 * step], t[at + 4 * step] = outer + 2.0 * inner, outer - 2.0 * inner


@helper
def _evaluate(t: Any, at: int, step: int, size: int, side: int) -> None:
    even1, odd1, highest = t[at], t[at + step], t[at + (size - 1) * step]
    even2, odd2 = even1, odd1
    if size > 2:
        even1, even2 = even1 + t[at + 2 * step], even2 + 4.0 * t[at + 2 * step]
    if size > 3:
        odd1, odd2 = odd1 + t[at + 3 * step], odd2 + 4.0 * t[at + 3 * step]
    if size > 4:
        even1, even2 = even1 + highest, even2 + 16.0 * highest
    t[at + step], t[at + 2 * step] = even1 + odd1, even1 - odd1
    t[at + 3 * step], t[at + 4 * step] = even2 + 2.0 * odd2, even2 - 2.0 * odd2
    t[at + (side - 1) * step] = highest


@helper
def _collect(t: Any, at: int, step: int, size: int, side: int) -> None:
    """The transpose of `_evaluate`."""
    m1, m2, m3, at_infinity = t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + (side - 1) * step]
    even1, odd1, even2, odd2 = m1 + m2, m1 - m2, m3, m3
    if side == 6:
        even2, odd2 = m3 + t[at + 4 * step], m3 - t[at + 4 * step]
    t[at], t[at + step], t[at + 2 * step] = t[at] + even1 + even2, odd1 + 2.0 * odd2, even1 + 4.0 * even2
    t[at + 3 * step], t[at + 4 * step] = odd1 + 8.0 * odd2, even1 + 16.0 * even2
    t[at + (size - 1) * step] += at_infinity


@helper
def _spread(t: Any, at: int, step: int, size: int, side: int) -> None:
    """The transpose of `_expand`."""
    m0, m1, m2, m3, m4 = t[at], t[at + step], t[at + 2 * step], t[at + 3 * step], t[at + 4 * step]
    even1, odd1 = m1 + m2, m1 - m2
    if side == 5:
        t[at], t[at + step] = 2.0 * m0, 2.0 * (m4 - odd1) - m0 - m3
        t[at + 2 * step], t[at + 3 * step] = -2.0 * (m0 + m2) - even1 - m4, m0 + even1 + m3 - 2.0 * m4
    else:
        even2, odd2, m5 = m3 + m4, m3 - m4, t[at + 5 * step]
        t[at], t[at + step] = 4.0 * m0, 4.0 * (m5 - odd1) - 2.0 * odd2
        t[at + 2 * step], t[at + 3 * step] = -5.0 * m0 - 4.0 * even1 - even2, odd1 + 2.0 * odd2 - 5.0 * m5
        t[at + 4 * step] = m0 + even1 + even2


@helper
def _scale(point: int, side: int) -> float:
    """One over the product of a point's distances to the others."""
    if side == 5:
        return (1 / 2, -1 / 2, -1 / 6, 1 / 6, 1.0)[point]
    return (1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1.0)[point]


@routine
def to_points(kind: int, size: int, side: int, is_kernel: bool) -> Any:
    """From tiles of size x size cells to their points. A tile counts as zeros if its sample is marked in `skipped`.

    `cold` cells are fetched one tile ahead, since the processor cannot follow so many streams.
    """
    line = _expand if kind == EXPAND else _evaluate
    fresh = 2 if kind == EXPAND else 0  # the columns before this one are shared with the previous tile

    def loop(cells: Floats, row_step: int, column_step: int, tiles: Ints, count: int, channels: int,
             points: Floats, point_step: int, tile_step: int, skipped: Floats, cold: int) -> None:  # fmt: skip
        t = registers()
        for n in range(count):
            inside = -1 if is_kernel else tiles[FIELDS * n + INSIDE]
            if not is_kernel and address_of(skipped) and skipped[tiles[FIELDS * n + SAMPLE]]:
                inside = 0
            for c in range(0, channels, LANES):
                cell, point, lanes = tiles[FIELDS * n] + c, n * tile_step + c, channels - c
                if cold and not is_kernel:
                    for i in range(size):
                        for j in range(fresh, size):
                            prefetch(cells, tiles[FIELDS * (n + 1)] + c + i * row_step + j * column_step)
                for j in range(size):
                    for i in range(size):
                        if inside >> (6 * i + j) & 1:
                            t[6 * i + j] = load(cells, cell + i * row_step + j * column_step, lanes)
                        else:
                            t[6 * i + j] = splat(0.0)
                    line(t, j, 6, size, side)
                for i in range(side):
                    line(t, 6 * i, 1, size, side)
                    for j in range(side):
                        value = t[6 * i + j] * (_scale(i, side) * _scale(j, side)) if is_kernel else t[6 * i + j]
                        store(points, point + (side * i + j) * point_step, value, LANES)

    return loop


@routine
def to_cells(kind: int, size: int, side: int) -> Any:
    """From the points back to maps. COLLECT adds the bias; SPREAD adds to the cells, since its tiles overlap."""
    line = _collect if kind == COLLECT else _spread

    def loop(cells: Floats, row_step: int, column_step: int, tiles: Ints, count: int, channels: int,
             points: Floats, point_step: int, tile_step: int, bias: Floats) -> None:  # fmt: skip
        t = registers()
        for n in range(count):
            inside = tiles[FIELDS * n + INSIDE]
            for c in range(0, channels, LANES):
                cell, point, lanes = tiles[FIELDS * n] + c, n * tile_step + c, channels - c
                for j in range(side):
                    for i in range(side):
                        t[6 * i + j] = load(points, point + (side * i + j) * point_step, LANES)
                    line(t, j, 6, size, side)
                offset = load(bias, c, lanes) if address_of(bias) else splat(0.0)
                for i in range(size):
                    line(t, 6 * i, 1, size, side)
                    for j in range(size):
                        if inside >> (6 * i + j) & 1:
                            to = cell + i * row_step + j * column_step
                            start = load(cells, to, lanes) if kind == SPREAD else offset
                            store(cells, to, start + t[6 * i + j], lanes)

    return loop


@routine
def to_kernels(size: int, side: int) -> Any:
    """From the points back to the gradients of `count` kernels, which replace dw or are added to it.

    A result within the rounding error of its points becomes zero, which it is exactly for a tap that reads only zeros.
    """
    growth = 2.0 ** (size - 1)  # the most by which the points 2 and -2 are multiplied

    def loop(dw: Floats, row_step: int, column_step: int, input_step: int, count: int, channels: int,
             points: Floats, point_step: int, tile_step: int, add: int) -> None:  # fmt: skip
        t = registers()
        for n in range(count):
            for c in range(0, channels, LANES):
                cell, point, lanes, noise = n * input_step + c, n * tile_step + c, channels - c, splat(0.0)
                for j in range(side):
                    sizes = splat(0.0)
                    for i in range(side):
                        t[6 * i + j] = load(points, point + (side * i + j) * point_step, LANES) * (
                            _scale(i, side) * _scale(j, side)
                        )
                        sizes += _magnitude(t[6 * i + j]) * (growth if 3 <= i < side - 1 else 1.0)
                    noise += sizes * (_ROUNDING * (growth if 3 <= j < side - 1 else 1.0))
                    _collect(t, j, 6, size, side)
                for i in range(size):
                    _collect(t, 6 * i, 1, size, side)
                    for j in range(size):
                        value = select(_magnitude(t[6 * i + j]) < noise, 0.0, t[6 * i + j])
                        to = cell + i * row_step + j * column_step
                        store(dw, to, value + load(dw, to, lanes) if add else value, lanes)

    return loop
