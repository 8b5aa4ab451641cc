"""A plan: what one or more kernels have to do, as a list of jobs. schedule.py then gives the jobs to threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ... import system
from ..geometry import ceil_div
from .buffers import Buffer, Memory

# The bytes that one job may expect to keep in a core's second-level cache. Half of a large one is left for all else.
_SECOND_LEVEL = system.second_level_cache() or 1 << 20
CACHE = min(_SECOND_LEVEL, max(_SECOND_LEVEL // 2, 512 << 10), 1 << 20)

Call = tuple[int, tuple[Any, ...]]  # a routine's address, and its arguments


@dataclass(eq=False, slots=True)
class Job:
    body: Callable[..., None]
    work: float  # an estimate, in cycles
    reads: set[Memory]
    writes: set[Memory]
    by_sample: Sequence[Buffer]
    least_samples: int
    weights: int  # the bytes that it reads or writes again for every few samples
    tasks: int = 1  # how many tasks share it; known once the job is scheduled

    @property
    def memories(self) -> set[Memory]:
        return self.reads | self.writes

    def conflicts(self, other: Job) -> set[Memory]:
        """The memories that one of the two jobs writes and the other uses."""
        return (self.writes & other.memories) | (other.writes & self.reads)


@dataclass(slots=True)
class Task:
    """What a job's body is given: one thread's turn at the job."""

    index: int
    share: tuple[int, int]  # this is part number share[0] of share[1]
    first: bool  # whether this is the first of the thread's turns
    last: bool
    calls: list[Call]
    scratches: dict[Any, Buffer]
    queue: Buffer  # lists the memory that the micro-kernel should fetch while it works
    fetches: int = 0  # how many cache lines the micro-kernel has time to fetch in this turn

    def call(self, routine: int, *arguments: Buffer | int | float | None) -> None:
        self.calls.append((routine, arguments))

    def part(self, count: int, unit: int = 1) -> slice:
        """This task's share of `count` items, in whole units."""
        index, parts = self.share
        units = ceil_div(count, unit)
        start, stop = ceil_div(units * index, parts) * unit, ceil_div(units * (index + 1), parts) * unit
        return slice(min(start, count), min(stop, count))

    def scratch(self, name: str, *shape: int) -> Buffer:
        """Memory for this turn alone."""
        if (name, shape) not in self.scratches:
            self.scratches[name, shape] = Buffer.new(shape)
        return self.scratches[name, shape]


def length(part: slice) -> int:
    return part.stop - part.start


def round_up(count: int, unit: int) -> int:
    return ceil_div(count, unit) * unit


def blocks(part: slice, most: int, unit: int = 1) -> list[slice]:
    """A stretch cut into nearly equal blocks of whole units, none longer than `most` rounded up to a unit."""
    units = ceil_div(length(part), unit)
    count = ceil_div(units, ceil_div(max(most, 1), unit))
    ends = [min(part.start + ceil_div(units * n, count) * unit, part.stop) for n in range(1, count + 1)]
    return [slice(start, stop) for start, stop in pairwise([part.start, *ends])]


@dataclass(slots=True)
class Plan:
    threads: int
    jobs: list[Job] = field(default_factory=list)
    made: dict[Any, Buffer] = field(default_factory=dict)  # copies in other layouts, for later kernels to share
    fixed: set[Memory] = field(default_factory=set)  # inputs that seldom change, such as the weights in inference

    def job(
        self,
        work: float,
        reads: Sequence[Buffer | None],
        writes: Sequence[Buffer],
        by_sample: Sequence[Buffer] = (),
        least_samples: int = 1,
        seldom_reads: Sequence[Buffer | None] = (),
    ) -> Callable[[Callable[..., None]], Job]:
        """Decorate `body(task, *by_sample)`, which gets some samples of those buffers and emits calls.

        `work` is an estimate in cycles. `reads` need not repeat the buffers of `by_sample`. What the job
        `seldom_reads` needs no room in the cache.
        """

        def add(body: Callable[..., None]) -> Job:
            whole, sliced, written = _memories(reads), _memories(by_sample), _memories(writes)
            weights = sum(memory.size for memory in (whole | written) - sliced)
            whole |= _memories(seldom_reads)
            job = Job(body, work, whole | sliced, written, by_sample, least_samples, weights)
            if whole & sliced:  # one memory is needed both whole and by samples, as in x @ x.T
                job.by_sample, job.body = (), lambda task: body(task, *by_sample)
            self.jobs.append(job)
            return job

        return add

    def sweeping_threads(self, samples: int) -> int:
        """How many threads a sweep keeps busy. Choices that rest on it stay the same when an idle thread is added."""
        return ceil_div(samples, ceil_div(samples, self.threads)) if samples >= self.threads else self.threads

    def take_preparation(self, outputs: set[Memory]) -> tuple[Plan, list[Memory]]:
        """Move the jobs that depend on `fixed` inputs alone into a plan of their own; also gives what that makes."""
        constants = {memory for job in self.jobs for memory in job.reads if memory.constant is not None}
        written = {memory for job in self.jobs for memory in job.writes}
        steady = (self.fixed | constants | written) - outputs
        while True:  # a memory varies if it is written by a job that uses one that varies
            late = [job for job in self.jobs if not job.memories <= steady]
            varying = {memory for job in late for memory in job.writes} & steady
            if not varying:
                break
            steady -= varying
        early = [job for job in self.jobs if job.memories <= steady]
        self.jobs = late
        needed = {memory for job in late for memory in job.reads}
        made = dict.fromkeys(memory for job in early for memory in job.writes if memory in needed)
        return Plan(self.threads, early), list(made)


def _memories(buffers: Sequence[Buffer | None]) -> set[Memory]:
    return {buffer.memory for buffer in buffers if buffer is not None}
