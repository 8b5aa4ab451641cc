"""A model as a table of layers."""

from typing import Any

import numpy as np

from ..autograd import Observer, Tensor, no_grad, observe
from .borrowing import borrowed
from .module import Module


class _Table(str):
    __repr__ = str.__str__  # so that a prompt or a notebook shows it as a table


def summary(model: Module, example: Any = None) -> str:
    """Each layer with its parameter count and, given a batch, its shape or a tuple of inputs, its output's shape."""
    shapes = {} if example is None else _output_shapes(model, example)
    rows = [("Layer", "Type", "Output", "Parameters")]
    for name, module in model.named_modules():
        own = sum(p.size for p in module.parameters(recurse=False))
        if own or not list(module.children()):
            rows.append((name, type(module).__name__, str(shapes.get(module, "")), f"{own:,}"))
    rows.append(("Total", "", "", f"{sum(p.size for p in model.parameters()):,}"))
    rows.append(("Trainable", "", "", f"{sum(p.size for p in model.parameters() if p.requires_grad):,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    return _Table("\n".join("  ".join(map("{:{}{}}".format, row, "<<<>", widths)) for row in rows))


class _Shapes(Observer):
    """Notes each module's output shape. Hooks would do so too, but other threads that run the model would see them."""

    def __init__(self) -> None:
        self.by_module: dict[Module, Any] = {}
        self._is_own_call = False

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_own_call:  # the call below comes here first
            self._is_own_call = False
            return None
        self._is_own_call = True
        output = Module.__call__(module, *args, **kwargs)
        first = output[0] if isinstance(output, tuple) and output else output
        self.by_module[module] = getattr(first, "shape", "")
        return output


def _output_shapes(model: Module, example: Any) -> dict[Module, Any]:
    is_shape = isinstance(example, tuple) and all(hasattr(size, "__index__") and not np.ndim(size) for size in example)
    if is_shape:
        example = Tensor(np.zeros(example, np.float32))
    with borrowed(model, undo=True), no_grad(), observe(_Shapes()) as shapes:
        model(*(example if isinstance(example, tuple) else (example,)))
    return shapes.by_module
