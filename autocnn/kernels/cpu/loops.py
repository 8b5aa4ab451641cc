"""A generated loop as jobs of a plan: the order of its axes, its threads, and how its reductions are added up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..types import FLOAT32, Shape
from .buffers import Buffer
from .layout import assign, dense, emit_copy
from .nests import BLOCK_ALONG_A_ROW, Space, emit
from .plan import Job, Plan, Task
from .routines.nest import Body, Target, identity

_ROWS_AT_ONCE = 64  # a reduction over no more is done in one go
_LEAST_DIVIDED = 4096  # entries; with fewer, partial results cost more than threads save
_LONGEST_IN_FLOAT32 = 1 << 15  # a longer sum is carried in float64


@dataclass
class Loop:
    body: Body
    constants: bytes
    space: Space
    shape: Shape
    sources: list[Buffer]
    targets: list[Buffer]
    work: float


def _readable(plan: Plan, x: Buffer, shape: Shape, order: Shape) -> Buffer:
    """A source that runs along another axis than the loop is transposed first, which is quicker than gathering."""
    x = x.view((1,) * (len(shape) - x.ndim) + x.shape, (0,) * (len(shape) - x.ndim) + x.strides)
    steps = [abs(x.strides[axis]) if x.shape[axis] > 1 else 0 for axis in order if shape[axis] > 1]
    return dense(plan, x, order) if x.dtype == FLOAT32 and steps and steps[-1] > 1 and 1 in steps else x


def new_loop(
    plan: Plan, body: Body, constants: bytes, space: Space, shape: Shape, sources: list[Buffer], work: float
) -> Loop:
    """A loop with new buffers for its targets."""
    order, reduced = space.order, space.reduced
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    targets = [Buffer.new(kept if target.reducer else shape, order, target.dtype) for target in body.targets]
    sources = [_readable(plan, x, shape, order) for x in sources]
    return Loop(body, constants, space, shape, sources, targets, work)


def add_loops(plan: Plan, loops: Sequence[Loop]) -> None:
    """Add loops that do not depend on one another. Those without samples, such as an optimiser's, share one job."""
    together = []
    for loop in loops:
        shape, reduced = loop.shape, loop.space.reduced
        long_axes = [axis for axis in loop.space.order if shape[axis] > 1]
        length = prod(shape[axis] for axis in reduced)
        along_a_row = bool(reduced) and long_axes[-1] in reduced
        is_short = length <= (BLOCK_ALONG_A_ROW if along_a_row else _ROWS_AT_ONCE)
        # Where the outermost axis is reduced, each thread takes its usual share of it and keeps partial results.
        divides_well = bool(reduced) and long_axes[0] in reduced and length >= 16 * plan.threads
        by_sample = _has_samples(plan, loop) and 0 not in reduced
        if (divides_well and prod(shape) >= _LEAST_DIVIDED) or length > _LONGEST_IN_FLOAT32:
            _add_with_partials(plan, loop)
        elif not is_short:
            for target, buffer in zip(loop.body.targets, loop.targets):
                if target.reducer:
                    assign(plan, buffer, _start(target), by_sample)
            _add(plan, replace(loop, space=loop.space._replace(accumulates=True)), by_sample)
        elif by_sample:
            _add(plan, loop, by_sample)
        else:
            together.append(loop)
    if together:
        reads, writes = [x for loop in together for x in loop.sources], [x for loop in together for x in loop.targets]

        @plan.job(sum(loop.work for loop in together), reads, writes)
        def _(task: Task) -> None:
            for loop in together:
                emit(task, loop.body, loop.constants, loop.space, loop.shape, loop.sources + loop.targets)


def _has_samples(plan: Plan, loop: Loop) -> bool:
    """Whether to take the first axis for samples. A small loop must not end a sweep over another number of them."""
    shape = loop.shape
    if len(shape) < 2 or (loop.space.order[0] != 0 and shape[0] > 1):
        return False
    latest = next((len(job.by_sample[0]) for job in reversed(plan.jobs) if job.by_sample), shape[0])
    return latest == shape[0] or prod(shape) >= 1 << 16


def _start(target: Target) -> Buffer:
    return Buffer.holding(identity(target.reducer, target.dtype), target.dtype)


def _add(plan: Plan, loop: Loop, by_sample: bool, partials: dict[int, Buffer] | None = None) -> Job:
    """`partials` stand in for some of the buffers, by position. They have a part for each task."""
    buffers, partials = loop.sources + loop.targets, partials or {}
    sliced = [n for n, x in enumerate(buffers) if by_sample and len(x) == loop.shape[0] and n not in partials]
    reads = [x for n, x in enumerate(loop.sources) if n not in sliced]
    writes = [partials.get(n, x) for n, x in enumerate(loop.targets, len(loop.sources))]

    @plan.job(loop.work, reads, writes, [buffers[n] for n in sliced])
    def job(task: Task, *samples: Buffer) -> None:
        given = dict(enumerate(buffers)) | dict(zip(sliced, samples))
        for position, partial in partials.items():
            given[position] = partial[task.index]
            if task.first:
                start = _start(loop.body.targets[position - len(loop.sources)])
                emit_copy(replace(task, share=(0, 1)), given[position], start.broadcast_to(given[position].shape))
        shape = (len(samples[0]), *loop.shape[1:]) if samples else loop.shape
        emit(task, loop.body, loop.constants, loop.space, shape, list(given.values()))

    return job


def _add_with_partials(plan: Plan, loop: Loop) -> None:
    """Each task reduces its share into memory of its own, and a second job joins those in a fixed order."""
    widened, partials, results = list(loop.body.targets), {}, []
    joins: list[Target] = []
    for number, (target, result) in enumerate(zip(loop.body.targets, loop.targets)):
        if target.reducer:
            dtype = np.dtype(np.float64) if target.reducer is np.add and target.dtype == FLOAT32 else target.dtype
            widened[number] = target._replace(dtype=dtype)
            rows = Buffer.new((plan.threads, result.size + 64 // dtype.itemsize), dtype=dtype)  # no shared cache line
            partials[len(loop.sources) + number] = rows.view(
                (len(rows), *result.shape), (rows.strides[0], *result.strides)
            )
            joins.append(target._replace(value=len(joins)))
            results.append(result)
    by_sample = _has_samples(plan, loop) and len(results[0]) == 1
    space = loop.space._replace(accumulates=True, shares_reduced=True)
    job = _add(plan, replace(loop, body=loop.body._replace(targets=tuple(widened)), space=space), by_sample, partials)
    body = Body(tuple(partial.dtype for partial in partials.values()), (), (), tuple(joins))
    size = results[0].size

    @plan.job(size * plan.threads / 4, list(partials.values()), results)
    def _(task: Task) -> None:
        rows = [x.view((job.tasks, size), (x.strides[0], 1)) for x in partials.values()]
        flat = [x.view((size,), (1,)) for x in results]
        emit(task, body, b"", Space((0, 1), (0,)), (job.tasks, size), rows + flat)
