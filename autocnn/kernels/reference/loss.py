"""Softmax cross-entropy of (samples, classes) logits.

Labels, class weights, smoothing and the mean's denominator all fold into one matrix of targets t,
so that the loss is always -sum(t log p).
"""

from math import isfinite

import numpy as np

from ..kernel import kernel, like
from ..types import Array, Spec
from .reductions import log_softmax


@kernel(settings=5, result=lambda classes, dtype, *others: Spec((len(others[3]), classes), dtype))
def class_targets(
    classes: int,
    dtype: np.dtype,
    ignored: int,
    smoothing: float,
    mean: bool,
    labels: Array,
    weight: Array | None = None,
) -> Array:
    hits = labels[:, None] == np.arange(classes)
    if 0 <= ignored < classes:
        hits[:, ignored] = False
    denominator = np.count_nonzero(hits)
    if denominator < len(labels):
        strays = labels[~hits.any(axis=1) & (labels != ignored)]
        if strays.size:
            raise ValueError(f"label {strays[0]} is not one of the {classes} classes, 0 to {classes - 1}")
    targets = hits.astype(dtype)
    if smoothing:
        targets = (1 - smoothing) * targets + smoothing / classes * targets.sum(axis=1, keepdims=True)
    if weight is not None:
        targets *= weight
        denominator = (hits * weight).sum()
    if mean and denominator not in (0, 1):  # with every label ignored, nothing is learnt
        targets /= denominator
    return targets


@kernel(settings=1, result=lambda summed, logits, targets: Spec(() if summed else (len(logits),), logits.dtype))
def cross_entropy(summed: bool, logits: Array, targets: Array) -> Array:
    log_p = log_softmax(1, logits)
    if summed and isfinite(total := float(np.vdot(targets, log_p))):
        return np.array(-total, logits.dtype)
    log_p[(targets == 0) & (log_p < 0)] = 0  # 0 log 0 is 0, while a NaN stays
    return -(targets * log_p).sum(axis=None if summed else 1)


@kernel(result=lambda dy, logits, targets: like(logits))
def cross_entropy_grad(dy: Array, logits: Array, targets: Array) -> Array:
    """p - t for a row of targets that sums to 1; `dy` is one number, or one per sample."""
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    expected = scores * (targets.sum(axis=1, keepdims=True) / scores.sum(axis=1, keepdims=True))
    return (expected - targets) * (dy[:, None] if dy.ndim else dy)
