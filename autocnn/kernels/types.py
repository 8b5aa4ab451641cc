"""Names for what kernels take and give."""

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
