"""Convolution at stride 1 by Winograd's method: transform the tiles, multiply at each of 36 points, transform back.

A 3 x 3 kernel then takes a quarter of the multiplications. Tiles go in blocks that stay in the cache throughout.
"""

from functools import lru_cache
from itertools import product
from math import inf, prod

import numpy as np

from ..geometry import Pair, Window, ceil_div
from ..types import Shape
from . import locality
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import ZERO, assign
from .partials import Partials
from .plan import CACHE, Plan, Task, blocks, length, round_up
from .products import WIDEST, contract, cycles
from .routines import winograd as routines
from .routines.vectors import LANES
from .routines.winograd import AHEAD, COLLECT, EVALUATE, EXPAND, FIELDS, SPREAD

_POINTS = 36
_TRANSFORM = 90  # cycles for one vector of one tile
_STREAMED_FROM = 16_000  # with more kernels than this, the transformed ones are made as they are needed
_PANEL = WIDEST * LANES  # output channels that are multiplied together
_STRETCH = 64  # and input channels
_BLOCK = 128  # the most channels of a weight's gradient that are summed together


@lru_cache(256)
def _corners(window: Window, axis: int) -> np.ndarray:
    """Where each tile's outputs begin. A dilated convolution is several plain ones, interleaved."""
    gap, outputs = window.dilation[axis], np.arange(window.output[axis])
    return outputs[outputs // gap % (7 - window.size[0]) == 0]


def _tiles_per_sample(window: Window) -> int:
    return len(_corners(window, 0)) * len(_corners(window, 1))


def _correlates(window: Window, samples: int) -> bool:
    """How to get the input's gradient. Without padding dy has fewer tiles, and running those backwards is quicker."""
    return samples < 8 or 1.2 * _tiles_per_sample(window) > _tiles_per_sample(window.reversed)


def _cycles(tiles: int, outputs: int, inputs: int) -> float:
    passes = max(1, tiles / 64) if inputs * outputs > _STREAMED_FROM else 1
    kernels = inputs * -(-outputs // LANES) * passes * (4 if inputs * outputs > 4 * _STREAMED_FROM else 1.3)
    transforms = tiles * (-(-inputs // LANES) + -(-outputs // LANES)) + kernels
    return _POINTS * cycles(max(tiles, 4), inputs, outputs) + _TRANSFORM * transforms


def cost(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> float:
    """In cycles; infinite for a window that the method does not take."""
    if window.stride != (1, 1) or window.size[0] != window.size[1] or not 2 <= window.size[0] <= 5:
        return inf
    if backward:
        return _cycles(
            samples * _tiles_per_sample(window.reversed if _correlates(window, samples) else window), inputs, outputs
        )
    return _cycles(samples * _tiles_per_sample(window), outputs, inputs)


def worth(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> float:
    """The cost below which the method is preferred to the direct one, which is exact on ties."""
    pixels, (rows, columns) = samples * prod(window.output), window.size
    if backward:
        return 0.9 * rows * cycles(pixels, outputs + 4, columns * inputs)
    return 0.9 * cycles(pixels, rows * columns * inputs, outputs)


def pays(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> bool:
    sizes = samples, outputs, inputs, backward
    return cost(window, *sizes) < worth(window, *sizes)


@lru_cache(128)
def _tile_table(window: Window, shift: Pair, shape: Shape, strides: Shape) -> Buffer:
    """The table of tiles that routines/winograd.py describes, for maps of this shape."""
    starts = [_corners(window, axis) - shift[axis] for axis in (0, 1)]
    cells = [start[:, None] + gap * np.arange(6) for start, gap in zip(starts, window.dilation)]
    inside = [(at >= 0) & (at < extent) for at, extent in zip(cells, shape[2:])]
    bits = np.outer(inside[0] @ (1 << 6 * np.arange(6)), inside[1] @ (1 << np.arange(6)))
    samples = np.arange(shape[0])[:, None, None]
    offsets = samples * strides[0] + np.add.outer(starts[0] * strides[2], starts[1] * strides[3])
    table = np.stack(np.broadcast_arrays(offsets, bits, samples), -1).reshape(-1, FIELDS)
    return Buffer.holding(np.pad(table, ((0, AHEAD), (0, 0))), np.int64)


def _spaced(rows: int, channels: int) -> tuple[int, int]:
    """The strides of a point and of a row. An odd number of vectors keeps the 36 points in different cache sets."""
    vectors = -(-channels // LANES)
    return (rows * vectors | 1) * LANES, vectors * LANES


def _points(task: Task, name: str, capacity: tuple[int, int], rows: int, channels: int) -> Buffer:
    memory = task.scratch(name, _POINTS * (_spaced(*capacity)[0] + LANES))
    return memory.view((_POINTS, rows, channels), (*_spaced(rows, channels), 1))


def _new_points(rows: int, channels: int) -> Buffer:
    steps = _spaced(rows, channels)
    return Buffer.new((_POINTS * steps[0],)).view((_POINTS, rows, channels), (*steps, 1))


def _transform_maps(
    task: Task, kind: int, window: Window, maps: Buffer, tiles: slice, points: Buffer, extra: Buffer | None = None
) -> None:
    """`extra` marks the samples to skip on the way to the points, and is the bias on the way back."""
    size, shift = (6, window.padding) if kind in (EXPAND, SPREAD) else (7 - window.size[0], (0, 0))
    table = _tile_table(window, shift, (len(maps), 0, *maps.shape[2:]), maps.strides)[tiles]
    steps = [gap * stride for gap, stride in zip(window.dilation, maps.strides[2:])]
    cold = len(maps) * maps.strides[0] * 4 > CACHE  # smaller maps have been fetched by the sweep
    routine = routines.to_points(kind, size, False, cold) if kind < COLLECT else routines.to_cells(kind, size)
    task.call(routine, maps, *steps, table, len(table), maps.shape[1], points, *points.strides[:2], extra)


@lru_cache(128)
def _kernel_table(count: int, stride: int) -> Buffer:
    return Buffer.holding([(n * stride, 0, 0) for n in range(count + AHEAD)], np.int64)


def _transform_kernels(task: Task, w: Buffer, points: Buffer) -> None:
    outputs, inputs, size, _ = w.shape
    table, routine = (
        _kernel_table(inputs, w.strides[1]),
        routines.to_points(EVALUATE, size, True, w.memory.size > 2 * CACHE),
    )
    task.call(routine, w, *w.strides[2:], table, inputs, outputs, points, *points.strides[:2], None)


def _collect_kernels(task: Task, dw: Buffer, points: Buffer, add: bool) -> None:
    outputs, inputs, size, _ = dw.shape
    steps = *dw.strides[2:], dw.strides[1]
    task.call(routines.to_kernels(size), dw, *steps, inputs, outputs, points, *points.strides[:2], add)


def _tiles_at_once(inputs: int, outputs: int) -> int:
    """As many as fit the cache; but enough to be worth reading weights that do not."""
    fitting = CACHE // 2 // (4 * _POINTS * (inputs + outputs))
    return max(fitting // 8 * 8, 24 if inputs * outputs > 1 << 11 else 16)


def correlate(plan: Plan, window: Window, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    y = Buffer.new((len(x), len(w), *window.output), CHANNELS_LAST)
    _convolve(plan, window, (EXPAND, COLLECT), x, w, bias, y)
    return y


def input_grad(plan: Plan, window: Window, dy: Buffer, rotated: Buffer) -> Buffer:
    if _correlates(window, len(dy)):
        return correlate(plan, window.reversed, dy, rotated)
    dx = Buffer.new((len(dy), len(rotated), *window.input), CHANNELS_LAST)
    assign(plan, dx, ZERO)
    _convolve(plan, window, (EVALUATE, SPREAD), dy, rotated[..., ::-1, ::-1], None, dx)
    return dx


def _transformed_kernels(plan: Plan, w: Buffer, panels: list[slice]) -> list[Buffer]:
    outputs, inputs = w.shape[:2]
    kernels = [_new_points(inputs, panel.stop - panel.start) for panel in panels]

    @plan.job(_TRANSFORM * inputs * outputs / LANES, (w,), kernels)
    def _(task: Task) -> None:
        part = task.part(inputs)
        for panel, points in zip(panels, kernels):
            _transform_kernels(task, w[panel, part], points[:, part])

    return kernels


def _convolve(
    plan: Plan, window: Window, transforms: Pair, x: Buffer, w: Buffer, bias: Buffer | None, y: Buffer
) -> None:
    """Blocks of tiles, by panels of output channels, by stretches of input channels."""
    (outputs, inputs), (there, back), per_sample = w.shape[:2], transforms, _tiles_per_sample(window)
    total = len(x) * per_sample
    at_once = _tiles_at_once(inputs if outputs > _PANEL else min(inputs, _STRETCH), min(outputs, _PANEL))
    # Transformed kernels are four times the size: large ones, or ones read once, are made as they are needed.
    large, few = inputs * outputs > _STREAMED_FROM, total <= at_once * plan.threads
    streamed = large or (few and w.memory not in plan.fixed)
    by_panels = (large or few) and total < max(24 * plan.threads, outputs) and outputs >= 2 * LANES * plan.threads
    count = -(-outputs // (_PANEL * plan.threads)) * plan.threads
    panels = list(blocks(slice(0, outputs), -(-outputs // count) if by_panels else _PANEL, LANES))
    at_once, kernels = (48, []) if streamed else (at_once, _transformed_kernels(plan, w, panels))
    most = min(total, at_once * 3 // 2 + 8)

    def block(task: Task, x: Buffer, y: Buffer, tiles: slice, numbers: range) -> None:
        def transformed(stretch: slice, capacity: int) -> Buffer:
            points = _points(task, "inputs", (most, capacity), rows, stretch.stop - stretch.start)
            _transform_maps(task, there, window, x[:, stretch], tiles, points)
            return points

        rows, whole = tiles.stop - tiles.start, slice(0, inputs)
        shared = transformed(whole, inputs) if len(numbers) > 1 else None
        stretches = [whole] if kernels and shared else list(blocks(whole, 48 if streamed else _STRETCH, LANES))
        for number in numbers:
            panel = panels[number]
            width = panel.stop - panel.start
            products = _points(task, "products", (most, min(outputs, _PANEL)), rows, width)
            for stretch in stretches:
                left = shared[..., stretch] if shared else transformed(stretch, min(inputs, _STRETCH))
                if streamed:
                    right = _points(task, "kernels", (48, _PANEL), stretch.stop - stretch.start, width)
                    _transform_kernels(task, w[panel, stretch], right)
                else:
                    right = kernels[number][:, stretch]
                contract(task, left, right, products, add=stretch.start > 0, share=None)
            _transform_maps(task, back, window, y[:, panel], tiles, products, None if bias is None else bias[panel])

    reads, by_sample = (*(kernels or [w]), bias, x if by_panels else None), () if by_panels else (x, y)

    @plan.job(_cycles(total, outputs, inputs), reads, (y,), by_sample, -(-at_once // per_sample))
    def _(task: Task, x: Buffer = x, y: Buffer = y) -> None:
        own_tiles, own_panels = task.part(len(x) * per_sample, per_sample if back == SPREAD else 1), range(len(panels))
        if by_panels:
            own_tiles, own_panels = slice(0, total), own_panels[task.part(len(panels))]
        for tiles in blocks(own_tiles, at_once * 3 // 2, 8):
            block(task, x, y, tiles, own_panels)


def _accumulate(task: Task, window: Window, maps: list[Buffer], part: slice, sums: Buffer, add: bool) -> None:
    """sums[point, input, output] over these tiles of `maps`: x, dy and the marks of the samples to leave out."""
    x, dy, marks = maps
    at_once = max(_tiles_at_once(x.shape[1], dy.shape[1]), 32) * 3 // 2
    for tiles in blocks(part, at_once) or [part]:
        expanded = _points(task, "expanded", (at_once, x.shape[1]), length(tiles), x.shape[1])
        grads = _points(task, "grads", (at_once, dy.shape[1]), length(tiles), dy.shape[1])
        _transform_maps(task, EXPAND, window, x, tiles, expanded, marks)
        _transform_maps(task, EVALUATE, window, dy, tiles, grads, marks)
        contract(task, expanded.transpose((0, 2, 1)), grads, sums, add=add or tiles.start > part.start, share=None)


def _split_cycles(split: Shape, tiles: int, outputs: int, inputs: int, threads: int) -> float:
    """For a weight's gradient in blocks of so many outputs and inputs, each summed over so many groups of tiles."""
    across, down, groups = split
    rounds = ceil_div(ceil_div(outputs, across) * ceil_div(inputs, down) * groups, threads)
    share, vectors = ceil_div(tiles, groups), ceil_div(across, LANES)
    transforms = share * (vectors + ceil_div(down, LANES)) + 2 * down * vectors
    adding_up = (groups - 1) * outputs * inputs * 3 / threads
    spilling = 1.1 if _POINTS * 4 * across * down > 2 * CACHE else 1
    return rounds * (_POINTS * cycles(down, share, across) * spilling + _TRANSFORM * transforms) + adding_up


def weight_grad(plan: Plan, window: Window, x: Buffer, dy: Buffer) -> Buffer:
    """In a sweep each thread sums a whole gradient of its own. Where that costs too much, threads take blocks of it."""
    outputs, inputs = dy.shape[1], x.shape[1]
    dw, marks = Buffer.new((outputs, inputs, *window.size), KERNEL_ORDER), locality.spoilers(plan, window, x, dy)
    sizes = len(x) * _tiles_per_sample(window), outputs, inputs
    sides = [{min(channels, _BLOCK >> halvings) for halvings in range(3)} for channels in (outputs, inputs)]
    groups = {ceil_div(plan.threads, count) for count in (1, 2, 4, 8, 16, plan.threads)}
    splits = product(*map(sorted, (*sides, groups)))
    least, split = min((_split_cycles(split, *sizes, plan.threads), split) for split in splits)
    swept = _split_cycles((outputs, inputs, plan.threads), *sizes, plan.threads)
    if max(inputs, outputs) <= _BLOCK and swept <= 1.15 * least:  # a sweep finds its maps in the cache
        _weight_grad_in_sweep(plan, window, [x, dy, marks], dw)
        return dw
    _weight_grad_in_blocks(plan, window, [x, dy, marks], dw, split)
    return locality.mend_weight_grad(plan, window, x, dy, marks, dw)


def _weight_grad_in_sweep(plan: Plan, window: Window, maps: list[Buffer], dw: Buffer) -> None:
    (outputs, inputs), per_sample = dw.shape[:2], _tiles_per_sample(window)
    partials, sums = Partials(dw, plan.threads), [_new_points(inputs, outputs) for _ in range(plan.threads)]
    least_samples = ceil_div(max(_tiles_at_once(inputs, outputs), 32), per_sample)

    @plan.job(_cycles(len(maps[0]) * per_sample, outputs, inputs), (), (dw, sums[0]), maps, least_samples)
    def job(task: Task, x: Buffer, dy: Buffer, marks: Buffer) -> None:
        own, partial = task.part(len(x)), partials[task.index]
        locality.emit_direct(
            task, window, x[own], dy[own], marks[own], partial, not task.first, slice(0, dw.size // outputs)
        )
        _accumulate(task, window, [x, dy, marks], task.part(len(x) * per_sample), sums[task.index], not task.first)
        if task.last:
            _collect_kernels(task, partial, sums[task.index], True)

    partials.add_up(plan, lambda: job.tasks)


def _weight_grad_in_blocks(plan: Plan, window: Window, maps: list[Buffer], dw: Buffer, split: Shape) -> None:
    (x, dy, marks), (across, down, groups) = maps, split
    outputs, inputs, tiles = len(dw), dw.shape[1], len(x) * _tiles_per_sample(window)
    shares = blocks(slice(0, tiles), ceil_div(tiles, groups))
    pieces = list(
        product(enumerate(shares), blocks(slice(0, inputs), down, LANES), blocks(slice(0, outputs), across, LANES))
    )
    partials = Partials(dw, len(shares))

    @plan.job(_cycles(tiles, outputs, inputs), maps, (dw,))
    def _(task: Task) -> None:
        for (number, share), i, o in pieces[task.part(len(pieces))]:
            sums = _points(task, "sums", (round_up(down, LANES), across), length(i), length(o))
            _accumulate(task, window, [x[:, i], dy[:, o], marks], share, sums, False)
            _collect_kernels(task, partials[number][o, i], sums, False)

    partials.add_up(plan, lambda: len(shares))
