"""Back ends. Each has its own type of array, so an array tells which back end computes with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import native
from .symbolic import Computation
from .types import Array


class Runnable(NamedTuple):
    """Code made for arrays of certain shapes, strides and dtypes."""

    run: Callable[..., Any]
    try_run: Callable[..., Any] | None = None  # the same for any arrays as many; it gives None if they do not fit
    size: int = 0  # the bytes that it keeps

    def __call__(self, *arrays: Array) -> Any:
        return self.run(*arrays)


class Builder(Protocol):
    """A back end's tuned kernels, and what joins them into a program."""

    def takes(self, computation: Computation) -> bool:
        """Whether there is tuned code for every call."""

    def build(
        self, computation: Computation, arrays: Sequence[Array], plain: Callable[..., Any], reuse: bool, fixed: int
    ) -> Runnable:
        """One program for arrays like these. The other arguments are those of an `Executable`."""


@dataclass(frozen=True)
class Backend:
    library: ModuleType  # with NumPy's functions; its `ndarray` is the type of array
    new_generator: Callable[..., Any]  # of random numbers, from an optional seed
    builder: Callable[[], Builder | None]  # loads it on first use; None where native code cannot run

    def takes(self, computation: Computation) -> bool:
        """Whether the computation can be one native program."""
        builder = None if computation.needs_values else self.builder()
        return builder is not None and builder.takes(computation)


def _cpu_builder() -> Any:
    if native.obstacle():
        return None
    from . import cpu

    return cpu


_DEFAULT = Backend(np, lambda *seed: np.random.default_rng(*seed), _cpu_builder)  # np.random loads on first use
_BACKENDS: dict[type, Backend] = {np.ndarray: _DEFAULT}


def register(backend: Backend) -> None:
    _BACKENDS[backend.library.ndarray] = backend


def backend_of(array: Array | None = None) -> Backend:
    """The back end of an array. Without one, the back end on which new tensors are made."""
    return _BACKENDS.get(type(array), _DEFAULT)
