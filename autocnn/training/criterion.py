"""A loss as `fit` sees it: the targets that it needs, what it divides by, and the accuracy that goes with it."""

from functools import partial
from typing import Any

import numpy as np

from ..autograd import Node, Tensor
from ..kernels.types import Array
from ..nn import functional as F
from ..nn.losses import Loss

BY_CLASS = (F.cross_entropy, F.nll_loss)
BINARY = (F.binary_cross_entropy, F.binary_cross_entropy_with_logits)
DISTANCES = (F.mse_loss, F.sum_squared_error, F.l1_loss)
BUILT_IN: dict[str, Any] = {function.__name__: function for function in (*BY_CLASS, *BINARY, *DISTANCES)}


class Criterion:
    """Calls `loss(output, targets)`, first turning class labels into rows of targets where the loss needs those.

    `labels` are all the labels that it will meet. `levels` are the targets for "not this class" and "this class".
    """

    def __init__(self, loss: Any, labels: Array | None, levels: tuple[float, float] | None = None) -> None:
        self.loss: Any = BUILT_IN.get(loss) if isinstance(loss, str) else loss
        if not callable(self.loss) or isinstance(self.loss, type):
            raise TypeError(
                f"loss must be a function of (output, targets), a layer such as nn.MSELoss(), "
                f"or one of {', '.join(BUILT_IN)}; not {loss!r}"
            )
        if labels is None or labels.dtype.kind not in "biuf":
            raise ValueError("the data needs numbers as labels or targets: give (x, y), or use autocnn.data.load")
        self.function, self.options = _identify(self.loss)  # the function is None for a user's own
        self.summed = self.options.get("reduction") == "sum"
        self.levels = levels
        self._labels_are_ids = labels.dtype.kind != "f" and labels.size == len(labels)
        self._binary = bool(((labels == 0) | (labels == 1)).all())
        self._signs = not self._binary and bool((abs(labels) == 1).all())
        rows = labels.reshape(len(labels), -1)
        self._one_hot = (self._binary or self._signs) and bool(((rows == 1).sum(axis=1) == 1).all())

    def __call__(self, output: Tensor, y: Tensor) -> Tensor:
        if not isinstance(output, Tensor):
            raise TypeError(f"the model must return one Tensor, not {type(output).__name__}")
        loss = self.loss(output, self._targets(output, y) if self.function else y)
        if not isinstance(loss, Tensor) or loss.size != 1:
            found = f"shape {loss.shape}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ValueError(f'the loss must be a Tensor of one value, not {found}; reduce it by "mean" or "sum"')
        return loss.reshape(()) if loss.ndim else loss

    def _targets(self, output: Tensor, y: Tensor) -> Tensor:
        one_output = output.size == len(output)
        if self.function in BY_CLASS:
            if one_output:
                raise ValueError(
                    f"{self.function.__name__} needs an output for each class, and with one it is always 0; "
                    'use loss="binary_cross_entropy_with_logits" or "mse_loss"'
                )
            return y.reshape(-1) if self._labels_are_ids and y.ndim > 1 else y
        if self.levels is None:
            self.levels = (-1, 1) if self.function in DISTANCES and _is_tanh(output._node) else (0, 1)
        if one_output and y.size == output.size:
            y = y.reshape(output.shape)
        if self._labels_are_ids and not one_output:
            y = F.one_hot(y.reshape(-1), output.shape[-1])
        elif self._signs and self.function in BINARY:
            y = y > 0
        elif not (self._labels_are_ids and self._binary):
            if self._labels_are_ids and self.function in BINARY:
                raise ValueError(f"with one output, {self.function.__name__} needs the labels 0 and 1, or -1 and 1")
            return y
        low, high = self.levels
        return y if (low, high) == (0, 1) else y.astype(output.dtype) * (high - low) + low

    def denominator(self, y: Array) -> float:
        """What a built-in mean loss divides by on these labels, up to a constant factor."""
        if self.function not in BY_CLASS or (y.dtype.kind == "f" and y.ndim > 1):
            return len(y)
        counted, weight = y != self.options["ignore_index"], self.options["weight"]
        if weight is None:
            return int(np.count_nonzero(counted))
        weight = weight._array if isinstance(weight, Tensor) else np.asarray(weight)
        return float(weight.take(y[counted].astype(np.intp), mode="clip").sum(dtype=np.float64))

    def portion(self, part: Array, whole: float) -> float:
        """The factor by which a part's loss enters that of a batch whose denominator is `whole`."""
        return float(len(part) > 0) if self.summed else self.denominator(part) / whole if whole else np.nan

    def hits(self, output: Array, y: Array) -> tuple[int, int]:
        """How many predictions are right, and of how many. Where the targets are not classes, there are none."""
        several = output.size > len(output)
        if output.size != y.size:  # a class for each row of outputs
            by_id = y.dtype.kind != "f" or self.function in BY_CLASS
            if several and by_id and y.size * output.shape[1] == output.size:
                return self._agreement(output, y.reshape(len(output), *output.shape[2:]))
        elif several and output.shape == y.shape and (self._one_hot or self.function in BY_CLASS):
            return self._agreement(output, y.argmax(axis=1))
        elif (threshold := self._threshold()) is not None:  # each output says yes or no
            return int(np.count_nonzero((output.reshape(y.shape) > threshold) == (y > 0))), y.size
        return 0, 0

    def _agreement(self, output: Array, labels: Array) -> tuple[int, int]:
        counted = labels != self.options.get("ignore_index", -100)
        return int(np.count_nonzero((output.argmax(axis=1) == labels) & counted)), int(np.count_nonzero(counted))

    def _threshold(self) -> float | None:
        if not (self._signs or (self._binary and self.function)):  # a user's loss may take logits or probabilities
            return None
        if self.function is F.binary_cross_entropy_with_logits or (self._signs and self.function not in BINARY):
            return 0
        return sum(self.levels) / 2 if self.levels and self._labels_are_ids else 0.5


def _identify(loss: Any) -> tuple[Any, dict[str, Any]]:
    """The built-in function behind `loss` with all its options, if there is one."""
    options: dict[str, Any] = {}
    if isinstance(loss, partial) and not loss.args:
        options, loss = loss.keywords, loss.func
    elif isinstance(loss, Loss) and is_built_in(loss) and not (loss._hooks or loss._pre_hooks):
        options, loss = {name: getattr(loss, name) for name in loss._options}, type(loss).function
    if loss not in BUILT_IN.values():
        return None, {}
    return loss, {"weight": None, **(loss.__kwdefaults__ or {}), **options}


def is_built_in(thing: object) -> bool:
    """Whether this is of one of autocnn's own classes, with no method replaced."""
    kind = type(thing)
    replaced = any(callable(getattr(kind, name, None)) for name in vars(thing))
    return kind.__module__.startswith("autocnn.") and not replaced


def _is_tanh(node: Any) -> bool:
    """Whether a model's output comes from a tanh, perhaps scaled or reshaped."""
    while isinstance(node, Node) and (node.op.is_view or node.op.name == "Multiply") and sum(node.needs) == 1:
        node = node.sources[node.needs.index(True)]
    return isinstance(node, Node) and node.op.name == "Tanh"
