"""The page's numbers: the engine's own bits, for as many samples and channels as there is room for."""

from base64 import b64encode
from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any, NamedTuple

import numpy as np

from ...kernels.types import Array, Shape
from ...nn import Parameter
from ...ops.conv import Conv2d, ConvTranspose2d
from ...ops.matmul import Linear, MatMul
from ...ops.norm import BatchNorm, Normalize, Standardize
from ...ops.pool import AvgPool2d, MaxPool2d
from ..record import Record, Value

_LAYERS = Conv2d, ConvTranspose2d, Linear, BatchNorm, Normalize, Standardize  # data first, then weights
_OVERHEAD = 90  # bytes of JSON around one array


class _Limits(NamedTuple):
    samples: int
    channels: int
    side: int  # of a map
    units: int  # along an axis of a vector or a matrix


# From generous to frugal. Samples go first, since whole layers of a few teach more than corners of many.
_LADDER = [
    *(_Limits(samples, 128, 256, 1024) for samples in (256, 128, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3)),
    *(_Limits(samples, 32, 128, 256) for samples in (8, 4, 3)),
    _Limits(3, 16, 64, 128),
    _Limits(2, 8, 64, 128),
    _Limits(2, 4, 64, 64),
    _Limits(2, 3, 32, 64),
    _Limits(2, 2, 32, 32),
    _Limits(1, 2, 16, 16),
    _Limits(1, 1, 8, 8),
]


class Packer:
    """Collects arrays, each once, and then writes a leading corner of each for the chosen samples."""

    def __init__(self, record: Record, samples: Sequence[int] | None) -> None:
        self._batch, self._batched = _find_batch(record)
        self._arrays: dict[tuple[int, bool], tuple[int, Array]] = {}
        self._samples = None if samples is None else list(dict.fromkeys(map(index, samples)))
        if self._samples is not None and not (self._samples and all(0 <= n < self._batch for n in self._samples)):
            raise ValueError(f"samples must be positions in the batch of {self._batch}, not {self._samples}")

    def add(self, array: Array | None, like: Value) -> int | None:
        """The number by which the page finds `array`, whose first axis means what that of `like` does."""
        if array is None or array.dtype.kind not in "biuf":
            return None
        return self._arrays.setdefault((id(array), like in self._batched), (len(self._arrays), array))[0]

    def pack(self, room: int) -> dict[str, Any]:
        limits = next((limits for limits in _LADDER if self._size(limits) <= room), _LADDER[-1])
        samples = self._chosen(limits)
        packed = []
        for (_, batched), (_, array) in self._arrays.items():
            kept = self._kept(array.shape, batched, limits)
            corner: Any = (samples, *map(slice, kept[1:])) if batched else (..., *map(slice, kept))
            dtype = _wire_dtype(array)
            data = b64encode(np.asarray(array[corner], dtype).tobytes()).decode()
            packed.append({"shape": array.shape, "kept": kept, "batched": batched, "type": dtype[1:], "data": data})
        return {"batch": self._batch, "samples": samples, "arrays": packed}

    def _chosen(self, limits: _Limits) -> list[int]:
        return self._samples or list(range(min(self._batch, limits.samples)))

    def _kept(self, shape: Shape, batched: bool, limits: _Limits) -> Shape:
        most = [limits.units] * len(shape)
        if len(shape) > 2:
            most = [limits.channels] * (len(shape) - 2) + [limits.side] * 2
        elif len(shape) == 1 or batched:
            most = [limits.units * 4] * len(shape)
        kept = tuple(map(min, shape, most))
        return (len(self._chosen(limits)), *kept[1:]) if batched else kept

    def _size(self, limits: _Limits) -> int:
        return 1500 + sum(
            _OVERHEAD + prod(self._kept(array.shape, batched, limits)) * int(_wire_dtype(array)[2]) * 4 // 3
            for (_, batched), (_, array) in self._arrays.items()
        )


def _wire_dtype(array: Array) -> str:
    """A type that JavaScript has and that holds the values exactly."""
    return next((dtype for dtype in ("<u1", "<u4", "<f4") if np.can_cast(array.dtype, dtype)), "<f8")


def _find_batch(record: Record) -> tuple[int, set[Value]]:
    """The batch size, and the values whose first axis runs over it. A weight's may have that length by chance."""
    weights = {leaf for leaf in record.leaves if isinstance(leaf.source, Parameter)}
    data: set[Value] = set()
    for step in record.steps:  # from the loss back: whatever is made into a layer's weight is no data
        if step.result in weights or isinstance(step.node.op, _LAYERS):
            weights.update(use.value for use in (step.uses if step.result in weights else step.uses[1:]))
    sizes: list[int] = []
    for step in reversed(record.steps):
        op, first = step.node.op, step.uses[0].value
        starts = isinstance(op, (*_LAYERS, MaxPool2d, AvgPool2d)) or (isinstance(op, MatMul) and not first.needs_grad)
        if step.result not in weights and (starts or any(use.value in data for use in step.uses)):
            sizes += step.node.shape[:1] if starts else ()
            data.add(step.result)
    for step in record.steps:  # what is combined with data entry by entry, or leads up to it, is data too
        if step.result in data:
            for use in step.uses[: 1 if isinstance(step.node.op, MatMul) else None]:
                if use.value not in weights and len(use.value.shape) >= len(step.node.shape):
                    data.add(use.value)
    batch = min(filter(None, sizes), default=0)  # A layer may have merged other axes into the batch's.
    return batch, {value for value in data if value.shape and value.shape[0] == batch > 0}
