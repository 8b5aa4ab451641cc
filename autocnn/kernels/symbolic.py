"""Run a function of kernels on symbols in place of arrays, to learn what it computes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .kernel import Kernel, Namespace
from .types import FLOAT32, Array, Shape, Spec


class Symbol(NDArrayOperatorsMixin):
    """An array with a shape and a dtype, but no values."""

    __slots__ = ("computation", "dtype", "shape")
    __hash__ = object.__hash__

    def __init__(self, computation: Computation, shape: Shape, dtype: np.dtype) -> None:
        self.computation, self.shape, self.dtype = computation, shape, dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def _read(self) -> Array:
        """Code that needs values cannot be planned ahead. It gets zeros, so that it can finish."""
        self.computation.needs_values = True
        return np.zeros(self.shape, self.dtype)

    def __array__(self, *_: object, **__: object) -> Array:
        return self._read()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*_values(operands), **options)

    def __getitem__(self, key: Any) -> Any:
        return self._read()[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy asks for protocols that a symbol does not have
            raise AttributeError(name)
        return getattr(self._read(), name)


def _values(arguments: Iterable[Any]) -> list[Any]:
    return [x._read() if type(x) is Symbol else x for x in arguments]


@dataclass(eq=False, slots=True)
class Call:
    """results = function(*settings, *operands), where the function is a kernel's definition."""

    function: Callable[..., Any]
    settings: tuple[Any, ...]
    operands: tuple[Symbol, ...]
    results: tuple[Symbol, ...]


@dataclass(eq=False, slots=True)
class Computation:
    inputs: list[Symbol] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    outputs: tuple[Symbol, ...] = ()
    gives_tuple: bool = False
    needs_values: bool = False

    def symbols(self) -> list[Symbol]:
        return [*self.inputs, *(result for call in self.calls for result in call.results)]

    def call(self, kernel: Kernel, *arguments: Any) -> Any:
        settings, operands = arguments[: kernel.settings], arguments[kernel.settings :]
        if kernel.result is None or self.needs_values or any(type(x) is not Symbol for x in operands):
            self.needs_values = True
            return Symbol(self, (), FLOAT32)  # nothing will be planned, so any symbol will do
        specs = kernel.result(*arguments)
        results = tuple(Symbol(self, *spec) for spec in ([specs] if type(specs) is Spec else specs))
        self.calls.append(Call(kernel.definition, settings, operands, results))
        return results[0] if type(specs) is Spec else results


def sketch(compute: Callable[..., Any], specs: Iterable[Spec]) -> Computation:
    """What `compute(kernels, *arrays)` does with arrays of these shapes and dtypes."""
    computation = Computation()
    computation.inputs = [Symbol(computation, *spec) for spec in specs]
    with np.errstate(all="ignore"):
        result = compute(Namespace(lambda kernel: partial(computation.call, kernel)), *computation.inputs)
    computation.gives_tuple = type(result) is tuple
    computation.outputs = result if computation.gives_tuple else (result,)
    if any(type(x) is not Symbol for x in computation.outputs):
        computation.needs_values = True
    return computation
