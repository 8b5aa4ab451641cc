"""Tensor's operators and the methods that it has from NumPy. spellings/methods.py adds PyTorch's."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..autograd import Tensor, backward
from . import activation, composed, elementwise, inplace, matmul, protocols, reduce, shape


class _Size(int):
    """`t.size` counts the entries, as in NumPy. Calling it, as in PyTorch, gives the shape."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _size(t: Tensor) -> int:
    size = _Size(t._array.size)
    size.shape = t.shape
    return size


def _rows(t: Tensor) -> Iterator[Tensor]:
    return (t[i] for i in range(len(t)))


def _rebuild(kind: type[Tensor], array: Any, requires_grad: bool, name: str | None) -> Tensor:
    result = kind.__new__(kind)
    Tensor.__init__(result, array)
    result.requires_grad, result.name = requires_grad, name
    return result


def _reduce(t: Tensor) -> tuple[Any, ...]:
    """Copying or pickling keeps the values and leaves the graph behind."""
    kind = Tensor if isinstance(t, inplace.Data) else type(t)
    return _rebuild, (kind, t._read(), t._requires_grad and t.is_leaf, t.name)


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda t, other: function(other, t)


def _comparison(function: Callable[..., Tensor]) -> Callable[..., Any]:
    comparable = Tensor | np.ndarray | np.generic | int | float | list | tuple
    return lambda t, other: function(t, other) if isinstance(other, comparable) else NotImplemented


_BINARY = {
    "add": elementwise.add, "sub": elementwise.subtract, "mul": elementwise.multiply, "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide, "mod": elementwise.remainder, "pow": elementwise.power,
    "matmul": matmul.matmul, "and": elementwise.bitwise_and, "or": elementwise.bitwise_or,
    "xor": elementwise.bitwise_xor,
}  # fmt: skip
_COMPARISONS = {
    "eq": elementwise.equal, "ne": elementwise.not_equal, "lt": elementwise.less, "le": elementwise.less_equal,
    "gt": elementwise.greater, "ge": elementwise.greater_equal,
}  # fmt: skip
_NAMESAKES = {
    activation: "tanh sigmoid relu",
    elementwise: "exp expm1 erf log log1p log2 log10 sqrt rsqrt square sin cos sign floor ceil round clip "
    "isnan isinf isfinite",
    matmul: "matmul dot",
    reduce: "sum mean norm logsumexp amax amin argmax argmin topk any all",
    shape: "astype flatten swapaxes moveaxis broadcast_to chunk",
    composed: "take trace tan sinh cosh trunc",
}
_METHODS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in _BINARY.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{f"__{name}__": _comparison(function) for name, function in _COMPARISONS.items()},
    **{name: getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **{f"__i{name}__": inplace.augmented(function) for name, function in _BINARY.items() if name != "matmul"},
    "data": property(inplace.Data, inplace.set_data),
    "__neg__": elementwise.negative,
    "__pos__": lambda t: t,
    "__abs__": elementwise.absolute,
    "__invert__": elementwise.invert,
    "__len__": lambda t: len(t._array),
    "__iter__": _rows,
    "__contains__": lambda t, value: bool((t == value).any()),
    "__bool__": lambda t: bool(t._read()),
    "__float__": lambda t: float(t.item()),
    "__int__": lambda t: int(t.item()),
    "__index__": lambda t: operator.index(t._read()),
    "__format__": lambda t, spec: format(t.item(), spec) if spec or t.ndim == 0 else repr(t),
    "__reduce__": _reduce,
    "__array__": protocols.to_array,
    "__array_ufunc__": protocols.array_ufunc,
    "__array_function__": protocols.array_function,
    "backward": backward,
    "size": property(_size),
    "T": property(shape.transpose),
    "mT": property(lambda t: shape.swapaxes(t, -1, -2)),
    "abs": elementwise.absolute,
    "ravel": lambda t: shape.flatten(t),
    "detach": lambda t: shape.Detach()(t),
    "copy": lambda t: shape.Cast(t.dtype)(t),
    "tolist": lambda t: t._read().tolist(),
}
for _name, _member in _METHODS.items():
    setattr(Tensor, _name, _member)
