"""PyTorch's ways to make a tensor, to change its dtype and to name its device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor, tensor
from ..autograd.tensor import check_device
from ..ops import creation
from .arguments import renamed, sized

zeros, ones, rand, randn = map(sized, (creation.zeros, creation.ones, creation.rand, creation.randn))
full, linspace = renamed(creation.full, size="shape"), renamed(creation.linspace, end="stop")
# The kernels choose the order in memory themselves, so these are accepted and change nothing.
channels_last, contiguous_format, preserve_format = "channels_last", "contiguous_format", "preserve_format"


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, stop: Any = None, **options: Any) -> Tensor:
    """The numbers from `start` up to but without `end`. One number alone is the end."""
    bounds = (start, stop if end is None else end, step)
    return creation.arange(*(bound.item() if isinstance(bound, Tensor) else bound for bound in bounds), **options)


class device(str):
    """Where tensors live, by a name such as "cpu". Any device can be named, but only "cpu" can be used."""

    __slots__ = ()

    def __new__(cls, type: str, index: int | None = None) -> "device":
        if not isinstance(type, str):
            raise TypeError(f'a device is named by a string such as "cpu", not {type!r}')
        is_numbered = index is not None and type != "cpu"
        return super().__new__(cls, f"{type}:{index}" if is_numbered else "cpu" if type == "cpu:0" else type)

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        number = self.partition(":")[2]
        return int(number) if number else None

    def __repr__(self) -> str:
        return f"device({str(self)!r})"


class TensorType:
    """`FloatTensor` and its kin: called with values or with sizes, or given to `t.type` and `isinstance`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)

    def __call__(self, *values_or_sizes: Any) -> Tensor:
        if all(isinstance(size, int | np.integer) for size in values_or_sizes):
            return creation.zeros(values_or_sizes or 0, dtype=self.dtype)
        if len(values_or_sizes) > 1:
            raise TypeError("give either sizes, which are integers, or one list of values")
        (values,) = values_or_sizes
        if type(values) is tuple and all(type(size) is int for size in values):
            raise TypeError(f"{values} could be a shape or values; write ac.zeros(shape) or ac.tensor(values)")
        return as_tensor(values, self.dtype)

    def __instancecheck__(self, t: Any) -> bool:
        return isinstance(t, Tensor) and t.dtype == self.dtype


FloatTensor, DoubleTensor, LongTensor, IntTensor, ByteTensor, BoolTensor = map(
    TensorType, (np.float32, np.float64, np.int64, np.int32, np.uint8, np.bool_)
)


def to(
    t: Tensor,
    target: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    device: Any = None,
    memory_format: Any = None,
) -> Tensor:
    """Move to a device, convert to a dtype, or both."""
    if isinstance(target, str) and target not in np.sctypeDict:
        device, target = target, None
    check_device(device)
    if target is not None:
        dtype = target.dtype if isinstance(target, Tensor | TensorType) else target
    result = as_tensor(t, dtype)
    return t.copy() if copy and result is t else result


def as_tensor_on(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """A Tensor as it is, converted if `dtype` differs; anything else copied into one."""
    check_device(device)
    return as_tensor(data, dtype)


def convert_type(t: Tensor, dtype: Any = None, non_blocking: bool = False) -> Tensor:
    if dtype is None:
        raise TypeError("t.type() has no name to give; read t.dtype")
    return to(t, dtype)


def clone(x: Any, *, memory_format: Any = None) -> Tensor:
    return as_tensor(x).copy()


def numel(x: Any) -> int:
    return int(np.size(x))


def get_default_dtype() -> Any:
    return np.float32


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def is_floating_point(x: Tensor) -> bool:
    return x.dtype.kind == "f"


def from_numpy(array: Any) -> Tensor:
    """A tensor with a copy of the array."""
    return tensor(array)


def requires_grad_(t: Tensor, requires_grad: bool = True) -> Tensor:
    t.requires_grad = requires_grad
    return t


def new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `t.new_zeros` for `zeros`, and so on, whose dtype is by default that of `t`."""
    return lambda t, *args, dtype=None, **options: make(*args, dtype=dtype or t.dtype, **options)
