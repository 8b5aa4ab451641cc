"""An op's rule in words, and what that rule calls the op's inputs."""

import inspect
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

from ..autograd import Node, Op
from ..ops.conv import Conv2d
from ..ops.custom import Custom
from ..ops.loss import CrossEntropy
from ..ops.matmul import Linear
from ..ops.norm import BatchNorm, Normalize
from ..ops.pool import AvgPool2d
from ..spellings.function import FunctionCall

_DENSE, _NORM = ["x", "w", "b"], ["x", "weight", "bias", "mean", "var"]
_SYMBOLS: dict[type, list[str]] = {
    Conv2d: _DENSE,
    Linear: _DENSE,
    BatchNorm: _NORM,
    Normalize: _NORM,
    CrossEntropy: ["x", "targets"],
}


def rule_of(op: Op) -> str:
    """The op's backward rule, as its docstring gives it."""
    if isinstance(op, AvgPool2d) and op.scale == 1:
        return "y = the sum of a window, so every cell of the window gets dy."
    owner: Any = type(op)
    if isinstance(op, Custom):
        owner = op.backward
    elif isinstance(op, FunctionCall):
        owner = op.function.backward if op.function.backward.__doc__ else op.function
    text = summary_of(owner)
    return text or "The op's own backward function turns dy into a gradient for each input."


def summary_of(owner: Any) -> str:
    """The first paragraph of the docstring of a class or function, on one line."""
    text = owner.__doc__ or ""
    if isinstance(owner, type) and is_dataclass(owner) and text.startswith(f"{owner.__name__}("):
        return ""  # A dataclass without a docstring is given its signature as one.
    return " ".join(inspect.cleandoc(text).split("\n\n")[0].split())


def symbols(node: Node) -> list[str]:
    """What an op's rule calls its inputs: the names of the arguments of its forward."""
    op, count = node.op, len(node.sources)
    if isinstance(op, Custom):
        names = _arguments_at(op.places, _arguments(op.function))
    elif isinstance(op, FunctionCall):
        takes_context = op.function.setup_context is None
        names = _arguments_at(op.places, _arguments(op.function.forward)[1 if takes_context else 0 :])
    else:
        names = _SYMBOLS.get(type(op)) or _arguments(op.forward)[2:]  # The first two are self and the kernels.
    unnamed = ["x" if count == 1 else f"x{position}" for position in range(len(names), count)]
    return names[:count] + unnamed


def _arguments(function: Any) -> list[str]:
    return inspect.getfullargspec(function).args if inspect.isfunction(function) or inspect.ismethod(function) else []


def _arguments_at(places: Sequence[int | str], arguments: list[str]) -> list[str]:
    """A place is a position or a keyword."""
    known = dict(enumerate(arguments))
    return [known.get(place, f"x{place}") if isinstance(place, int) else place for place in places]
