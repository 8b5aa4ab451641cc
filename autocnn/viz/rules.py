"""An op's rule in words, and what that rule calls the op's inputs."""

import inspect
from dataclasses import is_dataclass
from typing import Any

from ..autograd import Node, Op
from ..ops.conv import Conv2d
from ..ops.custom import Custom
from ..ops.matmul import Linear
from ..ops.norm import BatchNorm, Normalize
from ..ops.pool import AvgPool2d

_DENSE, _NORM = ["x", "w", "b"], ["x", "weight", "bias", "mean", "var"]
_SYMBOLS: dict[type, list[str]] = {Conv2d: _DENSE, Linear: _DENSE, BatchNorm: _NORM, Normalize: _NORM}


def rule_of(op: Op) -> str:
    """The op's backward rule, as its docstring gives it."""
    if isinstance(op, AvgPool2d) and op.scale == 1:
        return "y = the sum of a window, so every cell of the window gets dy."
    text = summary_of(op.backward if isinstance(op, Custom) else type(op))
    return text or "The op's own backward function turns dy into a gradient for each input."


def summary_of(owner: Any) -> str:
    """The first paragraph of the docstring of a class or function, on one line."""
    text = owner.__doc__ or ""
    if isinstance(owner, type) and is_dataclass(owner) and text.startswith(f"{owner.__name__}("):
        return ""  # A dataclass without a docstring is given its signature as one.
    return " ".join(inspect.cleandoc(text).split("\n\n")[0].split())


def symbols(node: Node) -> list[str]:
    """What an op's rule calls its inputs: the names of the arguments of its forward."""
    count, names = len(node.sources), _SYMBOLS.get(type(node.op))
    if isinstance(node.op, Custom):
        function = node.op.function
        own = dict(enumerate(inspect.getfullargspec(function).args if inspect.isfunction(function) else ()))
        names = [own.get(place, f"x{place}") if isinstance(place, int) else place for place in node.op.places]
    elif names is None:
        arguments = inspect.signature(node.op.forward).parameters.values()
        names = [argument.name for argument in arguments if argument.kind is argument.POSITIONAL_OR_KEYWORD][1:]
    return [*names[:count], *("x" if count == 1 else f"x{position}" for position in range(len(names), count))]
