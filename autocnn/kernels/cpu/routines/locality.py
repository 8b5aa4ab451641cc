"""Finds the outputs that a fast method may have spoiled with values from outside their window, and redoes them.

A *magnitude* is the largest absolute value among a pixel's channels. A NaN counts as infinity.
"""

from __future__ import annotations

from math import inf
from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, Ints, routine
from .product import shifted, shifted_floats
from .vectors import (
    I32,
    INTEGERS,
    LANES,
    VECTOR,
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
# What `shapes` holds: the sizes of the kernel and of y, the strides of x, and some facts about its magnitudes.
ROWS, COLUMNS, INPUTS, OUTPUTS, OUT_HEIGHT, OUT_WIDTH = range(6)
SAMPLE_STEP, INPUT_STEP, ROW_STEP, COLUMN_STEP, WIDTH, SIZES_PER_SAMPLE, HAS_EMPTY_WINDOWS = range(6, 13)
_KEEP, _BIAS_ALONE, _COMPUTE = range(3)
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
def _window_peak(sizes: Floats, at: int, shapes: Ints, row: Ints, column: Ints) -> float:
    peak = 0.0
    for i in range(TAPS, TAPS + shapes[ROWS]):
        for j in range(TAPS, TAPS + shapes[COLUMNS]):
            if row[i] >= 0 and column[j] >= 0:
                peak = max(peak, sizes[at + row[i] * shapes[WIDTH] + column[j]])
    return peak


@helper
def _judge(sizes: Floats, at: int, shapes: Ints, row: Ints, column: Ints, enough: float) -> int:
    """What to do about one output. A window with a pixel above `enough` is safe from everything in its sample."""
    width = shapes[WIDTH]
    if row[WITNESS] >= 0 and column[WITNESS] >= 0 and sizes[at + row[WITNESS] * width + column[WITNESS]] > enough:
        return _KEEP
    own = _window_peak(sizes, at, shapes, row, column)
    if own > enough:
        return _KEEP
    if own == 0:
        return _BIAS_ALONE
    corner = at + row[FIRST] * width + column[FIRST]
    around = _peak(sizes, corner, row[END] - row[FIRST], width, column[END] - column[FIRST])
    return _KEEP if around <= own * RATIO and around < HUGE else _COMPUTE


@helper
def _source(x: Floats, zeros: Floats, shapes: Ints, columns: Ints, pixel: int, tap: int) -> Floats:
    """What a tap reads for one output pixel: a pixel in this row of x, or zeros in the padding."""
    column = columns[pixel * (TAPS + shapes[COLUMNS]) + TAPS + tap]
    return shifted_floats(x, column * shapes[COLUMN_STEP]) if column >= 0 else zeros


def _computer(backward: bool) -> Any:
    """A function that computes four pixels in one row of y, from one sample x. w has its outputs last in memory.

    Going forward, the lanes hold different outputs. Going `backward`, they hold parts of one sum.
    """
    channels_at_once, inputs_at_once = (2, LANES) if backward else (2 * LANES, 1)

    @helper
    def add_products(sums: Any, t: int, source: Floats, at: int, lanes: int, low: Any, high: Any) -> None:
        value = load(source, at, lanes) if backward else splat(source[at])
        sums[2 * t], sums[2 * t + 1] = sums[2 * t] + value * low, sums[2 * t + 1] + value * high

    @helper
    def write(y: Floats, bias: Floats, c: int, outputs: int, low: Any, high: Any) -> None:
        if backward:
            y[c], y[min(c + 1, outputs - 1)] = lane_sum(low), lane_sum(high)
        else:
            store(y, c, low + load(bias, c, outputs - c), outputs - c)
            store(y, c + LANES, high + load(bias, c + LANES, outputs - c - LANES), outputs - c - LANES)

    @helper
    def compute(y: Floats, x: Floats, w: Floats, bias: Floats, zeros: Floats, shapes: Ints, row: Ints, columns: Ints,
                pixels: Ints) -> None:  # fmt: skip
        inputs, outputs, input_step, sums = shapes[INPUTS], shapes[OUTPUTS], shapes[INPUT_STEP], registers()
        for c in range(0, outputs, channels_at_once):
            for n in range(2 * _AT_ONCE):
                sums[n] = splat(0.0)
            for i in range(shapes[ROWS]):
                line = shifted_floats(x, row[TAPS + i] * shapes[ROW_STEP])
                for j in range(shapes[COLUMNS] if row[TAPS + i] >= 0 else 0):
                    first = _source(line, zeros, shapes, columns, pixels[0], j)
                    second = _source(line, zeros, shapes, columns, pixels[1], j)
                    third = _source(line, zeros, shapes, columns, pixels[2], j)
                    fourth = _source(line, zeros, shapes, columns, pixels[3], j)
                    tap = shifted_floats(w, (i * shapes[COLUMNS] + j) * inputs * outputs)
                    for k in range(0, inputs, inputs_at_once):
                        if backward:
                            low = load(tap, c * inputs + k, inputs - k)
                            high = load(tap, min(c + 1, outputs - 1) * inputs + k, inputs - k)
                        else:
                            low = load(tap, k * outputs + c, outputs - c)
                            high = load(tap, k * outputs + c + LANES, outputs - c - LANES)
                        add_products(sums, 0, first, k * input_step, inputs - k, low, high)
                        add_products(sums, 1, second, k * input_step, inputs - k, low, high)
                        add_products(sums, 2, third, k * input_step, inputs - k, low, high)
                        add_products(sums, 3, fourth, k * input_step, inputs - k, low, high)
            write(shifted_floats(y, pixels[0] * outputs), bias, c, outputs, sums[0], sums[1])
            write(shifted_floats(y, pixels[1] * outputs), bias, c, outputs, sums[2], sums[3])
            write(shifted_floats(y, pixels[2] * outputs), bias, c, outputs, sums[4], sums[5])
            write(shifted_floats(y, pixels[3] * outputs), bias, c, outputs, sums[6], sums[7])

    return compute


@routine
def redo_outputs(rounds: bool, backward: bool) -> Any:
    """Compute the spoiled outputs in rows `first` to `end` of y directly. Rows are counted through the batch.

    If the method `rounds` as Winograd's does, `sizes` are the magnitudes of x. Else only a NaN or an infinity spreads,
    and `sizes` is the memory of x itself. `zeros` can be read like a pixel of x.
    """
    compute = _computer(backward)

    def loop(y: Floats, x: Floats, w: Floats, bias: Floats, zeros: Floats, sizes: Floats, shapes: Ints, rows: Ints,
             columns: Ints, first: int, end: int) -> None:  # fmt: skip
        outputs, out_height, out_width = shapes[OUTPUTS], shapes[OUT_HEIGHT], shapes[OUT_WIDTH]
        pixels, is_safe, peak = _four_integers(), False, 0.0
        for line in range(first, end):
            sample, p = line // out_height, line % out_height
            at = sample * shapes[SIZES_PER_SAMPLE]
            if line == first or p == 0:
                least, peak = _extremes(sizes, at, shapes[SIZES_PER_SAMPLE])
                is_safe = peak < HUGE and (not rounds or (peak <= least * RATIO and not shapes[HAS_EMPTY_WINDOWS]))
            if is_safe:
                continue
            row, targets = shifted(rows, p * (TAPS + shapes[ROWS])), shifted_floats(y, line * out_width * outputs)
            enough, count = peak / RATIO if peak < HUGE else inf, 0
            for q in range(out_width):
                column = shifted(columns, q * (TAPS + shapes[COLUMNS]))
                verdict = _judge(sizes, at, shapes, row, column, enough) if rounds else _COMPUTE
                if verdict == _BIAS_ALONE:
                    for c in range(0, outputs, LANES):
                        store(targets, q * outputs + c, load(bias, c, outputs - c), outputs - c)
                elif verdict == _COMPUTE:
                    for t in range(count, _AT_ONCE):  # places that stay free repeat the last pixel
                        pixels[t] = q
                    count += 1
                if count == _AT_ONCE or (count and q + 1 == out_width):
                    maps = shifted_floats(x, sample * shapes[SAMPLE_STEP])
                    compute(targets, maps, w, bias, zeros, shapes, row, columns, pixels)
                    count = 0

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
