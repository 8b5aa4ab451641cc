"""Copies between layouts, of three axes at a time: `blocks` of `rows` of `columns`."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, routine
from .vectors import I64, INTEGERS, LANES, call, emit_load, emit_store, instruction, load, splat, store

CONTIGUOUS, REPEATED, STRIDED = range(3)  # how the source runs along the target's rows


@routine
def copy(kind: int) -> Any:
    def loop(target: Floats, source: Floats, blocks: int, rows: int, columns: int, to_block: int, to_row: int,
             to_column: int, from_block: int, from_row: int, from_column: int) -> None:  # fmt: skip
        for block in range(blocks):
            for row in range(rows):
                to, at = block * to_block + row * to_row, block * from_block + row * from_row
                if kind == STRIDED:
                    for j in range(columns):
                        target[to + j * to_column] = source[at + j * from_column]
                else:
                    for j in range(0, columns, LANES):
                        value = load(source, at + j, columns - j) if kind == CONTIGUOUS else splat(source[at])
                        store(target, to + j, value, columns - j)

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
