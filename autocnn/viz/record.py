"""The recorded calls of one backward pass, with the links between them that a viewer follows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

from ..autograd import Node, Tensor
from ..kernels.types import Array
from ..nn import Parameter
from ..ops.conv import Conv2d, ConvTranspose2d
from ..ops.elementwise import Add
from ..ops.matmul import Linear
from ..ops.pool import AvgPool2d
from ..ops.shape import Reshape
from ..tracing import Call
from .health import CANCELLED, norm, trouble
from .rules import rule_of


@dataclass(eq=False)
class ModuleCall:
    name: str
    kind: type
    parent: ModuleCall | None

    @cached_property
    def lineage(self) -> tuple[ModuleCall, ...]:
        """The calls around this one, outermost first, and then this one."""
        return (*(self.parent.lineage if self.parent else ()), self)


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """A tensor of the graph: an op's result, a leaf or a constant. Unknown arrays are None."""

    source: Any  # the engine's Node or Tensor
    array: Array | None
    grad: Array | None
    needs_grad: bool = True
    name: str = ""
    is_named: bool = False  # whether the name is the user's own or a parameter's path
    step: Step | None = None  # the op that made it
    uses: list[Use] = field(default_factory=list)  # in the order of the backward pass

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def grad_norm(self) -> float | None:
        return None if self.grad is None else norm(self.grad)

    @property
    def verdict(self) -> str | None:
        """The gradient's trouble, or CANCELLED where a healthy δ sums to nothing, as it does before a batch norm."""
        size = self.grad_norm
        problem = trouble(size)
        if problem not in ("dead", "vanishing") or self.source._hooks:
            return problem
        value = self
        if len(self.uses) == 1 and isinstance(self.uses[0].step.node.op, Reshape):
            value = self.uses[0].step.result
        delta = min((use.step.result.grad_norm or 0 if use.is_bias else 0 for use in value.uses), default=0)
        return CANCELLED if delta > 1000 * (size or 0) and not trouble(delta) else problem


@dataclass(eq=False, repr=False, slots=True)
class Use:
    """A value as one input of one op."""

    value: Value
    step: Step
    position: int

    @property
    def array(self) -> Any:
        """What the op read. It differs between the uses of a leaf that was assigned to."""
        return self.step.call.arrays[self.position]

    @property
    def grad(self) -> Any:
        """The gradient that came back this way, or None."""
        return self.step.call.grads[self.position] if self.step.call.grads else None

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
    call: Call
    result: Value
    within: ModuleCall | None = None
    uses: list[Use] = field(default_factory=list)

    @property
    def op(self) -> str:
        op = self.node.op
        sums = isinstance(op, AvgPool2d) and op.scale == 1 and prod(op.window.size) > 1
        return "SumPool2d" if sums else op.name

    @property
    def module(self) -> str:
        """The name of the innermost module that ran the op, or "" outside all of them."""
        return self.within.name if self.within else ""

    @property
    def rule(self) -> str:
        return rule_of(self.node.op)

    @property
    def inputs(self) -> list[Any]:
        return [None if use.value.array is None else _read_only(a) for use, a in zip(self.uses, self.call.arrays)]

    @property
    def output(self) -> Any:
        return _read_only(self.result.array)

    @property
    def dy(self) -> Any:
        """The complete gradient of the output."""
        return _read_only(self.call.dy)

    @property
    def grads(self) -> list[Any]:
        """What each input is sent. It is None for an input that needs no gradient."""
        return list(map(_read_only, self.call.grads or [None] * len(self.uses)))

    def __repr__(self) -> str:
        sent = ", ".join(f"{use.value.name} {use.value.shape}" for use in self.uses if use.value.needs_grad)
        return f"{self.number}. {self.op}{self.module and f' in {self.module}'}: dy {self.result.shape} -> {sent}"


class Record:
    """The whole pass. If it has no gradients, `gap` says why. The values of the sources in `lost` are unknown."""

    def __init__(
        self, t: Tensor, calls: list[tuple[Node, Call]], grads: dict[Any, Array], lost: set[Any], gap: str | None
    ) -> None:
        self.gap = gap
        self.steps: list[Step] = []
        values: dict[Any, Value] = {} if calls else {t: Value(t, t._array, grads.get(t))}
        for number, (node, call) in reversed(list(enumerate(calls, 1))):
            result = values[node] = Value(node, None if node in lost else call.output, call.dy)
            step = result.step = Step(number, node, call, result)
            self.steps.append(step)
            for position, (source, array) in enumerate(zip(node.sources, call.arrays)):
                if source is None:  # An old graph has let go of this constant.
                    continue
                if source not in values:
                    values[source] = Value(source, None if source in lost else array, grads.get(source), False)
                values[source].needs_grad |= node.needs[position]
                step.uses.append(Use(values[source], step, position))
        self.steps.reverse()
        for use in (use for step in self.steps for use in step.uses):
            use.value.uses.append(use)
        self.leaves = [value for value in values.values() if not value.step]  # with the constants, in forward order
        self.root = values[t._node or t]
        # The network's input is the first matrix or map that is no parameter.
        data = (leaf for leaf in self.leaves if len(leaf.shape) > 1 and not isinstance(leaf.source, Parameter))
        self.input = next(data, None)

    def __del__(self) -> None:
        """Cut the links that point back, so that the activations go now and not at the next garbage collection."""
        for step in self.steps:
            step.result.step = None
            for use in step.uses:
                del use.step
                use.value.uses.clear()


def _read_only(array: Array | None) -> Array | None:
    """These arrays are shared with live tensors, so nobody may write to them."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view
