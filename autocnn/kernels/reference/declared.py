"""The declarations of the convolution and pooling kernels."""

import numpy as np

from ..kernel import KERNELS, kernel
from ..types import Spec
from . import conv, pool

for definition, settings, result in [
    (conv.conv2d, 2, lambda window, groups, x, w, *bias: Spec((len(x), len(w), *window.output), x.dtype)),
    (
        conv.conv2d_input_grad,
        2,
        lambda window, groups, dy, w: Spec((len(dy), groups * w.shape[1], *window.input), dy.dtype),
    ),
    (
        conv.conv2d_weight_grad,
        2,
        lambda window, groups, x, dy: Spec((dy.shape[1], x.shape[1] // groups, *window.size), x.dtype),
    ),
    (
        conv.pooled_weight_grad,
        2,
        lambda window, pool, x, dy, winners: Spec((dy.shape[1], x.shape[1], *window.size), x.dtype),
    ),
    (
        pool.max_pool,
        1,
        lambda window, x: (
            Spec(x.shape[:2] + window.output, x.dtype),
            Spec(x.shape[:2] + window.output, np.dtype(np.uint8 if np.prod(window.size) <= 256 else np.int32)),
        ),
    ),
    (pool.max_pool_gather, 1, lambda window, x, winners: Spec(winners.shape, x.dtype)),
    (pool.max_pool_scatter, 1, lambda window, dy, winners: Spec(dy.shape[:2] + window.input, dy.dtype)),
    (pool.sum_pool, 2, lambda window, scale, x: Spec(x.shape[:2] + window.output, x.dtype)),
    (pool.sum_pool_spread, 2, lambda window, scale, dy: Spec(dy.shape[:2] + window.input, dy.dtype)),
]:
    if definition.__name__ not in KERNELS:
        kernel(settings, result)(definition)
