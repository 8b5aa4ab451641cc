"""A model as a table of layers."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from ..autograd import no_grad
from .borrowing import borrowed
from .module import Module


class _Table(str):
    __repr__ = str.__str__  # so that a prompt or a notebook shows it as a table


def summary(model: Module, example: Any = None) -> str:
    """Each layer with its parameter count and, given a batch or a batch's shape, the shape of its output."""
    shapes: dict[Module, Any] = {}
    if example is not None:
        with ExitStack() as undo, no_grad(), borrowed(model):
            for module in model.modules():
                undo.enter_context(
                    module.register_forward_hook(lambda m, _, y: shapes.update({m: getattr(y, "shape", "")}))
                )
            model(np.zeros(example, np.float32) if isinstance(example, tuple) else example)
    rows = [("Layer", "Type", "Output", "Parameters")]
    for name, module in model.named_modules():
        own = sum(p.size for p in module.parameters(recurse=False))
        if own or not list(module.children()):
            rows.append((name, type(module).__name__, str(shapes.get(module, "")), f"{own:,}"))
    rows.append(("Total", "", "", f"{sum(p.size for p in model.parameters()):,}"))
    rows.append(("Trainable", "", "", f"{sum(p.size for p in model.parameters() if p.requires_grad):,}"))
    widths = [max(map(len, column)) for column in zip(*rows)]
    return _Table("\n".join("  ".join(map("{:{}{}}".format, row, "<<<>", widths)) for row in rows))
