"""Sums over all but the channels, and batch normalisation."""

from math import gcd

from .. import reference
from ..types import Shape
from .buffers import CHANNELS_LAST, Buffer
from .layout import channels_last, dense, samples_first
from .plan import Plan, Task
from .products import summed_over_tasks
from .registry import implements
from .routines import channels as routines
from .routines.vectors import LANES


def _rows(task: Task, channels: int, *maps: Buffer) -> tuple[int, list[Buffer]]:
    """This task's share of dense maps, taken as rows of channels: how many, and where they begin."""
    part = task.part(maps[0].size // channels)
    return part.stop - part.start, [x.view((), (), part.start * channels) for x in maps]


def _sums(plan: Plan, channels: int, *maps: Buffer, mean: Buffer | None = None) -> Buffer:
    totals = Buffer.new((len(maps), channels))
    partial, finish = summed_over_tasks(plan, totals)
    by_sample = samples_first(*maps) if maps[0].size // len(maps[0]) % channels == 0 else ()

    @plan.step(maps[0].size / min(channels, LANES) * 3, (mean, *(() if by_sample else maps)), (totals,), by_sample)
    def step(task: Task, *given: Buffer) -> None:
        rows, starts = _rows(task, channels, *(given or maps))
        task.call(routines.sums(mean is not None), partial(task), not task.first, rows, channels, *starts, mean)

    finish(step)
    return totals


def _kept(axes: Shape, x: Buffer) -> list[int]:
    return [axis for axis in range(x.ndim) if axis not in axes and x.shape[axis] > 1]


@implements(reference.total, lambda axes, _, x: x.ndim and _kept(axes, x) in ([], [1] * (x.ndim in (2, 4))))
def total(plan: Plan, axes: Shape, keepdims: bool, x: Buffer) -> Buffer:
    kept = _kept(axes, x)
    channels = x.shape[1] if kept else 1
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes]
    x = dense(plan, x, (CHANNELS_LAST if x.ndim == 4 else None) if kept else x.order)
    side_by_side = LANES // gcd(channels, LANES) if channels < LANES else 1  # pixels that fill whole vectors
    if side_by_side > 1 and (x.size // len(x) if x.ndim > 1 else x.size) % (side_by_side * channels) == 0:
        x = _sums(plan, side_by_side * channels, x).reshape(-1)
    return _sums(plan, channels, x).reshape(*shape)


def _affine(plan: Plan, mean: Buffer, factors: Buffer, *maps: Buffer) -> Buffer:
    y = Buffer.new(maps[0].shape, CHANNELS_LAST)

    @plan.step(y.size / 4, (mean, factors), (y,), (y, *maps))
    def _(task: Task, *given: Buffer) -> None:
        rows, (out, *inputs) = _rows(task, mean.size, *given)
        task.call(routines.affine(len(maps) == 2), out, rows, mean.size, mean, factors, *inputs)

    return y


@implements(reference.normalize)
def normalize(plan: Plan, eps: float, x: Buffer, *per_channel: Buffer) -> Buffer:
    weight, bias, mean, var = (dense(plan, t) for t in per_channel)
    factors = Buffer.new((2, weight.size))

    @plan.step(1, (weight, bias, var), (factors,))
    def _(task: Task) -> None:
        task.call(routines.factors(False), factors, weight.size, float(eps), weight, var, bias)

    return _affine(plan, mean, factors, channels_last(plan, x))


@implements(reference.batch_norm)
def batch_norm(plan: Plan, eps: float, x: Buffer, weight: Buffer, bias: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    x, channels = channels_last(plan, x), weight.size
    stats = [Buffer.new((4, channels)) for _ in range(plan.threads)]
    mean, var = Buffer.new((channels,)), Buffer.new((channels,))

    @plan.step(x.size / 4, (), stats[:1], (x,))
    def step(task: Task, x: Buffer) -> None:
        rows, starts = _rows(task, channels, x)
        task.call(routines.moments(), stats[task.index], not task.first, rows, channels, *starts)

    @plan.step(1, (), (stats[0], mean, var))
    def _(task: Task) -> None:
        for number, other in enumerate(stats[: step.tasks]):
            task.call(routines.finish_moments(), mean, var, stats[0], other, number, channels)

    return normalize(plan, eps, x, weight, bias, mean, var), mean, var


@implements(reference.batch_norm_grad)
def batch_norm_grad(plan: Plan, eps: float, dy: Buffer, x: Buffer, *per_channel: Buffer) -> tuple[Buffer, ...]:
    weight, mean, var = (dense(plan, t) for t in per_channel)
    dy, x, channels = channels_last(plan, dy), channels_last(plan, x), weight.size
    totals = _sums(plan, channels, dy, x, mean=mean)
    factors, dweight, dbias = Buffer.new((3, channels)), Buffer.new((channels,)), Buffer.new((channels,))

    @plan.step(1, (weight, var, totals), (factors, dweight, dbias))
    def _(task: Task) -> None:
        arguments = factors, channels, float(eps), weight, var, totals, x.size // channels, dweight, dbias
        task.call(routines.factors(True), *arguments)

    return _affine(plan, mean, factors, x, dy), dweight, dbias
