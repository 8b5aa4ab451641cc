"""Every kernel in plain NumPy: the readable definition, the float64 path and the oracle for the tuned kernels.

Each declared kernel is an attribute of this package, whichever file defines it.
"""

from collections.abc import Callable
from typing import Any

from ..kernel import named
from . import (  # noqa: F401
    activations,
    conv,
    dense,
    elementwise,
    indexing,
    loss,
    norm,
    pool,
    rearranging,
    reductions,
    resampling,
    shapes,
    sorting,
    standardizing,
    update,
)


def __getattr__(name: str) -> Callable[..., Any]:
    return named(name).definition
