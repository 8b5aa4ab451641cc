"""Depthwise convolution of channels-last maps, in tiles along a row so that each input is loaded once per kernel row.

All three directions multiply the same pairs: tap j joins output t with input t * stride + j.
"""

from __future__ import annotations

from typing import Any

from numba import types

from .jit import Floats, Ints, routine
from .vectors import I64, LANES, emit_load, instruction, load, prefetch, registers, splat, store


def _row_of_products(backward: bool, taps: int, stride: int, tile: int) -> Any:
    """sums[...] += source[column + u] * factors[...] for the pairs of one tile; outside the map the source is zero."""
    terms: dict[int, list[tuple[int, int]]] = {}  # by u: which sum, and which factor
    for t in range(tile):
        for j in range(taps):
            if not backward:
                terms.setdefault(t * stride + j, []).append((t, j))
            elif (t - j) % stride == 0:
                terms.setdefault((t - j) // stride, []).append((t, j))

    @instruction(types.void, *[None] * 3, *[types.int64] * 5)
    def row(builder: Any, sums: Any, factors: Any, source: Any,
            at: Any, column: Any, width: Any, step: Any, lanes: Any) -> None:  # fmt: skip
        start = builder.gep(source, [builder.add(at, builder.mul(column, step))])
        for u, pairs in sorted(terms.items()):
            with builder.if_then(builder.icmp_unsigned("<", builder.add(column, I64(u)), width), likely=True):
                value = emit_load(builder, start, builder.mul(I64(u), step), lanes)
                for total, factor in ((builder.gep(sums, [I64(s)]), builder.gep(factors, [I64(f)])) for s, f in pairs):
                    term = builder.fmul(value, builder.load(factor), flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

    return row


@routine
def depthwise(backward: bool, taps: int, stride: int, tile: int, ragged: bool) -> Any:
    """Rows `first` to `end` of the target, counted through the batch. `w` is (rows, taps, channels)."""
    row = _row_of_products(backward, taps, stride, tile)

    def loop(target: Floats, source: Floats, w: Floats, bias: Floats, window: Ints, channels: int,
             first: int, end: int) -> None:  # fmt: skip
        rows, down, top, left = window[0], window[2], window[4], window[5]
        height, width, out_height, out_width = window[8], window[9], window[10], window[11]
        if backward:
            height, width, out_height, out_width = out_height, out_width, height, width
        sums, factors = registers(), registers()
        for line in range(first, end):
            sample, p = line // out_height, line % out_height
            # The kernel's rows from `i0` on, `gap` apart, meet the source's from `y0` on.
            i0, gap = ((p + top) % down, down) if backward else (0, 1)
            y0, count = (p + top) // down if backward else p * down - top, (rows - i0 + gap - 1) // gap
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
                        if 0 <= y < height:
                            for j in range(taps):
                                factors[j] = load(w, (i * taps + j) * channels + c, lanes)
                            at = (sample * height + y) * width * channels + c
                            row(sums, factors, source, at, column, width, channels, lanes)
                    for t in range(tile):
                        if 0 <= q + t < out_width:
                            store(target, (line * out_width + q + t) * channels + c, sums[t], lanes)

    return loop


@routine
def depthwise_weight_grad(taps: int, vectors: int, ragged: bool) -> Any:
    """Over rows `first` to `end` of dy. One row of the kernel is summed at a time, for some `vectors` of channels."""

    def loop(dw: Floats, add: int, x: Floats, dy: Floats, window: Ints, channels: int,
             first: int, end: int) -> None:  # fmt: skip
        rows, down, across, top, left = window[0], window[2], window[3], window[4], window[5]
        height, width, out_height, out_width = window[8], window[9], window[10], window[11]
        sums, grads = registers(), registers()
        for j in range(0, 0 if add else rows * taps * channels, LANES):
            store(dw, j, 0.0, rows * taps * channels - j)
        lines = max(1, 48 // out_width)  # enough pixels to repay storing the sums, and few enough to stay in the cache
        x_ahead, dy_ahead = lines * down * width * channels, lines * out_width * channels
        while first < end:
            for c in range(0, channels, vectors * LANES):
                for i in range(rows):
                    for n in range(taps * vectors):
                        sums[n] = splat(0.0)
                    sample, p = first // out_height, first % out_height
                    for line in range(first, min(first + lines, end)):
                        y = p * down - top + i
                        for q in range(out_width if 0 <= y < height else 0):
                            column, pixel = q * across - left, (line * out_width + q) * channels + c
                            at = ((sample * height + y) * width + column) * channels + c
                            prefetch(dy, pixel + dy_ahead)
                            prefetch(x, at + x_ahead)
                            prefetch(x, at + x_ahead + (across - 1) * channels)
                            for v in range(vectors):
                                grads[v] = load(dy, pixel + v * LANES, channels - c - v * LANES if ragged else LANES)
                            for j in range(taps):
                                if 0 <= column + j < width:
                                    for v in range(vectors):
                                        lanes = channels - c - v * LANES if ragged else LANES
                                        sums[j * vectors + v] += grads[v] * load(x, at + j * channels + v * LANES, lanes)
                        sample, p = (sample + 1, 0) if p + 1 == out_height else (sample, p + 1)
                    for j in range(taps):
                        for v in range(vectors):
                            to, lanes = (i * taps + j) * channels + c + v * LANES, channels - c - v * LANES
                            store(dw, to, load(dw, to, lanes) + sums[j * vectors + v], lanes)
            first += lines

    return loop
