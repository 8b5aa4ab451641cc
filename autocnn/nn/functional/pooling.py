"""Pooling to a given size, and the reverse of max pooling."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...autograd import Tensor, as_tensor
from ...kernels.geometry import per_axis
from ...kernels.types import Shape
from ...ops.base import cast, floating
from ...ops.elementwise import where
from ...ops.indexing import ARRAY, take_along_axis
from ...ops.pool import MaxUnpool, avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from ...ops.resample import Resample, area_taps, bands
from ...ops.spatial import batched, for_each_rank


def _output_size(name: str, x: Tensor, output_size: Any) -> Shape:
    """None keeps an axis as it is."""
    extent = x.shape[2:]
    if 0 in extent:
        raise ValueError(f"{name} cannot pool the empty maps of shape {x.shape}")
    if isinstance(output_size, tuple | list) and len(output_size) == len(extent):
        output_size = [length if size is None else size for size, length in zip(output_size, extent)]
    return extent if output_size is None else per_axis(output_size, len(extent), "output_size")


def _adaptive_avg_pool(name: str, axes: int) -> Callable[..., Tensor]:
    def adaptive_avg_pool(input: Any, output_size: Any) -> Tensor:
        """Mean pooling to a given size; None keeps an axis as it is."""
        x, restore = batched(name, axes, floating(input))
        return restore(band_means(x, _output_size(name, x, output_size)))

    return adaptive_avg_pool


def band_means(x: Tensor, size: Shape) -> Tensor:
    """Adaptive mean pooling of a batch."""
    extent = x.shape[2:]
    if all(length % count == 0 for length, count in zip(extent, size)):
        avg_pool = (avg_pool1d, avg_pool2d, avg_pool3d)[len(size) - 1]
        return avg_pool(x, [length // count for length, count in zip(extent, size)])
    for axis, (length, count) in enumerate(zip(extent, size), 2):
        if length != count:
            x = Resample(axis, area_taps(length, count))(x)
    return x


def _adaptive_max_pool(name: str, axes: int) -> Callable[..., Any]:
    def adaptive_max_pool(input: Any, output_size: Any, return_indices: bool = False) -> Any:
        """Max pooling to a given size; None keeps an axis as it is."""
        x, restore = batched(name, axes, floating(input))
        size = _output_size(name, x, output_size)
        windows = [length // count for length, count in zip(x.shape[2:], size)]
        if prod(windows) * prod(size) == prod(x.shape[2:]) and not return_indices:
            return restore((max_pool1d, max_pool2d, max_pool3d)[axes - 1](x, windows))  # which has a tuned kernel
        entries = x.flatten(2)
        if prod(size) == 1:
            positions = entries.argmax(axis=2, keepdims=True)
        else:
            cells = _band_cells(x.shape[2:], size)
            winners = entries.detach()[:, :, cells].argmax(axis=3)
            positions = Tensor(cells.ravel())[winners + np.arange(len(cells)) * cells.shape[1]]
        shape = x.shape[:2] + size
        y = restore(take_along_axis(entries, positions, 2).reshape(shape))
        return (y, restore(positions.reshape(shape))) if return_indices else y

    return adaptive_max_pool


def _band_cells(extent: Shape, size: Shape) -> np.ndarray:
    """For each output, a row of the flat positions that it reads. A short band repeats its last cell."""
    flat = np.zeros((1, 1), np.int64)
    for length, count in zip(extent, size):
        cells, stops = bands(length, count)
        flat = flat[:, None, :, None] * length + np.minimum(cells, stops - 1)[:, None, :]
        flat = flat.reshape(len(flat) * count, -1)
    return flat


def _max_unpool(name: str, axes: int) -> Callable[..., Tensor]:
    def max_unpool(
        input: Any, indices: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Any = None
    ) -> Tensor:
        """Zeros, with each value put back where a max pool with `return_indices=True` found it."""
        values, indices = floating(input), as_tensor(indices)
        if indices.shape != values.shape or indices.dtype.kind not in "iu":
            raise ValueError(
                f"{name} needs integer indices of shape {values.shape}, not {indices.dtype} of shape {indices.shape}; "
                "pass those of a max pool with return_indices=True"
            )
        x, restore = batched(name, axes, values)
        if output_size is None:
            size = per_axis(kernel_size, axes, "kernel_size")
            steps, margins = per_axis(stride or size, axes, "stride"), per_axis(padding, axes, "padding", 0)
            output_size = [(n - 1) * s - 2 * p + k for n, s, p, k in zip(x.shape[2:], steps, margins, size)]
        extent = per_axis(tuple(output_size)[-axes:], axes, "output_size")
        rows, area = x.reshape(len(x) * x.shape[1], prod(x.shape[2:])), prod(extent)
        places = where(indices < 0, area, indices).reshape(rows.shape)  # So -1 is refused, and is not the last place.
        zeros = cast(0, x.dtype).broadcast_to((len(rows), area))
        try:
            y = MaxUnpool((ARRAY, ARRAY))(zeros, rows, np.arange(len(rows))[:, None], places)
        except IndexError:
            raise IndexError(
                f"{name}: an index is outside {extent}; give the pool's input size as output_size"
            ) from None
        return restore(y.reshape(x.shape[:2] + extent))

    return max_unpool


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = for_each_rank("adaptive_avg_pool", _adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = for_each_rank("adaptive_max_pool", _adaptive_max_pool)
max_unpool1d, max_unpool2d, max_unpool3d = for_each_rank("max_unpool", _max_unpool)
