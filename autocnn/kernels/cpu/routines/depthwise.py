"""Convolution of channels-last maps in groups of `group` channels, so few that a vector holds whole groups.

In every direction, tap j joins output t with input t * stride + j. A weight is (rows, taps, group, channels).
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, Ints, routine
from .vectors import (
    I64,
    INTEGERS,
    LANES,
    call,
    emit_load,
    helper,
    instruction,
    load,
    prefetch,
    registers,
    splat,
    store,
    vector,
)


def _emit_group_load(builder: Any, source: Any, at: Any, lanes: Any, group: int) -> Any:
    """Load a vector, and copy the first lane of each group to the others. No lane after the last of those is read."""
    if group == 1:
        return emit_load(builder, source, at, lanes)
    value = emit_load(
        builder, source, at, builder.sub(call(builder, "smin.i64", I64, lanes, I64(LANES)), I64(group - 1))
    )
    return builder.shuffle_vector(value, value, ir.Constant(INTEGERS, [lane - lane % group for lane in range(LANES)]))


def _row_of_products(backward: bool, taps: int, stride: int, tile: int, group: int) -> Any:
    """sums[t] += source[column + u] * factors[j] for a tile of pixels, which loads each source pixel only once."""
    terms = defaultdict(list)  # the pairs (t, j) for each u
    for t in range(tile):
        for j in range(taps):
            if not backward:
                terms[t * stride + j].append((t, j))
            elif (t - j) % stride == 0:
                terms[(t - j) // stride].append((t, j))

    @instruction(types.void, *[None] * 3, *[types.int64] * 5)
    def row(builder: Any, sums: Any, factors: Any, source: Any,
            at: Any, column: Any, width: Any, step: Any, lanes: Any) -> None:  # fmt: skip
        start = builder.gep(source, [builder.add(at, builder.mul(column, step))])
        for u, pairs in sorted(terms.items()):
            with builder.if_then(builder.icmp_unsigned("<", builder.add(column, I64(u)), width), likely=True):
                value = _emit_group_load(builder, start, builder.mul(I64(u), step), lanes, group)
                for t, j in pairs:
                    total, factor = builder.gep(sums, [I64(t)]), builder.load(builder.gep(factors, [I64(j)]))
                    term = builder.fmul(value, factor, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

    return row


@routine
def depthwise(backward: bool, taps: int, stride: int, tile: int, group: int, ragged: bool) -> Any:
    """Rows `first` to `end` of the target, counted through the batch."""
    row = _row_of_products(backward, taps, stride, tile, group)

    def loop(target: Floats, source: Floats, w: Floats, bias: Floats, window: Ints, channels: int,
             first: int, end: int) -> None:  # fmt: skip
        rows, down, top, left = window[0], window[2], window[4], window[5]
        height, width, out_height, out_width = window[8], window[9], window[10], window[11]
        if backward:
            height, width, out_height, out_width = out_height, out_width, height, width
        sums, factors = registers(), registers()
        for line in range(first, end):
            sample, p = line // out_height, line % out_height
            # The kernel's rows from `i0` on, `gap` apart, meet the source's rows from `y0` on.
            if backward:
                i0, gap, y0 = (p + top) % down, down, (p + top) // down
            else:
                i0, gap, y0 = 0, 1, p * down - top
            count = (rows - i0 + gap - 1) // gap
            coming = (sample * height + y0 + (1 if backward else rows)) * width * channels  # what the next line reads
            for q in range(-(left % stride) if backward else 0, out_width, tile):
                column = (q + left) // stride if backward else q * stride - left
                for c in range(0, channels, LANES):
                    lanes = channels - c if ragged else LANES
                    for t in range(tile):
                        sums[t] = load(bias, c, lanes)
                        prefetch(target, ((line + 1) * out_width + q + t) * channels + c)
                    for u in range(tile // stride if backward else tile * stride):
                        prefetch(source, coming + (column + u) * channels + c)
                    for n in range(count):
                        i, y = i0 + n * gap, y0 - n if backward else y0 + n
                        for k in range(group if 0 <= y < height else 0):
                            for j in range(taps):
                                factors[j] = load(w, ((i * taps + j) * group + k) * channels + c, lanes)
                            at = (sample * height + y) * width * channels + c + k
                            row(sums, factors, source, at, column, width, channels, lanes)
                    for t in range(tile):
                        if 0 <= q + t < out_width:
                            store(target, (line * out_width + q + t) * channels + c, sums[t], lanes)

    return loop


@routine
def depthwise_weight_grad(taps: int, vectors: int, group: int, ragged: bool) -> Any:
    """Over rows `first` to `end` of dy. One row of the kernel is summed at a time, for some `vectors` of channels."""

    @instruction(vector, None, types.int64, types.int64)
    def group_load(builder: Any, source: Any, at: Any, lanes: Any) -> Any:
        return _emit_group_load(builder, source, at, lanes, group)

    @helper
    def add_tap(sums: Any, grads: Any, x: Floats, at: int, tap: int, lanes: int) -> None:
        for v in range(vectors):
            sums[tap * vectors + v] += grads[v] * group_load(x, at + v * LANES, lanes - v * LANES if ragged else LANES)

    @helper
    def add_row(
        sums: Any, x: Floats, x_at: int, dy: Floats, dy_at: int, window: Ints, channels: int, lanes: int
    ) -> None:
        across, left, width, grads = window[3], window[5], window[9], registers()
        for q in range(window[11]):
            column = q * across - left
            for v in range(vectors):
                grads[v] = load(dy, dy_at + q * channels + v * LANES, lanes - v * LANES if ragged else LANES)
            if 0 <= column <= width - taps:  # most windows need no test for each tap
                for j in range(taps):
                    add_tap(sums, grads, x, x_at + (column + j) * channels, j, lanes)
            else:
                for j in range(taps):
                    if 0 <= column + j < width:
                        add_tap(sums, grads, x, x_at + (column + j) * channels, j, lanes)

    def loop(dw: Floats, add: int, x: Floats, dy: Floats, window: Ints, channels: int,
             first: int, end: int) -> None:  # fmt: skip
        rows, down, top = window[0], window[2], window[4]
        height, width, out_height, out_width = window[8], window[9], window[10], window[11]
        sums, size = registers(), 0 if add else rows * taps * group * channels
        for j in range(0, size, LANES):
            store(dw, j, 0.0, size - j)
        lines = max(1, 48 // out_width)  # enough pixels to repay storing the sums, and few enough to stay in the cache
        while first < end:
            for c in range(0, channels, vectors * LANES):
                for row in range(rows * group):
                    i, k = row // group, row % group
                    for n in range(taps * vectors):
                        sums[n] = splat(0.0)
                    sample, p = first // out_height, first % out_height
                    for line in range(first, min(first + lines, end)):
                        y = p * down - top + i
                        x_at, dy_at = (sample * height + y) * width * channels + c, line * out_width * channels + c
                        for q in range(out_width if row == 0 else 0):  # what the next block of lines reads anew
                            prefetch(dy, dy_at + (lines * out_width + q) * channels)
                        for q in range(width if k == 0 and i >= rows - down else 0):
                            prefetch(x, x_at + (lines * down * width + q) * channels)
                        if 0 <= y < height:
                            add_row(sums, x, x_at + k, dy, dy_at, window, channels, channels - c)
                        sample, p = (sample + 1, 0) if p + 1 == out_height else (sample, p + 1)
                    for j in range(taps):
                        for v in range(vectors):
                            to = ((i * taps + j) * group + k) * channels + c + v * LANES
                            lanes = channels - c - v * LANES
                            store(dw, to, load(dw, to, lanes) + sums[j * vectors + v], lanes)
            first += lines

    return loop
