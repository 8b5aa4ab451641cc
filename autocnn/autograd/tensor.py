"""A NumPy array that remembers which op made it.

The array inside a Tensor is never written to: `assign` swaps in another. So views, saved activations,
gradients and snapshots can all share memory without one changing under another.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..kernels.types import Array, Shape, Shaped
from .hooks import Hook
from .mode import state
from .observers import announce_change

if TYPE_CHECKING:
    from .op import Node
    from .views import View


class Tensor:
    """An array of numbers with a place in the graph. Make one with `ac.tensor`."""

    __slots__ = ("__weakref__", "_array", "_grad", "_hooks", "_node", "_requires_grad", "_view", "name")
    _array: Array
    _node: Node | None
    _grad: Tensor | None
    _hooks: list[Hook] | None
    _view: View | None
    _requires_grad: bool
    name: str | None

    def __init__(self, data: Any = 0, *sizes: int) -> None:
        """A leaf with a copy of an array. As in PyTorch, a list becomes float32, and integers give a shape."""
        if isinstance(data, Tensor) and data._requires_grad:
            raise TypeError("Tensor(t) would drop the gradient; write t.clone(), or t.detach() if you mean that")
        if type(data) is int:
            data = np.zeros((data, *sizes), np.float32)
        elif sizes:
            raise TypeError("Tensor(...) takes one array, or the sizes of a shape; write ac.tensor(values)")
        wrap(_to_array(data, np.float32 if isinstance(data, list | tuple) else None), self)
        for observer in state.observers:
            observer.imported(data, self)

    # These are read very often, and `attrgetter` is quicker than a method.
    shape = cast(Shape, property(attrgetter("_array.shape")))
    ndim = cast(int, property(attrgetter("_array.ndim")))
    dtype = cast(np.dtype, property(attrgetter("_array.dtype")))

    @property
    def is_leaf(self) -> bool:
        return self._node is None

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"only floating-point tensors have gradients, not {self.dtype}; write 1.0 for 1")
        if self._node and not wanted:
            raise RuntimeError("only a leaf can stop requiring a gradient; use detach()")
        self._requires_grad = bool(wanted)

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        if value is not None:
            value = as_tensor(value, self.dtype)
            if value.shape != self.shape:
                raise ValueError(f"a gradient of shape {value.shape} does not fit {self.describe()}")
        announce_change([self])
        self._grad = value

    def numpy(self) -> Array:
        """A copy of the values."""
        return self._read().copy()

    def item(self) -> Any:
        """The only value, as a Python number."""
        if self._array.size != 1:
            raise ValueError(f"item() needs exactly one value, and the shape is {self.shape}")
        return self._read().item()

    def _read(self) -> Array:
        for observer in state.observers:
            observer.read(self)
        return np.asarray(self._array)

    def assign(self, value: Any) -> Tensor:
        """Take new values, keeping shape and dtype. A graph that saved the old ones raises at backward."""
        if self._node:
            raise RuntimeError("only a leaf can be changed in place; compute a new tensor instead")
        value = as_tensor(value, self.dtype)
        try:
            value = value if value.shape == self.shape else value.broadcast_to(self.shape)
        except ValueError:
            raise ValueError(f"cannot assign values of shape {value.shape} to {self.describe()}") from None
        announce_change([self])
        old, self._array = self._array, value._array
        # Layers choose the order in memory that their kernels read fastest, and new values must keep it.
        if type(value._array) is np.ndarray and old.ndim > 1 and value._array.strides != old.strides:
            self._array = np.empty_like(old)
            self._array[...] = value._array
            for observer in state.observers:
                observer.imported(value, self)
        return self

    def _become(self, other: Tensor) -> Tensor:
        """Take the values of `other` and its place in the graph."""
        announce_change([self])
        self._array, self._node, self._requires_grad = other._array, other._node, other._requires_grad
        return self

    def _twin(self) -> Tensor:
        """Another Tensor with the same values and node, which a later change of this one does not reach."""
        twin = wrap(self._array)._become(self)
        twin.name = self.name
        return twin

    def _without_graph(self) -> Tensor:
        """A new leaf with the same values. Unlike `detach()`, it does not count as a view."""
        leaf = wrap(self._array)
        announce_change([leaf])
        return leaf

    def register_hook(self, function: Callable[[Tensor], Any]) -> Hook:
        """Call `function` on this tensor's complete gradient; what it returns, if anything, replaces that."""
        if not self._requires_grad:
            raise RuntimeError("a hook needs a tensor that requires a gradient")
        owner = self._node or self
        if owner._hooks is None:
            owner._hooks = []
        return Hook(owner._hooks, function)

    def retain_grad(self) -> None:
        """Let `backward` fill in `.grad` although this is not a leaf."""
        if not self._requires_grad:
            raise RuntimeError("retain_grad() needs a tensor that requires a gradient")
        if self._node:
            self._node.retained = weakref.ref(self)

    def describe(self) -> str:
        """This tensor in a few words, for a message."""
        return f"the tensor {f'{self.name!r} ' if self.name else ''}of shape {self.shape}"

    def __repr__(self) -> str:
        notes = [np.array2string(self._read(), separator=", ", prefix="tensor(")]
        notes += [] if self.dtype == np.float32 else [f"dtype={self.dtype}"]
        notes += [f"op={self._node.op.name}"] if self._node else ["requires_grad=True"] * self._requires_grad
        notes += [f"name={self.name!r}"] if self.name else []
        return f"tensor({', '.join(notes)})"

    if TYPE_CHECKING:  # operators and array methods are built on ops, and bound in ops/methods.py

        def __getattr__(self, name: str) -> Any: ...
        def _operator(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __iter__(self) -> Iterator[Tensor]: ...
        def __len__(self) -> int: ...
        def __float__(self) -> float: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __pow__ = __matmul__ = __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __getitem__ = _operator


_allocate, _ndarray = object.__new__, np.ndarray  # every op calls `wrap`, and short names are quicker


def wrap(array: Any, t: Tensor | None = None) -> Tensor:
    """A leaf that takes over `array` without a copy, so nothing may write to that array afterwards."""
    if t is None:
        t = _allocate(Tensor)
    # Where a result has no axes, NumPy gives a scalar in place of an array.
    is_kept = type(array) is _ndarray or isinstance(array, Shaped)
    t._array = array if is_kept else np.asarray(array)
    t._node = t._grad = t._hooks = t._view = t.name = None
    t._requires_grad = False
    return t


def _to_array(data: Any, dtype: Any) -> Array:
    if type(data) in (int, float) and dtype is not None:
        array = np.array(data, dtype)
    else:
        array = data._array if isinstance(data, Tensor) else np.asarray(data)
        if array.dtype.kind in "biuf":  # NumPy would turn None into NaN, parse text and drop imaginary parts
            if dtype is None:
                dtype = np.float32 if array.dtype == np.float64 and _is_python(data) else array.dtype.type
            array = array.astype(dtype)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {array.dtype} (from {type(data).__name__})")
    return array


def _is_python(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not hasattr(data, "dtype")


def check_device(device: Any) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f"device {str(device)!r} is not available: autocnn runs on 'cpu'")


def tensor(
    data: Any, dtype: Any = None, requires_grad: bool = False, device: Any = None, name: str | None = None
) -> Tensor:
    """A new leaf with a copy of `data`. Python floats become float32; arrays keep their dtype."""
    check_device(device)
    result = wrap(_to_array(data, dtype))
    for observer in state.observers:
        observer.imported(data, result)
    if requires_grad:
        result.requires_grad = True
    result.name = name
    return result


def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """A Tensor as it is, converted if `dtype` differs; anything else copied into one."""
    if not isinstance(data, Tensor):
        return tensor(data, dtype)
    return data if dtype is None or data._array.dtype == dtype else data.astype(dtype)
