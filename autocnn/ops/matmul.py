"""Matrix products."""

from math import prod
from typing import Any

import numpy as np

from ..autograd import Op, Tensor
from ..kernels.types import Array, Kernels
from .base import built_in, cast, floating, promote
from .reduce import Sum
from .together import Together


@built_in
class MatMul(Op):
    """y = a @ b, so da = dy @ b.T and db = a.T @ dy. Either factor may be read transposed."""

    transpose_a: bool = False
    transpose_b: bool = False

    def forward(self, kernels: Kernels, a: Array, b: Array) -> Array:
        return kernels.matmul(self.transpose_a, self.transpose_b, a, b)

    def vjp(self, wanted: int, dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
        if wanted == 0:
            if self.transpose_a:
                return MatMul(self.transpose_b, True)(b, dy)
            return MatMul(False, not self.transpose_b)(dy, b)
        if self.transpose_b:
            return MatMul(True, self.transpose_a)(dy, a)
        return MatMul(not self.transpose_a, False)(a, dy)


@built_in
class Linear(Together):
    """y = x @ w.T + b, so dx = dy @ w, dw = dy.T @ x and db is the sum of dy over the batch."""

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return kernels.linear(*arrays)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
        if wanted == 0:
            return _PRODUCT(dy, w)
        return _OUTER_PRODUCT(dy, x) if wanted == 1 else Sum((0,), False, dy.shape)(dy)


_LINEAR, _PRODUCT, _OUTER_PRODUCT = Linear(), MatMul(), MatMul(transpose_a=True)


def matmul(a: Any, b: Any) -> Tensor:
    """NumPy's `matmul`: vectors, matrices and broadcast stacks of matrices."""
    a, b = promote(a, b)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul cannot multiply shapes {a.shape} and {b.shape}: the inner sizes must be equal")
    y = _PRODUCT(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    vector_axes = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    return y.squeeze(vector_axes) if vector_axes else y


def dot(a: Any, b: Any) -> Tensor:
    a, b = promote(a, b)
    if b.ndim > 2 and a.ndim:
        raise TypeError("dot with more than two axes on the right is not supported; use ac.matmul")
    return a * b if 0 in (a.ndim, b.ndim) else matmul(a, b)


def outer(a: Any, b: Any) -> Tensor:
    a, b = promote(a, b)
    return a.reshape(-1, 1) * b.reshape(1, -1)


def with_bias(name: str, bias: Any, size: int, dtype: np.dtype) -> tuple[Tensor, ...]:
    """A layer's optional bias, checked, as the last input of its op."""
    if bias is None:
        return ()
    bias = cast(bias, dtype)
    if bias._array.shape != (size,):
        raise ValueError(f"{name}: a bias of shape {bias.shape} does not fit {size} outputs; it must be ({size},)")
    return (bias,)


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """x @ weight.T + bias, over the last axis of x."""
    weight = floating(weight)
    w = weight._array
    x = cast(input, w.dtype)
    shape = x._array.shape
    if w.ndim != 2 or shape[-1:] != w.shape[1:]:
        mend = "flatten the maps first" if len(shape) > 2 else f"the layer needs in_features={prod(shape[-1:])}"
        raise ValueError(f"linear: an input of shape {shape} does not fit a weight of shape {w.shape}; {mend}")
    if len(shape) != 2:
        return linear(x.reshape(prod(shape[:-1]), shape[-1]), weight, bias).reshape(*shape[:-1], len(w))
    return _LINEAR(x, weight, *with_bias("linear", bias, len(w), w.dtype))
