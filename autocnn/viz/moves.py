"""Ops that only move entries about, and where each entry goes."""

from math import prod

import numpy as np

from ..autograd import enable_grad, grad, no_grad, wrap
from ..kernels.types import Array, Shape
from ..ops.indexing import Index, IndexAdd
from ..ops.reduce import Sum
from ..ops.shape import Broadcast, Concatenate, Pad, Rearrange, RearrangeBack, Reshape, Transpose
from .record import Step

# In a gather, each output entry is a copy of one input entry. In a scatter, each input entry is added to one output.
GATHERS = Reshape, Transpose, Broadcast, Index, Concatenate, Pad, Rearrange
SCATTERS = IndexAdd, Sum, RearrangeBack


def moved_inputs(step: Step) -> list[int]:
    """The positions of the inputs that are moved. Any others are indices."""
    return list(range(len(step.uses))) if isinstance(step.node.op, Concatenate) else [0]


def origins(step: Step) -> Array:
    """For each output entry of a gather, which input entry it is, or 0 for a constant.

    The entries are counted from 1, through one input after another.
    """
    shapes = [step.uses[position].value.shape for position in moved_inputs(step)]
    starts = np.cumsum([0, *map(prod, shapes)])
    indices = [wrap(use.array) for use in step.uses[len(shapes) :]]
    with no_grad():
        numbered = step.node.op(*(_numbered(shape) + start for shape, start in zip(shapes, starts)), *indices)
        constants = step.node.op(*map(np.zeros, shapes), *indices)
    return np.where(constants.numpy() == 0, numbered.numpy(), 0).astype(np.uint32)


def destinations(step: Step) -> Array:
    """For each input entry of a scatter, the output entry that it is added to, counted from 1."""
    arrays = [np.zeros(step.uses[0].value.shape), *step.call.arrays[1:]]
    return gradient_for(step, 0, arrays, _numbered(step.result.shape)).astype(np.uint32)


def gradient_for(step: Step, position: int, arrays: list[Array], dy: Array) -> Array:
    """What the step's op would send to one of its inputs, if these were its inputs and its δ."""
    inputs = [wrap(array) for array in arrays]
    with enable_grad():
        inputs[position].requires_grad = True
        return grad(step.node.op(*inputs), inputs[position], wrap(dy))[0].numpy()


def _numbered(shape: Shape) -> Array:
    return np.arange(1.0, prod(shape) + 1).reshape(shape)
