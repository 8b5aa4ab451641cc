"""A recorded step: a straight list of ops on numbered values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Op, Tensor
from ..kernels.types import Array, Shape
from ..ops.creation import Source


class CompileError(RuntimeError):
    """The step does something that a replay would get wrong."""


class Instruction(NamedTuple):
    op: Any  # an Op
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Slot(NamedTuple):
    """Stands for a value in a step's result."""

    value: int


def is_users(op: Op) -> bool:
    module = type(op).__module__
    return not module.startswith(("autocnn.ops.", "autocnn.compiler.")) or module == "autocnn.ops.custom"


def has_effects(op: Op) -> bool:
    """Whether the op must run at every replay, and in its turn among others like it."""
    return isinstance(op, Source) or is_users(op) or getattr(op, "has_effects", False)


@dataclass
class Graph:
    kinds: list[tuple[Shape, np.dtype]] = field(default_factory=list)  # of each value
    instructions: list[Instruction] = field(default_factory=list)
    # where the values that no instruction makes come from
    arguments: list[int] = field(default_factory=list)
    tensors: dict[int, Tensor] = field(default_factory=dict)
    grads: dict[int, Tensor] = field(default_factory=dict)  # the .grad that this tensor has when the step begins
    imports: dict[int, Any] = field(default_factory=dict)  # plain data, read again at each replay
    constants: dict[int, Array] = field(default_factory=dict)
    # what the step leaves behind
    new_values: dict[Tensor, int] = field(default_factory=dict)
    new_grads: dict[Tensor, int | None] = field(default_factory=dict)
    result: Any = None

    def value(self, shape: Shape, dtype: np.dtype) -> int:
        self.kinds.append((shape, dtype))
        return len(self.kinds) - 1

    def visible(self) -> list[int]:
        """The values that outlive the step."""
        returned = [leaf.value for leaf in leaves(self.result) if type(leaf) is Slot]
        return [*self.new_values.values(), *(v for v in self.new_grads.values() if v is not None), *returned]

    def replace(self, replacements: dict[int, int]) -> None:
        """Let everything that reads a key read its value instead."""

        def new(value: Any) -> Any:
            while value in replacements:
                value = replacements[value]
            return value

        self.instructions = [Instruction(op, tuple(map(new, ins)), outs) for op, ins, outs in self.instructions]
        self.new_values = {t: new(value) for t, value in self.new_values.items()}
        self.new_grads = {t: new(value) for t, value in self.new_grads.items()}
        self.result = rebuild(self.result, lambda leaf: Slot(new(leaf.value)) if type(leaf) is Slot else leaf)


def _is_container(tree: Any) -> bool:
    return isinstance(tree, tuple | list | dict) and type(tree) is not Slot


def leaves(tree: Any) -> Iterable[Any]:
    """What nested tuples, lists and dicts hold."""
    if not _is_container(tree):
        return [tree]
    return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]


def rebuild(tree: Any, change: Any) -> Any:
    """The same nesting, with `change` applied to each leaf."""
    if not _is_container(tree):
        return change(tree)
    if isinstance(tree, dict):
        rebuilt = tree.copy()  # of the same kind
        for name, branch in tree.items():
            rebuilt[name] = rebuild(branch, change)
        return rebuilt
    return getattr(tree, "_make", type(tree))([rebuild(branch, change) for branch in tree])
