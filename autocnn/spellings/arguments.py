"""Reading PyTorch's names for arguments."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction, signature
from typing import Any

from ..autograd import Tensor, as_tensor


def renamed(function: Callable[..., Any], **names: str) -> Callable[..., Any]:
    """`function`, which now also takes each keyword of `names` in place of the one that it maps to."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        if "out" in kwargs:
            raise TypeError(f"{function.__name__} has no out=; use its result, or write out.copy_(result)")
        for theirs in names.keys() & kwargs.keys():
            if names[theirs] in kwargs:
                raise TypeError(f"{theirs}= and {names[theirs]}= mean the same; give one of them")
            kwargs[names[theirs]] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return wrapper


def accept_input_and_other(namespace: dict[str, Any]) -> None:
    """Let a module's functions of `(x, ...)` or `(a, b, ...)` also take PyTorch's keywords `input=` and `other=`."""
    for name, function in namespace.items():
        if not isfunction(function) or "input" in signature(function, follow_wrapped=False).parameters:
            continue
        parameters = list(signature(function).parameters)
        if parameters[:1] in (["x"], ["a"]):
            keywords = {"input": parameters[0]} | ({"other": "b"} if "b" in parameters else {})
            wrapper = namespace[name] = renamed(function, **keywords)
            wrapper.__module__, wrapper.__qualname__ = namespace["__name__"], name  # where pickle looks for it


def sized(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function(*sizes)`, which now also takes them as `size=` or `shape=`."""

    @wraps(function)
    def wrapper(*args: Any, size: Any = None, shape: Any = None, **kwargs: Any) -> Tensor:
        return function(*args, *(given for given in (size, shape) if given is not None), **kwargs)

    return wrapper


def with_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function`, which now also takes the `dtype=` to compute in."""

    @wraps(function)
    def wrapper(input: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        return as_tensor(function(as_tensor(input, dtype), *args, **kwargs), dtype)

    return wrapper
