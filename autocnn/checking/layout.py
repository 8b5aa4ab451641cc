"""Explanations in which the numbers are right and their places are wrong."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations, product

import numpy as np

from ..kernels.types import Array, Shape
from .differences import length
from .evidence import Evidence

Cause = tuple[str, str]  # the kind of mistake, and a sentence
Move = Callable[[Array], Array]

# Where the rows and columns of a map may be, by its number of axes: NCHW or NHWC, and the like.
_MAP_AXES: dict[int, list[Shape]] = {
    1: [(-1,)], 2: [(-2, -1), (-1,)], 3: [(-2, -1), (-1,), (-3, -2)], 4: [(-2, -1), (-3, -2)], 5: [(-3, -2, -1)],
}  # fmt: skip


def rearranged(e: Evidence) -> Cause | None:
    """Does turning or reordering the result, the incoming gradient or another input mend the backward?"""
    others = [i for i, x in enumerate(e.arrays) if i != e.position and x.dtype.kind == "f" and x.size > 1]
    for i in others:
        for axes in _flips(e.arrays[i].shape):
            if _mends_with(e, i, np.flip(e.arrays[i], axes)):
                if _is_spatial(axes, e.arrays[i].shape) and e.arrays[i].size <= e.x.size * max(e.y.shape, default=1):
                    how = "rotated by 180°" if len(axes) > 1 else f"rotated: it must be flipped along axis {axes[0]}"
                    return "rotation", f"the kernel is not {how}. With input {i} flipped, this backward is right."
                return (
                    "axes",
                    f"input {i} is read in reverse along {_axes(axes)}, so channels or positions are swapped.",
                )
    for axes in _flips(e.x.shape):
        if e.mends(lambda dy: np.flip(e.backward(dy), axes)):  # noqa: B023
            if _is_spatial(axes, e.x.shape) and len(axes) > 1:
                return (
                    "rotation",
                    "the gradient comes out rotated by 180°: a kernel is flipped once too often, or not at all.",
                )
            return "axes", f"the gradient is reversed along {_axes(axes)}, so channels or positions are swapped."
    for what, move in _reorderings(e.x.shape, e.y.shape):
        if e.mends(lambda dy: move(e.backward(dy))):  # noqa: B023
            return "axes", f"the values are right, but the gradient has {what}."
    flips: list[tuple[str, Move]] = [
        (f"{_axes(axes)} reversed, so channels or positions swapped", partial(np.flip, axis=axes))
        for axes in _flips(e.y.shape)
    ]
    for what, move in [*flips, *_reorderings(e.y.shape, e.x.shape)]:
        if _reads(e, move):
            return "axes", f"the incoming gradient is read with {what}."
    for i in others:
        for what, move in _reorderings(e.arrays[i].shape, (), simple=e.is_large):
            if _mends_with(e, i, move(e.arrays[i])):
                return "axes", f"input {i} is used with {what}: a transpose is missing, or one too many."
    return None


def _reads(e: Evidence, move: Move) -> bool:
    """Whether the backward gives what would be right for a changed dy."""
    claim = e.along(e.claimed)
    left, before = length(claim - e.true_along(move(e.dy))), length(claim - e.true_along(e.dy))
    return left < 0.02 * before and all(e.is_right(dx, move(dy)) for dy, dx in zip(e.dys, e.claims))


def _mends_with(e: Evidence, position: int, x: Array) -> bool:
    try:
        return e.mends(e.backward_with(position, x))
    except Exception:  # the forward refuses such values
        return False


def _axes(axes: Shape) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes[0]} and {axes[1]}"


def _flips(shape: Shape) -> list[Shape]:
    long = [axis for axis, size in enumerate(shape) if size > 1]
    return [*((a, a + 1) for a in reversed(long) if a + 1 in long), *((a,) for a in reversed(long))]


def _is_spatial(axes: Shape, shape: Shape) -> bool:
    """Whether these axes can be a kernel's rows and columns, in OIHW, HWIO or a plain 1-D or 2-D kernel."""
    return len(axes) == 2 or axes[0] == len(shape) - 1 != 1 or (len(shape) == 4 and axes[0] == 2)


def _reorderings(shape: Shape, partner: Shape, simple: bool = False) -> Iterator[tuple[str, Move]]:
    """Ways to mix up axes that keep the shape, by equal lengths or by a reshape where a transpose belongs."""
    rank = len(shape)
    for a, b in combinations(range(rank), 2):
        if shape[a] == shape[b] > 1:
            yield f"axes {a} and {b} swapped", partial(np.swapaxes, axis1=a, axis2=b)
    for order in list(permutations(range(rank)))[1:] if rank <= 4 else ():
        if simple and sum(axis != place for place, axis in enumerate(order)) > 2:
            continue
        what, mixed = f"its axes swapped, reshaped from the order {order}", [shape[axis] for axis in order]
        yield what, partial(_transposed, shape, order)
        yield what, partial(_transposed, tuple(mixed), tuple(np.argsort(order)))
    if rank == 4 and shape[1] > 2:
        for by in 1, -1:
            yield "its channels swapped, each with its neighbour", partial(np.roll, shift=by, axis=1)
    if (
        rank == len(partner) == 4
        and (k := shape[2] // partner[2]) > 1
        and shape[2:] == (k * partner[2], k * partner[3])
    ):
        blocks = (*partner[:3], k, partner[3], k)
        yield "the row and column axes swapped within each window", partial(_transposed, blocks, (0, 1, 2, 5, 4, 3))


def _transposed(shape: Shape, order: Shape, x: Array) -> Array:
    return x.reshape(shape).transpose(order).reshape(x.shape)


def _shifted(x: Array, axes: Shape, offsets: Shape) -> Array:
    """`x` moved along some axes, with zeros coming in."""
    source, target = [slice(None)] * x.ndim, [slice(None)] * x.ndim
    for axis, by in zip(axes, offsets):
        source[axis], target[axis] = (
            slice(max(-by, 0), -by if by > 0 else None),
            slice(max(by, 0), by if by < 0 else None),
        )
    result = np.zeros(x.shape, x.dtype)
    result[tuple(target)] = x[tuple(source)]
    return result


def _layouts(e: Evidence, x: Array) -> list[Shape]:
    usable = _MAP_AXES.get(x.ndim, []) if x.ndim == e.y.ndim else []
    return [axes for axes in usable if all(x.shape[axis] > 2 for axis in axes)]


def _one_position(e: Evidence, axes: Shape, position: int) -> Array:
    """A dy that is zero but for one position of the output map, on its diagonal."""
    key: list[int | slice] = [slice(None)] * e.y.ndim
    for axis in axes:
        key[axis] = min(position, e.y.shape[axis] - 1)
    dy = np.zeros(e.y.shape)
    dy[tuple(key)] = e.dy[tuple(key)]
    return dy


def misplaced(e: Evidence) -> Cause | None:
    """Does each output use a shifted window? A constant shift means wrong padding, and a growing one a wrong stride."""
    for moved, x in enumerate(e.arrays):
        for axes in _layouts(e, x) if x.dtype.kind == "f" else ():
            dys = [_one_position(e, axes, p) for p in range(min(4, max(e.y.shape[axis] for axis in axes)))]
            dys = [dy for dy in dys if e.true_along(dy).any()]
            in_place = [e.is_right(e.backward(dy), dy) for dy in dys]
            if all(in_place):
                continue
            for found in _displacements(e, moved, axes, [dy for dy, right in zip(dys, in_place) if not right]):
                resizes = any(x.shape[axis] != e.y.shape[axis] for axis in axes)
                if resizes and (len(set(found)) > 1 or (found and in_place[0] and len(dys) < 4)):
                    return "stride", (
                        "the stride is mishandled: the backward's windows advance by another step than the forward's."
                    )
                if len(set(found)) == 1 and not any(in_place) and len(found) >= min(2, len(dys) - (not resizes)):
                    return "padding", (
                        f"the padding is mishandled: every window is shifted by {found[0]} cells from its place, "
                        "as when a crop starts at the wrong offset."
                    )
    return None


def _displacements(e: Evidence, moved: int, axes: Shape, dys: list[Array]) -> Iterator[list[Shape]]:
    """For each way of misplacing windows, the offsets that mend the given output positions."""
    reach = range(-3, 4) if e.is_large else range(-6, 7)
    every = sorted((by for by in product(reach, repeat=len(axes)) if any(by)), key=lambda by: sum(map(abs, by)))
    even = [by for by in every if len({abs(step) for step in by} - {0}) == 1]
    even = [by for by in even if len(set(by)) == 1] if e.is_large else even

    def back(by: Shape) -> Shape:
        return tuple(-step for step in by)

    if moved == e.position:  # written to the wrong cells
        claims, found = [e.backward(dy) for dy in dys], []
        for dy, claim in zip(dys, claims):
            found += next(([by] for by in every if e.is_right(_shifted(claim, axes, back(by)), dy)), [])
        yield found
    mended: dict[int, Shape] = {}
    for by in even:  # read from the wrong cells
        backward = e.backward_with(moved, _shifted(e.arrays[moved], axes, by))
        for number, dy in enumerate(dys):
            if number not in mended:
                dx = _shifted(backward(dy), axes, back(by)) if moved == e.position else backward(dy)
                mended |= {number: by} if e.is_right(dx, dy) else {}
    yield list(mended.values())


def undilated(e: Evidence) -> Cause | None:
    """Does spreading the cells of a window apart, from its first corner, mend the gradient?"""
    for axes, gap in product(_layouts(e, e.x), (2, 3, 4)):
        dy = _one_position(e, axes, min(e.y.shape[axis] for axis in axes) // 2)
        claim, spread = e.backward(dy), np.zeros(e.x.shape)
        cells = np.argwhere(claim)
        targets = cells.copy()
        targets[:, axes] += (gap - 1) * (cells - cells.min(axis=0))[:, axes]
        inside = (targets < e.x.shape).all(axis=1)
        spread[tuple(targets[inside].T)] = claim[tuple(cells[inside].T)]
        if (targets != cells)[inside].any() and e.is_right(spread, dy):
            return "dilation", f"the dilation is ignored: the cells of a window lie {gap} apart in the forward only."
    return None


def edge_unread(e: Evidence) -> Cause | None:
    """Is the backward right but for a band at the edges of the incoming gradient, which it does not read?"""
    for axes in _MAP_AXES.get(e.y.ndim, []) if e.y.ndim > 2 else ():
        for start, stop in (0, -1), (1, -1), (1, None), (2, -2), (3, -3):
            for chosen in [axes, *((axis,) for axis in axes if axis != -3)]:  # axis -3 by itself holds channels
                keep = _interior(e.y.shape, chosen, start, stop)
                only_the_last = start == 1 and stop is None and all(e.y.shape[axis] == 2 for axis in chosen)
                if only_the_last and len(chosen) == len(axes):  # `=` in place of `+=` gives the same
                    continue
                if keep.any() and _reads(e, partial(np.multiply, keep)):
                    return "border", "the borders are mishandled: the gradient from the edge of the output is left out."
    return None


def borders(e: Evidence) -> Cause | None:
    """Is the gradient right but for a band at its edges?"""
    for axes in _MAP_AXES.get(e.x.ndim, [])[: 1 if e.x.ndim < 4 else 2] if e.x.ndim > 1 else ():
        for width in 1, 2, 3:
            inside = _interior(e.x.shape, axes, width, -width)
            if min(e.x.shape[axis] for axis in axes) < 3 * width:  # such a band is most of the map
                continue
            if inside.sum() < 4 or e.wrong[inside.ravel()[e.entries]].any() or not (e.claimed * inside).any():
                continue
            verdict = e.slopes.compare(e.slopes.direction(e.rng) * inside)
            if verdict.kind == "agrees" and _fills_an_edge(e, axes):
                cells = "cell" if width == 1 else f"{width} cells"
                return "border", (
                    f"the borders or padding are mishandled: the gradient is right inside the map, "
                    f"and wrong only within the outermost {cells}."
                )
    return None


def _interior(shape: Shape, axes: Shape, start: int, stop: int | None) -> Array:
    inside = np.zeros(shape, bool)
    inside[tuple(slice(start, stop) if axis - len(shape) in axes else slice(None) for axis in range(len(shape)))] = True
    return inside


def _fills_an_edge(e: Evidence, axes: Shape) -> bool:
    """A stray wrong entry may lie on the border by chance; a fault of the border runs along it."""
    places, edges = np.unravel_index(e.entries, e.x.shape), set()
    live = (e.true != 0) | (e.given != 0)
    for axis in axes:
        for end in 0, e.x.shape[axis] - 1:
            on_edge = (places[axis] == end) & live
            if e.wrong[on_edge].sum() >= max(2, 0.6 * on_edge.sum()):
                edges.add(axis)
    # In a matrix or along the channels, one wrong row is more likely a sample or a channel than a border.
    return len(edges) == len(axes) or (e.x.ndim > 2 and bool(edges - {-3}))
