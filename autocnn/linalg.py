"""Norms under the names that NumPy and PyTorch share."""

from typing import Any

import numpy as np

from .autograd import Tensor
from .ops import reduce

__all__ = ["norm", "vector_norm"]


def vector_norm(x: Any, ord: float = 2, *arguments: Any, **options: Any) -> Tensor:
    """The norm of the entries along `dim` or `axis`, taken as one vector."""
    return reduce.norm(x, ord, *arguments, **options)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **torch_names: Any) -> Tensor:
    """The norm of vectors, or the Frobenius norm of matrices."""
    axes = torch_names.get("dim", axis)
    of_matrices = np.ndim(x) > 1 if axes is None else np.size(axes) > 1
    if of_matrices and ord not in (None, "fro"):
        raise ValueError(f"the matrix norm of order {ord!r} is absent; for that of the entries, write vector_norm")
    return reduce.norm(x, ord, axis, keepdims, **torch_names)
