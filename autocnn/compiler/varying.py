"""Settings that change from call to call, such as the alpha of an ELU or the position of a slice.

Such an op would start a new path in every call. So the path gets a `Varying` op, and the real op becomes an input.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ..autograd import Op, Tensor, wrap
from ..kernels.reference.indexing import is_basic
from ..kernels.reference.rearranging import rearranged
from ..kernels.types import Array, Kernels
from ..ops.base import Constant, built_in
from ..ops.indexing import Index, IndexAdd, Put
from ..ops.shape import Rearrange, RearrangeBack


@built_in
class Varying(Constant):
    """Runs the op that its last input holds. All ops with one `outline` give results of the same shapes."""

    outline: Any

    def forward(self, kernels: Kernels, *arrays: Array) -> Any:
        return arrays[-1].item().forward(kernels, *arrays[:-1])


def as_input(op: Op) -> Tensor:
    box = np.empty((), object)
    box[()] = op
    return wrap(box)


def outline_of(op: Any, inputs: Sequence[Tensor]) -> Any:
    """The op without its floats or the positions that it picks. None if it has neither."""
    if type(op) in (Index, IndexAdd, Put) and is_basic(op.key):
        whole = op.shape if type(op) is IndexAdd else inputs[0].shape
        return type(op), whole, np.broadcast_to(False, whole)[op.key].shape
    if type(op) is Rearrange:
        return Rearrange, rearranged(op.runs, inputs[0]._array).shape
    if type(op) is RearrangeBack:
        return RearrangeBack, op.shape
    settings = tuple(getattr(op, field.name) for field in fields(op)) if is_dataclass(op) else ()
    others = _without_floats(settings)
    return None if others == settings else (type(op), others)


def _without_floats(setting: Any) -> Any:
    if type(setting) is tuple:
        return tuple(map(_without_floats, setting))
    return float if isinstance(setting, float | np.floating) else setting
