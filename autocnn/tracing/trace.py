"""A computation as a straight list of ops on numbered values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels.types import Array, Shape


class Instruction(NamedTuple):
    op: Any  # an Op
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass
class Trace:
    kinds: list[tuple[Shape, np.dtype]] = field(default_factory=list)  # the shape and dtype of each value
    instructions: list[Instruction] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)  # values that come from outside, anew for each run
    constants: dict[int, Array] = field(default_factory=dict)  # values that come from outside and never change
    outputs: list[int] = field(default_factory=list)

    def value(self, shape: Shape, dtype: np.dtype) -> int:
        """The number of a new value."""
        self.kinds.append((shape, dtype))
        return len(self.kinds) - 1

    def needed_for(self, values: Iterable[int]) -> list[Instruction]:
        """The instructions on which these values depend, in order."""
        needed, found = set(values), []
        for instruction in reversed(self.instructions):
            if not needed.isdisjoint(instruction.outputs):
                needed.update(instruction.inputs)
                found.append(instruction)
        return found[::-1]

    def replace(self, replacements: dict[int, int]) -> None:
        """Let everything that reads a key read its value instead."""

        def new(value: int) -> int:
            while value in replacements:
                value = replacements[value]
            return value

        self.instructions = [Instruction(op, tuple(map(new, ins)), outs) for op, ins, outs in self.instructions]
        self.outputs = list(map(new, self.outputs))
