"""Tensor contractions on the micro-kernel, and the matrix products that are the plainest of them."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from itertools import product as each_index
from math import prod
from typing import NamedTuple

import numpy as np

from .. import reference
from ..geometry import ceil_div
from ..types import Shape
from .buffers import Buffer
from .layout import assign, dense, emit_copy
from .partials import Partials
from .plan import CACHE, Plan, Task, blocks, length, round_up
from .registry import implements
from .routines import product
from .routines.vectors import LANES, REGISTERS

WIDEST = 4 if REGISTERS == 32 else 2  # vectors in a tile
PANEL = WIDEST * LANES  # and its columns
_DEEPEST = 256  # of a block of a large product
_ZEROS = Buffer.holding(np.zeros(2 * WIDEST * LANES))


@lru_cache(256)
def offsets(shape: Shape, strides: Shape) -> Buffer:
    """The offset of every entry of such an array, in order. A tile may read a few zeros past the end."""
    table = np.zeros(1, np.int64)
    for size, stride in zip(shape, strides):
        table = np.add.outer(table, np.arange(size) * stride).ravel()
    return Buffer.holding(np.pad(table, (0, product.MOST_ROWS)), np.int64)[: len(table)]


def tile_rows(vectors: int) -> int:
    return min(product.MOST_ROWS if vectors < 3 else 6, (REGISTERS - vectors - 1) // vectors)


def cycles(rows: int, depth: int, columns: int) -> float:
    """Two fused multiply-adds a cycle, and some time to store each row. A single vector waits for its loads."""
    return rows * (depth / 2 + 2) * max(ceil_div(columns, LANES), 1.5)


class _Matrices(NamedTuple):
    """One matrix for each group. An entry lies at the sum of its row's offset and its column's."""

    data: Buffer
    rows: Buffer
    columns: Buffer | None = None  # None where they are contiguous


def contract(
    task: Task,
    a: Buffer,
    b: Buffer,
    c: Buffer,
    bias: Buffer | None = None,
    add: bool = False,
    share: str | None = "any",
    row_unit: int = 1,
    lanewise: bool = False,
) -> None:
    """c[g, rows..., j] = bias[g, j], or with `add` itself, + the sum of a[g, rows..., depths...] * b[g, depths..., j].

    j must be contiguous, except in a `b` that is one matrix. If `lanewise`, `a` has a last axis j too. `share` is what
    the tasks divide between them: "rows" (in multiples of `row_unit`), "depth", "any" of the result, or None where
    the caller has seen to it.
    """
    row_axes, depth_axes = slice(1, c.ndim - 1), slice(c.ndim - 1, a.ndim - lanewise)
    a_rows, c_rows = (offsets(c.shape[row_axes], t.strides[row_axes]) for t in (a, c))
    a_depths, b_depths = (offsets(b.shape[1:-1], s) for s in (a.strides[depth_axes], b.strides[1:-1]))
    rows, depth, columns = slice(0, len(a_rows)), slice(0, len(a_depths)), slice(0, c.shape[-1])
    if share == "any" and len(a_rows) < c.shape[-1] and c.shape[-1] >= 2 * LANES * task.share[1]:
        columns = task.part(c.shape[-1], LANES)
    elif share == "depth":
        depth = task.part(len(a_depths))
    elif share:
        rows = task.part(len(a_rows), row_unit if share == "rows" else min(24, ceil_div(len(a_rows), task.share[1])))
    if not length(depth):  # a task with no share of the sum multiplies zeros
        zeros = Buffer.holding(np.zeros(c.shape[-1]))
        b, b_depths, depth = zeros.broadcast_to(b.shape), offsets((1,), (0,)), slice(0, 1)
        a, a_rows = (zeros if lanewise else zeros[0]).broadcast_to(a.shape), offsets((len(a_rows),), (0,))
    # `a` is read again for every panel of columns. So a large one goes in blocks that stay in the cache, and one
    # that runs across the depth, as in a weight's gradient, is first copied into the order in which it is read.
    is_reread = len(c) == 1 and not lanewise and length(columns) > 2 * PANEL
    packs_a = is_reread and a.strides[row_axes.stop - 1] == 1 and length(rows) >= 24 and length(depth) >= 64
    turns_b = b.strides[-1] != 1 and c.shape[-1] > 1
    deepest, tallest = length(depth), max(768, CACHE // 8 // (c.shape[-1] + min(length(depth), 256)))
    if packs_a or turns_b or (is_reread and 4 * min(length(rows), tallest) * deepest > CACHE):
        deepest = ceil_div(length(depth), ceil_div(length(depth), _DEEPEST))
        tallest = CACHE // 8 // deepest
    for band, stretch in each_index(blocks(rows, tallest, 24), blocks(depth, deepest)):
        block = a, a_rows[band], a_depths[stretch]
        left = _packed(task, *block) if packs_a else _Matrices(*block)
        for part in blocks(columns, 128 if turns_b else length(columns), PANEL):
            right = _turned(task, b[:, stretch, part]) if turns_b else _Matrices(b[..., part], b_depths[stretch])
            factors = left._replace(data=a[..., part]) if lanewise else left
            result, start = _Matrices(c[..., part], c_rows[band]), None if bias is None else bias[..., part]
            _multiply(task, factors, right, result, start, add or stretch.start > depth.start, lanewise)


def _packed(task: Task, a: Buffer, rows: Buffer, depths: Buffer) -> _Matrices:
    """A copy in which each tile of rows is contiguous, one step of the depth after another."""
    tile, height, depth = tile_rows(WIDEST), len(rows), len(depths)
    shape, tile_step = (ceil_div(height, tile), tile), round_up(depth * tile + LANES, 16) | 16  # an odd number of lines
    copy = task.scratch("a", 1, shape[0] * tile_step)
    task.call(product.pack(tile), copy, tile_step, a, rows, depths, height, depth)
    return _Matrices(copy, offsets(shape, (tile_step, 1))[:height], offsets((depth,), (tile,)))


def _turned(task: Task, b: Buffer) -> _Matrices:
    """A copy with contiguous columns. Made a block at a time, it never leaves the cache."""
    copy = task.scratch("b", 1, b.shape[1], round_up(b.shape[2], 16) | 16)[..., : b.shape[2]]
    emit_copy(replace(task, share=(0, 1)), copy, b)
    return _Matrices(copy, offsets(copy.shape[1:2], copy.strides[1:2]))


def _panels(columns: int, widest: int, joined: bool) -> list[tuple[int, int, int]]:
    """(first column, width, count) for runs of nearly equal panels. Only `joined` runs hold more than one."""
    widths = sorted(map(length, blocks(slice(0, columns), widest, LANES)), reverse=True)
    runs = list(Counter(widths).items()) if joined else [(width, 1) for width in widths]
    firsts = accumulate((width * count for width, count in runs), initial=0)
    return [(first, width, count) for first, (width, count) in zip(firsts, runs)]


def _multiply(
    task: Task, a: _Matrices, b: _Matrices, c: _Matrices, bias: Buffer | None, add: bool, lanewise: bool
) -> None:
    """Calls of the micro-kernel for c = a @ b."""
    groups, depth, row_stride = len(c.data), len(b.rows), b.data.strides[-2]
    group_strides = a.data.strides[0], b.data.strides[0], c.data.strides[0], 0 if bias is None else bias.strides[0]
    for column, width, count in _panels(c.data.shape[-1], PANEL * (2 if len(c.rows) == 1 else 1), groups == 1):
        if groups == 1:  # the micro-kernel's loop over groups is free to go through the panels
            strides = width if lanewise else 0, width, width, 0 if bias is None else width
        else:
            count, strides = groups, group_strides
        left = a.data.view((), (), column * a.data.strides[-1]) if lanewise else a.data
        right, result = b.data.view((), (), column * b.data.strides[-1]), c.data.view((), (), column)
        start, vectors = _ZEROS if bias is None else bias.view((), (), column), ceil_div(width, LANES)
        depth_block = ceil_div(depth, ceil_div(depth, product.BLOCK // (vectors * LANES)))
        # Rows of b are slow to read in place if they share cache sets, or if their vectors straddle cache lines.
        is_awkward = row_stride % (8 * LANES) == 0 or (row_stride % LANES > 0 and vectors > 1)
        for row, height, tile in _row_tiles(len(c.rows), vectors):
            mode = product.ADD if add else 0
            mode |= product.PACKED if is_awkward and height >= 30 and not lanewise else 0
            operands = left, a.rows.view((), (), row), a.columns, right, b.rows, result, c.rows.view((), (), row), start
            routine = product.product(tile, vectors, width % LANES > 0, lanewise)
            task.call(routine, *operands, mode, height, depth, depth_block, width, count, *strides, task.queue)
            task.fetches += count * ceil_div(height, tile) * depth


def _row_tiles(height: int, vectors: int) -> list[tuple[int, int, int]]:
    """(first row, rows, rows per tile): full tiles, and a smaller tile for the rest where that is quicker."""
    if height == 1:
        return [(0, 1, 1)]
    full = tile_rows(vectors)
    if height in (9, 10) and full > 5:  # nine is common: the 3 x 3 pixels or tiles of a small map
        return [(0, height, 5)]
    rest = height % full
    # Tiles of 5 rows fit a map such as 7 x 7. A second call for the rest would read all of b again.
    if full == 6 and rest and height % 5 in (0, 4) and height <= 16 * full:
        return [(0, height, 5)]
    if not 0 < rest <= 4 < full or height > 16 * full or vectors == 1:
        return [(0, height, full)]
    if rest <= 2 and height > full and full == 6:  # two tiles of 4 rows are quicker than one of 6 and one of 2
        rest += full
    return [tiles for tiles in [(0, height - rest, full), (height - rest, rest, 4)] if tiles[1]]


def turned_as_read(plan: Plan, b: Buffer, rows: int) -> bool:
    """Whether to transpose `b` in blocks during a product with so many rows, rather than as a whole before it."""
    return b.memory not in plan.fixed and b.size > CACHE // 4 and rows <= 256 and 1 in b.strides


def _matrix_product(plan: Plan, a: Buffer, b: Buffer, c: Buffer, bias: Buffer | None = None) -> None:
    """c = a @ b + bias, of two matrices."""
    (rows, depth), columns = a.shape, b.shape[1]
    work = cycles(rows, depth, columns) + b.size / 8
    is_small = c.size <= CACHE // 16 and c.size * (plan.sweeping_threads(depth) - 2) <= 2 * (a.size + b.size)
    if a.strides[1] > a.strides[0] and is_small and bias is None and depth >= 8:
        return _summed_over_samples(plan, work, a.transpose((1, 0)), dense(plan, b), c)
    if rows <= 2 and b.memory in plan.fixed and columns <= 2 * LANES:  # so few sums would each wait for the last
        b = dense(plan, b, (1, 0), False)
    if rows <= 2 and b.strides[0] == a.strides[1] == 1:
        return _dot_products(plan, work, a, b, c, Buffer.holding(np.zeros(columns)) if bias is None else bias)
    if b.memory in plan.fixed and columns % LANES:  # rows of whole vectors load twice as fast
        aligned = Buffer.new((depth, round_up(columns, LANES)))[:, :columns]
        assign(plan, aligned, b, False)
        b = aligned
    rows_are_samples = a.strides[0] > a.strides[1]
    by_sample = (a, c) if rows_are_samples and (b.size <= CACHE // 16 or rows >= columns) else ()
    if b.strides[1] != 1 and (by_sample or not turned_as_read(plan, b, rows)):
        b = dense(plan, b, by_sample=False)

    @plan.job(work, (b, bias, None if by_sample else a), (c,), by_sample, 8 if b.size < CACHE // 8 else 96)
    def _(task: Task, a: Buffer = a, c: Buffer = c) -> None:
        contract(task, a[None], b[None], c[None], None if bias is None else bias[None])


def _summed_over_samples(plan: Plan, work: float, a: Buffer, b: Buffer, c: Buffer) -> None:
    """c = a.T @ b, as in a weight's gradient. c is so small that each thread can sum one of its own in a sweep."""
    partials = Partials(c, plan.threads)

    @plan.job(work, (), (c,), (a, b), least_samples=8)
    def job(task: Task, a: Buffer, b: Buffer) -> None:
        contract(task, a.transpose((1, 0))[None], b[None], partials[task.index][None], None, not task.first, "depth")

    partials.add_up(plan, lambda: job.tasks)


def _dot_products(plan: Plan, work: float, a: Buffer, b: Buffer, c: Buffer, bias: Buffer) -> None:
    """For a row or two, and a `b` that is contiguous along the sum."""

    @plan.job(work, (a, b, bias), (c,))
    def _(task: Task) -> None:
        part = task.part(b.shape[1])
        for row in range(len(a)):
            task.call(product.dots(), c[row, part], bias[part], length(part), a[row], b[:, part], b.strides[1], len(b))


@implements(reference.linear)
def linear(plan: Plan, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    y = Buffer.new((len(x), len(w)))
    _matrix_product(plan, x, w.transpose((1, 0)), y, None if bias is None else dense(plan, bias))
    return y


def _swapped(x: Buffer) -> Buffer:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@implements(reference.matmul, lambda t_a, t_b, a, b: a.shape[-1 - t_a] == b.shape[-2 + t_b])
def matmul(plan: Plan, transpose_a: bool, transpose_b: bool, a: Buffer, b: Buffer) -> Buffer:
    a, b = _swapped(a) if transpose_a else a, _swapped(b) if transpose_b else b
    if a.ndim == b.ndim == 2:
        if transpose_a:  # a weight's gradient, which is laid out like the weight: transposed
            return _swapped(linear(plan, _swapped(b), a))
        return linear(plan, a, _swapped(b))
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    b = b if b.strides[-1] == 1 else dense(plan, b, by_sample=False)
    a, b = a.broadcast_to(stack + a.shape[-2:]), b.broadcast_to(stack + b.shape[-2:])
    c = Buffer.new((*stack, a.shape[-2], b.shape[-1]))

    @plan.job(prod(stack) * cycles(a.shape[-2], a.shape[-1], b.shape[-1]), (), (c,), (c, a, b))
    def _(task: Task, c: Buffer, a: Buffer, b: Buffer) -> None:
        for outer in each_index(*map(range, c.shape[:-3])):
            contract(task, a[outer], b[outer], c[outer])

    return c
