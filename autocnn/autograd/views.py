"""Which tensors would share memory in NumPy and PyTorch. Only the spellings of a change in place ask."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..kernels.types import Shape

if TYPE_CHECKING:
    from .op import Op
    from .tensor import Tensor


@dataclass(eq=False, slots=True)
class View:
    """A tensor's place in a family: one original and the slices, reshapes and transposes taken from it."""

    family: set[weakref.ref[Tensor]]  # the members that are still alive
    shape: Shape
    parent: View | None = None  # None for the original
    op: Op | None = None  # what made this from its parent
    indices: tuple[Tensor, ...] = ()  # that op's further inputs


def link_view(op: Op, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """Note that `op` has made `output` as a view of its first input."""
    source = inputs[0]
    if source._view is None:
        source._view = View(set(), source._array.shape)
        source._view.family.add(weakref.ref(source, source._view.family.discard))
    family = source._view.family
    family.add(weakref.ref(output, family.discard))
    output._view = View(family, output._array.shape, source._view, op, inputs[1:])
