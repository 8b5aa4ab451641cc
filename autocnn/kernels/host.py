"""The kernels that ops run on: a tuned one for float32 from a certain size on, and else the reference kernel.

The choice depends on the kernel, shapes, dtypes and host alone. Float64 and small arrays never wait for compilation.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from . import reference, threads
from .reference import *  # noqa: F403
from .types import Array

LEAST_ENTRIES = 1000  # in the largest array
LEAST_MULTIPLICATIONS = 32_768  # or in a convolution or matrix product
_MOST_PROGRAMS, _MOST_BYTES = 256, 64 << 20  # kept per kernel


def _multiplications(name: str, arguments: tuple[Any, ...]) -> int:
    a, b = [x for x in arguments if isinstance(x, np.ndarray)][:2]
    if name == "conv2d_weight_grad":
        return b.size * a.shape[1] // arguments[1] * prod(arguments[0].size)
    if name.startswith("conv"):
        return len(a) * prod(arguments[0].output) * b.size
    return max(a.size * b.shape[-2 if name == "linear" or arguments[1] else -1], b.size)


def _is_large(name: str, arguments: tuple[Any, ...]) -> bool:
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    if name == "class_targets":
        return arguments[1] == np.float32 and arguments[0] * arrays[0].size >= LEAST_ENTRIES
    if not any(x.dtype == np.float32 for x in arrays):
        return False
    if name.startswith("conv") or name in ("linear", "matmul"):
        return _multiplications(name, arguments) >= LEAST_MULTIPLICATIONS
    if name == "reshape" and arrays[0].flags.c_contiguous:
        return False
    if name in ("max_pool_scatter", "sum_pool_spread"):
        return prod(arrays[0].shape[:2] + arguments[0].input) >= LEAST_ENTRIES
    return max(x.size for x in arrays) >= LEAST_ENTRIES


def _choose(name: str, settings: tuple[Any, ...], arrays: tuple[Array, ...]) -> Any:
    """A program for these arguments and whether it gives a tuple, or None for the reference kernel."""
    if not _is_large(name, settings + arrays):
        return None
    from . import cpu

    planner = cpu.Planner(threads.count)
    try:
        inputs = [cpu.Buffer.like(x) for x in arrays]
        outputs = getattr(planner, name)(*settings, *inputs)
        several = isinstance(outputs, tuple)
        return cpu.Program(planner.plan, inputs, outputs if several else [outputs]), several, cpu.Refused
    except cpu.Unsupported:
        return None


def _tuned(name: str, leading: int = 0) -> Callable[..., Any]:
    """`leading` counts the settings that come before the kernel's arrays."""
    plain, programs = getattr(reference, name), {}

    def kernel(*arguments: Any) -> Any:
        settings, arrays = arguments[:leading], arguments[leading:]
        key = [settings, threads.count]
        for x in arrays:
            key += x.shape, x.strides, x.dtype
        try:
            chosen = programs[tuple(key)]
        except KeyError:
            if len(programs) >= _MOST_PROGRAMS or sum(c[0].size for c in list(programs.values()) if c) > _MOST_BYTES:
                programs.clear()
            chosen = programs[tuple(key)] = _choose(name, settings, arrays)
        if chosen is None:
            return plain(*arguments)
        program, several, refused = chosen
        try:
            return program(*arrays) if several else program(*arrays)[0]
        except refused:
            return plain(*arguments)

    return kernel


_LEADING = {
    0: "add subtract multiply relu relu_grad tanh tanh_grad sigmoid sigmoid_grad linear cross_entropy_grad adam_step",
    1: "max_pool max_pool_scatter batch_norm batch_norm_grad normalize cross_entropy reshape sgd_step",
    2: "conv2d conv2d_input_grad conv2d_weight_grad sum_pool sum_pool_spread matmul total",
    5: "class_targets",
}
globals().update({name: _tuned(name, leading) for leading, names in _LEADING.items() for name in names.split()})
