"""The table of kernels. Each is declared once, beside its NumPy definition in reference/."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .strides import common_shape
from .types import Array, Spec

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False, slots=True)
class Kernel:
    """A function of some hashable settings, which come first, and of arrays."""

    definition: Callable[..., Any]
    settings: int  # how many there are
    # From the same arguments, the Spec of the result, or a tuple of Specs. It reads only shapes and dtypes.
    # A kernel without one cannot be planned ahead, so it always runs as defined.
    result: Callable[..., Any] | None
    is_view: Callable[..., bool] | None = None  # whether NumPy can give the result without computing anything


KERNELS: dict[str, Kernel] = {}  # by the name of the definition


def kernel(
    settings: int = 0, result: Callable[..., Any] | None = None, is_view: Callable[..., bool] | None = None
) -> Callable[[Function], Function]:
    """Declare a kernel. With a `result`, a back end may register tuned code for it."""

    def declare(definition: Function) -> Function:
        if definition.__name__ in KERNELS:
            raise ValueError(f"there is already a kernel named {definition.__name__}")
        KERNELS[definition.__name__] = Kernel(definition, settings, result, is_view)
        return definition

    return declare


def fused(settings: int = 0) -> Callable[[Function], Function]:
    """Declare a kernel whose loops a back end can generate from its definition."""
    return kernel(settings)


def view(settings: int, result: Callable[..., Any]) -> Callable[[Function], Function]:
    """Declare a kernel that only looks at its argument in another way."""
    return kernel(settings, result, lambda *_: True)


def like(array: Array) -> Spec:
    return Spec(array.shape, array.dtype)


def broadcast(*arrays: Array) -> Spec:
    return Spec(common_shape(*(x.shape for x in arrays)), np.result_type(*(x.dtype for x in arrays)))


class Namespace:
    """Every kernel as an attribute, in the form that `bind` gives it."""

    def __init__(self, bind: Callable[[Kernel], Callable[..., Any]]) -> None:
        self.bind = bind

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self.bind(named(name))
        setattr(self, name, function)  # Python finds it at once from now on
        return function


def named(name: str) -> Kernel:
    if name not in KERNELS:
        raise AttributeError(f"there is no kernel named {name!r}")
    return KERNELS[name]
