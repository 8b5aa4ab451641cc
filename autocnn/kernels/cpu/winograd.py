"""Convolution at stride 1 by Winograd's method: transform the tiles, multiply at each point, and transform back.

A 3 x 3 kernel then takes a quarter of the multiplications. Tiles go in blocks that stay in the cache throughout.
The method mixes the pixels of a tile, which locality.py makes up for.
"""

from itertools import product
from math import inf, prod

from ..geometry import Pair, Window, ceil_div
from ..types import Shape
from . import locality
from .buffers import CHANNELS_LAST, KERNEL_ORDER, Buffer
from .layout import ZERO, assign
from .partials import Partials
from .plan import CACHE, Plan, Task, blocks, length, round_up
from .products import PANEL, contract, cycles
from .routines.vectors import LANES
from .routines.winograd import COLLECT, EVALUATE, EXPAND, SPREAD
from .tiles import Tiling

_TRANSFORM = 2.5  # cycles for one vector at one point
_STREAMED_FROM = 16_000  # with more kernels than this, the transformed ones are made as they are needed
_STRETCH, _STREAMED_STRETCH = 64, 48  # input channels that are multiplied together
_BLOCK = 128  # the most channels of a weight's gradient that are summed together


def _cycles(tiling: Tiling, samples: int, outputs: int, inputs: int) -> float:
    tiles = samples * tiling.per_sample
    passes = max(1, tiles / 64) if inputs * outputs > _STREAMED_FROM else 1  # over the kernels
    kernels = inputs * ceil_div(outputs, LANES) * passes * (2.5 if inputs * outputs > 2 * _STREAMED_FROM else 1.3)
    transforms = tiles * (ceil_div(inputs, LANES) + ceil_div(outputs, LANES)) + kernels
    return tiling.points * (cycles(max(tiles, 4), inputs, outputs) + _TRANSFORM * transforms)


def _tiling(window: Window, samples: int, outputs: int, inputs: int) -> Tiling:
    """Larger tiles save more, unless much of them hangs over the edge of a small map."""
    tilings = [Tiling(window, side) for side in (6, 5) if side > window.size[0]]
    return min(tilings, key=lambda tiling: _cycles(tiling, samples, outputs, inputs))


def _backward_tiling(window: Window, samples: int, outputs: int, inputs: int) -> tuple[Tiling, bool]:
    """The tiles for an input's gradient, and whether they are those of dy, run backwards.

    That is quicker where dy has fewer tiles than dx, as it has without padding.
    """
    of_dy, of_dx = (_tiling(w, samples, inputs, outputs) for w in (window, window.reversed))
    spreads = samples >= 8 and 1.2 * of_dy.per_sample * of_dy.points <= of_dx.per_sample * of_dx.points
    return of_dy if spreads else of_dx, spreads


def cost(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> float:
    """In cycles; infinite for a window that the method does not take."""
    if window.stride != (1, 1) or window.size[0] != window.size[1] or not 2 <= window.size[0] <= 5:
        return inf
    if backward:
        return _cycles(_backward_tiling(window, samples, outputs, inputs)[0], samples, inputs, outputs)
    return _cycles(_tiling(window, samples, outputs, inputs), samples, outputs, inputs)


def worth(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> float:
    """The cost below which the method is preferred to the direct one, which rounds less."""
    pixels, (rows, columns) = samples * prod(window.output), window.size
    if backward:
        return 0.9 * rows * cycles(pixels, outputs + 4, columns * inputs)
    return 0.9 * cycles(pixels, rows * columns * inputs, outputs)


def pays(window: Window, samples: int, outputs: int, inputs: int, backward: bool = False) -> bool:
    sizes = samples, outputs, inputs, backward
    return cost(window, *sizes) < worth(window, *sizes)


def _tiles_at_once(tiling: Tiling, inputs: int, outputs: int) -> int:
    """As many as fit the cache; but enough to be worth reading weights that do not."""
    fitting = CACHE // 2 // (4 * tiling.points * (inputs + outputs))
    return max(fitting // 8 * 8, 24 if inputs * outputs > 1 << 11 else 16)


def correlate(plan: Plan, window: Window, x: Buffer, w: Buffer, bias: Buffer | None = None) -> Buffer:
    y = Buffer.new((len(x), len(w), *window.output), CHANNELS_LAST)
    _convolve(plan, _tiling(window, len(x), *w.shape[:2]), (EXPAND, COLLECT), x, w, bias, y)
    return y


def input_grad(plan: Plan, window: Window, dy: Buffer, rotated: Buffer) -> Buffer:
    tiling, spreads = _backward_tiling(window, len(dy), dy.shape[1], len(rotated))
    if not spreads:
        return correlate(plan, window.reversed, dy, rotated)
    dx = Buffer.new((len(dy), len(rotated), *window.input), CHANNELS_LAST)
    assign(plan, dx, ZERO)
    _convolve(plan, tiling, (EVALUATE, SPREAD), dy, rotated[..., ::-1, ::-1], None, dx)
    return dx


def _transformed_kernels(plan: Plan, tiling: Tiling, w: Buffer, panels: list[slice]) -> list[Buffer]:
    outputs, inputs = w.shape[:2]
    kernels = [tiling.new_points(inputs, length(panel)) for panel in panels]

    @plan.job(tiling.points * _TRANSFORM * inputs * outputs / LANES, (w,), kernels)
    def _(task: Task) -> None:
        part = task.part(inputs)
        for panel, points in zip(panels, kernels if length(part) else []):
            tiling.transform_kernels(task, w[panel, part], points[:, part])

    return kernels


def _convolve(
    plan: Plan, tiling: Tiling, transforms: Pair, x: Buffer, w: Buffer, bias: Buffer | None, y: Buffer
) -> None:
    """Blocks of tiles, by panels of output channels, by stretches of input channels."""
    (outputs, inputs), (there, back), per_sample = w.shape[:2], transforms, tiling.per_sample
    total = len(x) * per_sample
    at_once = _tiles_at_once(tiling, inputs if outputs > PANEL else min(inputs, _STRETCH), min(outputs, PANEL))
    # Transformed kernels are four times the size: large ones, or ones read once, are made as they are needed.
    large, few = inputs * outputs > _STREAMED_FROM, total <= at_once * plan.threads
    streamed = large or (few and w.memory not in plan.fixed)
    # Threads usually divide the tiles. If those are few, they divide the panels, and each reads only its own kernels.
    by_panels = (large or few) and total < max(24 * plan.threads, outputs) and outputs >= 2 * LANES * plan.threads
    widest = ceil_div(outputs, round_up(ceil_div(outputs, PANEL), plan.threads)) if by_panels else PANEL
    panels = blocks(slice(0, outputs), widest, LANES)
    # With more threads than panels or samples, they divide both, so that large kernels are not transformed by all.
    by_both = large and not by_panels and len(x) < plan.threads and len(panels) <= plan.threads
    unit = per_sample if back == SPREAD else 1  # tiles that add to their neighbours' cells must stay with their sample
    at_once, kernels = (48, []) if streamed else (at_once, _transformed_kernels(plan, tiling, w, panels))
    most = min(total, at_once * 3 // 2 + 8)

    def block(task: Task, x: Buffer, y: Buffer, tiles: slice, numbers: range) -> None:
        def transformed(stretch: slice, capacity: int) -> Buffer:
            points = tiling.scratch(task, "inputs", (most, capacity), length(tiles), length(stretch))
            tiling.transform(task, there, x[:, stretch], tiles, points)
            return points

        whole = slice(0, inputs)
        shared = transformed(whole, inputs) if len(numbers) > 1 else None
        deepest = _STREAMED_STRETCH if streamed else _STRETCH if shared is None else inputs
        for number in numbers:
            panel = panels[number]
            products = tiling.scratch(task, "products", (most, min(outputs, PANEL)), length(tiles), length(panel))
            for stretch in blocks(whole, deepest, LANES):
                left = transformed(stretch, min(inputs, _STRETCH)) if shared is None else shared[..., stretch]
                if streamed:
                    right = tiling.scratch(task, "kernels", (deepest, PANEL), length(stretch), length(panel))
                    tiling.transform_kernels(task, w[panel, stretch], right)
                else:
                    right = kernels[number][:, stretch]
                contract(task, left, right, products, add=stretch.start > 0, share=None)
            tiling.transform(task, back, y[:, panel], tiles, products, None if bias is None else bias[panel])

    weights = [*(kernels or [w]), bias]
    reads, by_sample = ([*weights, x], []) if by_panels or by_both else (weights, [x, y])

    @plan.job(_cycles(tiling, len(x), outputs, inputs), reads, (y,), by_sample, ceil_div(at_once, per_sample))
    def _(task: Task, x: Buffer = x, y: Buffer = y) -> None:
        if by_panels:
            pieces = [(slice(0, total), range(len(panels))[task.part(len(panels))])]
        elif by_both:
            shares = blocks(slice(0, total), ceil_div(total, plan.threads // len(panels)), unit)
            pieces = [(share, range(number, number + 1)) for share in shares for number in range(len(panels))]
            pieces = pieces[task.part(len(pieces))]
        else:
            pieces = [(task.part(len(x) * per_sample, unit), range(len(panels)))]
        for own_tiles, own_panels in pieces:
            for tiles in blocks(own_tiles, at_once * 3 // 2, 8):
                block(task, x, y, tiles, own_panels)


def weight_grad(plan: Plan, window: Window, x: Buffer, dy: Buffer) -> Buffer:
    """In a sweep each thread sums a whole gradient of its own. Where that costs too much, threads take blocks of it."""
    outputs, inputs = dy.shape[1], x.shape[1]
    tiling, marks = _tiling(window, len(x), outputs, inputs), locality.spoilers(plan, window, x, dy)
    dw = Buffer.new((outputs, inputs, *window.size), KERNEL_ORDER)

    def split_cycles(split: Shape, threads: int) -> float:
        """For blocks of so many outputs and inputs, each summed in so many groups of tiles."""
        across, down, groups = split
        rounds = ceil_div(ceil_div(outputs, across) * ceil_div(inputs, down) * groups, threads)
        tiles, vectors = ceil_div(len(x) * tiling.per_sample, groups), ceil_div(across, LANES)
        transforms = tiles * (vectors + ceil_div(down, LANES)) + 2 * down * vectors
        spilling = 1.1 if tiling.points * 4 * across * down > 2 * CACHE else 1
        adding_up = (groups - 1) * dw.size / 3 / threads
        return rounds * tiling.points * (cycles(down, tiles, across) * spilling + _TRANSFORM * transforms) + adding_up

    def best_split(threads: int) -> Shape:
        sides = [sorted({min(channels, _BLOCK >> n) for n in range(3)}) for channels in (outputs, inputs)]
        return min(product(*sides, range(1, threads + 1)), key=lambda split: split_cycles(split, threads))

    threads = plan.sweeping_threads(len(x))
    in_sweep, in_blocks = split_cycles((outputs, inputs, threads), threads), split_cycles(best_split(threads), threads)
    if max(inputs, outputs) <= _BLOCK and in_sweep <= 1.15 * in_blocks:  # a sweep finds its maps in the cache
        _weight_grad_in_sweep(plan, tiling, [x, dy, marks], dw)
        return dw
    _weight_grad_in_blocks(plan, tiling, [x, dy, marks], dw, best_split(plan.threads))
    return locality.mend_weight_grad(plan, window, x, dy, marks, dw)


def _accumulate(task: Task, tiling: Tiling, maps: list[Buffer], part: slice, sums: Buffer, add: bool) -> None:
    """sums[point, input, output] over these tiles of `maps`: x, dy and the marks of the samples to leave out."""
    (x, dy, marks), (inputs, outputs) = maps, sums.shape[1:]
    at_once = max(_tiles_at_once(tiling, inputs, outputs), 32) * 3 // 2
    for tiles in blocks(part, at_once) or [part]:  # a task with no tiles still has to write its zeros
        expanded = tiling.scratch(task, "expanded", (at_once, inputs), length(tiles), inputs)
        grads = tiling.scratch(task, "grads", (at_once, outputs), length(tiles), outputs)
        tiling.transform(task, EXPAND, x, tiles, expanded, marks)
        tiling.transform(task, EVALUATE, dy, tiles, grads, marks)
        contract(task, expanded.transpose((0, 2, 1)), grads, sums, add=add or tiles.start > part.start, share=None)


def _weight_grad_in_sweep(plan: Plan, tiling: Tiling, maps: list[Buffer], dw: Buffer) -> None:
    (outputs, inputs), per_sample = dw.shape[:2], tiling.per_sample
    partials, sums = Partials(dw, plan.threads), [tiling.new_points(inputs, outputs) for _ in range(plan.threads)]
    least_samples = ceil_div(max(_tiles_at_once(tiling, inputs, outputs), 32), per_sample)

    @plan.job(_cycles(tiling, len(maps[0]), outputs, inputs), (), (dw, sums[0]), maps, least_samples)
    def job(task: Task, x: Buffer, dy: Buffer, marks: Buffer) -> None:
        own, partial, rows = task.part(len(x)), partials[task.index], slice(0, dw.size // outputs)
        locality.emit_direct(task, tiling.window, x[own], dy[own], marks[own], partial, not task.first, rows)
        _accumulate(task, tiling, [x, dy, marks], task.part(len(x) * per_sample), sums[task.index], not task.first)
        if task.last:
            tiling.collect_kernels(task, partial, sums[task.index], True)

    partials.add_up(plan, lambda: job.tasks)


def _weight_grad_in_blocks(plan: Plan, tiling: Tiling, maps: list[Buffer], dw: Buffer, split: Shape) -> None:
    (x, dy, marks), (across, down, groups) = maps, split
    outputs, inputs, tiles = len(dw), dw.shape[1], len(x) * tiling.per_sample
    shares = blocks(slice(0, tiles), ceil_div(tiles, groups))
    channels = blocks(slice(0, inputs), down, LANES), blocks(slice(0, outputs), across, LANES)
    pieces, partials = list(product(range(len(shares)), *channels)), Partials(dw, len(shares))

    @plan.job(_cycles(tiling, len(x), outputs, inputs), maps, (dw,))
    def _(task: Task) -> None:
        for group, i, o in pieces[task.part(len(pieces))]:
            sums = tiling.scratch(task, "sums", (round_up(down, LANES), across), length(i), length(o))
            _accumulate(task, tiling, [x[:, i], dy[:, o], marks], shares[group], sums, False)
            tiling.collect_kernels(task, partials[group][o, i], sums, False)

    partials.add_up(plan, lambda: len(shares))
