"""Where in the user's code, and in which layer, something happened."""

import contextlib
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from ..autograd import Node, Op
from ..autograd.backward import input_gradients
from ..ops.custom import Custom, CustomGrad

_OURS = str(Path(__file__).parents[1] / "_")[:-1], contextlib.__file__


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def user_line() -> str:
    """The innermost running line outside autocnn, as FILE:LINE."""
    outside = (frame for frame in frames() if not frame.f_code.co_filename.startswith(_OURS))
    return next((f"{frame.f_code.co_filename}:{frame.f_lineno}" for frame in outside), "")


def raising_line(error: Exception) -> str | None:
    """The innermost line outside autocnn and NumPy that an exception passed through."""
    lines = [f"{frame.f_code.co_filename}:{number}" for frame, number in traceback.walk_tb(error.__traceback__)]
    return next((line for line in reversed(lines) if not line.startswith((*_OURS, *np.__path__))), None)


def node_in_backward() -> Node | None:
    """The node whose vjp is running, if any."""
    return next((frame.f_locals["node"] for frame in frames() if frame.f_code is input_gradients.__code__), None)


def quoted(location: str) -> str:
    """A location, short where it lies under the working folder, followed by its line of code."""
    file, _, number = location.rpartition(":")
    code = linecache.getline(file, int(number)).strip() if file else ""
    return location.removeprefix(str(Path.cwd() / "_")[:-1]) + (f": {code}" if code else "")


def is_users(op: Op) -> bool:
    return isinstance(op, Custom | CustomGrad) or not type(op).__module__.startswith("autocnn.")


def input_name(op: Op, position: int) -> str | None:
    """What the op's forward calls one of its inputs."""
    place = op.places[position] if isinstance(op, Custom) else position + 1  # after `kernels`
    if isinstance(place, str):
        return place
    try:
        parameters = inspect.signature(op.function if isinstance(op, Custom) else op.forward).parameters.values()
    except ValueError:  # a function written in C
        return None
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[place] if place < len(names) else None


def outermost(scope: Any) -> Any:
    return outermost(scope[1]) if scope[1] else scope[0]


def layer_name(scope: Any) -> str | None:
    """The innermost running module, by its path from the outermost."""
    if scope is None:
        return None
    inner = scope[0]
    path = next((path for path, module in outermost(scope).named_modules() if module is inner), "")
    return f"{path} ({type(inner).__name__})" if path else type(inner).__name__
