"""Finds the outputs that a fast method may have spoiled with values from outside their window, and redoes them.

A *magnitude* is the largest absolute value among a pixel's channels. A NaN counts as infinity.
"""

from __future__ import annotations

from math import inf
from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, Ints, routine
from .vectors import (
    I32,
    INTEGERS,
    LANES,
    VECTOR,
    address_of,
    broadcast,
    call,
    first_lanes,
    helper,
    instruction,
    lane_sum,
    load,
    registers,
    select,
    splat,
    stack,
    store,
    vector,
)

# Winograd's error is about 1e-6 of the largest value in a tile. An output is kept if its own window comes within RATIO
# of that value, and a weight's gradient if the size of its own terms comes within WEIGHT_RATIO of the largest product.
RATIO, WEIGHT_RATIO = 128.0, 32.0
HUGE = 1e30  # from here on a transform may overflow
# For each output position along one axis, a table says which source positions may have disturbed it (FIRST to END),
# one that it reads (WITNESS), and the one that each tap reads. -1 stands for none.
FIRST, END, WITNESS, TAPS = range(4)
_AT_ONCE = 4  # pixels, or input channels, whose sums are made together

_four_integers = stack(types.int64, _AT_ONCE)


@instruction(vector, vector, vector)
def _larger(builder: Any, size: Any, x: Any) -> Any:
    """The larger of `size` and |x|. Without their signs, floats are ordered like integers, with NaN above infinity."""
    bits = builder.and_(builder.bitcast(x, INTEGERS), broadcast(builder, I32(0x7FFFFFFF)))
    return builder.bitcast(call(builder, f"smax.v{LANES}i32", INTEGERS, builder.bitcast(size, INTEGERS), bits), VECTOR)


@instruction(vector, vector, vector)
def _larger_of_pairs(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each two neighbouring lanes of a, and then of b."""
    pickers = (ir.Constant(INTEGERS, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    even, odd = (builder.bitcast(builder.shuffle_vector(a, b, picker), INTEGERS) for picker in pickers)
    return builder.bitcast(call(builder, f"smax.v{LANES}i32", INTEGERS, even, odd), VECTOR)


def _across_lanes(name: str) -> Any:
    @instruction(types.float32, vector)
    def reduce(builder: Any, sizes: Any) -> Any:
        bits = call(builder, f"vector.reduce.{name}.v{LANES}i32", I32, builder.bitcast(sizes, INTEGERS))
        return builder.bitcast(bits, ir.FloatType())

    return reduce


_largest_lane, _smallest_lane = _across_lanes("smax"), _across_lanes("smin")


@helper
def _extremes(x: Floats, at: int, count: int) -> tuple[float, float]:
    """The smallest value and the largest absolute one."""
    low, high = splat(inf), splat(0.0)
    for n in range(0, count, LANES):
        value = load(x, at + n, count - n)
        low, high = select(select(first_lanes(count - n), value, inf) < low, value, low), _larger(high, value)
    return _smallest_lane(low), _largest_lane(high)


@helper
def _peak(x: Floats, at: int, rows: int, row_step: int, columns: int) -> float:
    """The largest absolute value in a rectangle."""
    high = splat(0.0)
    for row in range(rows):
        for n in range(0, columns, LANES):
            high = _larger(high, load(x, at + row * row_step + n, columns - n))
    return _largest_lane(high)


@routine
def magnitudes(ragged: bool) -> Any:
    levels = LANES.bit_length() - 1

    def loop(sizes: Floats, x: Floats, pixels: int, channels: int) -> None:
        t = registers()
        for first in range(0, pixels, LANES):
            for n in range(LANES):
                t[n] = splat(0.0)
            last = pixels - 1 - first
            for c in range(0, channels, LANES):
                for n in range(LANES):
                    value = load(x, (first + min(n, last)) * channels + c, channels - c if ragged else LANES)
                    t[n] = _larger(t[n], value)
            for _ in range(levels):  # each level halves the vectors, until one holds a lane for each pixel
                for n in range(LANES // 2):
                    t[n] = _larger_of_pairs(t[2 * n], t[2 * n + 1])
            store(sizes, first, select(t[0] != t[0], inf, t[0]), pixels - first)

    return loop


@helper
def _window_peak(sizes: Floats, at: int, width: int, row_table: Ints, row: int, rows: int,
                 column_table: Ints, column: int, columns: int) -> float:  # fmt: skip
    peak = 0.0
    for i in range(row + TAPS, row + TAPS + rows):
        for j in range(column + TAPS, column + TAPS + columns):
            if row_table[i] >= 0 and column_table[j] >= 0:
                peak = max(peak, sizes[at + row_table[i] * width + column_table[j]])
    return peak


@routine
def redo_outputs(rounds: bool) -> Any:
    """Compute the spoiled outputs in rows `first` to `end` of y directly. Rows are counted through the batch.

    If the method `rounds` as Winograd's does, `sizes` are the magnitudes of x. Else only a NaN or an infinity spreads,
    and `sizes` is the memory of x itself. w is (rows, columns, inputs, outputs), and `zero` points to a 0.
    """

    def loop(y: Floats, x: Floats, w: Floats, bias: Floats, zero: Floats, sizes: Floats, shapes: Ints,
             row_table: Ints, column_table: Ints, first: int, end: int) -> None:  # fmt: skip
        rows, columns, inputs, outputs, out_height, out_width = (
            shapes[0], shapes[1], shapes[2], shapes[3], shapes[4], shapes[5]
        )  # fmt: skip
        sample_step, input_step, row_step, column_step = shapes[6], shapes[7], shapes[8], shapes[9]
        width, sizes_per_sample, reads_only_padding = shapes[10], shapes[11], shapes[12]
        waiting, starts, steps, sums = _four_integers(), _four_integers(), _four_integers(), registers()
        padding = (address_of(zero) - address_of(x)) // 4
        is_even, peak = False, 0.0
        for line in range(first, end):
            sample, row = line // out_height, line % out_height * (TAPS + rows)
            at = sample * sizes_per_sample
            if line == first or row == 0:
                if rounds:
                    least, peak = _extremes(sizes, at, sizes_per_sample)
                    is_even = peak <= least * RATIO and peak < HUGE and not reads_only_padding
                else:
                    is_even = _peak(sizes, at, 1, 0, sizes_per_sample) < inf
            if is_even:
                continue
            enough, count = peak / RATIO if peak < HUGE else inf, 0
            for q in range(out_width):
                column, spoiled = q * (TAPS + columns), True
                if rounds and row_table[row + WITNESS] >= 0 and column_table[column + WITNESS] >= 0:
                    spoiled = sizes[at + row_table[row + WITNESS] * width + column_table[column + WITNESS]] <= enough
                if rounds and spoiled:
                    own = _window_peak(sizes, at, width, row_table, row, rows, column_table, column, columns)
                    spoiled = own <= enough
                    if spoiled:
                        top, left = row_table[row + FIRST], column_table[column + FIRST]
                        height, across = row_table[row + END] - top, column_table[column + END] - left
                        around = _peak(sizes, at + top * width + left, height, width, across)
                        spoiled = around > own * RATIO or around >= HUGE
                    if spoiled and own == 0:
                        spoiled = False
                        for c in range(0, outputs, LANES):
                            store(y, (line * out_width + q) * outputs + c, load(bias, c, outputs - c), outputs - c)
                if spoiled:
                    for t in range(count, _AT_ONCE):  # places that stay free repeat the last pixel
                        waiting[t] = q
                    count += 1
                if count < (_AT_ONCE if q + 1 < out_width else 1):
                    continue
                count = 0
                for c in range(0, outputs, 2 * LANES):
                    for t in range(2 * _AT_ONCE):
                        sums[t] = splat(0.0)
                    for tap in range(rows * columns):
                        source_row = row_table[row + TAPS + tap // columns]
                        for t in range(_AT_ONCE):
                            source_column = column_table[waiting[t] * (TAPS + columns) + TAPS + tap % columns]
                            inside = source_row >= 0 and source_column >= 0
                            start = sample * sample_step + source_row * row_step + source_column * column_step
                            starts[t], steps[t] = (start, input_step) if inside else (padding, 0)
                        for i in range(inputs if source_row >= 0 else 0):
                            for v in range(2):
                                to = c + v * LANES
                                weight = load(w, (tap * inputs + i) * outputs + to, outputs - to)
                                for t in range(_AT_ONCE):
                                    sums[2 * t + v] += x[starts[t] + i * steps[t]] * weight
                    for t in range(_AT_ONCE):
                        for v in range(2):
                            to = c + v * LANES
                            total = sums[2 * t + v] + load(bias, to, outputs - to)
                            store(y, (line * out_width + waiting[t]) * outputs + to, total, outputs - to)

    return loop


@helper
def _meeting(window: Ints, axis: int, tap: int) -> tuple[int, int, int]:
    """At stride 1: how far a tap reads beyond the output's position, and the outputs for which that is in the map."""
    shift = tap * window[6 + axis] - window[4 + axis]
    return shift, max(0, -shift), min(window[10 + axis], window[8 + axis] - shift)


@routine
def find_spoilers() -> Any:
    """Mark each sample whose largest product is far above its terms for some tap of a weight's gradient."""

    def loop(marks: Floats, x_sizes: Floats, dy_sizes: Floats, window: Ints, first: int, end: int) -> None:
        width, out_width = window[9], window[11]
        pixels, out_pixels = window[8] * width, window[10] * out_width
        for sample in range(first, end):
            x_least, x_peak = _extremes(x_sizes, sample * pixels, pixels)
            dy_least, dy_peak = _extremes(dy_sizes, sample * out_pixels, out_pixels)
            x_even, dy_even = x_peak <= x_least * RATIO, dy_peak <= dy_least * RATIO
            marks[sample] = x_peak >= HUGE or dy_peak >= HUGE or x_peak * dy_peak >= HUGE
            if marks[sample] or (x_even and dy_even) or x_peak == 0 or dy_peak == 0:
                continue
            # The peak is left out of the terms, or else a lone outlier would always vouch for itself.
            x_limit, dy_limit = inf if x_even else x_peak, inf if dy_even else dy_peak
            x_scale, dy_scale = min(1 / x_peak, HUGE), min(1 / dy_peak, HUGE)
            for tap in range(window[0] * window[1]):
                down, top, bottom = _meeting(window, 0, tap // window[1])
                across, left, right = _meeting(window, 1, tap % window[1])
                total = splat(0.0)
                for p in range(top, bottom):
                    for q in range(left, right, LANES):
                        x = load(x_sizes, sample * pixels + (p + down) * width + q + across, right - q)
                        dy = load(dy_sizes, sample * out_pixels + p * out_width + q, right - q)
                        term = select(x < x_limit, x * x_scale, 0.0) * select(dy < dy_limit, dy * dy_scale, 0.0)
                        total += term * term
                if lane_sum(total) * WEIGHT_RATIO**2 < 1:
                    marks[sample] = True

    return loop


@routine
def direct_weight_grad(marked: bool) -> Any:
    """At stride 1, rows `first` to `end` of dw (taps x inputs, outputs), one product at a time.

    Either the `marked` samples are summed, or all of them are, if these rows hold a NaN or an infinity.
    """

    def loop(dw: Floats, add: int, x: Floats, dy: Floats, marks: Floats, window: Ints, samples: int, inputs: int,
             outputs: int, first: int, end: int) -> None:  # fmt: skip
        if not marked and _peak(dw, first * outputs, 1, 0, (end - first) * outputs) < inf:
            return
        if not add:
            for at in range(first * outputs, end * outputs, LANES):
                store(dw, at, 0.0, end * outputs - at)
        height, width, out_height, out_width = window[8], window[9], window[10], window[11]
        sums = registers()
        for sample in range(samples):
            row = end if marked and not marks[sample] else first
            while row < end:
                tap, channel = row // inputs, row % inputs
                count = min(_AT_ONCE, inputs - channel, end - row)
                down, top, bottom = _meeting(window, 0, tap // window[1])
                across, left, right = _meeting(window, 1, tap % window[1])
                for c in range(0, outputs, 2 * LANES):
                    for t in range(2 * _AT_ONCE):
                        sums[t] = splat(0.0)
                    for p in range(top, bottom):
                        for q in range(left, right):
                            x_at = ((sample * height + p + down) * width + q + across) * inputs + channel
                            dy_at = ((sample * out_height + p) * out_width + q) * outputs + c
                            for v in range(2):
                                grad = load(dy, dy_at + v * LANES, outputs - c - v * LANES)
                                for t in range(_AT_ONCE):
                                    sums[2 * t + v] += x[x_at + min(t, count - 1)] * grad
                    for t in range(_AT_ONCE):
                        for v in range(2):
                            to, lanes = (row + t) * outputs + c + v * LANES, outputs - c - v * LANES
                            if t < count:
                                store(dw, to, load(dw, to, lanes) + sums[2 * t + v], lanes)
                row += count

    return loop
