"""Matrix products."""

import numpy as np

from ..kernel import kernel
from ..types import Array, Spec


def _product(transpose_a: bool, transpose_b: bool, a: Array, b: Array) -> Spec:
    rows, columns = a.shape[-1 if transpose_a else -2], b.shape[-2 if transpose_b else -1]
    return Spec((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns), np.result_type(a.dtype, b.dtype))


@kernel(settings=2, result=_product)
def matmul(transpose_a: bool, transpose_b: bool, a: Array, b: Array) -> Array:
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


@kernel(result=lambda x, w, *bias: _product(False, True, x, w))
def linear(x: Array, w: Array, bias: Array | None = None) -> Array:
    y = x.dot(w.T)
    return y if bias is None else y + bias
