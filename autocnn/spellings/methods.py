"""Tensor's methods from PyTorch, and those that must tell PyTorch's meaning from NumPy's."""

from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor, tensor
from ..ops import angles, composed, elementwise, matmul
from ..ops.sharing import is_contiguous
from . import absent, arithmetic, changes, conversions, picking, reductions, sampling, shapes
from .arguments import sized


def _grad_fn(t: Tensor) -> Any:
    """The op that made this tensor, or None for a leaf."""
    if t._node is None:
        return None
    t._read()  # in a compiled step, this puts the real nodes in the place of a skipped module
    return t._node.op


_CPU = conversions.device("cpu")
_DTYPES = {
    "float": np.float32, "double": np.float64, "long": np.int64, "int": np.int32, "byte": np.uint8, "bool": np.bool_,
}  # fmt: skip
_NAMESAKES = {
    arithmetic: "add sub mul div pow addcmul addcdiv addmm lerp reciprocal clamp_min clamp_max nan_to_num logical_xor "
    "isclose softmax log_softmax",
    composed: "logaddexp",
    conversions: "to clone numel is_floating_point requires_grad_",
    elementwise: "maximum minimum remainder logical_and logical_or logical_not",
    matmul: "outer",
    picking: "gather scatter scatter_add index_select index_add index_copy index_fill masked_fill masked_select "
    "take_along_dim argwhere nonzero unique bincount",
    reductions: "max min var std argsort cumsum prod cumprod diff median count_nonzero equal",
    sampling: "bernoulli multinomial",
    shapes: "permute t unsqueeze squeeze unflatten contiguous flip roll rot90 movedim tile repeat_interleave narrow "
    "select tensor_split unbind unfold tril triu diag diagonal",
}
_METHODS: dict[str, Any] = {
    **{name: getattr(module, name) for module, names in _NAMESAKES.items() for name in names.split()},
    **{name: getattr(Tensor, f"__{name}__") for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg")},
    **{name: lambda t, *, _dtype=dtype: as_tensor(t, _dtype) for name, dtype in _DTYPES.items()},
    **{f"a{name}": getattr(angles, f"arc{name}") for name in ("cos", "sin", "tan", "tan2")},
    **absent.METHODS,
    "__getitem__": picking.get_item,
    "__setitem__": picking.set_item,
    "transpose": shapes.transpose_method,
    "repeat": shapes.repeat_method,
    "split": shapes.split_method,
    "sort": reductions.sort_method,
    "reshape": sized(shapes.reshape_method),
    "view": sized(shapes.reshape_method),
    "expand": sized(shapes.expand),
    "view_as": lambda t, other: t.reshape(other.shape),
    "reshape_as": lambda t, other: t.reshape(other.shape),
    "expand_as": lambda t, other: t.broadcast_to(other.shape),
    "atanh": composed.arctanh,
    "clamp": elementwise.clip,
    "where": lambda t, condition, other: elementwise.where(condition, t, other),
    "allclose": lambda t, other, *args, **kwargs: np.allclose(t, other, *args, **kwargs),
    "mm": matmul.matmul,
    "bmm": matmul.matmul,
    "mv": matmul.matmul,
    "new": lambda t, *values_or_sizes: conversions.TensorType(t.dtype)(*values_or_sizes),
    "new_tensor": conversions.new(tensor),
    "new_zeros": conversions.new(conversions.zeros),
    "new_empty": conversions.new(conversions.zeros),
    "new_ones": conversions.new(conversions.ones),
    "new_full": conversions.new(conversions.full),
    "type": conversions.convert_type,
    "type_as": lambda t, other: as_tensor(t, other.dtype),
    "dim": lambda t: t.ndim,
    "ndimension": lambda t: t.ndim,
    "nelement": conversions.numel,
    "element_size": lambda t: t.dtype.itemsize,
    "is_contiguous": is_contiguous,
    "grad_fn": property(_grad_fn),
    "device": _CPU,
    "is_cuda": False,
    "cpu": lambda t: t,
    "cuda": lambda t, *args, **kwargs: t.to("cuda"),
    "detach_": changes.detach_,
}
for _name, _member in _METHODS.items():
    setattr(Tensor, _name, _member)

# Each of these also gets a spelling with an underscore, which changes the tensor itself.
CHANGING = (
    "add sub mul div pow remainder addcmul addcdiv addmm lerp neg abs sign floor ceil round trunc reciprocal square "
    "sqrt rsqrt exp expm1 erf log log1p sin cos tanh sigmoid relu clamp clip clamp_min clamp_max nan_to_num "
    "tril triu masked_fill scatter scatter_add index_add index_copy index_fill"
)
for _name in CHANGING.split():
    setattr(Tensor, f"{_name}_", changes.in_place(getattr(Tensor, _name)))
for _name, _member in changes.FILLERS.items():
    setattr(Tensor, _name, changes.in_place(_member))
for _member in shapes.squeeze, shapes.unsqueeze, shapes.transpose, shapes.t:
    setattr(Tensor, f"{_member.__name__}_", changes.reshaping(_member))
