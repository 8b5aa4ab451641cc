"""Names for what kernels take and give."""

from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
Kernels: TypeAlias = Any  # `reference`, `host`, or any other namespace with the same functions

FLOAT32 = np.dtype(np.float32)


class Spec(NamedTuple):
    """What is known of an array before it has values."""

    shape: Shape
    dtype: np.dtype


class Shaped:
    """Stands in for an array whose values do not exist yet."""

    __slots__ = ()
    shape: Shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]
