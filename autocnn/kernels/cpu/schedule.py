"""Gives a plan's steps to the threads, in stages, and in an order that keeps the data in the cache.

Steps that treat each sample by itself are joined into a *sweep*. There each thread takes its share of the batch, a few
samples at a time, through all the steps, so what only the sweep reads never leaves the cache. The threads divide the
work of any other step between them, and such steps share a stage if they do not depend on each other.
"""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..geometry import ceil_div
from .buffers import Buffer, Memory
from .plan import CACHE, Call, Plan, Step, Task, blocks, length
from .routines import product

LEAST_WORK = 12_000  # cycles; with less to do, a second thread costs more than it saves
_HEAVY = 16 << 10  # bytes of weights that count when a sweep is cut
_NOTHING_QUEUED = Buffer.holding([0, product.STRETCHES, 0, 0], "int64")


@dataclass(slots=True)
class Stage:
    """Tasks that run at the same time, each a list of calls."""

    tasks: list[list[Call]]
    local: list[dict[Memory, tuple[int, int]]]  # each task's own memories, with the first and last step to use them


def stages(plan: Plan, kept: set[Memory]) -> list[Stage]:
    """The `kept` memories are the inputs and outputs."""
    groups = _grouped(plan.steps)
    users = Counter(memory for group in groups for memory in {m for step in group for m in step.memories})
    result: list[Stage] = []
    divided: list[Step] = []  # since the last sweep
    writers: dict[Memory, int] = {}  # how many threads wrote each memory
    for group in groups:
        if tasks := _sweeping_tasks(group, plan.threads):
            sliced = {buffer.memory for step in group for buffer in step.by_sample if _holds_samples(buffer)}
            inner = {memory for memory in sliced if users[memory] == 1 and memory not in kept}
            result += [_side_by_side(steps, plan.threads) for steps in _independent(divided)]
            result.append(_sweep(group, tasks, inner))
            divided = []
            continue
        for step in group:
            step.tasks = _tasks_for(step.work * (3 if step.by_sample else 1), plan.threads)
            if step.work > 200:  # maps that several threads have just written are quicker left with those threads
                step.tasks = max([step.tasks, *(writers.get(memory, 1) for memory in _sliced(step))])
            writers |= dict.fromkeys(step.writes, step.tasks)
            divided.append(step)
    result += [_side_by_side(steps, plan.threads) for steps in _independent(divided)]
    _sliced.cache_clear()
    return [stage for stage in result if any(stage.tasks)]


def _tasks_for(work: float, threads: int) -> int:
    return max(1, min(threads, int(work / LEAST_WORK)))


def _sweeping_tasks(steps: list[Step], threads: int) -> int:
    """Over how many tasks to sweep these steps, or 0 if it is quicker to divide each of them."""
    samples, work = _samples(steps[0]), sum(step.work for step in steps)
    if not samples:
        return 0
    # Samples are already in the cache of the thread that had them last, so sharing them pays sooner.
    tasks = _tasks_for(work * (8 if samples >= 4 * threads else 3), threads)
    longest_share = ceil_div(samples, tasks)
    # A large batch gains enough from a sweep to leave threads idle. A few samples are large ones, which gain little.
    tolerated = 2 if samples >= 32 else 1.3 if samples > 8 else 1
    return ceil_div(samples, longest_share) if longest_share <= tolerated * samples / tasks else 0


def _samples(step: Step) -> int:
    return len(step.by_sample[0]) if step.by_sample else 0


def _holds_samples(buffer: Buffer) -> bool:
    """Whether the buffer's memory is its samples one after another."""
    whole = buffer.strides[0] * len(buffer) * buffer.dtype.itemsize == buffer.memory.size
    return whole and buffer.offset < buffer.strides[0] and buffer.memory.constant is None


@lru_cache(4096)
def _sliced(step: Step) -> set[Memory]:
    """The memories of which a turn at the step touches only one stretch: that of its samples."""
    others = {buffer.memory for buffer in step.by_sample if not _holds_samples(buffer)}
    return {buffer.memory for buffer in step.by_sample} - others


def _grouped(steps: list[Step]) -> list[list[Step]]:
    """Gather steps into sweeps; the other steps move before a sweep where they can, and else after it."""
    groups: list[list[Step]] = []
    sweep: list[Step] = []
    after: list[Step] = []
    for step in steps:
        waits = any(step.conflicts(other) for other in after)
        if not step.by_sample:
            if waits or any(step.conflicts(other) for other in sweep):
                after.append(step)
            else:
                groups.append([step])
            continue
        joins = sweep and not waits and _samples(step) == _samples(sweep[0])
        joins = joins and all(step.conflicts(other) <= _sliced(step) & _sliced(other) for other in sweep)
        if not joins:
            groups += _cut(sweep) + [[other] for other in after]
            sweep, after = [], []
        sweep.append(step)
    groups += _cut(sweep) + [[other] for other in after]
    return [group for group in groups if group]


def _cut(steps: list[Step]) -> list[list[Step]]:
    """Start a new sweep where the weights outgrow the cache, at the point before it that the least data crosses."""

    def crossing(cut: int) -> int:
        written = {memory for step in steps[:cut] for memory in step.writes & _sliced(step)}
        read = {memory for step in steps[cut:] for memory in step.reads}
        return sum(memory.size for memory in written & read)

    held = last_heavy = 0
    for position, step in enumerate(steps):
        if step.weights > _HEAVY:
            if held > _HEAVY and held + step.weights > 1.5 * CACHE:
                cut = min(range(last_heavy + 1, position + 1), key=crossing)
                return [steps[:cut], *_cut(steps[cut:])]
            last_heavy = position
        held += step.weights
    return [steps]


def _independent(steps: list[Step]) -> list[list[Step]]:
    """The steps in rounds: each in the first round after all those that it must wait for.

    A step that works on maps stays behind all earlier ones, since making maps early would take more memory.
    """
    rounds: list[list[Step]] = []
    written: dict[Memory, int] = {}  # for each memory, the round after the last one that wrote it
    used: dict[Memory, int] = {}
    for step in steps:
        waits = [written.get(memory, 0) for memory in step.reads] + [used.get(memory, 0) for memory in step.writes]
        is_large = step.by_sample or step.weights > CACHE
        number = max([*waits, len(rounds) - 1 if is_large else 0, 0])
        if number == len(rounds):
            rounds.append([])
        rounds[number].append(step)
        written |= dict.fromkeys(step.writes, number + 1)
        used |= {memory: max(used.get(memory, 0), number + 1) for memory in step.memories}
    return rounds


def _side_by_side(steps: list[Step], threads: int) -> Stage:
    """One stage for steps that do not depend on each other. Each goes to the threads with the least work so far."""
    count = max(_tasks_for(sum(step.work for step in steps), threads), *(step.tasks for step in steps))
    stage, loads = Stage([[] for _ in range(count)], [{} for _ in range(count)]), [0.0] * count
    for position, step in enumerate(steps):
        least_busy = sorted(range(count), key=loads.__getitem__)[: step.tasks]
        chosen = range(step.tasks) if step.by_sample else sorted(least_busy)  # maps stay with their threads
        for index, thread in enumerate(chosen):
            task = Task(index, (index, step.tasks), True, True, stage.tasks[thread], {}, _NOTHING_QUEUED)
            before = len(task.calls)
            step.body(task, *step.by_sample)
            stage.local[thread] |= {buffer.memory: (position, position) for buffer in task.scratches.values()}
            loads[thread] += step.work / step.tasks if len(task.calls) > before else 0
    while stage.tasks and not stage.tasks[-1]:
        del stage.tasks[-1], stage.local[-1]
    return stage


def _sweep(steps: list[Step], tasks: int, inner: set[Memory]) -> Stage:
    """`inner` memories are read by this sweep alone, so a task needs them for a few samples only."""
    samples = _samples(steps[0])
    widest = max(sum(buffer.size * buffer.dtype.itemsize for buffer in step.by_sample) for step in steps) // samples
    at_once = max(CACHE // 2 // max(widest, 1), *(step.least_samples for step in steps))
    for step in steps:
        step.tasks = tasks
    stage = Stage([], [])
    for index in range(tasks):
        share = slice(samples * index // tasks, samples * (index + 1) // tasks)
        calls, local = _sweep_share(steps, index, blocks(share, at_once, 8 if at_once >= 8 else 1), inner)
        stage.tasks.append(calls)
        stage.local.append(local)
    return stage


def _sweep_share(
    steps: list[Step], index: int, turns: list[slice], inner: set[Memory]
) -> tuple[list[Call], dict[Memory, tuple[int, int]]]:
    """One task of a sweep: its calls, and its own memories."""
    samples, most = _samples(steps[0]), max(map(length, turns))
    small = {memory: Memory(memory.size // samples * most) for memory in inner}
    scratches: list[dict[Any, Buffer]] = [{} for _ in steps]
    visits: list[tuple[Task, list[Buffer]]] = []  # each with the maps that it is the first of its turn to touch
    maps = {memory for step in steps for memory in _sliced(step)}
    queue = Buffer.new((product.STRETCHES + 2 * len(maps) + 2,), dtype="int64")
    for turn in turns:
        touched = set(inner)
        for step, scratch in zip(steps, scratches):
            views, cold = [], []
            for buffer in step.by_sample:
                is_inner = buffer.memory in inner
                memory, offset = (small[buffer.memory], 0) if is_inner else (buffer.memory, turn.start)
                offset, shape = buffer.offset + offset * buffer.strides[0], (length(turn), *buffer.shape[1:])
                views.append(Buffer(memory, offset, shape, buffer.strides, buffer.dtype))
                if buffer.memory not in touched and buffer.memory in _sliced(step):
                    touched.add(buffer.memory)
                    cold.append(views[-1])
            task = Task(index, (0, 1), turn is turns[0], turn is turns[-1], [], scratch, queue)
            step.body(task, *views)
            visits.append((task, cold))
    local = {queue.memory: (0, len(steps))}
    for position, (step, scratch) in enumerate(zip(steps, scratches)):
        used = [small[buffer.memory] for buffer in step.by_sample if buffer.memory in inner]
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
    stretches, total = [], 0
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
