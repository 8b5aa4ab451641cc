"""The kernels that ops run on: a tuned one for float32 from a certain size on, and else the reference kernel.

The choice depends on the kernel, shapes, dtypes and host alone. Float64 and small arrays never wait for compilation.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from . import reference, threads
from .reference import *  # noqa: F403
from .types import Array

LEAST_ENTRIES = 512  # in the largest argument or result
_MOST_CHOICES, _MOST_BYTES = 256, 64 << 20  # kept per kernel


def _result_size(name: str, settings: tuple[Any, ...], a: Array, b: Array | None = None, *_: Array) -> int:
    """For the kernels whose result may be larger than their arguments."""
    if name in ("max_pool_scatter", "sum_pool_spread"):
        return prod(a.shape[:2] + settings[0].input)
    if b is None:
        return 0
    if name == "conv2d":
        return len(a) * len(b) * prod(settings[0].output)
    if name == "conv2d_input_grad":
        return len(a) * b.shape[1] * settings[1] * prod(settings[0].input)
    if name in ("linear", "matmul"):
        transpose_a, transpose_b = settings or (False, True)
        return a.size // max(a.shape[-1 - transpose_a], 1) * b.shape[-1 - transpose_b]
    return 0


def _is_large(name: str, settings: tuple[Any, ...], arrays: tuple[Array, ...]) -> bool:
    if name == "class_targets":
        return settings[0] * arrays[0].size >= LEAST_ENTRIES
    return max(_result_size(name, settings, *arrays), *(x.size for x in arrays)) >= LEAST_ENTRIES


def _choose(name: str, settings: tuple[Any, ...], arrays: tuple[Array, ...]) -> Callable[..., Any]:
    """A function of arrays like these."""
    plain = (lambda *_: ()) if name == "together" else partial(getattr(reference, name), *settings)
    is_float32 = np.float32 in ([settings[1]] if name == "class_targets" else [x.dtype for x in arrays])
    is_view = name == "reshape" and arrays[0].flags.c_contiguous
    if is_view or not (is_float32 and _is_large(name, settings, arrays)):
        return plain
    from . import cpu

    if name == "together":
        return cpu.tuned(partial(*settings[0]), arrays, plain)
    return cpu.tuned(lambda kernels, *inputs: getattr(kernels, name)(*settings, *inputs), arrays, plain)


def _dispatcher(name: str, leading: int) -> Callable[..., Any]:
    """`leading` counts the settings that come before the kernel's arrays."""
    chosen: dict[Any, Callable[..., Any]] = {}
    guesses: dict[Any, Callable[..., Any]] = {}  # by a key that is quicker to make; a wrong guess gives None

    def kernel(*arguments: Any) -> Any:
        settings, arrays = arguments[:leading], arguments[leading:]
        rough = settings, threads.count, len(arrays), arrays[0].shape, arrays[-1].shape
        guess = guesses.get(rough)
        if guess and (result := guess(*arrays)) is not None:
            return result
        key = rough, *[(x.shape, x.strides, x.dtype) for x in arrays]
        function = chosen.get(key)
        if function is None:
            if len(chosen) >= _MOST_CHOICES or sum(getattr(f, "size", 0) for f in list(chosen.values())) > _MOST_BYTES:
                chosen.clear()
                guesses.clear()
            function = chosen[key] = _choose(name, settings, arrays)
            if len(arrays) <= 3 and not _is_large(name, settings, arrays):  # two shapes tell
                guesses[rough] = function
        if hasattr(function, "guess"):
            guesses[rough] = function.guess
        return function(*arrays)

    return kernel


_LEADING = {
    0: "add subtract multiply relu relu_grad tanh tanh_grad sigmoid sigmoid_grad linear cross_entropy_grad adam_step",
    1: "max_pool max_pool_scatter batch_norm batch_norm_grad normalize cross_entropy reshape sgd_step",
    2: "conv2d conv2d_input_grad conv2d_weight_grad sum_pool sum_pool_spread matmul total",
    5: "class_targets",
}
globals().update({name: _dispatcher(name, leading) for leading, names in _LEADING.items() for name in names.split()})

# together((function, *settings), *arrays) runs function(*settings, kernels, *arrays), which calls several kernels,
# as one program. It gives () where the tuned kernels would not be used.
together = _dispatcher("together", 1)
