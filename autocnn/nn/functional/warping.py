"""Reading maps or volumes at places that are computed, as in a spatial transformer."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ...autograd import Tensor
from ...ops.base import cast, floating
from ...ops.elementwise import absolute, floor, rint, where
from ...ops.spatial import unshared
from .padding import pad
from .resizing import far_cubic, near_cubic


def affine_grid(theta: Any, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that applies each sample's affine matrix to an output of shape `size`."""
    theta, extent = floating(theta), tuple(size)[2:]
    axes = len(extent)
    if axes not in (2, 3) or theta.shape != (size[0], axes, axes + 1) or min(extent) < 1:
        raise ValueError(
            "affine_grid needs theta (N, 2, 3) with size (N, C, H, W), or (N, 3, 4) with (N, C, D, H, W); "
            f"not {theta.shape} with {tuple(size)}"
        )
    # Each axis runs from -1 to 1: from the centre of its first cell to that of its last, or from edge to edge.
    lines = [(2 * np.arange(n) - (n - 1)) / (max(n - 1, 1) if align_corners else n) for n in extent]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(extent)], axis=-1)
    grid = cast(points.reshape(-1, axes + 1), theta.dtype) @ theta.swapaxes(1, 2)
    return unshared(grid.reshape(len(theta), *extent, axes))


def grid_sample(
    input: Any, grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Read (N, C, H, W) at the places (x, y) in a grid (N, rows, columns, 2), which run from -1 to 1. Volumes too."""
    x = floating(input)
    grid = cast(grid, x.dtype)
    extent = x.shape[2:]
    axes = len(extent)
    if axes not in (2, 3) or grid.ndim != x.ndim or len(grid) != len(x) or grid.shape[-1] != axes or 0 in extent:
        raise ValueError(
            "grid_sample needs maps (N, C, H, W) with a grid (N, rows, columns, 2), or volumes with a grid "
            f"(N, depth, rows, columns, 3); not {x.shape} with {grid.shape}"
        )
    modes = ("bilinear", "nearest", "bicubic") if axes == 2 else ("bilinear", "nearest")
    if mode not in modes:
        raise ValueError(f"grid_sample has no mode {mode!r} for shape {x.shape}; choose from {', '.join(modes)}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f'padding_mode must be "zeros", "border" or "reflection", not {padding_mode!r}')

    # The first row of each sample is zeros, which stands for every cell outside.
    rows = pad(x.flatten(2).swapaxes(1, 2), (0, 0, 1, 0))
    samples = np.arange(len(x)).reshape(-1, *[1] * axes)
    along = [
        _neighbours(grid[..., axes - 1 - axis], length, mode, padding_mode, bool(align_corners))
        for axis, length in enumerate(extent)
    ]
    terms = []
    for corner in product(*along):
        row: Any = 0
        inside: Any = True
        for (cell, _), length in zip(corner, extent):
            within = (cell >= 0) & (cell < length)
            row, inside = row * length + where(within, cell, 0).astype(np.int64), within & inside
        weight: Any = prod(weight for _, weight in corner)
        terms.append(rows[samples, where(inside, row + 1, 0)] * weight[..., None])
    return unshared(sum(terms[1:], terms[0]).moveaxis(-1, 1))


def _neighbours(
    place: Tensor, length: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Any]]:
    """The cells along one axis that each place reads, with their weights."""
    place = (place + 1) / 2 * (length - 1) if align_corners else ((place + 1) * length - 1) / 2
    if mode != "bicubic":
        place = _bring_inside(place, length, padding_mode, align_corners)
    if mode == "nearest":
        cell = rint(place)
        return [(cell.detach(), where(False, place, 1))]  # So the grid gets a gradient, of zeros.
    cell = floor(place.detach())
    past = place - cell
    if mode == "bilinear":
        return [(cell, 1 - past), (cell + 1, past)]
    weights = (
        far_cubic(past + 1, -0.75),
        near_cubic(past, -0.75),
        near_cubic(1 - past, -0.75),
        far_cubic(2 - past, -0.75),
    )
    cells = [_bring_inside(cell + offset, length, padding_mode, align_corners) for offset in range(-1, 3)]
    return list(zip(cells, weights))


def _bring_inside(place: Tensor, length: int, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return place
    first, span = (0, length - 1) if align_corners else (-0.5, length)  # The mirrors stand at both ends of the span.
    if padding_mode == "reflection" and span:
        place = first + span - absolute((place - first).remainder(2 * span) - span)
    return where(place <= 0, 0, where(place >= length - 1, length - 1, place))
