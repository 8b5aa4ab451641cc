"""Cross-correlation in its three directions. With the windows as columns, each is one matrix product."""

from math import prod

from ..geometry import Window
from ..kernel import kernel
from ..types import Array, Spec
from .pool import max_pool_scatter
from .windows import fold, unfold


def _matrices(maps: Array, groups: int) -> Array:
    """(N, C, ..., rows, columns) as one matrix per sample and group, with a column per position."""
    return maps.reshape(len(maps), groups, prod(maps.shape[1:-2]) // groups, prod(maps.shape[-2:]))


def _weight_spec(window: Window, groups: int, x: Array, dy: Array) -> Spec:
    return Spec((dy.shape[1], x.shape[1] // groups, *window.size), x.dtype)


@kernel(settings=2, result=lambda window, groups, x, w, *bias: Spec((len(x), len(w), *window.output), x.dtype))
def conv2d(window: Window, groups: int, x: Array, w: Array, bias: Array | None = None) -> Array:
    y = w.reshape(groups, len(w) // groups, -1) @ _matrices(unfold(x, window), groups)
    y = y.reshape(len(x), len(w), *window.output)
    return y if bias is None else y + bias[:, None, None]


@kernel(settings=2, result=lambda window, groups, dy, w: Spec((len(dy), groups * w.shape[1], *window.input), dy.dtype))
def conv2d_input_grad(window: Window, groups: int, dy: Array, w: Array) -> Array:
    patches = w.reshape(groups, len(w) // groups, -1).mT @ _matrices(dy, groups)
    return fold(patches.reshape(len(dy), groups * w.shape[1], *window.size, *window.output), window)


@kernel(settings=2, result=_weight_spec)
def conv2d_weight_grad(window: Window, groups: int, x: Array, dy: Array) -> Array:
    per_sample = _matrices(dy, groups) @ _matrices(unfold(x, window), groups).mT
    return per_sample.sum(axis=0).reshape(dy.shape[1], x.shape[1] // groups, *window.size)


@kernel(settings=2, result=lambda window, pool, x, dy, winners: _weight_spec(window, 1, x, dy))
def pooled_weight_grad(window: Window, pool: Window, x: Array, dy: Array, winners: Array) -> Array:
    """The weight's gradient, given that of a max pool behind the convolution."""
    return conv2d_weight_grad(window, 1, x, max_pool_scatter(pool, dy, winners))
