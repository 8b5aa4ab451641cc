"""Arrays that do not exist yet: a plan describes them, and a program gives them addresses when it runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np

from ..types import FLOAT32, Array, Shape, Shaped

CHANNELS_LAST = (0, 2, 3, 1)
KERNEL_ORDER = (2, 3, 1, 0)  # of a weight (out, in, rows, columns)


class Unsupported(Exception):
    """A program cannot be built, because a routine did not compile or a limit of the driver is passed."""


@dataclass(eq=False, slots=True)
class Memory:
    size: int  # in bytes
    constant: Array | None = None


@dataclass(eq=False, slots=True)
class Buffer(Shaped):
    """A strided view of a Memory. The offset and strides count entries."""

    memory: Memory
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype

    @staticmethod
    def new(shape: Sequence[int], order: Sequence[int] | None = None, dtype: Any = FLOAT32) -> Buffer:
        """Fresh memory, with the axes laid out in `order`, the slowest first."""
        dtype = np.dtype(dtype)
        return Buffer(Memory(prod(shape) * dtype.itemsize), 0, tuple(shape), _dense_strides(shape, order), dtype)

    @staticmethod
    def like(array: Array) -> Buffer:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return Buffer(Memory(array.nbytes), 0, array.shape, strides, array.dtype)

    @staticmethod
    def holding(values: Any, dtype: Any = FLOAT32) -> Buffer:
        array = np.array(values, dtype, order="C")
        buffer = Buffer.like(array)
        buffer.memory.constant = array
        return buffer

    @property
    def steps(self) -> list[float]:
        """How far each axis moves in memory. One that does not move has no place, so it counts as the slowest."""
        return [abs(stride) if size > 1 and stride else inf for size, stride in zip(self.shape, self.strides)]

    @property
    def order(self) -> Shape:
        """The axes from slowest to fastest in memory."""
        usual = tuple(range(self.ndim)), channels_last_order(self.ndim)
        steps = self.steps
        by_stride = tuple(sorted(range(self.ndim), key=lambda axis: -steps[axis]))
        return next((order for order in usual if self.is_dense(order)), by_stride)

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        wanted = _dense_strides(self.shape, order)
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, wanted))

    def view(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> Buffer:
        return Buffer(self.memory, self.offset + skip, tuple(shape), tuple(strides), self.dtype)

    def transpose(self, axes: Sequence[int]) -> Buffer:
        return self.view([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def reshape(self, *shape: int) -> Buffer:
        """Of a buffer that is dense in the order of its axes."""
        sizes = [self.size // -prod(shape) if size < 0 else size for size in shape]
        return self.view(sizes, _dense_strides(sizes, None))

    def divide(self, axis: int, parts: int) -> Buffer:
        """One axis as two: `parts`, and the entries in each."""
        shape, strides, each = list(self.shape), list(self.strides), self.shape[axis] // parts
        shape[axis : axis + 1], strides[axis : axis + 1] = (parts, each), (each * strides[axis], strides[axis])
        return self.view(shape, strides)

    def broadcast_to(self, shape: Shape) -> Buffer:
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides)]
        return self.view(shape, [0] * (len(shape) - self.ndim) + own)

    def __getitem__(self, key: Any) -> Buffer:
        """NumPy's basic indexing."""
        parts = list(key) if isinstance(key, tuple) else [key]
        if ... in parts:
            at = parts.index(...)
            parts[at : at + 1] = [slice(None)] * (self.ndim + 1 + parts.count(None) - len(parts))
        shape, strides, skip, axis = [], [], 0, 0
        for part in parts:
            if part is None:
                shape.append(1)
                strides.append(0)
                continue
            chosen = range(self.shape[axis])[part]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(chosen.step * self.strides[axis])
                chosen = chosen.start
            skip += chosen * self.strides[axis]
            axis += 1
        return self.view((*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), skip)


def channels_last_order(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1) if ndim > 2 else tuple(range(ndim))


def common_order(ndim: int, sources: Sequence[Buffer]) -> Shape:
    """The order for a result: that of its first source that is not broadcast. Channels-last wins over the others."""
    whole = [x for x in sources if all(stride or size == 1 for size, stride in zip(x.shape, x.strides))]
    for x in whole:  # a slice of such maps counts too
        if (
            ndim > 2
            and x.strides[1] == 1
            and x.shape[1] > 1
            and prod(x.shape[2:]) > 1
            and (len(x) == 1 or x.order[0] == 0)
        ):
            return channels_last_order(ndim)
    return whole[0].order if whole else tuple(range(ndim))


def _dense_strides(shape: Sequence[int], order: Sequence[int] | None) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)
