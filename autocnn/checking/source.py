"""In which line, layer and input something happened."""

import inspect
import linecache
import traceback
from functools import partial
from typing import Any

from ..autograd import Op
from ..ops.custom import Custom
from ..spellings.function import FunctionCall
from ..tracing.source import is_users


def raising_line(error: Exception) -> str | None:
    """The innermost line of the user's code that an exception passed through."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return next((f"{frame.f_code.co_filename}:{number}" for frame, number in frames if is_users(frame)), None)


def definition(function: Any) -> str | None:
    """The line on which a function is defined, as FILE:LINE. One that is written in C has none."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return definition(function.func)
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    if code is None:
        return None
    number = code.co_firstlineno
    while linecache.getline(code.co_filename, number).lstrip().startswith("@"):
        number += 1
    return f"{code.co_filename}:{number}"


def backward_definition(op: Op) -> str | None:
    """Where the backward of a user's op is defined."""
    if isinstance(op, Custom):
        return definition(op.backward)
    if isinstance(op, FunctionCall):
        return definition(op.function.backward)
    return None if op.is_built_in else definition(getattr(op, "vjp", op.vjps))


def input_name(op: Op, position: int) -> str | None:
    """What the op's forward calls one of its inputs."""
    if isinstance(op, Custom):
        forward, place = op.function, op.places[position]
    elif isinstance(op, FunctionCall):
        takes_ctx = op.function.setup_context is None
        forward, place = op.function.forward, op.places[position] + takes_ctx
    else:
        forward, place = op.forward, position + 1  # after `kernels`
    if isinstance(place, str):
        return place
    try:
        parameters = inspect.signature(forward).parameters.values()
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
