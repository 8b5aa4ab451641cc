"""The one place where Tensor gets its operators and methods."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor, backward, tensor
from ..autograd.tensor import check_device
from . import activation, creation, elementwise, hints, indexing, inplace, matmul, protocols, reduce, shape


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
    if len(axes) == 2 and t.ndim != 2:  # too few for NumPy, so PyTorch's swap is meant
        return shape.swapaxes(t, *axes)
    if len(axes) == 2 and [axis % 2 for axis in axes] != [1, 0]:
        raise TypeError(
            f"transpose{axes} swaps a matrix's axes in PyTorch but keeps them in NumPy; write t.T or t.swapaxes{axes}"
        )
    return shape.transpose(t, None if not axes or axes[0] is None else shape.sizes(axes))


def _expand(t: Tensor, *sizes: Any) -> Tensor:
    wanted = shape.sizes(sizes)
    return t.broadcast_to([t.shape[axis] if size == -1 else size for axis, size in enumerate(wanted, -len(wanted))])


def _to(t: Tensor, target: Any = None, dtype: Any = None, device: Any = None, non_blocking: bool = False) -> Tensor:
    """Move to a device, convert to a dtype, or both."""
    if isinstance(target, str) and target not in np.sctypeDict:
        device, target = target, None
    check_device(device)
    dtype = dtype if target is None else target.dtype if isinstance(target, Tensor) else target
    return as_tensor(t, dtype)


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
    kind = Tensor if isinstance(t, inplace.Data) else type(t)
    return _rebuild, (kind, t._read(), t._requires_grad and t.is_leaf, t.name)


def _scaled(other: Any, alpha: float) -> Any:
    return other if alpha == 1 else alpha * (other if isinstance(other, int | float) else as_tensor(other))


def add_scaled(t: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return t + _scaled(other, alpha)


def subtract_scaled(t: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return t - _scaled(other, alpha)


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
    elementwise: "exp log log1p log2 log10 sqrt square sin cos sign floor ceil round clip isnan isinf isfinite",
    matmul: "matmul dot",
    reduce: "sum cumsum mean var std norm logsumexp max min amax amin argmax argmin argsort topk any all",
    shape: "astype flatten squeeze swapaxes moveaxis broadcast_to flip roll chunk",
    indexing: "gather",
}
_METHODS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in _BINARY.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _BINARY.items()},
    **{f"__{name}__": _comparison(function) for name, function in _COMPARISONS.items()},
    **_COMPARISONS,
    **{name: getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **{f"__i{name}__": inplace.augmented(function) for name, function in _BINARY.items() if name != "matmul"},
    "__setitem__": inplace.set_item,
    "data": property(inplace.Data, inplace.set_data),
    **hints.METHODS,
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
    "reshape": lambda t, *sizes: shape.reshape(t, shape.sizes(sizes)),
    "ravel": lambda t: shape.flatten(t),
    "transpose": _transpose,
    "detach": lambda t: shape.Detach()(t),
    "copy": lambda t: shape.Cast(t.dtype)(t),
    "tolist": lambda t: t._read().tolist(),
    "to": _to,
    # PyTorch's spellings, where they can mean nothing else
    "clone": lambda t: t.copy(),
    "view": lambda t, *sizes: t.reshape(*sizes),
    "view_as": lambda t, other: t.reshape(other.shape),
    "expand": _expand,
    "expand_as": lambda t, other: t.broadcast_to(other.shape),
    "permute": lambda t, *axes: shape.transpose(t, shape.sizes(axes)),
    "unsqueeze": lambda t, dim: shape.expand_dims(t, dim),
    "unbind": lambda t, dim=0: tuple(shape.moveaxis(t, dim, 0)),
    "tile": lambda t, *reps: shape.tile(t, shape.sizes(reps)),
    "repeat_interleave": lambda t, repeats, dim=None: shape.repeat(t, repeats, dim),
    "masked_fill": lambda t, mask, value: elementwise.where(
        as_tensor(mask).broadcast_to(t.shape), as_tensor(value, t.dtype), t
    ),
    "new_tensor": lambda t, data: tensor(data, t.dtype),
    "new_zeros": lambda t, *sizes: creation.zeros(*sizes, dtype=t.dtype),
    "new_ones": lambda t, *sizes: creation.ones(*sizes, dtype=t.dtype),
    "type_as": lambda t, other: as_tensor(t, other.dtype),
    "neg": elementwise.negative,
    "bmm": matmul.matmul,
    "t": lambda t: t if t.ndim < 2 else shape.transpose(t, (1, 0)),
    "clamp": elementwise.clip,
    "add": add_scaled,
    "sub": subtract_scaled,
    "mul": elementwise.multiply,
    "div": elementwise.divide,
    "pow": elementwise.power,
    "mm": matmul.matmul,
    "float": lambda t: as_tensor(t, np.float32),
    "double": lambda t: as_tensor(t, np.float64),
    "long": lambda t: as_tensor(t, np.int64),
    "int": lambda t: as_tensor(t, np.int32),
    "bool": lambda t: as_tensor(t, np.bool_),
    "numel": lambda t: t._array.size,
    "dim": lambda t: t.ndim,
    "is_floating_point": lambda t: t.dtype.kind == "f",
    "grad_fn": property(lambda t: t._node and t._node.op),
    "cpu": lambda t: t,
    "cuda": lambda t, *_: t.to("cuda"),
    "contiguous": lambda t: t,
    "requires_grad_": _requires_grad,
}
for _name, _member in _METHODS.items():
    setattr(Tensor, _name, _member)
