"""Copies whose source positions are known ahead and lie in a few runs, as in rolling or in padding by reflection."""

from typing import NamedTuple

import numpy as np

from ..kernel import kernel
from ..types import Array, Shape, Spec
from .indexing import take, take_add


class Run(NamedTuple):
    """Evenly spaced positions along an axis. With a step of 0, one position repeats."""

    start: int
    step: int
    length: int


Runs = tuple[tuple[Run, ...] | None, ...]  # for each axis; None leaves an axis as it is


def runs_of(positions: Array) -> tuple[Run, ...]:
    runs, at, steps = [], 0, np.diff(positions)
    bends = np.flatnonzero(np.diff(steps)) + 1  # the positions after which the step changes
    while at < len(positions):
        later = np.searchsorted(bends, at, side="right")
        last = int(bends[later]) if later < len(bends) else len(positions) - 1
        step = int(steps[at]) if last > at else 1
        last = last if abs(step) <= 1 else at  # a jump ends a run
        runs.append(Run(int(positions[at]), step if last > at else 1, last - at + 1))
        at = last + 1
    return tuple(runs)


def _positions(runs: tuple[Run, ...]) -> Array:
    return np.concatenate([run.start + run.step * np.arange(run.length) for run in runs])


def rearranged(runs: Runs, x: Array) -> Spec:
    return Spec(tuple(sum(run.length for run in each) if each else size for each, size in zip(runs, x.shape)), x.dtype)


@kernel(settings=1, result=rearranged)
def rearrange(runs: Runs, x: Array) -> Array:
    for axis, each in enumerate(runs):
        x = take(axis, x, _positions(each)) if each else x
    return x


@kernel(settings=2, result=lambda runs, shape, x: Spec(shape, x.dtype))
def rearrange_back(runs: Runs, shape: Shape, x: Array) -> Array:
    """Each entry added to the place that `rearrange` took it from."""
    for axis, each in enumerate(runs):
        x = take_add(axis, shape[axis], x, _positions(each)) if each else x
    return x
