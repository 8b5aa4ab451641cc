"""Tensor contractions on the micro-kernel, and the matrix products that are the plainest of them."""

from functools import lru_cache
from itertools import product as each_index
from math import prod

import numpy as np

from .. import reference
from ..types import Shape
from .buffers import Buffer
from .layout import assign, dense
from .partials import Partials
from .plan import CACHE, Plan, Task, blocks
from .registry import implements
from .routines import product
from .routines.vectors import LANES, REGISTERS

WIDEST = 4 if REGISTERS == 32 else 2  # vectors in a tile
_ZEROS = Buffer.holding(np.zeros(2 * WIDEST * LANES))


@lru_cache(256)
def offsets(shape: Shape, strides: Shape) -> Buffer:
    table = np.zeros(1, np.int64)
    for size, stride in zip(shape, strides):
        table = np.add.outer(table, np.arange(size) * stride).ravel()
    return Buffer.holding(np.pad(table, (0, product.MOST_ROWS)), np.int64)[: len(table)]


def tile_rows(vectors: int) -> int:
    return min(product.MOST_ROWS if vectors < 3 else 6, (REGISTERS - vectors - 1) // vectors)


def cycles(rows: int, depth: int, columns: int) -> float:
    """Two fused multiply-adds a cycle, and some time to store each row. A single vector waits for its loads."""
    return rows * (depth / 2 + 2) * max(-(-columns // LANES), 1.5)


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

    j must be contiguous. If `lanewise`, `a` has a last axis j too. `share` is what the tasks divide between them:
    "rows" (in multiples of `row_unit`), "depth", "any" of the result, or None where the caller has seen to it.
    """
    row_axes, depth_axes = slice(1, c.ndim - 1), slice(c.ndim - 1, a.ndim - lanewise)
    a_rows, c_rows = (offsets(c.shape[row_axes], t.strides[row_axes]) for t in (a, c))
    a_depths, b_depths = (offsets(b.shape[1:-1], steps) for steps in (a.strides[depth_axes], b.strides[1:-1]))
    rows, depth, columns = slice(0, len(a_rows)), slice(0, len(a_depths)), slice(0, c.shape[-1])
    if share == "any" and len(a_rows) < c.shape[-1] >= 2 * LANES * task.share[1]:
        columns = task.part(c.shape[-1], LANES)
    elif share == "depth":
        depth = task.part(len(a_depths))
    elif share:
        rows = task.part(len(a_rows), row_unit if share == "rows" else min(24, -(-len(a_rows) // task.share[1])))
    mode = product.ADD * add
    deep, widest = depth.stop - depth.start, WIDEST * (2 if len(a_rows) == 1 else 1)
    if not deep:  # a task with no share of the sum
        b, b_depths, depth, deep = _ZEROS.view(b.shape, (0,) * b.ndim), offsets((1,), (0,)), slice(0, 1), 1
        a, a_rows = _ZEROS.view(a.shape, (0,) * a.ndim), offsets((len(a_rows),), (0,))
    steps = len(c), a.strides[0], b.strides[0], c.strides[0], 0 if bias is None else bias.strides[0]
    for band in blocks(rows, max(768, CACHE // 8 // (c.shape[-1] + min(deep, 256))), 24):
        for panel in blocks(columns, widest * LANES, LANES):
            width = panel.stop - panel.start
            vectors = -(-width // LANES)
            depth_block = -(-deep // -(-deep // (product.BLOCK // (vectors * LANES))))
            left = a[..., panel] if lanewise else a
            for first, height, tile in _row_tiles(band, vectors):
                apart = b.strides[-2] % (8 * LANES) == 0 or (b.strides[-2] % LANES and vectors > 1)
                packed = product.PACKED * bool(apart and height >= 30 and not lanewise)
                task.call(
                    product.product(tile, vectors, width % LANES > 0, lanewise),
                    *(left, a_rows[first:], a_depths[depth], b[..., panel], b_depths[depth], c[..., panel]),
                    *(
                        c_rows[first:],
                        _ZEROS if bias is None else bias[..., panel],
                        mode + packed,
                        height,
                        deep,
                        depth_block,
                    ),
                    *(width, *steps, task.queue),
                )
                task.fetches += len(c) * -(-height // tile) * deep


def _row_tiles(rows: slice, vectors: int) -> list[tuple[int, int, int]]:
    """(first row, rows, rows per tile): full tiles, and a smaller tile for the rest where that is quicker."""
    height, full = rows.stop - rows.start, tile_rows(vectors) if vectors <= WIDEST else 1
    if height in (9, 10) and full > 5:  # as a 3 x 3 block of tiles has
        return [(rows.start, height, 5)]
    rest = height % full
    small = 1 if height == 1 else 4
    if rest == 0 or rest > small or small >= full or height > 16 * full or (vectors == 1 and height > 1):
        return [(rows.start, height, full)]
    if rest <= 2 and height > full and full == 6:  # 6 + 2 as 4 + 4
        rest += full
    return [tiles for tiles in [(rows.start, height - rest, full), (rows.stop - rest, rest, small)] if tiles[1]]


def _matrix_product(plan: Plan, a: Buffer, b: Buffer, c: Buffer, bias: Buffer | None = None) -> None:
    """c = a @ b + bias, of two matrices."""
    (rows, depth), columns = a.shape, b.shape[1]
    work = cycles(rows, depth, columns) + b.size / 8
    if a.strides[1] > a.strides[0] and c.size <= CACHE // 16 and bias is None and depth >= 8:
        b = dense(plan, b)  # the depth is a batch, as in a weight's gradient
        partials = Partials(c, plan.threads)

        @plan.job(work, (), (c,), (a.transpose((1, 0)), b), least_samples=8)
        def job(task: Task, a: Buffer, b: Buffer) -> None:
            contract(
                task, a.transpose((1, 0))[None], b[None], partials[task.index][None], add=not task.first, share="depth"
            )

        partials.add_up(plan, lambda: job.tasks)
        return
    if rows <= 2 and b.memory in plan.fixed and columns <= 2 * LANES:  # so few sums would each wait for the last
        b = dense(plan, b, (1, 0), False)
    if rows <= 2 and b.strides[0] == a.strides[1] == 1:
        starts = Buffer.holding(np.zeros(columns)) if bias is None else bias

        @plan.job(work, (a, b, starts), (c,))
        def _(task: Task) -> None:
            part = task.part(columns)
            for row in range(rows):
                task.call(
                    product.dots(),
                    c[row, part],
                    starts[part],
                    part.stop - part.start,
                    a[row],
                    b[:, part],
                    b.strides[1],
                    depth,
                )

        return
    if b.memory in plan.fixed and columns % LANES:  # rows of whole vectors load twice as fast
        aligned = Buffer.new((depth, -(-columns // LANES) * LANES))[:, :columns]
        assign(plan, aligned, b, False)
        b = aligned
    b = b if b.strides[1] == 1 else dense(plan, b, by_sample=False)
    rows_are_samples = a.strides[0] > a.strides[1]
    by_sample = (a, c) if rows_are_samples and (b.size <= CACHE // 16 or rows >= columns) else ()

    @plan.job(
        work, (b, bias, None if by_sample else a), (c,), by_sample, least_samples=8 if b.size < CACHE // 8 else 96
    )
    def _(task: Task, a: Buffer = a, c: Buffer = c) -> None:
        contract(task, a[None], b[None], c[None], None if bias is None else bias[None])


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
