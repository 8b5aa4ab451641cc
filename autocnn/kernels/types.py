"""Names for what kernels take and give."""

from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
Kernels: TypeAlias = ModuleType  # `reference`, or any namespace with the same functions
