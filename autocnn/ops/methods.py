"""The one place where Tensor gets its operators and methods."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ..autograd import Tensor, backward, tensor
from ..autograd.tensor import check_device
from . import activation, elementwise, indexing, inplace, matmul, protocols, reduce, shape


class _Size(int):
    """`t.size` counts the entries, as in NumPy. Calling it, as in PyTorch, gives the shape."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _size(t: Tensor) -> int:
    size = _Size(t._array.size)
    size.shape = t.shape
    return size


def _transpose(t: Tensor, *axes: Any) -> Tensor:
    if len(axes) == 2 and (t.ndim != 2 or [axis % 2 for axis in axes] != [1, 0]):
        raise TypeError(
            f"transpose{axes} swaps two axes in PyTorch but lists all axes in NumPy; "
            f"write t.swapaxes{axes}, t.T or t.transpose((...all axes...))"
        )
    return shape.transpose(t, None if not axes or axes[0] is None else shape.sizes(axes))


def _squeeze(t: Tensor, axis: Any = None, dim: int | None = None) -> Tensor:
    return t if dim is not None and t.shape[dim] != 1 else shape.squeeze(t, dim if axis is None else axis)


def _expand(t: Tensor, *sizes: Any) -> Tensor:
    wanted = shape.sizes(sizes)
    return t.broadcast_to([t.shape[axis] if size == -1 else size for axis, size in enumerate(wanted, -len(wanted))])


def _to(t: Tensor, target: Any = None, dtype: Any = None, device: Any = None, non_blocking: bool = False) -> Tensor:
    """Move to a device, convert to a dtype, or both."""
    if isinstance(target, str) and not target.startswith(("float", "int")):
        device, target = target, None
    check_device(device)
    dtype = dtype if target is None else target.dtype if isinstance(target, Tensor) else target
    return t if dtype is None else t.astype(dtype)


def _requires_grad(t: Tensor, requires_grad: bool = True) -> Tensor:
    t.requires_grad = requires_grad
    return t


def _rows(t: Tensor) -> Iterator[Tensor]:
    return (t[i] for i in range(len(t)))


def _rebuild(kind: type[Tensor], array: Any, requires_grad: bool, name: str | None) -> Tensor:
    result = kind.__new__(kind)
    Tensor.__init__(result, array)
    result.requires_grad, result.name = requires_grad, name
    return result


def _reduce(t: Tensor) -> tuple[Any, ...]:
    """Copying or pickling keeps the values and leaves the graph behind."""
    kind = type(t) if t._requires_grad or hasattr(t, "__dict__") else Tensor
    return _rebuild, (kind, t._read(), t._requires_grad, t.name)


def _ambiguous(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(message)

    return refuse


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
    activation: "tanh sigmoid relu softmax log_softmax",
    elementwise: "add exp log log1p sqrt square sin cos sign floor ceil clip isnan isinf isfinite",
    matmul: "matmul dot",
    reduce: "sum mean var std norm logsumexp max min amax amin argmax argmin any all",
    shape: "astype flatten swapaxes moveaxis broadcast_to flip",
}
_METHODS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in _BINARY.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{f"__{name}__": _comparison(function) for name, function in _COMPARISONS.items()},
    **_COMPARISONS,
    **{name: getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **inplace.METHODS,
    "__neg__": elementwise.negative,
    "__pos__": lambda t: t,
    "__abs__": elementwise.absolute,
    "__invert__": elementwise.invert,
    "__getitem__": indexing.getitem,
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
    "device": "cpu",
    "T": property(shape.transpose),
    "mT": property(lambda t: shape.swapaxes(t, -1, -2)),
    "abs": elementwise.absolute,
    "round": elementwise.rint,
    "reshape": lambda t, *sizes: shape.reshape(t, shape.sizes(sizes)),
    "ravel": lambda t: shape.flatten(t),
    "transpose": _transpose,
    "squeeze": _squeeze,
    "detach": lambda t: shape.Detach()(t),
    "copy": lambda t: shape.Cast(t.dtype)(t),
    "tolist": lambda t: t._read().tolist(),
    "to": _to,
    "repeat": _ambiguous(
        "repeat tiles in PyTorch but repeats entries in NumPy; write ac.tile(t, ...) or ac.repeat(t, ...)"
    ),
    "split": _ambiguous("split takes sizes in PyTorch but cuts in NumPy; write ac.split(t, sections, axis=...)"),
    # PyTorch's spellings, where they can mean nothing else
    "clone": lambda t: t.copy(),
    "view": lambda t, *sizes: t.reshape(*sizes),
    "view_as": lambda t, other: t.reshape(other.shape),
    "expand": _expand,
    "expand_as": lambda t, other: t.broadcast_to(other.shape),
    "permute": lambda t, *axes: shape.transpose(t, shape.sizes(axes)),
    "unsqueeze": lambda t, dim: shape.expand_dims(t, dim),
    "gather": lambda t, dim, index: indexing.take_along_axis(
        t[tuple(slice(None if axis == dim % t.ndim else size) for axis, size in enumerate(np.shape(index)))], index, dim
    ),
    "masked_fill": lambda t, mask, value: elementwise.where(mask, value, t),
    "new_tensor": lambda t, data: tensor(data, t.dtype),
    "t": lambda t: t if t.ndim < 2 else shape.transpose(t, (1, 0)),
    "clamp": elementwise.clip,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "div": elementwise.divide,
    "pow": elementwise.power,
    "mm": matmul.matmul,
    "float": lambda t: t.astype(np.float32),
    "double": lambda t: t.astype(np.float64),
    "long": lambda t: t.astype(np.int64),
    "int": lambda t: t.astype(np.int32),
    "bool": lambda t: t.astype(np.bool_),
    "numel": lambda t: t._array.size,
    "dim": lambda t: t.ndim,
    "cpu": lambda t: t,
    "contiguous": lambda t: t,
    "requires_grad_": _requires_grad,
}
for _name, _member in _METHODS.items():
    setattr(Tensor, _name, _member)
