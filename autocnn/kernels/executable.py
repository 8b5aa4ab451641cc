"""Choose, once for each kind of arguments, between a native program and plain NumPy.

The choice depends on the kernels, shapes, dtypes and host alone. Float64 and small arrays never wait for compilation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import threads
from .backend import Runnable, backend_of
from .kernel import LEAST_ENTRIES, Kernel, like
from .symbolic import Computation, sketch
from .types import FLOAT32, Array

_FEW_NUMBERS = 16
_MOST_CHOICES, _MOST_BYTES = 256, 64 << 20  # kept by one Executable


class Executable:
    """`compute(kernels, *settings, *arrays)` as one program where that pays, and else `plain(*settings, *arrays)`.

    With `reuse`, outputs that nothing refers to any more are filled again. The last `fixed` arrays are mostly the
    same from call to call, so what follows from them alone is kept.
    """

    def __init__(
        self,
        compute: Callable[..., Any],
        plain: Callable[..., Any],
        settings: int = 0,
        least_entries: int = LEAST_ENTRIES,
        reuse: bool = False,
        fixed: int = 0,
    ) -> None:
        self._compute, self._plain, self._settings = compute, plain, settings
        self._least_entries, self._reuse, self._fixed = least_entries, reuse, fixed
        self._chosen: dict[Any, Runnable] = {}  # by the layout of every array
        self._latest: dict[Any, Callable[..., Any]] = {}  # by a few shapes, which are much quicker to look up

    def run(self, *arguments: Any) -> Any:
        settings, arrays = arguments[: self._settings], arguments[self._settings :]
        first, count = arrays[0], len(arrays)
        outline = settings, threads.count, type(first), count, first.shape, arrays[count // 2].shape, arrays[-1].shape
        try_run = self._latest.get(outline)
        if try_run and (result := try_run(*arrays)) is not None:
            return result
        key = outline, *[(x.shape, x.strides, x.dtype) for x in arrays]
        runnable = self._chosen.get(key)
        if runnable is None:
            self._make_room()
            runnable = self._chosen[key] = self._choose(settings, arrays)
        if runnable.try_run:
            self._latest[outline] = runnable.try_run
        return runnable.run(*arrays)

    def _make_room(self) -> None:
        kept = list(self._chosen.values())
        if len(kept) >= _MOST_CHOICES or sum(runnable.size for runnable in kept) > _MOST_BYTES:
            self._chosen.clear()
            self._latest.clear()

    def _choose(self, settings: tuple[Any, ...], arrays: tuple[Array, ...]) -> Runnable:
        plain = partial(self._plain, *settings)
        computation = sketch(lambda kernels, *inputs: self._compute(kernels, *settings, *inputs), map(like, arrays))
        backend = backend_of(arrays[0])
        if max(x.size for x in computation.symbols()) < self._least_entries:
            # The outline has all the shapes of up to three arrays, so whatever has this outline is small too.
            return Runnable(plain, plain if len(arrays) <= 3 else None)
        if is_float32(computation) and backend.takes(computation) and (builder := backend.builder()):
            return builder.build(computation, arrays, plain, self._reuse, self._fixed)
        return Runnable(plain)


def is_float32(computation: Computation) -> bool:
    """Float64 may still serve within it, and for a few numbers such as an optimiser's settings."""
    ends = *computation.inputs, *computation.outputs
    if any(x.dtype == np.float64 and x.size > _FEW_NUMBERS for x in ends):
        return False
    return any(x.dtype == FLOAT32 for x in computation.symbols())


def dispatcher(kernel: Kernel) -> Callable[..., Any]:
    """The kernel as ops call it."""
    definition, is_view = kernel.definition, kernel.is_view
    if not (kernel.result or kernel.is_fused):
        return definition

    def compute(kernels: Any, *arguments: Any) -> Any:
        return kernels.bind(kernel)(*arguments)

    run = Executable(compute, definition, kernel.settings, kernel.least_entries).run
    if is_view is None:
        return run
    return lambda *arguments: definition(*arguments) if is_view(*arguments) else run(*arguments)
