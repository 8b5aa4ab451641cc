"""The loss that `fit` was given: which built-in it is, if any, and so which rules apply to it."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ..autograd import Node, Tensor, enable_grad
from ..kernels.types import Array
from ..nn import Module, ScaledTanh
from ..nn.borrowing import borrowed
from ..nn.losses import Loss
from ..ops.activation import Tanh
from .loss_rules import RULES, ByClass, Distance, Levels, Rules, survey

BUILT_IN: dict[str, Any] = {function.__name__: function for function in RULES}


class Criterion:
    """Calls `loss(output, targets)`, first turning class labels into rows of targets where the loss needs those.

    `labels` are all the labels that it will meet, as one array or in parts.
    `levels` are the targets for "not this class" and "this class".
    """

    def __init__(self, loss: Any, labels: Array | Iterable[Any] | None, levels: Levels | None = None) -> None:
        self.loss: Any = BUILT_IN.get(loss) if isinstance(loss, str) else loss
        if not callable(self.loss) or isinstance(self.loss, type):
            raise TypeError(
                f"loss must be a function of (output, targets), a layer such as nn.MSELoss(), "
                f"or one of {', '.join(BUILT_IN)}; not {loss!r}"
            )
        self.function, self.options = _identify(self.loss)  # the function is None for a user's own
        self.summed = self.options.get("reduction") == "sum"
        kind = RULES.get(self.function, Rules)
        parts = [labels] if labels is None or isinstance(labels, np.ndarray) else labels
        if kind is ByClass:  # it does not ask which values the labels take, so the rest need not be read
            parts = islice(parts, 1)
        self.rules = kind(self.function, self.options, survey(parts), levels)

    @property
    def levels(self) -> Levels | None:
        return self.rules.levels

    def __call__(self, output: Tensor, y: Tensor) -> Tensor:
        if not isinstance(output, Tensor):
            raise TypeError(f"the model must return one Tensor, not {type(output).__name__}")
        loss = self.loss(output, self._targets(output, y))
        if not isinstance(loss, Tensor) or loss.size != 1:
            found = f"shape {loss.shape}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ValueError(f'the loss must be a Tensor of one value, not {found}; reduce it by "mean" or "sum"')
        return loss.reshape(()) if loss.ndim else loss

    def _targets(self, output: Tensor, y: Tensor) -> Tensor:
        if self._lacks_levels():
            self.rules.levels = _default_levels(output)
        return self.rules.targets(output, y)

    def _lacks_levels(self) -> bool:
        return isinstance(self.rules, Distance) and self.levels is None

    def learn_levels(self, model: Module, example: Callable[[], tuple[Array, Any]]) -> None:
        """Where the caller gave no levels, take the model's from one pass on the samples that `example` gives."""
        if self._lacks_levels() and self.rules.labels.ids:
            x = Tensor(example()[0])
            x.requires_grad = x.dtype.kind == "f"  # so that a frozen model leaves a graph too
            with borrowed(model), enable_grad():
                self.rules.levels = _default_levels(model(x.clone()))

    def portion(self, part: Array, whole: float) -> float:
        """The factor by which a part's loss enters that of a batch whose denominator is `whole`."""
        if self.summed:
            return float(len(part) > 0)
        return self.rules.denominator(part) / whole if whole else np.nan


def _default_levels(output: Any) -> Levels:
    """-1 and 1 for the result of `tanh` or of a `ScaledTanh` layer, in any shape. For all else, 0 and 1."""
    node = output._node if isinstance(output, Tensor) else None
    while isinstance(node, Node) and node.op.is_view:
        node = node.sources[0]
    if not isinstance(node, Node):
        return 0, 1
    layer = node.scope and node.scope[0]
    return (-1, 1) if isinstance(node.op, Tanh) or isinstance(layer, ScaledTanh) else (0, 1)


def _identify(loss: Any) -> tuple[Any, dict[str, Any]]:
    """The built-in function behind `loss` with all its options, if there is one."""
    options: dict[str, Any] = {}
    if isinstance(loss, partial) and not loss.args:
        options, loss = loss.keywords, loss.func
    elif isinstance(loss, Loss) and is_built_in(loss) and not (loss._hooks or loss._pre_hooks):
        options, loss = {name: getattr(loss, name) for name in loss._options}, type(loss).function
    if loss not in BUILT_IN.values():
        return None, {}
    defaults = {"weight": None, **(loss.__kwdefaults__ or {})}
    return (loss, defaults | options) if options.keys() <= defaults.keys() else (None, {})


def is_built_in(thing: object) -> bool:
    """Whether this is of one of autocnn's own classes, with no method replaced."""
    kind = type(thing)
    replaced = any(callable(getattr(kind, name, None)) for name in vars(thing))
    return kind.__module__.startswith("autocnn.") and not replaced
