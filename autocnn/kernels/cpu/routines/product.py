"""The one micro-kernel behind convolution in all directions, matrix products and mean pooling.

    c[c_rows[i] + j] = c[...] or bias[j], + the sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j]

Tables of offsets stand in for strides, so a row of `a` can be a window of an image and nothing is unfolded.
The arithmetic leaves the memory bus idle, so meanwhile it fetches what the jobs after it will touch.
"""

from __future__ import annotations

from itertools import chain, repeat
from typing import Any

from llvmlite import ir
from numba import types

from .jit import Floats, Ints, routine
from .vectors import (
    FEATURES,
    I64,
    LANES,
    VECTOR,
    address_of,
    broadcast,
    call,
    emit_load,
    emit_prefetch,
    emit_store,
    instruction,
    lane_sum,
    load,
    prefetch,
    stack,
    store,
)

MOST_ROWS = 8  # a tile reads this many entries of `a_rows`, even past the last row
ADD, PACKED = 1, 2  # bits of a mode. PACKED first copies `b`, whose rows may otherwise share cache sets.
BLOCK = 8192  # entries of `b` that stay in the first-level cache while the rows go by
# A queue of memory to fetch: bytes per step of k, the current stretch, and (start, size) pairs that end with size 0.
PACE, CURRENT, STRETCHES = range(3)

_packing_space, _table_space = stack(types.float32, BLOCK + LANES), stack(types.int64, BLOCK // LANES)
shifted, shifted_floats = (
    instruction(types.CPointer(kind), None, types.int64)(lambda builder, pointer, n: builder.gep(pointer, [n]))
    for kind in (types.int64, types.float32)
)


def _multiply_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Left to choose, LLVM for x86 often puts the result where a factor was, and then shuffles and spills the sums."""
    if "+fma" not in FEATURES.split(","):
        return call(builder, f"fmuladd.v{LANES}f32", VECTOR, a, b, total)
    kind = ir.FunctionType(VECTOR, [VECTOR] * 3)
    return builder.asm(kind, "vfmadd231ps $1, $2, $0", "=v,v,v,0", [a, b, total], side_effect=True)


def _keep_rolled(module: Any, branch: Any) -> None:
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([hint, hint])
    loop.operands = loop, hint  # a loop's metadata begins with itself
    branch.set_metadata("llvm.loop", loop)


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

        def write(r: int, adding: bool) -> None:
            target = builder.gep(c, [entry(c_rows, I64(r))])
            for v, (total, old) in enumerate(zip(totals[r], row_of(target) if adding else offsets)):
                emit_store(builder, target, I64(v * LANES), builder.fadd(total, old), lanes(v))

        def write_all(adding: bool) -> None:
            """Row by row, so rows may overlap."""
            done = builder.append_basic_block()
            for r in range(rows):
                write(r, adding)
                more = builder.append_basic_block()
                builder.cbranch(builder.icmp_signed(">", height, I64(r + 1)), more, done).set_weights([99, 1])
                builder.position_at_end(more)
            builder.branch(done)
            builder.position_at_end(done)

        a, b, c = (builder.gep(pointer, [at]) for pointer, at in ((a, a_at), (b, b_at), (c, c_at)))
        a_rows, c_rows = builder.gep(a_rows, [row]), builder.gep(c_rows, [row])
        lefts = [builder.gep(a, [entry(a_rows, I64(r))]) for r in range(rows)]
        for r in range(rows):  # the tile's place in c then arrives while the sums are made
            for j in range(0, vectors * LANES, 16):
                emit_prefetch(builder, builder.gep(c, [entry(c_rows, I64(r))]), I64(j))

        # One loop that runs at least once and starts from zeros: with any more paths, LLVM spills the sums.
        # k counts up to 0, which saves a register.
        a_depths, b_depths, first = builder.gep(a_depths, [depth]), builder.gep(b_depths, [depth]), builder.neg(depth)
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        k, line = builder.phi(I64), builder.phi(I64)
        sums = [[builder.phi(VECTOR) for _ in range(vectors)] for _ in range(rows)]
        emit_prefetch(builder, builder.inttoptr(line, c.type), I64(0))
        right, at, totals = row_of(builder.gep(b, [entry(b_depths, k)])), entry(a_depths, k), []
        for left, old in zip(lefts, sums):
            here = builder.gep(left, [at])
            factors = row_of(here) if lanewise else [broadcast(builder, builder.load(here))] * vectors
            totals.append([_multiply_add(builder, *terms) for terms in zip(factors, right, old)])
        following = builder.add(k, I64(1))
        carried = zip(chain(*sums), repeat(ir.Constant(VECTOR, None)), chain(*totals))
        for phi, start, value in (k, first, following), (line, ahead, builder.add(line, pace)), *carried:
            phi.add_incoming(start, before)
            phi.add_incoming(value, builder.block)
        _keep_rolled(builder.module, builder.cbranch(builder.icmp_signed("!=", following, I64(0)), body, after))
        builder.position_at_end(after)

        with builder.if_else(builder.icmp_signed("!=", add, I64(0))) as (adding, overwriting):
            with adding:
                write_all(True)
            with overwriting:
                offsets = row_of(builder.gep(bias, [bias_at]))
                write_all(False)

    return tile


@routine
def product(rows: int, vectors: int, ragged: bool, lanewise: bool) -> Any:
    tile = _tile(rows, vectors, ragged, lanewise)

    def loop(a: Floats, a_rows: Ints, a_depths: Ints, b: Floats, b_depths: Ints, c: Floats, c_rows: Ints,
             bias: Floats, mode: int, height: int, depth: int, depth_block: int, columns: int,
             groups: int, a_group: int, b_group: int, c_group: int, bias_group: int, queue: Ints) -> None:  # fmt: skip
        packed, packed_depths = _packing_space(), _table_space()
        packed = shifted_floats(packed, -address_of(packed) // 4 % LANES)  # an aligned stack would cost a register
        pace, at = queue[PACE], queue[CURRENT]
        ahead, remaining = queue[at], queue[at + 1]
        for g in range(groups):
            for block in range((depth - 1) // depth_block + 1):
                k = block * depth_block
                end, bias_at = min(k + depth_block, depth), g * bias_group
                right, right_depths, right_at = b, shifted(b_depths, k), g * b_group
                if mode & PACKED:
                    for n in range(end - k):
                        packed_depths[n] = n * vectors * LANES
                        for j in range(0, vectors * LANES, LANES):
                            value = load(b, right_at + right_depths[n] + j, columns - j if ragged else LANES)
                            store(packed, packed_depths[n] + j, value, LANES)
                    right, right_depths, right_at = packed, packed_depths, 0
                # With nothing queued, the first tiles fetch the next block of b, each one line from all of its rows.
                next_group, next_k = (g, end) if end < depth else (g + 1, 0)
                coming = address_of(b) + 4 * (next_group * b_group + b_depths[next_k])
                b_pace = 4 * (b_depths[next_k + 1] - b_depths[next_k]) if next_group < groups else 0
                for row in range(0, height, rows):
                    line, line_pace = address_of(packed), 0
                    if pace:
                        line, line_pace = ahead, pace
                    elif b_pace and row <= rows * (vectors * LANES // 16):
                        line, line_pace = coming + row // rows * 64, b_pace
                    tile(a, a_rows, shifted(a_depths, k), right, right_depths, c, c_rows, bias, g * a_group, right_at,
                         g * c_group, bias_at, row, height - row, end - k, columns, mode & ADD or k,
                         line, line_pace)  # fmt: skip
                    if pace:
                        ahead, remaining = ahead + pace * (end - k), remaining - pace * (end - k)
                        if remaining <= 0:
                            at += 2
                            ahead, remaining = queue[at], queue[at + 1]
                            pace = pace if remaining else 0
        if queue[PACE]:
            queue[PACE], queue[CURRENT], queue[at], queue[at + 1] = pace, at, ahead, remaining

    return loop


@routine
def pack(rows: int) -> Any:
    """Copy `a` so that the entries of each tile of `rows` rows lie together, in the order of the depth."""

    def loop(copy: Floats, tile_step: int, a: Floats, a_rows: Ints, a_depths: Ints, height: int, depth: int) -> None:
        for first in range(0, depth, 8):  # a few rows of memory are read side by side
            for row in range(0, height, rows):
                is_contiguous = True
                for r in range(1, rows):
                    is_contiguous &= a_rows[row + r] == a_rows[row] + r
                for k in range(first, min(first + 8, depth)):
                    to = row // rows * tile_step + k * rows
                    prefetch(a, a_rows[row] + a_depths[min(k + 16, depth - 1)])
                    if is_contiguous:
                        for r in range(0, rows, LANES):  # the next k overwrites the lanes that are too many
                            store(copy, to + r, load(a, a_rows[row] + a_depths[k] + r, rows - r), LANES)
                    else:
                        for r in range(rows):
                            copy[to + r] = a[a_rows[row + r] + a_depths[k]]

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
    """c[i] = bias[i] + a · b[i], for a `b` that is contiguous along the sum and would not repay being transposed."""

    def loop(c: Floats, bias: Floats, count: int, a: Floats, b: Floats, b_row: int, depth: int) -> None:
        whole = depth - depth % LANES
        for i in range(count):
            total = load(a, whole, depth - whole) * load(b, i * b_row + whole, depth - whole)
            for k in range(0, whole, LANES):
                total += load(a, k, LANES) * load(b, i * b_row + k, LANES)
            c[i] = bias[i] + lane_sum(total)

    return loop


@routine
def add_rows() -> Any:
    """Add each of the rows to `total`, in order."""

    def loop(total: Floats, size: int, rows: Floats, count: int, row_step: int) -> None:
        for first in range(0, size, 1024):  # this much of the total stays in the first-level cache
            for row in range(count):
                for j in range(first, min(first + 1024, size), LANES):
                    store(total, j, load(total, j, size - j) + load(rows, row * row_step + j, size - j), size - j)

    return loop
