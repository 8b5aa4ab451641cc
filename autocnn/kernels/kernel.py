"""The table of kernels. Each is declared once, beside its NumPy definition in reference/."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from .types import Array, Spec

LEAST_ENTRIES = 512  # in the largest argument or result; for less, NumPy is as quick as native code

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False, slots=True)
class Kernel:
    """A function of some hashable settings, which come first, and of arrays."""

    definition: Callable[..., Any]
    settings: int  # how many there are
    # From the same arguments, the Spec of the result, or a tuple of Specs. It reads only shapes and dtypes.
    result: Callable[..., Any] | None = None
    is_fused: bool = False  # then the result, and the code that computes it, follow from the definition
    is_view: Callable[..., bool] | None = None  # whether NumPy can give the result without computing anything
    least_entries: int = LEAST_ENTRIES


KERNELS: dict[str, Kernel] = {}  # by the name of the definition


def _declaration(*facts: Any) -> Callable[[Function], Function]:
    def declare(definition: Function) -> Function:
        if definition.__name__ in KERNELS:
            raise ValueError(f"there is already a kernel named {definition.__name__}")
        KERNELS[definition.__name__] = Kernel(definition, *facts)
        return definition

    return declare


def kernel(
    settings: int = 0, result: Callable[..., Any] | None = None, least_entries: int = LEAST_ENTRIES
) -> Callable[[Function], Function]:
    """Declare a kernel that a back end may tune by hand. Without a `result`, it always runs as defined."""
    return _declaration(settings, result, False, None, least_entries)


def fused(
    settings: int = 0, is_view: Callable[..., bool] | None = None, least_entries: int = LEAST_ENTRIES
) -> Callable[[Function], Function]:
    """Declare a kernel whose loops a back end generates from its definition."""
    return _declaration(settings, None, True, is_view, least_entries)


def like(array: Array) -> Spec:
    return Spec(array.shape, array.dtype)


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
