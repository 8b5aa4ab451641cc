"""Run a function of kernels on symbols in place of arrays, to learn what it computes.

A fused kernel's definition runs on the symbols too, so it shows up as the NumPy calls that it is made of.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from .kernel import Kernel, Namespace
from .reference import elementwise, indexing, shapes, update
from .strides import common_shape
from .types import FLOAT32, Array, Shape, Shaped, Spec


def constant(values: Array) -> Array:
    return values


def reduction(reducer: np.ufunc, axes: Shape, x: Array) -> Array:
    return reducer.reduce(x, axes, keepdims=True)


@dataclass(eq=False, slots=True)
class Call:
    """results = function(*settings, *operands).

    The function is a kernel's definition, a function of NumPy that works entry by entry, or one of the two above.
    """

    function: Callable[..., Any]
    settings: tuple[Any, ...]
    operands: tuple[Symbol, ...]
    results: tuple[Symbol, ...]


class Computation:
    def __init__(self, specs: Iterable[Spec]) -> None:
        self.inputs = [Symbol(self, *spec) for spec in specs]
        self.calls: list[Call] = []
        self.outputs: tuple[Symbol, ...] = ()
        self.gives_tuple = False
        self._numbers: dict[Any, Symbol] = {}
        self.needs_values = False  # if so, it cannot be planned ahead
        self.kernels = Namespace(lambda kernel: partial(self._call_kernel, kernel))

    def symbols(self) -> list[Symbol]:
        return [*self.inputs, *(result for call in self.calls for result in call.results)]

    def add(self, function: Callable[..., Any], settings: tuple[Any, ...], operands: Iterable[Any], specs: Any) -> Any:
        """A call with one result, or with a tuple of results if `specs` is a tuple of Specs."""
        operands = tuple(map(self.symbol, operands))
        results = tuple(Symbol(self, *spec) for spec in ([specs] if type(specs) is Spec else specs))
        self.calls.append(Call(function, settings, operands, results))
        return results[0] if type(specs) is Spec else results

    def symbol(self, x: Any, dtype: Any = None) -> Symbol:
        """A symbol, a number or an array as a symbol of this dtype."""
        if type(x) is Symbol:
            return x if dtype is None else x.astype(dtype)
        values = np.array(x, dtype)
        return self.once((values.tobytes(), values.dtype), constant, (values,), [], Spec(values.shape, values.dtype))

    def once(self, key: Any, function: Any, settings: tuple[Any, ...], operands: list[Symbol], spec: Spec) -> Symbol:
        """A single number is made only once. An optimiser asks for the same few for each of its parameters."""
        if spec.shape:
            return self.add(function, settings, operands, spec)
        key = key, function, *map(id, operands)
        if key not in self._numbers:
            self._numbers[key] = self.add(function, settings, operands, spec)
        return self._numbers[key]

    def entrywise(self, function: Callable[..., Any], operands: Iterable[Any], *dtypes: np.dtype) -> Symbol:
        """`dtypes` are those that the operands are cast to, and last the result's."""
        symbols = [self.symbol(x, dtype) for x, dtype in zip(operands, dtypes)]
        return self.once(None, function, (), symbols, Spec(common_shape(*(x.shape for x in symbols)), dtypes[-1]))

    def _call_kernel(self, kernel: Kernel, *arguments: Any) -> Any:
        if self.needs_values or not (kernel.is_fused or kernel.result):
            self.needs_values = True
            return Symbol(self, (), FLOAT32)  # nothing will be planned, so any symbol will do
        if not kernel.result:
            return kernel.definition(*arguments)
        settings, operands = arguments[: kernel.settings], arguments[kernel.settings :]
        return self.add(kernel.definition, settings, operands, kernel.result(*arguments))


def sketch(compute: Callable[..., Any], specs: Iterable[Spec]) -> Computation:
    """What `compute(kernels, *arrays)` does with arrays of these shapes and dtypes."""
    computation = Computation(specs)
    with np.errstate(all="ignore"):
        result = compute(computation.kernels, *computation.inputs)
    computation.gives_tuple = type(result) is tuple
    computation.outputs = tuple(map(computation.symbol, result if computation.gives_tuple else [result]))
    needed, kept = set(computation.outputs), []
    for call in reversed(computation.calls):
        if not needed.isdisjoint(call.results):
            needed.update(call.operands)
            kept.append(call)
    computation.calls = kept[::-1]
    return computation


class Symbol(Shaped, NDArrayOperatorsMixin):
    """An array with a shape and a dtype, but no values. What it has no method for counts as reading its values."""

    __slots__ = ("computation", "dtype", "is_number", "shape")
    __hash__ = object.__hash__

    def __init__(self, computation: Computation, shape: Shape, dtype: np.dtype) -> None:
        self.computation, self.shape, self.dtype = computation, shape, dtype
        self.is_number = False  # whether it stands for a Python number, which takes the dtype of the array beside it

    def __iter__(self) -> Iterator[Symbol]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce" and options.keys() <= {"axis", "keepdims"}:
            return self._reduce(ufunc, **{"axis": 0, **options})
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            return getattr(ufunc, method)(*_values(operands), **_values(options))
        given = list(map(_type, operands))
        result = self.computation.entrywise(ufunc, operands, *ufunc.resolve_dtypes((*given, None)))
        if result.dtype != bool and all(kind is int or kind is float for kind in given):
            result.is_number = True
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](self.computation, *arguments, **options)
        return function(*_values(arguments), **_values(options))

    def item(self) -> Symbol:
        number = self._view(shapes.reshape, (), ())  # a new symbol, since this one is still an array
        number.is_number = self.dtype != bool
        return number

    def tolist(self) -> Any:
        return [x.tolist() for x in self] if self.shape else self.item()

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        return self.computation.once(dtype, shapes.cast, (dtype,), [self], Spec(self.shape, dtype))

    def _reduce(self, reducer: np.ufunc, axis: Any = None, keepdims: bool = False) -> Any:
        if reducer not in (np.add, np.maximum, np.minimum):
            return reducer.reduce(self._read(), axis, keepdims=keepdims)
        axes = range(self.ndim) if axis is None or not self.ndim else normalize_axis_tuple(axis, self.ndim)
        result = self.astype(reducer.reduce(np.zeros(1, self.dtype)).dtype)  # small integers are summed as int64
        if long_axes := tuple(sorted(axis for axis in axes if self.shape[axis] != 1)):
            kept = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape))
            result = self.computation.add(reduction, (reducer, long_axes), [result], Spec(kept, result.dtype))
        return result if keepdims else result.reshape([n for axis, n in enumerate(self.shape) if axis not in axes])

    sum = partialmethod(_reduce, np.add)
    max = partialmethod(_reduce, np.maximum)
    min = partialmethod(_reduce, np.minimum)

    def mean(self, axis: Any = None, keepdims: bool = False) -> Symbol:
        total = self._reduce(np.add, axis, keepdims)
        return total / (self.size // (total.size or 1))

    def _hollow(self) -> Array:
        """An array of this shape that takes no memory, on which NumPy can work out the shape of a view."""
        return np.broadcast_to(False, self.shape)

    def _view(self, function: Callable[..., Any], setting: Any, shape: Shape) -> Symbol:
        return self.computation.add(function, (setting,), [self], Spec(shape, self.dtype))

    def reshape(self, *sizes: Any) -> Symbol:
        shape = self._hollow().reshape(*sizes).shape
        return self if shape == self.shape else self._view(shapes.reshape, shape, shape)

    def transpose(self, *axes: Any) -> Symbol:
        shape = self._hollow().transpose(*axes).shape
        order = np.empty(range(self.ndim)).transpose(*axes).shape  # the sizes name the axes
        return self._view(shapes.transpose, order, shape)

    def _broadcast_to(self, shape: Shape) -> Symbol:
        shape = np.broadcast_to(self._hollow(), shape).shape
        return self if shape == self.shape else self._view(shapes.broadcast_to, shape, shape)

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        if not indexing.is_basic(key):
            return self._read()[key]
        return self if key == (...,) else self._view(shapes.sliced, key, self._hollow()[key].shape)

    def _read(self) -> Array:
        """Code that needs values gets zeros, so that it can finish."""
        self.computation.needs_values = True
        return np.zeros(self.shape, self.dtype)

    def __array__(self, *_: object, **__: object) -> Array:
        return self._read()

    def __bool__(self) -> bool:
        return bool(self._read())

    def __int__(self) -> int:
        return int(self._read())

    def __float__(self) -> float:
        return float(self._read())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy asks for protocols that a symbol does not have
            raise AttributeError(name)
        return getattr(self._read(), name)


def _values(x: Any) -> Any:
    """The same arguments, with every symbol in them read."""
    if type(x) is dict:
        return {name: _values(each) for name, each in x.items()}
    if type(x) in (list, tuple):
        return type(x)(map(_values, x))
    return x._read() if type(x) is Symbol else x


def _type(x: Any) -> Any:
    """The dtype, or `int` or `float` for a number."""
    if type(x) is Symbol:
        return (float if x.dtype.kind == "f" else int) if x.is_number else x.dtype
    return type(x) if type(x) in (int, float) else np.asarray(x).dtype


def _where(computation: Computation, condition: Any, a: Any, b: Any) -> Symbol:
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in map(_type, (a, b))))
    return computation.entrywise(np.where, (condition, a, b), np.dtype(bool), dtype, dtype, dtype)


def _clip(computation: Computation, x: Any, low: Any, high: Any) -> Any:
    return computation.kernels.clip(x, -np.inf if low is None else low, np.inf if high is None else high)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.sum: lambda _, x, axis=None, *, keepdims=False: x.sum(axis, keepdims),
    np.mean: lambda _, x, axis=None, *, keepdims=False: x.mean(axis, keepdims),
    np.broadcast_to: lambda _, x, shape: x._broadcast_to(shape),
    np.concatenate: lambda computation, arrays, axis=0: computation.kernels.concatenate(axis, *arrays),
}


@elementwise.erf.register(Symbol)
def _erf(x: Symbol) -> Symbol:
    return x.computation.entrywise(elementwise.erf, [x], x.dtype, x.dtype)


@update.laid_out_like.register(Symbol)
def _laid_out_like(old: Symbol, new: Symbol) -> Symbol:
    return old.computation.entrywise(update.laid_out_like, [old, new], old.dtype, old.dtype, old.dtype)
