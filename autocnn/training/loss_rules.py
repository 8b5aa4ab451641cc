"""What each family of losses states about itself: its targets, its denominator and its accuracy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..autograd import Tensor
from ..kernels.types import Array
from ..nn import functional as F

Levels = tuple[float, float]  # the targets for "not this class" and for "this class"
Hits = tuple[int, int]  # how many predictions are right, and how many there are


class Labels(NamedTuple):
    """What holds for all the labels of a data set."""

    ids: bool  # one whole number for each sample
    binary: bool  # only 0 and 1
    signs: bool  # only -1 and 1
    one_hot: bool  # binary or signs, with a single 1 for each sample


def survey(parts: Iterable[Array | None]) -> Labels:
    ids = binary = signs = single = True
    for y in parts:
        if y is None or y.dtype.kind not in "biuf":
            raise ValueError("the data needs numbers as labels or targets: give (x, y), or use autocnn.data.load")
        ids = y.dtype.kind != "f" and y.size == len(y)
        binary = binary and bool(((y == 0) | (y == 1)).all())
        signs = signs and bool((abs(y) == 1).all())
        if not (binary or signs):  # no later part can change that
            return Labels(ids, False, False, False)
        single = single and bool(((y.reshape(len(y), -1) == 1).sum(axis=1) == 1).all())
    return Labels(ids, binary, signs and not binary, single)


@dataclass
class Rules:
    """The rules for a user's own loss, of which nothing is known. Each built-in family changes some of them."""

    function: Any
    options: dict[str, Any]
    labels: Labels
    levels: Levels | None

    def targets(self, output: Tensor, y: Tensor) -> Tensor:
        return y

    def denominator(self, y: Array) -> float:
        """What the mean loss divides by on these labels, up to a constant factor."""
        return len(y)

    def threshold(self) -> float | None:
        """The output above which the answer is yes, or None where the targets are not yes and no."""
        return 0 if self.labels.signs else None  # for 0 and 1, the outputs may be logits or probabilities

    def hits(self, output: Array, y: Array) -> Hits:
        """Where the targets are not classes, there are no predictions."""
        several = output.size > len(output)
        if output.size != y.size:
            return self._by_label(output, y) if several and y.dtype.kind != "f" else (0, 0)
        if several and output.shape == y.shape and self.labels.one_hot:
            return self._by_label(output, y.argmax(axis=1))
        if (threshold := self.threshold()) is None:
            return 0, 0
        return int(np.count_nonzero((output.reshape(y.shape) > threshold) == (y > 0))), y.size

    def _by_label(self, output: Array, y: Array) -> Hits:
        if y.size * output.shape[1] != output.size:
            return 0, 0
        y = y.reshape(len(output), *output.shape[2:])
        counted = y != self.options.get("ignore_index", -100)
        return int(np.count_nonzero((output.argmax(axis=1) == y) & counted)), int(np.count_nonzero(counted))


class ByClass(Rules):
    """Losses that take a score for each class, and the labels as they are."""

    def targets(self, output: Tensor, y: Tensor) -> Tensor:
        if output.size == len(output):
            raise ValueError(
                f"{self.function.__name__} needs an output for each class, and with one it is always 0; "
                'use loss="binary_cross_entropy_with_logits" or "mse_loss"'
            )
        return y.reshape(-1) if self.labels.ids and y.ndim > 1 else y

    def denominator(self, y: Array) -> float:
        if y.dtype.kind == "f" and y.ndim > 1:  # rows of probabilities
            return len(y)
        counted, weight = y != self.options["ignore_index"], self.options["weight"]
        if weight is None:
            return int(np.count_nonzero(counted))
        weight = weight._array if isinstance(weight, Tensor) else np.asarray(weight)
        return float(weight.take(y[counted].astype(np.intp), mode="clip").sum(dtype=np.float64))

    def hits(self, output: Array, y: Array) -> Hits:
        return self._by_label(output, y.argmax(axis=1) if output.shape == y.shape else y)


class Distance(Rules):
    """Losses that compare each output with a target of its own. A class label becomes a row of the two `levels`."""

    def targets(self, output: Tensor, y: Tensor) -> Tensor:
        one_output = output.size == len(output)
        if one_output and y.size == output.size:
            y = y.reshape(output.shape)
        if self.labels.ids and not one_output:
            return self._at_levels(F.one_hot(y.reshape(-1), output.shape[-1]), output)
        return self._at_levels(y, output) if self.labels.ids and self.labels.binary else y

    def _at_levels(self, yes: Tensor, output: Tensor) -> Tensor:
        low, high = self.levels or (0, 1)
        return yes if (low, high) == (0, 1) else yes.astype(output.dtype) * (high - low) + low

    def threshold(self) -> float | None:
        if not self.labels.binary:
            return super().threshold()
        return sum(self.levels) / 2 if self.levels and self.labels.ids else 0.5


class Probability(Distance):
    """Binary cross-entropy, whose targets lie between 0 and 1."""

    def __init__(self, function: Any, options: dict[str, Any], labels: Labels, levels: Levels | None) -> None:
        super().__init__(function, options, labels, levels or (0, 1))

    def targets(self, output: Tensor, y: Tensor) -> Tensor:
        if self.labels.signs and y.size == output.size:
            return self._at_levels(y.reshape(output.shape) > 0, output)
        if self.labels.ids and not self.labels.binary and y.size == output.size:
            raise ValueError(f"with one output, {self.function.__name__} needs the labels 0 and 1, or -1 and 1")
        return super().targets(output, y)

    def threshold(self) -> float | None:
        return 0.5 if self.labels.signs else super().threshold()


class Logit(Probability):
    def threshold(self) -> float | None:
        return 0 if self.labels.binary or self.labels.signs else None


RULES: dict[Any, type[Rules]] = {
    F.cross_entropy: ByClass,
    F.nll_loss: ByClass,
    F.binary_cross_entropy: Probability,
    F.binary_cross_entropy_with_logits: Logit,
    F.mse_loss: Distance,
    F.sum_squared_error: Distance,
    F.l1_loss: Distance,
    F.smooth_l1_loss: Distance,
    F.huber_loss: Distance,
}
