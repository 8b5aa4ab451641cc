"""What the built-in ops share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numpy as np

from ..autograd import NOTHING, Op, Tensor, state, tensor
from ..kernels import reference
from ..kernels.types import FLOAT32 as FLOAT32
from ..kernels.types import Array, Kernels

Kind = TypeVar("Kind", bound=type[Op])


@dataclass_transform(frozen_default=True)
def built_in(cls: Kind) -> Kind:
    """Make an op's annotated fields its settings, and declare that it uses only those and its inputs."""
    cls = dataclass(frozen=True, slots=True)(cls)  # type: ignore[assignment]
    cls.is_built_in = True
    return cls


class Constant(Op):
    """An op through which no gradient flows."""

    __slots__ = ()
    saves, differentiable = NOTHING, False


class Formula(Constant):
    """A gradient's formula, run as one kernel.

    When it must be differentiated in turn, its reference definition runs on Tensors instead.
    """

    __slots__ = ()

    def __call__(self, *inputs: Tensor) -> Any:
        return self.forward(reference, *inputs) if state.grad_enabled else Op.__call__(self, *inputs)


class WithSettings(NamedTuple):
    """Like functools.partial, but equal to another with the same contents, so that its program is found again."""

    formula: Callable[..., Any]
    settings: tuple[Any, ...]

    def __call__(self, *arrays: Array) -> Any:
        return self.formula(*self.settings, *arrays)


@built_in
class Fused(Formula):
    """`formula(*settings, *arrays)` in plain NumPy, from which a back end generates its loops."""

    formula: Callable[..., Any]
    settings: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return self.formula.__name__

    def forward(self, kernels: Kernels, *arrays: Array) -> Any:
        return kernels.fuse(WithSettings(self.formula, self.settings), *arrays)


def floating(x: Any) -> Tensor:
    """`x` as a Tensor of floats; integers become float32."""
    if not isinstance(x, Tensor):
        x = tensor(x)
    return x if x._array.dtype.kind == "f" else x.astype(FLOAT32)


def cast(x: Any, dtype: np.dtype) -> Tensor:
    """`x` as a Tensor of exactly this dtype."""
    if not isinstance(x, Tensor):
        return tensor(x, dtype)
    return x if x._array.dtype == dtype else x.astype(dtype)


def promote(*operands: Any, to_float: bool = False) -> list[Tensor]:
    """The operands as Tensors of one dtype. Scalars, lists and integers never widen a float."""
    if operands and all(isinstance(x, Tensor) and x._array.dtype is FLOAT32 for x in operands):
        return list(operands)  # this is the usual case, and it needs none of the work below
    typed, loose, widest = [], [], None
    for x in operands:
        if x is None:
            raise TypeError("an operand is None; is it the .grad of a tensor that backward has not reached?")
        array = x._array if isinstance(x, Tensor) else x
        if isinstance(x, Tensor) or (isinstance(x, np.ndarray) and x.ndim):
            typed.append(array.dtype)
            rank = array.ndim > 0, array.dtype.itemsize  # a tensor without axes yields to one with them
            if array.dtype.kind == "f" and (widest is None or rank > widest):
                widest, dtype = rank, np.dtype(array.dtype.type)
        else:
            loose.append(x)
    if widest is None:
        dtype = np.result_type(*typed, *(x if isinstance(x, int | float) else np.asarray(x) for x in loose))
        dtype = FLOAT32 if to_float or dtype.kind == "f" else dtype
    return [cast(x, dtype) for x in operands]
