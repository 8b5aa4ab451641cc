"""The one micro-kernel behind convolution in all directions, matrix products and mean pooling.

    c[c_rows[i] + j] (+)= bias[j] + the sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j]

Tables of offsets stand in for strides, so a row of `a` can be a window of an image and nothing is unfolded.
The arithmetic leaves the memory bus idle, so meanwhile it fetches what the steps after it will touch.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import Floats, Ints, routine
from .vectors import (
    I32,
    I64,
    LANES,
    VECTOR,
    broadcast,
    call,
    emit_load,
    emit_store,
    instruction,
    lane_sum,
    load,
    stack,
    store,
)

MOST_ROWS = 8  # a tile reads this many entries of `a_rows`, even past the last row
ADD, BIAS, PACKED = 1, 2, 4  # bits of a mode. PACKED first copies `b`, whose rows may otherwise share cache sets.
BLOCK = 6144  # entries of `b` that stay in the first-level cache while the rows go by
# A queue of memory to fetch: bytes per step of k, the current stretch, and (start, size) pairs that end with size 0.
PACE, CURRENT, STRETCHES = range(3)

_packing_space, _table_space = stack(types.float32, BLOCK), stack(types.int64, BLOCK // LANES)
_shifted = instruction(types.CPointer(types.int64), None, types.int64)(
    lambda builder, table, n: builder.gep(table, [n])
)


def _tile(rows: int, vectors: int, ragged: bool, lanewise: bool) -> Any:
    """A tile of rows x vectors sums held in registers. With `lanewise`, `a` too runs along j."""

    @instruction(types.void, *[None] * 8, *[types.int64] * 11)
    def tile(builder: Any, a: Any, a_rows: Any, a_depths: Any, b: Any, b_depths: Any, c: Any, c_rows: Any, bias: Any,
             a_at: Any, b_at: Any, c_at: Any, bias_at: Any, row: Any, height: Any, depth: Any,
             columns: Any, add: Any, ahead: Any, pace: Any) -> None:  # fmt: skip
        def entry(table: Any, index: Any) -> Any:
            return builder.load(builder.gep(table, [index]))

        def lanes(v: int) -> Any:
            return builder.sub(columns, I64(v * LANES)) if ragged and v == vectors - 1 else None

        def row_of(pointer: Any) -> list[Any]:
            return [emit_load(builder, pointer, I64(v * LANES), lanes(v)) for v in range(vectors)]

        def accumulate(slots: list[Any], terms: list[Any]) -> None:
            for slot, term in zip(slots, terms):
                builder.store(builder.fadd(builder.load(slot), term, flags=["contract"]), slot)

        def multiply(fetching: bool) -> None:
            with cgutils.for_range(builder, depth) as k:
                if fetching:
                    line = builder.inttoptr(builder.add(ahead, builder.mul(k.index, pace)), I64.as_pointer())
                    call(builder, "prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
                right, at = row_of(builder.gep(b, [entry(b_depths, k.index)])), entry(a_depths, k.index)
                for left, slots in zip(lefts, sums):
                    here = builder.gep(left, [at])
                    factors = row_of(here) if lanewise else [broadcast(builder, builder.load(here))] * vectors
                    accumulate(slots, [builder.fmul(x, y, flags=["contract"]) for x, y in zip(factors, right)])

        def write(r: int, adding: bool) -> None:
            target = builder.gep(c, [entry(c_rows, I64(r))])
            for v, (slot, old) in enumerate(zip(sums[r], row_of(target) if adding else sums[r])):
                value = builder.fadd(builder.load(slot), old) if adding else builder.load(slot)
                emit_store(builder, target, I64(v * LANES), value, lanes(v))

        def write_all(adding: bool) -> None:
            """Row by row, so rows may overlap."""
            with builder.if_else(builder.icmp_signed(">=", height, I64(rows)), likely=True) as (whole, partial):
                with whole:
                    for r in range(rows):
                        write(r, adding)
                with partial:
                    for r in range(rows - 1):
                        with builder.if_then(builder.icmp_signed(">", height, I64(r))):
                            write(r, adding)

        def either(condition: Any, emit: Any) -> None:
            with builder.if_else(builder.icmp_signed("!=", condition, I64(0))) as (yes, no):
                for block, value in (yes, True), (no, False):
                    with block:
                        emit(value)

        a, b, c = (builder.gep(pointer, [at]) for pointer, at in ((a, a_at), (b, b_at), (c, c_at)))
        a_rows, c_rows = builder.gep(a_rows, [row]), builder.gep(c_rows, [row])
        lefts = [builder.gep(a, [entry(a_rows, I64(r))]) for r in range(rows)]
        zero = ir.Constant(VECTOR, None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in range(rows)]
        with builder.if_then(builder.icmp_signed(">=", bias_at, I64(0))):
            start = row_of(builder.gep(bias, [bias_at]))
            for slots in sums:
                for slot, value in zip(slots, start):
                    builder.store(value, slot)
        either(pace, multiply)
        either(add, write_all)

    return tile


@routine
def product(rows: int, vectors: int, ragged: bool, lanewise: bool) -> Any:
    tile = _tile(rows, vectors, ragged, lanewise)

    def loop(a: Floats, a_rows: Ints, a_depths: Ints, b: Floats, b_depths: Ints, c: Floats, c_rows: Ints,
             bias: Floats, mode: int, height: int, depth: int, depth_block: int, columns: int,
             groups: int, a_group: int, b_group: int, c_group: int, bias_group: int, queue: Ints) -> None:  # fmt: skip
        packed, packed_depths = _packing_space(), _table_space()
        pace, at = queue[PACE], queue[CURRENT]
        ahead, remaining = queue[at], queue[at + 1]
        for g in range(groups):
            k = 0
            while k == 0 or k < depth:
                end, bias_at = min(k + depth_block, depth), g * bias_group if mode & BIAS and k == 0 else -1
                right, right_depths, right_at = b, _shifted(b_depths, k), g * b_group
                if mode & PACKED:
                    for n in range(end - k):
                        packed_depths[n] = n * vectors * LANES
                        for j in range(0, vectors * LANES, LANES):
                            value = load(b, right_at + right_depths[n] + j, columns - j if ragged else LANES)
                            store(packed, packed_depths[n] + j, value, LANES)
                    right, right_depths, right_at = packed, packed_depths, 0
                for row in range(0, height, rows):
                    tile(a, a_rows, _shifted(a_depths, k), right, right_depths, c, c_rows, bias, g * a_group, right_at,
                         g * c_group, bias_at, row, height - row, end - k, columns, mode & ADD or k, ahead, pace)  # fmt: skip
                    if pace:
                        ahead, remaining = ahead + pace * (end - k), remaining - pace * (end - k)
                        if remaining <= 0:
                            at += 2
                            ahead, remaining = queue[at], queue[at + 1]
                            pace = pace if remaining else 0
                k += depth_block
        if queue[PACE]:
            queue[PACE], queue[CURRENT], queue[at], queue[at + 1] = pace, at, ahead, remaining

    return loop


@routine
def enqueue() -> Any:
    """Put one stretch at position `at` of the queue, as its last."""

    def loop(queue: Ints, at: int, start: int, size: int, pace: int) -> None:
        queue[PACE], queue[CURRENT] = pace, STRETCHES
        queue[at], queue[at + 1], queue[at + 2], queue[at + 3] = start, size, 0, 0

    return loop


@routine
def dots() -> Any:
    """c[i] = a · b[i], for a `b` that is contiguous along the sum and would not repay being transposed."""

    def loop(c: Floats, count: int, a: Floats, b: Floats, b_row: int, depth: int) -> None:
        whole = depth - depth % LANES
        for i in range(count):
            total = load(a, whole, depth - whole) * load(b, i * b_row + whole, depth - whole)
            for k in range(0, whole, LANES):
                total += load(a, k, LANES) * load(b, i * b_row + k, LANES)
            c[i] = lane_sum(total)

    return loop
