"""Padding, with PyTorch's arguments."""

from collections.abc import Sequence
from typing import Any

from ...autograd import Tensor, as_tensor
from ...ops import shape
from ...ops.spatial import unshared

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pad by (left, right, top, bottom, ...), from the last axis backwards. A negative width crops."""
    x = as_tensor(input)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad needs a (before, after) pair for each padded axis of shape {x.shape}, not {pad}")
    if mode not in _PAD_MODES:
        raise ValueError(f"pad has no mode {mode!r}; choose from {', '.join(_PAD_MODES)}")
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2]))[::-1]
    if any(size + min(a, 0) + min(b, 0) < 0 for (a, b), size in zip(widths, x.shape)):
        raise ValueError(f"pad {tuple(pad)} crops more than there is of shape {x.shape}")
    if mode == "circular":  # What is cropped does not come round again.
        x = _crop(x, widths)
    x = shape.pad(x, [(max(a, 0), max(b, 0)) for a, b in widths], _PAD_MODES[mode], value or 0)
    if mode != "circular":
        x = _crop(x, widths)
    return x.copy() if x is input else unshared(x)


def _crop(x: Tensor, widths: list[tuple[int, int]]) -> Tensor:
    if all(min(width) >= 0 for width in widths):
        return x
    return x[tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(widths, x.shape))]
