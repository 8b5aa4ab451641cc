"""New tensors. Random ones are ops, so that a replayed step draws afresh."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor, tensor
from ..autograd.random import generator
from ..autograd.tensor import check_device
from ..kernels.types import Array, Kernels
from .base import FLOAT32, Constant, built_in
from .shape import sizes


class Source(Constant):
    """An op without inputs whose result may differ at each call."""

    __slots__ = ()
    is_random = True


@built_in
class Random(Source):
    method: str
    arguments: tuple[Any, ...]
    dtype: np.dtype
    stream: np.random.Generator | None = None  # None for the one that `manual_seed` seeds

    def forward(self, kernels: Kernels) -> Array:
        return np.asarray(getattr(self.stream or generator(), self.method)(*self.arguments), self.dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`options`, here and below, are those of `tensor`: requires_grad, device and name."""
    return tensor(np.full(shape, fill_value, tensor(fill_value, dtype).dtype), **options)


def zeros(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    return full(sizes(shape), 0.0, dtype, **options)


def ones(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    return full(sizes(shape), 1.0, dtype, **options)


def eye(n: int, m: int | None = None, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(np.eye(n, m), dtype or FLOAT32, **options)


def arange(*bounds: Any, dtype: Any = None, **options: Any) -> Tensor:
    values = np.arange(*bounds)
    return tensor(values, dtype or (FLOAT32 if values.dtype.kind == "f" else None), **options)


def linspace(
    start: float, stop: float, num: int = 50, dtype: Any = None, *, steps: int | None = None, **options: Any
) -> Tensor:
    return tensor(np.linspace(start, stop, num if steps is None else steps), dtype or FLOAT32, **options)


def _draw(
    method: str,
    *arguments: Any,
    dtype: Any,
    generator: np.random.Generator | None = None,
    requires_grad: bool = False,
    device: Any = None,
    name: str | None = None,
) -> Tensor:
    check_device(device)
    result = Random(method, arguments, np.dtype(dtype), generator)()
    result.requires_grad, result.name = requires_grad, name
    return result


def randn(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    return _draw("standard_normal", sizes(shape), dtype=dtype or FLOAT32, **options)


def rand(*shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    dtype = np.dtype(dtype or FLOAT32)
    if dtype.kind != "f":
        raise TypeError(f"rand draws floating-point numbers, not {dtype}; give a float dtype, or use randint")
    return _draw("random", sizes(shape), dtype, dtype=dtype, **options)  # drawn at its own width: never rounds to 1


def randint(low: int = 0, high: Any = None, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    if size is None and isinstance(high, tuple | list):
        high, size = None, high
    return _draw("integers", low, high, size, dtype=dtype or np.int64, **options)


def randperm(n: int, dtype: Any = None, **options: Any) -> Tensor:
    return _draw("permutation", n, dtype=dtype or np.int64, **options)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def like(x: Any, *args: Any, dtype: Any = None, memory_format: Any = None, **options: Any) -> Tensor:
        x = as_tensor(x)
        return make(x.shape, *args, dtype=dtype or x.dtype, **options)

    like.__name__ = like.__qualname__ = f"{make.__name__}_like"
    like.__doc__ = f"`{make.__name__}` with the shape and dtype of `x`."
    return like


zeros_like, ones_like, full_like, randn_like, rand_like = map(_like, (zeros, ones, full, randn, rand))
