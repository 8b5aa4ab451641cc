"""Resizing signals, maps and volumes, one axis after another."""

from functools import lru_cache
from math import ceil, floor
from typing import Any

import numpy as np

from ...autograd import Tensor, as_tensor
from ...kernels.geometry import per_axis
from ...kernels.taps import Taps
from ...kernels.types import Array, Shape
from ...ops.base import floating
from ...ops.resample import Resample
from ...ops.shape import repeated
from ...ops.spatial import LAYOUTS, unshared
from .pooling import band_means

# The number of spatial axes that each mode is for, if it is not for all.
_MODES = {
    "nearest": None,
    "nearest-exact": None,
    "area": None,
    "linear": 1,
    "bilinear": 2,
    "bicubic": 2,
    "trilinear": 3,
}


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize (N, C, ...) to `size`, or by `scale_factor`."""
    x = as_tensor(input)
    _check(x.shape, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either size or scale_factor, and not both")
    extent = x.shape[2:]
    if size is None:
        factors = np.ravel(scale_factor).tolist()
        if len(factors) not in (1, len(extent)):
            raise ValueError(f"scale_factor must be one number or {len(extent)}, not {scale_factor!r}")
        factors *= len(extent) // len(factors)
        size = [floor(length * factor) for length, factor in zip(extent, factors)]
    size = per_axis(size, len(extent), "the size of interpolate's output")
    if mode == "area":
        return unshared(band_means(floating(x), size))
    # A step is the distance between two outputs, measured in inputs.
    if align_corners:
        steps = [(length - 1) / (count - 1) if count > 1 else 0.0 for length, count in zip(extent, size)]
    elif scale_factor is None or recompute_scale_factor:
        steps = [length / count for length, count in zip(extent, size)]
    else:
        steps = [1 / factor for factor in factors]
    is_nearest = _MODES[mode] is None
    x = x if is_nearest else floating(x)
    counts = [1] * x.ndim  # where each entry is simply repeated, one copy serves all the axes
    for axis in reversed(range(len(extent))):
        along = extent[axis], size[axis], steps[axis]
        if mode == "nearest" and len(extent) == 2 and size[axis] in (extent[axis], 2 * extent[axis]):
            taps = _nearest_taps(*along[:2], extent[axis] / size[axis], False)  # Here PyTorch ignores scale_factor.
        elif is_nearest:
            taps = _nearest_taps(*along, mode == "nearest-exact")
        elif antialias:
            taps = _antialiased_taps(*along, mode == "bicubic")
        else:
            taps = _smooth_taps(*along, mode == "bicubic", bool(align_corners))
        if is_nearest and _only_repeats(taps):
            counts[axis + 2] = taps.outputs // taps.inputs
        else:
            x = Resample(axis + 2, taps)(x)
    return repeated(x, counts) if is_nearest else x


@lru_cache(64)
def _only_repeats(taps: Taps) -> bool:
    return np.array_equal(taps.sources.ravel(), np.arange(taps.inputs).repeat(taps.outputs // taps.inputs))


def _check(shape: Shape, mode: str, align_corners: bool | None, antialias: bool) -> None:
    axes = len(shape) - 2
    if axes not in LAYOUTS or 0 in shape[2:]:
        raise ValueError(f"interpolate needs {', or '.join(LAYOUTS.values())}, not {shape}; x[None] adds a batch axis")
    usable = [name for name, rank in _MODES.items() if rank in (None, axes)]
    if mode not in usable:
        raise ValueError(f"interpolate has no mode {mode!r} for shape {shape}; choose from {', '.join(usable)}")
    if align_corners is not None and _MODES[mode] is None:
        raise ValueError(f"align_corners has no meaning with mode={mode!r}; leave it out")
    if antialias and _MODES[mode] != 2:
        raise ValueError(f'antialias=True needs mode="bilinear" or "bicubic", not {mode!r}')


@lru_cache(64)
def _nearest_taps(inputs: int, outputs: int, step: float, from_centres: bool) -> Taps:
    """The rounding is PyTorch's, in float32, since it decides which entry is taken."""
    places = (np.arange(outputs, dtype=np.float32) + (0.5 if from_centres else 0)) * np.float32(step)
    return Taps.of(inputs, np.minimum(places.astype(np.int64), inputs - 1)[:, None])


@lru_cache(64)
def _smooth_taps(inputs: int, outputs: int, step: float, cubic: bool, align_corners: bool) -> Taps:
    """Each output mixes its two nearest inputs, or four for a cubic. Past the edge, the last input repeats."""
    if inputs == outputs and not cubic:
        step = 1.0
    places = np.arange(outputs) * step if align_corners else (np.arange(outputs) + 0.5) * step - 0.5
    cells = np.floor(places)[:, None] + (np.arange(-1, 3) if cubic else np.arange(2))
    distances = abs(places[:, None] - cells)
    return Taps.of(inputs, cells.clip(0, inputs - 1), _cubic(distances, -0.75) if cubic else 1 - distances)


@lru_cache(64)
def _antialiased_taps(inputs: int, outputs: int, step: float, cubic: bool) -> Taps:
    """As `_smooth_taps`, but when shrinking the filter widens to cover every input. The weights sum to 1."""
    width = max(step, 1.0)
    reach, centres = width * (2 if cubic else 1), (np.arange(outputs)[:, None] + 0.5) * step
    cells = np.floor(centres - reach + 0.5) + np.arange(2 * ceil(reach) + 1)
    distances = abs(cells + 0.5 - centres) / width
    weights = _cubic(distances, -0.5) if cubic else np.maximum(1 - distances, 0)
    weights *= (cells >= 0) & (cells < inputs)
    return Taps.of(inputs, cells, weights / weights.sum(axis=1, keepdims=True))


def _cubic(distances: Array, slope: float) -> Array:
    return np.where(distances <= 1, near_cubic(distances, slope), far_cubic(np.minimum(distances, 2), slope))


def near_cubic(distance: Any, slope: float) -> Any:
    """The weight of an input up to 1 away, in cubic convolution. `slope` is that of the weight at 1."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def far_cubic(distance: Any, slope: float) -> Any:
    """The weight of an input from 1 to 2 away."""
    return (((distance - 5) * distance + 8) * distance - 4) * slope


def upsample(
    input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None
) -> Tensor:
    """PyTorch's older name for `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)
