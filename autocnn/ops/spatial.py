"""What the functions on signals, maps and volumes share."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor

LAYOUTS = {1: "(N, C, L)", 2: "(N, C, H, W)", 3: "(N, C, D, H, W)"}  # by the number of spatial axes


def for_each_rank(stem: str, make: Callable[[str, int], Any]) -> list[Callable[..., Any]]:
    """The functions `stem1d`, `stem2d` and `stem3d`, from `make(name, number of spatial axes)`."""
    functions = []
    for axes in LAYOUTS:
        name = f"{stem}{axes}d"
        function = make(name, axes)
        function.__name__ = function.__qualname__ = name
        functions.append(function)
    return functions


def batched(name: str, axes: int, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`x` with a batch axis, and a function that takes that axis from a result if `x` had none."""
    if x.ndim == axes + 2:
        return x, unshared
    if x.ndim == axes + 1:
        return x[None], lambda y: unshared(y[0])
    raise ValueError(f"{name} needs maps of shape {LAYOUTS[axes]}, with or without N, and not {x.shape}")


def unshared(result: Tensor) -> Tensor:
    """Declare that a result is new, although its last step was a reshape. It may then be changed in place."""
    result._view = None
    return result


def hashable(argument: Any) -> Any:
    return tuple(argument) if type(argument) is list else argument
