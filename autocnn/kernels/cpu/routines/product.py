"""The one micro-kernel behind convolution in all directions, matrix products and mean pooling.

    c[c_rows[i] + j] (+)= bias[j] + the sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j]

Tables of offsets stand in for strides, so a row of `a` can be a window of an image and nothing is unfolded.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import Floats, Ints, routine
from .vectors import I64, LANES, VECTOR, broadcast, call, emit_load, emit_store, instruction


def _tile(rows: int, vectors: int, ragged: bool, lanewise: bool) -> Any:
    """A tile of rows x vectors sums held in registers. With `lanewise`, `a` too runs along j."""

    @instruction(types.void, *[None] * 8, *[types.int64] * 10)
    def tile(builder: Any, a: Any, a_rows: Any, a_depths: Any, b: Any, b_depths: Any, c: Any, c_rows: Any, bias: Any,
             a_at: Any, b_at: Any, c_at: Any, bias_at: Any, row: Any, end_row: Any, depth: Any, end_depth: Any,
             columns: Any, add: Any) -> None:  # fmt: skip
        def entry(table: Any, index: Any) -> Any:
            return builder.load(builder.gep(table, [index]))

        def lanes(v: int) -> Any:
            return builder.sub(columns, I64(v * LANES)) if ragged and v == vectors - 1 else None

        def row_of(pointer: Any, at: Any) -> list[Any]:
            return [emit_load(builder, pointer, builder.add(at, I64(v * LANES)), lanes(v)) for v in range(vectors)]

        def accumulate(slots: list[Any], terms: list[Any]) -> None:
            for slot, term in zip(slots, terms):
                builder.store(builder.fadd(builder.load(slot), term, flags=["contract"]), slot)

        last = builder.sub(end_row, I64(1))  # rows past the end repeat the last one, and are not stored
        numbers = [call(builder, "smin.i64", I64, builder.add(row, I64(r)), last) for r in range(rows)]
        lefts = [builder.gep(a, [builder.add(a_at, entry(a_rows, number))]) for number in numbers]
        b = builder.gep(b, [b_at])
        zero = ir.Constant(VECTOR, None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in range(rows)]
        with builder.if_then(builder.icmp_signed(">=", bias_at, I64(0))):
            start = row_of(bias, bias_at)
            for slots in sums:
                for slot, value in zip(slots, start):
                    builder.store(value, slot)
        with cgutils.for_range(builder, end_depth, start=depth) as k:
            right, at = row_of(b, entry(b_depths, k.index)), entry(a_depths, k.index)
            for left, slots in zip(lefts, sums):
                factors = row_of(left, at) if lanewise else [broadcast(builder, entry(left, at))] * vectors
                accumulate(slots, [builder.fmul(x, y, flags=["contract"]) for x, y in zip(factors, right)])
        for r, slots in enumerate(sums):
            number = builder.add(row, I64(r))
            with builder.if_then(builder.icmp_signed("<", number, end_row), likely=True):
                at = builder.add(c_at, entry(c_rows, number))
                with builder.if_then(builder.icmp_signed("!=", add, I64(0))):  # row by row, so rows may overlap
                    accumulate(slots, row_of(c, at))
                for v, slot in enumerate(slots):
                    emit_store(builder, c, builder.add(at, I64(v * LANES)), builder.load(slot), lanes(v))

    return tile


OVERWRITE, ADD, BIAS = range(3)


@routine
def product(rows: int, vectors: int, ragged: bool, lanewise: bool) -> Any:
    tile = _tile(rows, vectors, ragged, lanewise)

    def loop(a: Floats, a_rows: Ints, a_depths: Ints, b: Floats, b_depths: Ints, c: Floats, c_rows: Ints,
             bias: Floats, mode: int, height: int, depth: int, depth_block: int, columns: int,
             groups: int, a_group: int, b_group: int, c_group: int, bias_group: int) -> None:  # fmt: skip
        for g in range(groups):
            k = 0
            while k == 0 or k < depth:
                end, bias_at = min(k + depth_block, depth), g * bias_group if mode == BIAS and k == 0 else -1
                for row in range(0, height, rows):
                    tile(a, a_rows, a_depths, b, b_depths, c, c_rows, bias, g * a_group, g * b_group, g * c_group,
                         bias_at, row, height, k, end, columns, mode == ADD or k > 0)  # fmt: skip
                k += depth_block

    return loop
