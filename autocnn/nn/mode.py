"""A module's `training` flag, of which a thread can have a private copy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Thread(threading.local):
    modes: dict[Any, bool] | None = None  # by module; None while this thread uses the shared flags


_thread = _Thread()


class TrainingFlag:
    """Acts as a plain attribute that starts as True, except within `private_modes`."""

    def __get__(self, module: Any, owner: type | None = None) -> bool:
        modes = _thread.modes
        if modes and module in modes:
            return modes[module]
        return module is None or module.__dict__.get("training", True)

    def __set__(self, module: Any, training: bool) -> None:
        modes = _thread.modes
        if modes is not None and module in modes:
            modes[module] = training
        else:
            module.__dict__["training"] = training


def has_private_modes() -> bool:
    return _thread.modes is not None


@contextmanager
def private_modes(modules: list[Any]) -> Iterator[None]:
    """Within the block, the modes that this thread gives to these modules are hidden from all other threads."""
    outer = _thread.modes
    _thread.modes = {**(outer or {}), **{module: module.training for module in modules}}
    try:
        yield
    finally:
        _thread.modes = outer
