"""A batch of pictures as one picture, with the arguments of `torchvision.utils`."""

from typing import Any

import numpy as np
from PIL import Image

from ..autograd import Tensor, as_tensor
from ..kernels.types import Array


def _batch(pictures: Any) -> Array:
    """The values as (N, C, H, W), with grey pictures in three channels."""
    if isinstance(pictures, list | tuple):
        x = np.stack([as_tensor(picture).numpy() for picture in pictures])
        x = x[:, None] if x.ndim == 3 else x
    else:
        x = as_tensor(pictures).numpy()
    if not 2 <= x.ndim <= 4 or not x.size:
        raise ValueError(f"a grid needs pictures of shape (N, C, H, W), (C, H, W) or (H, W), not {x.shape}")
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    return x.repeat(3, axis=1) if x.shape[1] == 1 else x


def _stretched(x: Array, value_range: tuple[float, float] | None, scale_each: bool) -> Array:
    x = x if x.dtype.kind == "f" else x.astype(np.float32)
    axes = (1, 2, 3) if scale_each else None
    low, high = value_range or (x.min(axes, keepdims=True), x.max(axes, keepdims=True))
    return ((x.clip(low, high) - low) / np.maximum(high - low, 1e-5)).astype(x.dtype)


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """The pictures side by side, `nrow` in each row, as one (C, H, W) Tensor without a gradient.

    `normalize` stretches `value_range`, or else the smallest to the largest value, over 0 to 1.
    """
    if nrow < 1 or padding < 0:
        raise ValueError(f"a grid needs nrow of at least 1 and padding of at least 0, not {nrow} and {padding}")
    x = _batch(tensor)
    x = _stretched(x, value_range, scale_each) if normalize else x
    count, channels, height, width = x.shape
    if count == 1:
        return as_tensor(x[0])
    columns = min(nrow, count)
    rows = (count + columns - 1) // columns
    down, across = height + padding, width + padding
    grid = np.full((channels, rows * down + padding, columns * across + padding), pad_value, x.dtype)
    for number, picture in enumerate(x):
        top, left = number // columns * down + padding, number % columns * across + padding
        grid[:, top : top + height, left : left + width] = picture
    return as_tensor(grid)


def save_image(tensor: Any, fp: Any, format: str | None = None, **options: Any) -> None:
    """Write `make_grid(tensor, **options)` to a path or an open file. 0 is black and 1 is white; for uint8, 255 is."""
    grid = make_grid(tensor, **options).numpy()
    if len(grid) not in (3, 4):
        raise ValueError(
            f"a picture has 1, 3 or 4 channels, not {len(grid)}; to see each as a grey picture, pass maps[:, None], "
            "and if the channels come last, t.movedim(-1, -3)"
        )
    if grid.dtype != np.uint8:
        grid = (np.nan_to_num(grid.clip(0, 1)) * 255 + 0.5).astype(np.uint8)
    Image.fromarray(grid.transpose(1, 2, 0)).save(fp, format)
