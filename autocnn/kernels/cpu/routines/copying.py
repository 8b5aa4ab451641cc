"""The copies that no generated loop does well. Each goes over `blocks` of `rows` of `columns`."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, Ints, routine
from .vectors import I64, INTEGERS, LANES, call, emit_load, emit_store, instruction, load, store


@routine
def pick(adds: bool, narrow: bool) -> Any:
    """In each block, target[row] = source[positions[row]]. With `adds`, target[positions[row]] sums source[row]."""

    def loop(target: Floats, source: Floats, positions: Ints, blocks: int, target_rows: int, source_rows: int,
             width: int, columns: int, failure: Ints) -> None:  # fmt: skip
        count, limit = (source_rows, target_rows) if adds else (target_rows, source_rows)
        for row in range(count):
            if not -limit <= positions[row] < limit:
                failure[0] = 1
                return
        for block in range(blocks):
            if adds and columns == width:  # the block is one stretch of memory
                for j in range(0, target_rows * width, LANES):
                    store(target, block * target_rows * width + j, 0.0, target_rows * width - j)
            elif adds:
                for row in range(target_rows):
                    for j in range(0, columns, LANES):
                        store(target, (block * target_rows + row) * width + j, 0.0, columns - j)
            for row in range(count):
                picked = positions[row] + (limit if positions[row] < 0 else 0)
                to = (block * target_rows + (picked if adds else row)) * width
                at = (block * source_rows + (row if adds else picked)) * width
                if not narrow:
                    for j in range(0, columns, LANES):
                        value = load(source, at + j, columns - j)
                        store(target, to + j, value + load(target, to + j, columns - j) if adds else value, columns - j)
                elif columns:
                    target[to] = target[to] + source[at] if adds else source[at]

    return loop


@instruction(types.void, None, None, *[types.int64] * 6)
def _transpose_tile(
    builder: Any, target: Any, source: Any, to: Any, at: Any, to_row: Any, from_column: Any, rows: Any, columns: Any
) -> None:
    last, half = builder.sub(columns, I64(1)), LANES // 2
    starts = [builder.mul(call(builder, "smin.i64", I64, I64(j), last), from_column) for j in range(LANES)]
    tile = [emit_load(builder, source, builder.add(at, start), rows) for start in starts]
    zips = [ir.Constant(INTEGERS, [first + n // 2 + n % 2 * LANES for n in range(LANES)]) for first in (0, half)]
    for _ in range(half.bit_length()):  # log2(LANES) perfect shuffles transpose a square
        tile = [builder.shuffle_vector(a, b, lanes) for a, b in zip(tile[:half], tile[half:]) for lanes in zips]
    for i, value in enumerate(tile):
        with builder.if_then(builder.icmp_signed("<", I64(i), rows), likely=True):
            emit_store(builder, target, builder.add(to, builder.mul(I64(i), to_row)), value, columns)


@routine
def transpose() -> Any:
    """The target is contiguous along the columns, and the source along the rows."""

    def loop(target: Floats, source: Floats, blocks: int, rows: int, columns: int, to_block: int, to_row: int,
             to_column: int, from_block: int, from_row: int, from_column: int) -> None:  # fmt: skip
        for block in range(blocks):
            for first in range(0, columns, 8 * LANES):
                for i in range(0, rows, LANES):
                    for j in range(first, min(first + 8 * LANES, columns), LANES):
                        to, at = block * to_block + i * to_row + j, block * from_block + i + j * from_column
                        _transpose_tile(target, source, to, at, to_row, from_column, rows - i, columns - j)

    return loop
