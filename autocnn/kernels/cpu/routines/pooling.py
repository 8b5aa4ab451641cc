"""Max pooling of channels-last maps, over the output rows `first` to `end`, counted through the batch."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from .jit import Bytes, Floats, Ints, routine
from .vectors import LANES, helper, instruction, load, registers, select, splat, store


@helper
def _corner(window: Ints, line: int) -> tuple[int, int, int]:
    """The first row of a line's sample, and where that line's first window begins. `window` is a flat Window."""
    sample, p = line // window[10], line % window[10]
    return sample * window[8], p * window[2] - window[4], -window[5]


def _typed_winners(cells: int) -> Any:
    """Gives a pointer to the winners its true type. They are bytes, unless the window has too many cells for that."""
    entry: Any = types.uint8 if cells <= 256 else types.int32
    pointer = ir.IntType(entry.bitwidth).as_pointer()
    return instruction(types.CPointer(entry), None)(lambda builder, winners: builder.bitcast(winners, pointer))


@routine
def max_pool(rows: int, columns: int, clipped: bool, ragged: bool) -> Any:
    """A cell outside the map is read as the nearest one inside, which is in the window too and never beats itself."""
    typed = _typed_winners(rows * columns)

    def loop(x: Floats, y: Floats, winners: Bytes, window: Ints, channels: int, first: int, end: int) -> None:
        height, width, out_width, across = window[8], window[9], window[11], window[3]
        for line in range(first, end):
            start, top, left = _corner(window, line)
            for q in range(out_width):
                for c in range(0, channels, LANES):
                    lanes, best, winner = channels - c if ragged else LANES, splat(0.0), splat(0.0)
                    for i in range(rows):
                        row = min(max(top + i, 0), height - 1) if clipped else top + i
                        for j in range(columns):
                            column = min(max(left + j, 0), width - 1) if clipped else left + j
                            value = load(x, ((start + row) * width + column) * channels + c, lanes)
                            cell = splat((row - top) * columns + column - left)
                            loses = (value <= best) | (best != best)
                            best = select(loses, best, value) if i or j else value
                            winner = select(loses, winner, cell) if i or j else cell
                    store(y, (line * out_width + q) * channels + c, best, lanes)
                    store(typed(winners), (line * out_width + q) * channels + c, winner, lanes)
                left += across

    return loop


@routine
def max_pool_scatter(rows: int, columns: int, clipped: bool, ragged: bool, overlapping: bool) -> Any:
    typed = _typed_winners(rows * columns)

    def loop(dx: Floats, dy: Floats, winners: Bytes, window: Ints, channels: int, first: int, end: int) -> None:
        height, width, out_width, across = window[8], window[9], window[11], window[3]
        for line in range(first, end):
            start, top, left = _corner(window, line)
            for q in range(out_width):
                for c in range(0, channels, LANES):
                    at, lanes = (line * out_width + q) * channels + c, channels - c if ragged else LANES
                    grad, winner = load(dy, at, lanes), load(typed(winners), at, lanes)
                    for i in range(rows):
                        for j in range(columns):
                            if not clipped or (0 <= top + i < height and 0 <= left + j < width):
                                to = ((start + top + i) * width + left + j) * channels + c
                                value = select(winner == i * columns + j, grad, 0.0)
                                store(dx, to, value + load(dx, to, lanes) if overlapping else value, lanes)
                left += across

    return loop


@routine
def pooled_weight_grad(size: int) -> Any:
    """A kernel's gradient behind a 2 x 2 max pool: each channel reads x under its own winner alone.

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
                        grad = load(dy, n * outputs + c, outputs - c)
                        winner = load(winners, n * outputs + c, outputs - c)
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
