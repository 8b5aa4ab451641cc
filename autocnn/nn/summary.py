"""A model as a table of layers."""

import threading
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..autograd import Tensor, no_grad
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


def _output_shapes(model: Module, example: Any) -> dict[Module, Any]:
    shapes, thread = {}, threading.get_ident()

    def note_shape(module: Module, inputs: Any, output: Any) -> None:
        if threading.get_ident() == thread:  # Another thread may be running the model too.
            first = output[0] if isinstance(output, tuple) and output else output
            shapes[module] = getattr(first, "shape", "")

    is_shape = isinstance(example, tuple) and all(hasattr(size, "__index__") and not np.ndim(size) for size in example)
    if is_shape:
        example = Tensor(np.zeros(example, np.float32))
    with borrowed(model, undo=True), no_grad(), ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(note_shape))
        model(*(example if isinstance(example, tuple) else (example,)))
    return shapes
