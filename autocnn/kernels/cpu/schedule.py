"""Gives a plan's jobs to the threads, in stages, and in an order that keeps the data in the cache.

Jobs that treat each sample by itself are joined into a *sweep*. There each thread takes its share of the batch, a few
samples at a time, through all the jobs, so what only the sweep reads never leaves the cache. The threads divide the
work of any other job between them, and such jobs share a stage if they do not depend on each other.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..geometry import ceil_div
from .buffers import Buffer, Memory
from .plan import CACHE, Call, Job, Plan, Task, blocks, length
from .routines import product

LEAST_WORK = 12_000  # cycles; with less to do, a second thread costs more than it saves
_HEAVY = 16 << 10  # bytes of weights that count when a sweep is cut
_NOTHING_QUEUED = Buffer.holding([0, product.STRETCHES, 0, 0], "int64")


@dataclass(slots=True)
class Stage:
    """Tasks that run at the same time, each a list of calls."""

    tasks: list[list[Call]]
    local: list[dict[Memory, tuple[int, int]]]  # each task's own memories, with the first and last job to use them


def stages(plan: Plan, kept: set[Memory]) -> list[Stage]:
    """The `kept` memories are the inputs and outputs."""
    groups = _grouped(plan.jobs)
    users = Counter(memory for group in groups for memory in {m for job in group for m in job.memories})
    result: list[Stage] = []
    divided: list[Job] = []  # since the last sweep
    writers: dict[Memory, int] = {}  # how many threads wrote each memory
    for group in groups:
        if tasks := _sweeping_tasks(group, plan.threads):
            sliced = {buffer.memory for job in group for buffer in job.by_sample if _holds_samples(buffer)}
            inner = {memory for memory in sliced if users[memory] == 1 and memory not in kept}
            result += [_side_by_side(jobs, plan.threads) for jobs in _independent(divided)]
            result.append(_sweep(group, tasks, inner))
            divided = []
            continue
        for job in group:
            job.tasks = _tasks_for(job.work * (3 if job.by_sample else 1), plan.threads)
            if job.work > 200:  # maps that several threads have just written are quicker left with those threads
                job.tasks = max([job.tasks, *(writers.get(memory, 1) for memory in _sliced(job))])
            writers |= dict.fromkeys(job.writes, job.tasks)
            divided.append(job)
    result += [_side_by_side(jobs, plan.threads) for jobs in _independent(divided)]
    _sliced.cache_clear()
    return [stage for stage in result if any(stage.tasks)]


def _tasks_for(work: float, threads: int) -> int:
    return max(1, min(threads, int(work / LEAST_WORK)))


def _sweeping_tasks(jobs: list[Job], threads: int) -> int:
    """Over how many tasks to sweep these jobs, or 0 if it is quicker to divide each of them."""
    samples, work = _samples(jobs[0]), sum(job.work for job in jobs)
    if not samples:
        return 0
    # Samples are already in the cache of the thread that had them last, so sharing them pays sooner.
    tasks = _tasks_for(work * (8 if samples >= 4 * threads else 3), threads)
    longest_share = ceil_div(samples, tasks)
    # A large batch gains enough from a sweep to leave threads idle. A few samples are large ones, which gain little.
    tolerated = 2 if samples >= 32 else 1.3 if samples > 8 else 1
    return ceil_div(samples, longest_share) if longest_share <= tolerated * samples / tasks else 0


def _samples(job: Job) -> int:
    return len(job.by_sample[0]) if job.by_sample else 0


def _holds_samples(buffer: Buffer) -> bool:
    """Whether the buffer's memory is its samples one after another."""
    whole = buffer.strides[0] * len(buffer) * buffer.dtype.itemsize == buffer.memory.size
    return whole and buffer.offset < buffer.strides[0] and buffer.memory.constant is None


@lru_cache(4096)
def _sliced(job: Job) -> set[Memory]:
    """The memories of which a turn at the job touches only one stretch: that of its samples."""
    others = {buffer.memory for buffer in job.by_sample if not _holds_samples(buffer)}
    return {buffer.memory for buffer in job.by_sample} - others


def _grouped(jobs: list[Job]) -> list[list[Job]]:
    """Gather jobs into sweeps; the other jobs move before a sweep where they can, and else after it."""
    groups: list[list[Job]] = []
    sweep: list[Job] = []
    after: list[Job] = []
    for job in jobs:
        waits = any(job.conflicts(other) for other in after)
        if not job.by_sample:
            if waits or any(job.conflicts(other) for other in sweep):
                after.append(job)
            else:
                groups.append([job])
            continue
        joins = sweep and not waits and _samples(job) == _samples(sweep[0])
        joins = joins and all(job.conflicts(other) <= _sliced(job) & _sliced(other) for other in sweep)
        if not joins:
            groups += _cut(sweep) + [[other] for other in after]
            sweep, after = [], []
        sweep.append(job)
    groups += _cut(sweep) + [[other] for other in after]
    return [group for group in groups if group]


def _cut(jobs: list[Job]) -> list[list[Job]]:
    """Start a new sweep where the weights outgrow the cache, at the point before it that the least data crosses."""

    def crossing(cut: int) -> int:
        written = {memory for job in jobs[:cut] for memory in job.writes & _sliced(job)}
        read = {memory for job in jobs[cut:] for memory in job.reads}
        return sum(memory.size for memory in written & read)

    held = last_heavy = 0
    for position, job in enumerate(jobs):
        if job.weights > _HEAVY:
            if held > _HEAVY and held + job.weights > 1.5 * CACHE:
                cut = min(range(last_heavy + 1, position + 1), key=crossing)
                return [jobs[:cut], *_cut(jobs[cut:])]
            last_heavy = position
        held += job.weights
    return [jobs]


def _independent(jobs: list[Job]) -> list[list[Job]]:
    """The jobs in rounds: each in the first round after all those that it must wait for.

    A job that works on maps stays behind all earlier ones, since making maps early would take more memory.
    """
    rounds: list[list[Job]] = []
    written: dict[Memory, int] = {}  # for each memory, the round after the last one that wrote it
    used: dict[Memory, int] = {}
    for job in jobs:
        waits = [written.get(memory, 0) for memory in job.reads] + [used.get(memory, 0) for memory in job.writes]
        is_large = job.by_sample or job.weights > CACHE
        number = max([*waits, len(rounds) - 1 if is_large else 0, 0])
        if number == len(rounds):
            rounds.append([])
        rounds[number].append(job)
        written |= dict.fromkeys(job.writes, number + 1)
        used |= {memory: max(used.get(memory, 0), number + 1) for memory in job.memories}
    return rounds


def _side_by_side(jobs: list[Job], threads: int) -> Stage:
    """One stage for jobs that do not depend on each other. Each goes to the threads with the least work so far."""
    count = max(_tasks_for(sum(job.work for job in jobs), threads), *(job.tasks for job in jobs))
    stage, loads = Stage([[] for _ in range(count)], [{} for _ in range(count)]), [0.0] * count
    for position, job in enumerate(jobs):
        least_busy = sorted(range(count), key=loads.__getitem__)[: job.tasks]
        chosen = range(job.tasks) if job.by_sample else sorted(least_busy)  # maps stay with their threads
        for index, thread in enumerate(chosen):
            task = Task(index, (index, job.tasks), True, True, stage.tasks[thread], {}, _NOTHING_QUEUED)
            before = len(task.calls)
            job.body(task, *job.by_sample)
            stage.local[thread] |= {buffer.memory: (position, position) for buffer in task.scratches.values()}
            loads[thread] += job.work / job.tasks if len(task.calls) > before else 0
    while stage.tasks and not stage.tasks[-1]:
        del stage.tasks[-1], stage.local[-1]
    return stage


def _sweep(jobs: list[Job], tasks: int, inner: set[Memory]) -> Stage:
    """`inner` memories are read by this sweep alone, so a task needs them for a few samples only."""
    samples = _samples(jobs[0])
    widest = max(sum(buffer.size * buffer.dtype.itemsize for buffer in job.by_sample) for job in jobs) // samples
    at_once = max(CACHE // 2 // max(widest, 1), *(job.least_samples for job in jobs))
    for job in jobs:
        job.tasks = tasks
    stage = Stage([], [])
    for index in range(tasks):
        share = slice(samples * index // tasks, samples * (index + 1) // tasks)
        calls, local = _sweep_share(jobs, index, blocks(share, at_once, 8 if at_once >= 8 else 1), inner)
        stage.tasks.append(calls)
        stage.local.append(local)
    return stage


def _sweep_share(
    jobs: list[Job], index: int, turns: list[slice], inner: set[Memory]
) -> tuple[list[Call], dict[Memory, tuple[int, int]]]:
    """One task of a sweep: its calls, and its own memories."""
    samples, most = _samples(jobs[0]), max(map(length, turns))
    small = {memory: Memory(memory.size // samples * most) for memory in inner}
    scratches: list[dict[Any, Buffer]] = [{} for _ in jobs]
    visits: list[tuple[Task, list[Buffer]]] = []  # each with the maps that it is the first of its turn to touch
    maps = {memory for job in jobs for memory in _sliced(job)}
    queue = Buffer.new((product.STRETCHES + 2 * len(maps) + 2,), dtype="int64")
    for turn in turns:
        touched = set(inner)
        for job, scratch in zip(jobs, scratches):
            views, cold = [], []
            for buffer in job.by_sample:
                is_inner = buffer.memory in inner
                memory, offset = (small[buffer.memory], 0) if is_inner else (buffer.memory, turn.start)
                offset, shape = buffer.offset + offset * buffer.strides[0], (length(turn), *buffer.shape[1:])
                views.append(Buffer(memory, offset, shape, buffer.strides, buffer.dtype))
                if buffer.memory not in touched and buffer.memory in _sliced(job):
                    touched.add(buffer.memory)
                    cold.append(views[-1])
            task = Task(index, (0, 1), turn is turns[0], turn is turns[-1], [], scratch, queue)
            job.body(task, *views)
            visits.append((task, cold))
    local = {queue.memory: (0, len(jobs))}
    for position, (job, scratch) in enumerate(zip(jobs, scratches)):
        used = [small[buffer.memory] for buffer in job.by_sample if buffer.memory in inner]
        for memory in used + [buffer.memory for buffer in scratch.values()]:
            local[memory] = local[memory][0] if memory in local else position, position
    return _with_prefetches(visits, queue), local


def _with_prefetches(visits: list[tuple[Task, list[Buffer]]], queue: Buffer) -> list[Call]:
    """The calls in order. Each run of the micro-kernel fetches the maps that are first touched before its next run."""
    pieces: list[list[Call]] = []
    coming: list[Buffer] = []
    for task, cold in reversed(visits):
        pieces.append(task.calls)
        if task.fetches:
            pieces.append(_enqueue(coming, queue, task.fetches))
            coming = []
        coming = cold + coming
    return [call for piece in reversed(pieces) for call in piece]


def _enqueue(maps: list[Buffer], queue: Buffer, fetches: int) -> list[Call]:
    """Calls that fill the queue with as many of these maps as the cache and the queue hold."""
    stretches: list[tuple[Buffer, int]] = []
    total = 0
    for x in maps:
        size = len(x) * x.strides[0] * x.dtype.itemsize
        if x.memory.size <= CACHE:  # it is probably in the cache already
            continue
        if total + size > CACHE or len(stretches) == len(queue) // 2 - 2:
            break
        stretches.append((x, size))
        total += size
    pace = min(64, ceil_div(total, fetches) + 1) if total else 0  # bytes for each fetch
    return [
        (product.enqueue(), (queue, product.STRETCHES + 2 * n, start, size, pace))
        for n, (start, size) in enumerate(stretches or [(queue, 0)])
    ]
