"""Moving entries between the maps and the channels."""

from math import prod
from typing import Any

from ...autograd import Tensor, as_tensor
from ...kernels.geometry import per_axis, sweeps
from ...ops.resample import Resample, window_taps
from ...ops.spatial import batched, unshared


def unfold(input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """The windows of (N, C, H, W) maps as columns: (N, C * cells of a window, positions)."""
    x, restore = batched("unfold", 2, as_tensor(input))
    rows, columns = sweeps(x.shape[2:], kernel_size, stride, padding, dilation)
    batch, channels = x.shape[:2]
    x = Resample(3, window_taps(columns))(Resample(2, window_taps(rows))(x))
    x = x.reshape(batch, channels, rows.output, rows.size, columns.output, columns.size).transpose(0, 1, 3, 5, 2, 4)
    return restore(x.reshape(batch, channels * rows.size * columns.size, rows.output * columns.output))


def fold(
    input: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """The transpose of `unfold`: each column is added back where its window lay."""
    x = as_tensor(input)
    rows, columns = sweeps(per_axis(output_size, 2, "output_size"), kernel_size, stride, padding, dilation)
    cells, positions = rows.size * columns.size, rows.output * columns.output
    if x.ndim not in (2, 3) or x.shape[-2] % cells or x.shape[-1] != positions:
        raise ValueError(
            f"fold with these settings needs an input of shape (N, C * {cells}, {positions}), not {x.shape}"
        )
    leading = (*x.shape[:-2], x.shape[-2] // cells)
    x = x.reshape(*leading, rows.size, columns.size, rows.output, columns.output).moveaxis((-4, -3), (-3, -1))
    x = x.reshape(*leading, rows.output * rows.size, columns.output * columns.size)
    x = Resample(x.ndim - 1, window_taps(columns).transposed)(x)
    return Resample(x.ndim - 2, window_taps(rows).transposed)(x)


def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """(..., C * r * r, H, W) to (..., C, H * r, W * r): each pixel's channels become a block of pixels."""
    x, (r,) = as_tensor(input), per_axis(upscale_factor, 1, "upscale_factor")
    if x.ndim < 3 or x.shape[-3] % r**2:
        raise ValueError(
            f"pixel_shuffle by {r} needs maps whose channels are a multiple of {r**2}, not shape {x.shape}"
        )
    *batch, channels, height, width = x.shape
    blocks = x.reshape(*batch, channels // r**2, r, r, height, width).moveaxis((-4, -3), (-3, -1))
    return unshared(blocks.reshape(*batch, channels // r**2, height * r, width * r))


def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, (r,) = as_tensor(input), per_axis(downscale_factor, 1, "downscale_factor")
    if x.ndim < 3 or x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(f"pixel_unshuffle by {r} needs maps whose sides are multiples of {r}, not shape {x.shape}")
    *batch, channels, height, width = x.shape
    blocks = x.reshape(*batch, channels, height // r, r, width // r, r).moveaxis((-3, -1), (-4, -3))
    return unshared(blocks.reshape(*batch, channels * r**2, height // r, width // r))


def channel_shuffle(input: Any, groups: int) -> Tensor:
    """Deal the channels of (N, C, ...) out in turn from each of `groups` equal groups."""
    x, (groups,) = as_tensor(input), per_axis(groups, 1, "groups")
    if x.ndim < 3 or x.shape[1] % groups:
        raise ValueError(f"channel_shuffle needs maps whose channels are a multiple of {groups}, not shape {x.shape}")
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, prod(x.shape[2:]))
    return unshared(grouped.swapaxes(1, 2).reshape(x.shape))
