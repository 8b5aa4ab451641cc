"""Softmax cross-entropy of (samples, classes) logits.

Labels, class weights, smoothing and the mean's denominator all fold into one matrix of targets t,
so that the loss is always -sum(t log p).
"""

from math import isfinite

import numpy as np

from ..kernel import fused, kernel
from ..types import Array, Spec
from .reductions import log_softmax

_FEW = 10  # these definitions take many NumPy calls, so native code pays even for one sample


@kernel(
    settings=4,
    result=lambda classes, dtype, ignored, mean, labels, *others: Spec((len(labels), classes), dtype),
    least_entries=_FEW,
)
def class_targets(
    classes: int,
    dtype: np.dtype,
    ignored: int,
    mean: bool,
    labels: Array,
    weight: Array | None = None,
    smoothing: Array | None = None,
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
    if smoothing is not None:
        targets = (1 - smoothing) * targets + smoothing / classes * targets.sum(axis=1, keepdims=True)
    if weight is not None:
        targets *= weight
        denominator = (hits * weight).sum()
    if mean and denominator not in (0, 1):  # with every label ignored, nothing is learnt
        targets /= denominator
    return targets


@fused()
def negative_likelihood(log_p: Array, targets: Array) -> Array:
    """Where the target is 0 the score does not count, even if it is NaN or infinite."""
    return -(targets * np.where(targets == 0, 0, log_p)).sum(axis=1)


@fused(settings=1, least_entries=_FEW)
def cross_entropy(summed: bool, logits: Array, targets: Array) -> Array:
    log_p = log_softmax(1, logits)
    if summed and type(log_p) is np.ndarray and isfinite(total := float(np.vdot(targets, log_p))):
        return np.array(-total, logits.dtype)  # the same as below, in fewer calls of NumPy
    losses = negative_likelihood(log_p, targets)
    return losses.sum() if summed else losses


@fused(least_entries=_FEW)
def cross_entropy_grad(dy: Array, logits: Array, targets: Array) -> Array:
    """p - t for a row of targets that sums to 1; `dy` is one number, or one per sample."""
    mass = targets.sum(axis=1, keepdims=True)  # 0 for an ignored row, whose logits may be anything
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    expected = np.where(mass == 0, 0, scores * (mass / scores.sum(axis=1, keepdims=True)))
    return (expected - targets) * (dy[:, None] if dy.ndim else dy)


@fused()
def binary_cross_entropy(p: Array, t: Array) -> tuple[Array, Array]:
    """The losses, and whether any probability or target lies outside [0, 1]."""
    with np.errstate(divide="ignore", invalid="ignore"):
        losses = -t * np.maximum(np.log(p), -100) - (1 - t) * np.maximum(np.log1p(-p), -100)
    is_outside = (p < 0) | (p > 1) | (t < 0) | (t > 1)
    return losses, is_outside.max() if p.size else np.array(False)


def binary_cross_entropy_grad(dy: Array, p: Array, t: Array) -> Array:
    return dy * (p - t) / np.maximum(p * (1 - p), 1e-12)


@fused()
def logistic_loss(logits: Array, positive: Array, target: Array) -> Array:
    """`positive` is the target times the weight of positive examples."""
    above = logits >= 0
    shared = np.log1p(np.exp(np.where(above, -logits, logits)))  # of softplus(logits) and softplus(-logits)
    return (positive + (1 - target)) * shared + np.where(above, 1 - target, -positive) * logits


def logistic_loss_grad(dy: Array, logits: Array, positive: Array, target: Array) -> Array:
    above = logits >= 0
    small = np.exp(np.where(above, -logits, logits))
    return dy * np.where(above, (1 - target) - positive * small, (1 - target) * small - positive) / (1 + small)


@fused()
def huber(error: Array, delta: Array, scale: Array) -> Array:
    size = np.abs(error)
    return np.where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta)) * scale


def huber_grad(dy: Array, error: Array, delta: Array, scale: Array) -> Array:
    return dy * scale * np.minimum(np.maximum(error, -delta), delta)
