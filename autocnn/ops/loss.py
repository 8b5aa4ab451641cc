"""Losses. `reduction` is "mean", "sum" or "none"."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..autograd import Op, Tensor, as_tensor
from ..kernels.reference import loss as formulas
from ..kernels.types import Array, Kernels
from .activation import log_softmax, softplus
from .base import Constant, Formula, Fused, built_in, cast, floating
from .elementwise import absolute, clip, exp, log, square, where


@built_in
class ClassTargets(Constant):
    """Labels, checked and turned into the weighted rows of targets that `CrossEntropy` takes.

    The labels may be followed by class weights, and those by the smoothing.
    """

    classes: int
    dtype: np.dtype
    ignore_index: int
    mean: bool

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return kernels.class_targets(self.classes, self.dtype, self.ignore_index, self.mean, *arrays)

    def may_surprise(self, labels: Array, *others: Array) -> bool:
        labels = np.asarray(labels)
        if labels.dtype.kind not in "iu":
            return True
        present = set(labels.tolist() if labels.size < 1000 else np.unique(labels).tolist())
        present.discard(self.ignore_index)
        return bool(present) and not 0 <= min(present) <= max(present) < self.classes


_class_targets = lru_cache(64)(ClassTargets)  # making a frozen op takes longer than a small loss


@built_in
class CrossEntropy(Op):
    """E = -sum(t * log(softmax(x))), so dx = softmax(x) - t for each sample, times that sample's weight."""

    summed: bool

    def forward(self, kernels: Kernels, logits: Array, targets: Array) -> Array:
        return kernels.cross_entropy(self.summed, logits, targets)

    def vjp(self, wanted: int, dy: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        return -dy.reshape(-1, 1) * log_softmax(logits, 1) if wanted else CrossEntropyGrad()(dy, logits, targets)


@built_in
class CrossEntropyGrad(Formula):
    def forward(self, kernels: Kernels, dy: Array, logits: Array, targets: Array) -> Array:
        return kernels.cross_entropy_grad(dy, logits, targets)


@built_in
class NegativeLikelihood(Op):
    """E = -sum(t * x) for each sample, where x holds log-probabilities. So dx = -dy * t."""

    def forward(self, kernels: Kernels, x: Array, targets: Array) -> Array:
        return kernels.negative_likelihood(x, targets)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, targets: Tensor) -> Tensor:
        return -dy.reshape(-1, 1) * (x if wanted else targets)


@built_in
class BinaryCrossEntropy(Op):
    """E = -t log(p) - (1 - t) log(1 - p), so dp = (p - t) / (p * (1 - p)). As in PyTorch, a log stops at -100."""

    def may_surprise(self, p: Array, t: Array) -> bool:
        return True  # either may be outside [0, 1]

    def forward(self, kernels: Kernels, p: Array, t: Array) -> Array:
        losses, has_strays = kernels.binary_cross_entropy(p, t)
        for name, values in (("probability", p), ("target", t)) if has_strays else ():
            strays = values[(values < 0) | (values > 1)]
            if strays.size:
                raise ValueError(
                    f"binary_cross_entropy: the {name} {strays[0]:g} is outside [0, 1]; "
                    "for raw scores use binary_cross_entropy_with_logits, with targets of 0 and 1"
                )
        return losses

    def vjp(self, wanted: int, dy: Tensor, p: Tensor, t: Tensor) -> Tensor:
        return dy * (log(1 - p) - log(p)) if wanted else Fused(formulas.binary_cross_entropy_grad)(dy, p, t)


@built_in
class LogisticLoss(Op):
    """E = positive * softplus(-x) + (1 - t) * softplus(x), so dx = (1 - t) * sigmoid(x) - positive * sigmoid(-x)."""

    def forward(self, kernels: Kernels, x: Array, positive: Array, t: Array) -> Array:
        return kernels.logistic_loss(x, positive, t)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, positive: Tensor, t: Tensor) -> Tensor:
        if wanted == 0:
            return Fused(formulas.logistic_loss_grad)(dy, x, positive, t)
        return dy * exact_softplus(-x) if wanted == 1 else -dy * exact_softplus(x)


@built_in
class Huber(Op):
    """E = scale * x**2 / 2 up to |x| = delta and a line beyond, so dx = dy * scale * clip(x, -delta, delta)."""

    def forward(self, kernels: Kernels, x: Array, delta: Array, scale: Array) -> Array:
        return kernels.huber(x, delta, scale)

    def vjp(self, wanted: int, dy: Tensor, x: Tensor, delta: Tensor, scale: Tensor) -> Tensor:
        return Fused(formulas.huber_grad)(dy, x, delta, scale)


def read_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None, **unknown: Any) -> str:
    """`size_average` and `reduce` are PyTorch's older way to say the same, which its tutorials still use."""
    if unknown:
        raise TypeError(f"this loss has no option {', '.join(unknown)}")
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def _checked_reduction(reduction: str, older: dict[str, Any]) -> str:
    reduction = read_reduction(reduction, **older) if older else reduction
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    return reduction


def _reduce(losses: Tensor, reduction: str, older: dict[str, Any], weight: Any = None) -> Tensor:
    reduction = _checked_reduction(reduction, older)
    if weight is not None:
        losses = losses * cast(weight, losses.dtype).broadcast_to(losses.shape)
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _classes_last(x: Tensor) -> Tensor:
    """(C,) or (N, C, ...) as one row per prediction."""
    return x[None] if x.ndim == 1 else x.moveaxis(1, -1).reshape(prod(x.shape) // x.shape[1], x.shape[1])


def _rows_and_targets(
    name: str, scores: Any, target: Any, weight: Any, ignore_index: int, reduction: str, smoothing: float
) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The scores and their weighted targets as matrices, and the shape of the unreduced loss."""
    scores, target = floating(scores), as_tensor(target)
    shape, dtype = scores._array.shape, scores._array.dtype
    if not shape or 0 in shape[1:2]:
        raise ValueError(f"{name} needs scores of shape (N, classes), not {shape}")
    classes, places = (shape[1], shape[:1] + shape[2:]) if len(shape) > 1 else (shape[0], ())
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {smoothing}")
    weights = () if weight is None else (cast(weight, dtype),)
    if weights and weights[0].shape != (classes,):
        raise ValueError(f"{name}: class weights of shape {weights[0].shape} do not fit {classes} classes")
    rows = scores if len(shape) == 2 else _classes_last(scores)
    if target._array.shape == places:
        labels = target if len(places) == 1 else target.reshape(-1)
        others = (weights or (cast(np.ones(classes), dtype),)) + (cast(smoothing, dtype),) if smoothing else weights
        return rows, _class_targets(classes, dtype, ignore_index, reduction == "mean")(labels, *others), places
    if target.shape != shape or (target.dtype.kind != "f" and classes == 1):
        raise ValueError(
            f"{name}: scores of shape {shape} need labels of shape {places} or probabilities of shape {shape}, "
            f"not {target.shape}"
        )
    targets = cast(target if len(shape) == 2 else _classes_last(target), dtype)
    if smoothing:
        targets = targets * (1 - smoothing) + smoothing / classes
    if weights:
        targets = targets * weights[0]
    return rows, targets / len(rows) if reduction == "mean" else targets, places


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    **older: Any,
) -> Tensor:
    """Softmax and categorical cross-entropy in one, against class indices or rows of probabilities."""
    reduction = _checked_reduction(reduction, older)
    rows, targets, places = _rows_and_targets(
        "cross_entropy", input, target, weight, ignore_index, reduction, label_smoothing
    )
    return CrossEntropy(False)(rows, targets).reshape(places) if reduction == "none" else _SUMMED(rows, targets)


_SUMMED = CrossEntropy(True)


def nll_loss(
    input: Any, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean", **older: Any
) -> Tensor:
    """The negative log-likelihood of class indices, given log-probabilities."""
    reduction = _checked_reduction(reduction, older)
    rows, targets, places = _rows_and_targets("nll_loss", input, target, weight, ignore_index, reduction, 0.0)
    losses = NegativeLikelihood()(rows, targets)
    return losses.reshape(places) if reduction == "none" else losses.sum()


def _paired(name: str, output: Any, target: Any) -> tuple[Tensor, Tensor]:
    output = floating(output)
    target = cast(target, output.dtype)
    if output.shape != target.shape:
        raise ValueError(
            f"{name}: the output has shape {output.shape} and the target {target.shape}; "
            "reshape one to match the other, since broadcasting would compare every pair"
        )
    return output, target


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", **older: Any
) -> Tensor:
    """Cross-entropy of probabilities against targets in [0, 1]."""
    return _reduce(BinaryCrossEntropy()(*_paired("binary_cross_entropy", input, target)), reduction, older, weight)


def exact_softplus(x: Tensor) -> Tensor:
    return softplus(x, threshold=40.0)  # Beyond 40, the curve is straight in float64 too.


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None, **older: Any
) -> Tensor:
    """A sigmoid and binary cross-entropy in one, exact for large logits."""
    logits, target = _paired("binary_cross_entropy_with_logits", input, target)
    positive = target if pos_weight is None else target * cast(pos_weight, target.dtype).broadcast_to(target.shape)
    return _reduce(LogisticLoss()(logits, positive, target), reduction, older, weight)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean", **older: Any) -> Tensor:
    """The mean squared error."""
    output, target = _paired("mse_loss", input, target)
    return _reduce(square(output - target), reduction, older)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean", **older: Any) -> Tensor:
    """The mean absolute error."""
    output, target = _paired("l1_loss", input, target)
    return _reduce(absolute(output - target), reduction, older)


def _huber(error: Tensor, delta: float, scale: float = 1.0) -> Tensor:
    return Huber()(error, cast(float(delta), error.dtype), cast(float(scale), error.dtype))


def huber_loss(input: Any, target: Any, *, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line beyond."""
    if not delta > 0:
        raise ValueError(f"huber_loss needs a positive delta, not {delta}")
    output, target = _paired("huber_loss", input, target)
    return _reduce(_huber(output - target, delta), reduction, {})


def smooth_l1_loss(input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0, **older: Any) -> Tensor:
    """The absolute error, rounded off below `beta`: `huber_loss` divided by its `delta`."""
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss needs a beta of at least 0, not {beta}")
    output, target = _paired("smooth_l1_loss", input, target)
    return _reduce(_huber(output - target, beta, 1 / beta) if beta else absolute(output - target), reduction, older)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False, **older: Any) -> Tensor:
    """The Kullback-Leibler divergence of log-probabilities from a target. "batchmean" gives its mean per sample."""
    log_q, target = _paired("kl_div", input, target)
    p, log_p = (exp(target), target) if log_target else (target, log(where(target == 0, 1, target)))
    terms = p * (log_p - log_q)
    if read_reduction(reduction, **older) == "batchmean":
        return terms.sum() / prod(terms.shape[:1])
    return _reduce(terms, reduction, older)


def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """By how much each anchor fails to be `margin` nearer to its positive than to its negative."""
    far = pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return _reduce(clip(pairwise_distance(anchor, positive, p, eps) - far + margin, 0), reduction, {})


def pairwise_distance(x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of the difference, along the last axis."""
    return (floating(x1) - x2 + eps).norm(p, -1, keepdim)


def sum_squared_error(input: Any, target: Any, *, reduction: str = "sum") -> Tensor:
    """Half the sum of squared errors, whose gradient is output - target."""
    output, target = _paired("sum_squared_error", input, target)
    return _reduce(square(output - target), reduction, {}) * 0.5


def one_hot(labels: Any, num_classes: int = -1) -> Tensor:
    """Integer rows with a 1 at each label."""
    labels = as_tensor(labels)
    classes = int(labels.max().item()) + 1 if num_classes == -1 else num_classes
    rows = ClassTargets(classes, np.dtype(np.int64), np.iinfo(np.int64).min, False)(labels.reshape(-1))
    return rows.reshape(*labels.shape, classes)
