"""A backward pass written down: the values of a graph, and the step that the engine takes at each op."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from math import prod
from typing import Any

from ..autograd import Node
from ..kernels.types import Array, Shape
from ..ops.conv import Conv2d, ConvTranspose2d
from ..ops.custom import Custom
from ..ops.elementwise import Add
from ..ops.matmul import Linear
from ..ops.pool import AvgPool2d
from ..ops.shape import Reshape
from .health import CANCELLED, norm, trouble


@dataclass(eq=False)
class Call:
    """One call of a module."""

    name: str
    kind: str
    parent: Call | None
    about: str = ""  # the first paragraph of its class's docstring

    @cached_property
    def lineage(self) -> tuple[Call, ...]:
        """The calls around this one, outermost first, and itself."""
        return (*(self.parent.lineage if self.parent else ()), self)


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """A tensor of the graph: an op's result, a leaf or a constant. Unknown arrays are None."""

    source: Any  # the engine's Node or Tensor
    name: str
    shape: Shape
    needs_grad: bool
    is_named: bool = False  # whether the name is the user's own or a parameter's path
    array: Array | None = None
    grad: Array | None = None
    step: Step | None = None  # the op that made it
    uses: list[Use] = field(default_factory=list)  # in the order of the backward pass

    @property
    def grad_norm(self) -> float | None:
        return None if self.grad is None else norm(self.grad)

    @property
    def verdict(self) -> str | None:
        """The gradient's trouble, or CANCELLED where a healthy δ sums to nothing, as just before a batch norm."""
        size = self.grad_norm
        problem = trouble(size)
        if problem not in ("dead", "vanishing") or self.source._hooks:
            return problem
        value = self
        if len(self.uses) == 1 and isinstance(self.uses[0].step.node.op, Reshape):
            value = self.uses[0].step.result
        deltas = [use.step.result.grad_norm or 0 if use.is_bias else 0 for use in value.uses]
        return CANCELLED if min(deltas, default=0) > 1000 * (size or 0) and not trouble(min(deltas)) else problem


@dataclass(eq=False, repr=False, slots=True)
class Use:
    """A value as one input of one op, and the gradient that came back that way."""

    value: Value
    step: Step
    position: int
    array: Array | None = None  # what the op read, which differs between uses if a leaf was assigned to
    grad: Array | None = None
    received: int = 0  # how many contributions the value has once this one is in
    expected: int = 0

    @property
    def is_bias(self) -> bool:
        """Whether the value is just added, so that its gradient is a plain sum of δ."""
        op = self.step.node.op
        return isinstance(op, Add) or (self.position == 2 and isinstance(op, Conv2d | ConvTranspose2d | Linear))


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """One op of the backward pass: `dy` comes in, and one gradient for each input goes out."""

    number: int  # from 1, in the engine's order
    node: Node
    result: Value
    call: Call | None
    uses: list[Use] = field(default_factory=list)
    extras: tuple[Array, ...] = ()  # what the op kept beside its result, such as a pool's winners

    @property
    def op(self) -> str:
        op = self.node.op
        return "SumPool2d" if isinstance(op, AvgPool2d) and op.scale == 1 != prod(op.window.size) else op.name

    @property
    def module(self) -> str:
        """The name of the innermost module that ran the op, or "" outside all of them."""
        return self.call.name if self.call else ""

    @property
    def rule(self) -> str:
        """The op's backward rule, as its docstring gives it."""
        op = self.node.op
        if isinstance(op, AvgPool2d) and op.scale == 1:
            return "y = the sum of a window, so every cell of the window gets dy."
        text = summary_of(op.backward if isinstance(op, Custom) else type(op))
        return text or "The op's own backward function turns dy into a gradient for each input."

    @property
    def inputs(self) -> list[Array | None]:
        return [_read_only(use.array) for use in self.uses]

    @property
    def output(self) -> Array | None:
        return _read_only(self.result.array)

    @property
    def dy(self) -> Array | None:
        """The complete gradient of the output."""
        return _read_only(self.result.grad)

    @property
    def grads(self) -> list[Array | None]:
        """What each input is sent; None for one that needs no gradient."""
        return [_read_only(use.grad) for use in self.uses]

    def __repr__(self) -> str:
        sent = ", ".join(f"{use.value.name} {use.value.shape}" for use in self.uses if use.value.needs_grad)
        return f"{self.number}. {self.op}{self.module and f' in {self.module}'}: δ {self.result.shape} → {sent}"


@dataclass(eq=False, repr=False)
class Record:
    """The whole pass. `gap` says why, if it has no gradients."""

    root: Value
    steps: list[Step]
    leaves: list[Value]  # constants too, in the order of the forward pass
    gap: str | None = None

    def __del__(self) -> None:
        """Cut the links that point back, so that the activations go now and not at the next garbage collection."""
        for step in self.steps:
            step.result.step = None
            for use in step.uses:
                del use.step
                use.value.uses.clear()


def summary_of(owner: Any) -> str:
    """The first paragraph of the docstring of a class or function, on one line."""
    text = owner.__doc__ or ""
    if is_dataclass(owner) and text.startswith(f"{owner.__name__}("):  # A dataclass without a docstring makes one up.
        return ""
    return " ".join(inspect.cleandoc(text).split("\n\n")[0].split())


def _read_only(array: Array | None) -> Array | None:
    """These arrays are shared with live tensors, which a write must not reach."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view
