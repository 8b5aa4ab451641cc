"""A plan: the steps of one or more kernels, scheduled over threads and through the cache.

A step that treats each sample by itself can join a *sweep*. In a sweep each thread takes its share of the
batch, a few samples at a time, through all the steps, and what only the sweep reads never leaves the cache.
Any other step runs alone, with its work shared between the threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from .buffers import Buffer, Memory
from .routines import product

CACHE = 512 << 10  # bytes that one step may expect to keep in a core's second-level cache
LEAST_WORK = 12_000  # cycles; with less to do, a second thread costs more than it saves

_NOTHING_QUEUED = Buffer.holding([0, product.STRETCHES, 0, 0], "int64")

Call = tuple[int, tuple[Any, ...]]  # a routine's address, and its arguments


@dataclass(eq=False, slots=True)
class Step:
    body: Callable[..., None]
    work: float
    reads: set[Memory]
    writes: set[Memory]
    by_sample: Sequence[Buffer]
    least_samples: int
    tasks: int = 1  # how many ran it; known once the step is scheduled

    @property
    def memories(self) -> set[Memory]:
        return self.reads | self.writes

    def conflicts(self, other: Step) -> set[Memory]:
        return self.writes & other.memories | other.writes & self.reads


@dataclass(slots=True)
class Task:
    """What a step's body is given: one thread's turn at the step."""

    index: int
    share: tuple[int, int]  # this is part number share[0] of share[1]
    first: bool  # of this thread's turns
    last: bool
    calls: list[Call]
    scratches: dict[Any, Buffer]
    queue: Buffer  # of memory for the micro-kernel to fetch
    idle_steps: int = 0  # of the micro-kernel in this turn, each a chance to fetch a cache line

    def call(self, routine: int, *arguments: Buffer | int | float | None) -> None:
        self.calls.append((routine, arguments))

    def part(self, count: int, unit: int = 1) -> slice:
        """This task's share of `count` items, in whole units."""
        (index, parts), units = self.share, -(-count // unit)
        return slice(*(min(count, -(-units * n // parts) * unit) for n in (index, index + 1)))

    def scratch(self, name: str, *shape: int) -> Buffer:
        """Memory for this turn alone."""
        if (name, shape) not in self.scratches:
            self.scratches[name, shape] = Buffer.new(shape)
        return self.scratches[name, shape]


@dataclass(slots=True)
class Stage:
    """Tasks that run at the same time. `local` has, for each, when it needs the memory that it reuses every turn."""

    tasks: list[list[Call]]
    local: list[dict[Memory, tuple[int, int]]]


def blocks(part: slice, most: int, unit: int = 1) -> Iterator[slice]:
    """A stretch cut into nearly equal blocks of whole units, none longer than `most` rounded up to a unit."""
    units = -(-(part.stop - part.start) // unit)
    count = -(-units // -(-max(most, 1) // unit))
    ends = [min(part.start + -(-units * n // count) * unit, part.stop) for n in range(1, count + 1)]
    return (slice(*bounds) for bounds in pairwise([part.start, *ends]))


@dataclass(slots=True)
class Plan:
    threads: int
    steps: list[Step] = field(default_factory=list)
    made: dict[Any, Buffer] = field(default_factory=dict)  # copies in other layouts, for later kernels to share
    fixed: set[Memory] = field(default_factory=set)  # inputs that seldom change, such as the weights in inference

    def step(
        self,
        work: float,
        reads: Sequence[Buffer | None],
        writes: Sequence[Buffer],
        by_sample: Sequence[Buffer] = (),
        least_samples: int = 1,
    ) -> Callable[[Callable[..., None]], Step]:
        """Decorate `body(task, *by_sample)`, which gets some samples of those buffers and emits calls.

        `work` is an estimate in cycles. `reads` need not repeat the buffers of `by_sample`.
        """

        def add(body: Callable[..., None]) -> Step:
            shared = {buffer.memory for buffer in reads if buffer is not None}
            sliced = {buffer.memory for buffer in by_sample}
            step = Step(body, work, shared | sliced, {buffer.memory for buffer in writes}, by_sample, least_samples)
            if shared & sliced:  # as in x @ x.T
                step.by_sample, step.body = (), lambda task: body(task, *by_sample)
            self.steps.append(step)
            return step

        return add

    def take_preparation(self, outputs: set[Memory]) -> tuple[Plan, list[Memory]]:
        """Move the steps that depend on `fixed` inputs alone into a plan of their own; also gives what that makes."""
        constants = {memory for step in self.steps for memory in step.reads if memory.constant is not None}
        known = (self.fixed | constants).union(*(step.writes for step in self.steps)) - outputs
        while (
            varying := {memory for step in self.steps if not step.memories <= known for memory in step.writes} & known
        ):
            known -= varying
        early = [step for step in self.steps if step.memories <= known]
        self.steps = [step for step in self.steps if not step.memories <= known]
        needed = set().union(*(step.reads for step in self.steps))
        made = dict.fromkeys(memory for step in early for memory in step.writes if memory in needed)
        return Plan(self.threads, early), list(made)

    def stages(self, kept: set[Memory]) -> list[Stage]:
        """Schedule the steps. The `kept` memories are the inputs and outputs."""
        groups = _sweeps(self.steps)
        users: dict[Memory, int] = {}
        for group in groups:
            for memory in set().union(*(step.memories for step in group)):
                users[memory] = users.get(memory, 0) + 1
        stages, spread = [], dict[Memory, int]()  # over how many threads each memory was written
        for group in groups:
            # Samples are already in the cache of the thread that had them last, so sharing them pays sooner.
            samples, work = _samples(group[0]), sum(step.work for step in group)
            tasks = self._tasks(work * (8 if samples >= 4 * self.threads else 3))
            unevenness = 1.15 if samples > 8 else 1  # a few samples are large ones, which gain little from a sweep
            if samples >= tasks and -(-samples // tasks) * tasks <= unevenness * samples:
                sliced = {buffer.memory for step in group for buffer in step.by_sample if _holds_samples(buffer)}
                stages.append(_sweep(group, tasks, {m for m in sliced if users[m] == 1 and m not in kept}))
            else:
                for step in group:
                    # Maps that several threads have just written are quicker left with them, however light the step.
                    least = max([spread.get(memory, 1) for memory in _sliced(step) if step.work > 200], default=1)
                    stages.append(_shared(step, max(least, self._tasks(step.work * (3 if step.by_sample else 1)))))
                    spread |= dict.fromkeys(step.writes, step.tasks)
        return stages

    def _tasks(self, work: float) -> int:
        return max(1, min(self.threads, int(work / LEAST_WORK)))


def _samples(step: Step) -> int:
    return len(step.by_sample[0]) if step.by_sample else 0


def _holds_samples(buffer: Buffer) -> bool:
    """Whether the buffer's memory is its samples one after another."""
    whole = buffer.strides[0] * len(buffer) * buffer.dtype.itemsize == buffer.memory.size
    return whole and buffer.offset < buffer.strides[0] and buffer.memory.constant is None


def _sliced(step: Step) -> set[Memory]:
    others = {buffer.memory for buffer in step.by_sample if not _holds_samples(buffer)}
    return {buffer.memory for buffer in step.by_sample} - others


def _weights(step: Step) -> int:
    return sum(memory.size for memory in step.memories - {buffer.memory for buffer in step.by_sample})


def _sweeps(steps: list[Step]) -> list[list[Step]]:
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
            groups += [*_cut(sweep), *([other] for other in after)]
            sweep, after = [], []
        sweep.append(step)
    return [group for group in (*groups, *_cut(sweep), *([other] for other in after)) if group]


def _cut(steps: list[Step]) -> list[list[Step]]:
    """Start a new sweep where the weights outgrow the cache, at the point before it that the least data crosses."""

    def crossing(cut: int) -> int:
        written = set().union(*(step.writes & _sliced(step) for step in steps[:cut]))
        return sum(memory.size for memory in written & set().union(*(step.reads for step in steps[cut:])))

    held = heavy = 0  # the weights so far, and the last step with many
    for position, step in enumerate(steps):
        weights = _weights(step)
        if weights > CACHE // 32:
            if held > CACHE // 32 and held + weights > 1.5 * CACHE:
                cut = min(range(heavy + 1, position + 1), key=crossing)
                return [steps[:cut], *_cut(steps[cut:])]
            heavy = position
        held += weights
    return [steps]


def _shared(step: Step, tasks: int) -> Stage:
    step.tasks, stage = tasks, Stage([[] for _ in range(tasks)], [])
    for index, calls in enumerate(stage.tasks):
        task = Task(index, (index, tasks), True, True, calls, {}, _NOTHING_QUEUED)
        step.body(task, *step.by_sample)
        stage.local.append({buffer.memory: (0, 0) for buffer in task.scratches.values()})
    return stage


def _sweep(steps: list[Step], tasks: int, inner: set[Memory]) -> Stage:
    """`inner` memories are read by this sweep alone, so a task needs them for a few samples only."""
    samples = _samples(steps[0])
    widest = max(sum(buffer.size * buffer.dtype.itemsize for buffer in step.by_sample) for step in steps) // samples
    at_once = max(CACHE // 2 // max(widest, 1), *(step.least_samples for step in steps))
    stage = Stage([[] for _ in range(tasks)], [])
    for index, calls in enumerate(stage.tasks):
        share = slice(samples * index // tasks, samples * (index + 1) // tasks)
        turns = list(blocks(share, at_once, 8 if at_once >= 8 else 1))
        most = max(turn.stop - turn.start for turn in turns)
        small = {memory: Memory(memory.size // samples * most) for memory in inner}
        scratches: list[dict[Any, Buffer]] = [{} for _ in steps]
        visits: list[tuple[Task, list[Buffer]]] = []  # each with the memory that it is the first of its turn to touch
        queue = Buffer.new((product.STRETCHES + 2 * len(set().union(*map(_sliced, steps))) + 2,), dtype="int64")
        for turn in turns:
            touched = set(inner)
            for step, scratch in zip(steps, scratches):
                views = [buffer[turn] for buffer in step.by_sample]
                cold = {view.memory: view for view in views if view.memory in _sliced(step) - touched}
                touched.update(cold)
                for view, buffer in zip(views, step.by_sample):
                    if buffer.memory in inner:
                        view.memory, view.offset = small[buffer.memory], buffer.offset
                step.tasks = tasks
                visits.append(
                    (Task(index, (0, 1), turn is turns[0], turn is turns[-1], [], scratch, queue), [*cold.values()])
                )
                step.body(visits[-1][0], *views)
        calls += _with_prefetches(visits, queue)
        local: dict[Memory, tuple[int, int]] = {queue.memory: (0, len(steps))}
        for position, (step, scratch) in enumerate(zip(steps, scratches)):
            used = [small[b.memory] for b in step.by_sample if b.memory in inner] + [b.memory for b in scratch.values()]
            for memory in used:
                local[memory] = local.get(memory, (position,))[0], position
        stage.local.append(local)
    return stage


def _with_prefetches(visits: list[tuple[Task, list[Buffer]]], queue: Buffer) -> list[Call]:
    """The calls in order, each run of arithmetic told to fetch what is first touched from then to the next such run."""
    pieces: list[list[Call]] = []
    coming: list[Buffer] = []
    for task, cold in reversed(visits):
        pieces.append(task.calls)
        if task.idle_steps:
            stretches = [(x, len(x) * x.strides[0] * x.dtype.itemsize) for x in coming if x.memory.size > CACHE]
            ends = accumulate(size for _, size in stretches)
            stretches = [stretch for stretch, end in zip(stretches, ends) if end <= CACHE][: len(queue) // 2 - 2]
            total = sum(size for _, size in stretches)
            pace = min(64, -(-total // task.idle_steps) + 1) if total else 0
            stretches = stretches if pace else [(queue, 0)]
            pieces.append([
                (product.enqueue(), (queue, product.STRETCHES + 2 * n, start, size, pace))
                for n, (start, size) in enumerate(stretches)
            ])  # fmt: skip
            coming = []
        coming = cold + coming
    return [call for piece in reversed(pieces) for call in piece]
