"""Max pooling of channels-last maps, over the output rows `first` to `end`, counted through the batch."""

from __future__ import annotations

from math import inf
from typing import Any

from .jit import Bytes, Floats, Ints, routine
from .vectors import LANES, helper, load, registers, select, splat, store


@helper
def _unpack(w: Ints, side: int) -> Any:
    """A Window's fields. A `side` above 0 promises a square that stays inside the map, which unrolls the loops."""
    rows, columns = (side, side) if side else (w[0], w[1])
    return rows, columns, w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]


@routine
def max_pool(side: int) -> Any:
    def loop(x: Floats, y: Floats, winners: Bytes, window: Ints, channels: int, first: int, end: int) -> None:
        rows, columns, down, across, top, left, row_gap, column_gap, height, width, out_height, out_width = _unpack(
            window, side
        )
        for line in range(first, end):
            sample, i0 = line // out_height, line % out_height * down - top
            for q in range(out_width):
                j0 = q * across - left
                for c in range(0, channels, LANES):
                    best, winner, started = splat(-inf), splat(0.0), False
                    for i in range(rows):
                        for j in range(columns):
                            row, column = i0 + i * row_gap, j0 + j * column_gap
                            if side or (0 <= row < height and 0 <= column < width):
                                value = load(x, ((sample * height + row) * width + column) * channels + c, channels - c)
                                if started:
                                    loses = (value <= best) | (best != best)
                                    best, winner = select(loses, best, value), select(loses, winner, i * columns + j)
                                else:
                                    best, winner, started = value, splat(i * columns + j), True
                    at = (line * out_width + q) * channels + c
                    store(y, at, best, channels - c)
                    store(winners, at, winner, channels - c)

    return loop


@routine
def max_pool_scatter(side: int, overlapping: bool) -> Any:
    def loop(dx: Floats, dy: Floats, winners: Bytes, window: Ints, channels: int, first: int, end: int) -> None:
        rows, columns, down, across, top, left, row_gap, column_gap, height, width, out_height, out_width = _unpack(
            window, side
        )
        for line in range(first, end):
            sample, i0 = line // out_height, line % out_height * down - top
            for q in range(out_width):
                j0 = q * across - left
                for c in range(0, channels, LANES):
                    at, lanes = (line * out_width + q) * channels + c, channels - c
                    grad, winner = load(dy, at, lanes), load(winners, at, lanes)
                    for i in range(rows):
                        for j in range(columns):
                            row, column = i0 + i * row_gap, j0 + j * column_gap
                            if side or (0 <= row < height and 0 <= column < width):
                                to = ((sample * height + row) * width + column) * channels + c
                                value = select(winner == i * columns + j, grad, 0.0)
                                store(dx, to, value + load(dx, to, lanes) if overlapping else value, lanes)

    return loop


@routine
def pooled_weight_grad(size: int) -> Any:
    """A kernel's gradient behind a 2 x 2 max pool: each channel reads x under its own winner, so 3 of 4 zeros cost nothing.

    `corners` has the offset in x of each pooled pixel. dw is (rows, columns, inputs, outputs).
    """

    def loop(dw: Floats, add: int, x: Floats, corners: Ints, count: int, row_step: int, column_step: int,
             input_step: int, inputs: int, dy: Floats, winners: Bytes, outputs: int) -> None:  # fmt: skip
        sums, above = registers(), registers()
        for first in range(0, max(count, 1), 128):
            for c in range(0, outputs, LANES):
                for channel in range(inputs):
                    for tap in range(size * size):
                        sums[tap] = splat(0.0)
                    for n in range(first, min(first + 128, count)):
                        grad, winner = (
                            load(dy, n * outputs + c, outputs - c),
                            load(winners, n * outputs + c, outputs - c),
                        )
                        lower, right = winner > 1.0, (winner == 1.0) | (winner == 3.0)
                        for i in range(size + 1):
                            at = corners[n] + channel * input_step + i * row_step
                            for j in range(size):
                                value = select(right, x[at + (j + 1) * column_step], x[at + j * column_step])
                                if i:
                                    sums[(i - 1) * size + j] += grad * select(lower, value, above[j])
                                above[j] = value
                    for tap in range(size * size):
                        to = (tap * inputs + channel) * outputs + c
                        store(dw, to, sums[tap] + load(dw, to, outputs - c) if add or first else sums[tap], outputs - c)

    return loop
