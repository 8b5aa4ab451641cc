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
    corner = at + row[FIRST] * width + column[FIRST]
    around = _peak(sizes, corner, row[END] - row[FIRST], width, column[END] - column[FIRST])
    if around <= own * RATIO and around < HUGE:
        return _KEEP
    return _COMPUTE if own else _BIAS_ALONE


@helper
def _aim(starts: Ints, shapes: Ints, sample: int, row: int, columns: Ints, pixels: Ints, tap: int) -> None:
    """Where in x each of the pixels finds this tap of a row; -1 for the padding."""
    for t in range(_AT_ONCE):
        column = columns[pixels[t] * (TAPS + shapes[COLUMNS]) + TAPS + tap]
        start = sample * shapes[SAMPLE_STEP] + row * shapes[ROW_STEP] + column * shapes[COLUMN_STEP]
        starts[t] = start if column >= 0 else -1


@helper
def _compute_forward(y: Floats, x: Floats, w: Floats, bias: Floats, shapes: Ints, sample: int, row: Ints,
                     columns: Ints, pixels: Ints) -> None:  # fmt: skip
    """Some pixels of one row of y. w is (rows, columns, inputs, outputs)."""
    inputs, outputs, starts, sums = shapes[INPUTS], shapes[OUTPUTS], _four_integers(), registers()
    for c in range(0, outputs, 2 * LANES):
        for n in range(2 * _AT_ONCE):
            sums[n] = load(bias, c + n % 2 * LANES, outputs - c - n % 2 * LANES)
        for tap in range(shapes[ROWS] * shapes[COLUMNS]):
            source_row = row[TAPS + tap // shapes[COLUMNS]]
            _aim(starts, shapes, sample, source_row, columns, pixels, tap % shapes[COLUMNS])
            for i in range(inputs if source_row >= 0 else 0):
                at = (tap * inputs + i) * outputs + c
                low, high = load(w, at, outputs - c), load(w, at + LANES, outputs - c - LANES)
                for t in range(_AT_ONCE):
                    if starts[t] >= 0:
                        value = x[starts[t] + i * shapes[INPUT_STEP]]
                        sums[2 * t], sums[2 * t + 1] = sums[2 * t] + value * low, sums[2 * t + 1] + value * high
        for n in range(2 * _AT_ONCE):
            store(y, pixels[n // 2] * outputs + c + n % 2 * LANES, sums[n], outputs - c - n % 2 * LANES)


@helper
def _compute_backward(y: Floats, x: Floats, w: Floats, bias: Floats, shapes: Ints, sample: int, row: Ints,
                      columns: Ints, pixels: Ints) -> None:  # fmt: skip
    """The same for an input's gradient. Its inputs are the last axis of w, so the lanes share each sum."""
    inputs, outputs, starts, sums = shapes[INPUTS], shapes[OUTPUTS], _four_integers(), registers()
    for c in range(0, outputs, 2):
        other = min(c + 1, outputs - 1)
        for n in range(2 * _AT_ONCE):
            sums[n] = splat(0.0)
        for tap in range(shapes[ROWS] * shapes[COLUMNS]):
            source_row = row[TAPS + tap // shapes[COLUMNS]]
            _aim(starts, shapes, sample, source_row, columns, pixels, tap % shapes[COLUMNS])
            for i in range(0, inputs if source_row >= 0 else 0, LANES):
                low = load(w, (tap * outputs + c) * inputs + i, inputs - i)
                high = load(w, (tap * outputs + other) * inputs + i, inputs - i)
                for t in range(_AT_ONCE):
                    if starts[t] >= 0:
                        values = load(x, starts[t] + i, inputs - i)
                        sums[2 * t], sums[2 * t + 1] = sums[2 * t] + values * low, sums[2 * t + 1] + values * high
        for t in range(_AT_ONCE):
            y[pixels[t] * outputs + c], y[pixels[t] * outputs + other] = (
                lane_sum(sums[2 * t]),
                lane_sum(sums[2 * t + 1]),
            )


@routine
def redo_outputs(rounds: bool, backward: bool) -> Any:
    """Compute the spoiled outputs in rows `first` to `end` of y directly. Rows are counted through the batch.

    If the method `rounds` as Winograd's does, `sizes` are the magnitudes of x. Else only a NaN or an infinity spreads,
    and `sizes` is the memory of x itself.
    """
    compute = _compute_backward if backward else _compute_forward

    def loop(y: Floats, x: Floats, w: Floats, bias: Floats, sizes: Floats, shapes: Ints, rows: Ints, columns: Ints,
             first: int, end: int) -> None:  # fmt: skip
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
                    compute(targets, x, w, bias, shapes, sample, row, columns, pixels)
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
