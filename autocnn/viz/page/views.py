"""Which view the page gives an op, and the further arrays that the view needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...autograd import Tensor
from ...ops import elementwise
from ...ops.activation import softmax
from ...ops.angles import ArcTan2
from ...ops.conv import Conv2d, ConvTranspose2d
from ...ops.indexing import IndexAdd
from ...ops.loss import CrossEntropy
from ...ops.matmul import Linear
from ...ops.pool import AvgPool2d, MaxPool2d
from ...ops.shape import Pad
from ..moves import GATHERS, SCATTERS, destinations, gradient_for, moved_inputs, origins
from ..record import Step, Use
from .arrays import Packer

Details = dict[str, Any]
_BROADCASTING = (
    elementwise.Add, elementwise.Subtract, elementwise.Multiply, elementwise.Divide, elementwise.Power,
    elementwise.Remainder, elementwise.Maximum, elementwise.Minimum, elementwise.Clip, elementwise.Where, ArcTan2,
)  # fmt: skip


def view_of(step: Step, packer: Packer) -> Details:
    """Empty for an op that has only the general view."""
    describe = _VIEWS.get(type(step.node.op))
    has_numbers = all(array is not None and array.size for array in (step.dy, step.output, *step.inputs))
    return describe(step, packer) if describe and has_numbers else {}


def is_broadcast(use: Use) -> bool:
    """Whether the input's gradient is a sum over several entries of the output."""
    broadcasts = isinstance(use.step.node.op, _BROADCASTING) and use.grad is not None
    return broadcasts and use.step.dy.size > use.grad.size


def parts_of(use: Use) -> Any:
    """What each entry of the output sends to a broadcast input, before the engine adds these up."""
    step = use.step
    if isinstance(step.node.op, elementwise.Add):  # The page holds this array already.
        return step.result.grad
    arrays = [np.broadcast_to(array, step.result.shape) for array in step.call.arrays]
    return gradient_for(step, use.position, arrays, step.dy)


def _convolution(step: Step, packer: Packer) -> Details:
    op: Any = step.node.op
    x, w = step.uses[:2]
    details = {"view": "convolution", "window": op.window._asdict(), "groups": op.groups}
    details["transposed"] = isinstance(op, ConvTranspose2d)
    if x.grad is None:  # The backward pass skips this, but the first layer should show the rule too.
        details["skipped"] = packer.add(gradient_for(step, 0, step.inputs, step.dy), x.value)
    table = w.value.step
    if table and isinstance(table.node.op, IndexAdd):
        filled = np.isin(np.arange(w.array.size) + 1, destinations(table)).reshape(w.array.shape)
        details["connected"] = packer.add(np.asarray(filled.any(axis=(2, 3))), w.value)
    return details


def _pool(step: Step, packer: Packer) -> Details:
    op: Any = step.node.op
    details = {"view": "pool", "window": op.window._asdict()}
    if isinstance(op, MaxPool2d):
        return details | {"winners": packer.add(step.call.results[1], step.result)}
    return details | {"scale": op.scale}


def _cross_entropy(step: Step, packer: Packer) -> Details:
    logits, targets = step.inputs
    weights = targets.sum(axis=1, keepdims=True)  # The op takes each sample's t already multiplied by its weight.
    probabilities = softmax(Tensor(logits), 1).numpy()
    factors = probabilities, targets / np.where(weights == 0, 1, weights), weights * step.dy.reshape(-1, 1)
    numbers = [packer.add(np.broadcast_to(factor, logits.shape), step.uses[0].value) for factor in factors]
    return {"view": "softmax", "factors": numbers}


def _moves(step: Step, packer: Packer) -> Details:
    op = step.node.op
    gathers = isinstance(op, GATHERS)
    links = packer.add(origins(step), step.result) if gathers else packer.add(destinations(step), step.uses[0].value)
    unfilled = "this is the constant border" if isinstance(op, Pad) else "no input entry is placed here"
    if isinstance(op, IndexAdd) and any(
        use.position == 1 and isinstance(use.step.node.op, Conv2d) for use in step.result.uses
    ):
        unfilled = "the connection table leaves this kernel out"
    return {"view": "moves", "links": links, "gathers": gathers, "moved": moved_inputs(step), "unfilled": unfilled}


_VIEWS: dict[type, Callable[[Step, Packer], Details]] = {
    Conv2d: _convolution,
    ConvTranspose2d: _convolution,
    MaxPool2d: _pool,
    AvgPool2d: _pool,
    Linear: lambda step, packer: {"view": "dense"},
    CrossEntropy: _cross_entropy,
    **dict.fromkeys((*GATHERS, *SCATTERS), _moves),
    **dict.fromkeys(_BROADCASTING, lambda step, packer: {"view": "entrywise"}),
}
