"""Running a user's model for a moment, and handing it back as it was."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import unwrap
from typing import Any

from ..autograd import Tensor
from ..autograd.random import rewinder
from ..kernels.types import Array
from .mode import private_modes
from .module import Module

_one_at_a_time = threading.RLock()  # held by a block that changes what threads share, until it has changed it back


@contextmanager
def borrowed(*models: Any, training: bool | None = False, undo: bool = False) -> Iterator[None]:
    """Run the models in eval mode within the block. Other threads still see the modes that they had.

    `training=True` asks for training mode, where a model that is already training keeps its layers' own modes.
    `training=None` keeps every mode. A compiled module counts as that module, and all else is ignored.

    With `undo`, the modules' attributes, their buffers and the random generators are put back afterwards.
    """
    roots = [model for model in map(unwrap, models) if isinstance(model, Module)]
    modules = [module for root in roots for module in root.modules()]
    # A class with its own `train` method may switch more than the flag, and threads would share that.
    has_own_switch = any(type(module).train is not Module.train for module in modules)
    with ExitStack() as stack:
        if undo or (has_own_switch and training is False):
            stack.enter_context(_one_at_a_time)
        if undo:
            _put_back_later(stack, modules)
        stack.enter_context(private_modes(modules))
        for root in roots:
            if training is None or (training and root.training):
                continue
            if has_own_switch:
                stack.callback(root.train, root.training)
            root.train(training)
        yield


def _put_back_later(stack: ExitStack, modules: list[Module]) -> None:
    stack.callback(rewinder())
    for module in modules:
        stack.callback(_restore_attributes, module, dict(vars(module)))
        for buffer in module.buffers(recurse=False):
            stack.callback(_restore_values, buffer, buffer._array)


def _restore_attributes(module: Module, before: dict[str, Any]) -> None:
    """Only what has changed is written, since another thread may be running the module."""
    now = vars(module)
    for name in now.keys() - before.keys() - {"training"}:
        delattr(module, name)
    for name, value in before.items():
        if name != "training" and (name not in now or now[name] is not value):
            now[name] = value


def _restore_values(buffer: Tensor, before: Array) -> None:
    if buffer._array is not before:
        buffer.assign(Tensor(before))
