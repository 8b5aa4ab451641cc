"""Softmax cross-entropy, a row of classes at a time."""

from __future__ import annotations

from math import inf, log
from typing import Any

from .jit import Floats, Ints, Real, routine
from .vectors import LANES, exp, first_lanes, helper, lane_max, lane_sum, load, real, select, splat, store


@routine
def class_targets() -> Any:
    def loop(targets: Floats, rows: int, classes: int, labels: Ints, step: int, weight: Floats, ignored: int,
             smoothing: Real, mean: int, failure: Ints) -> None:  # fmt: skip
        denominator = 0.0
        for row in range(rows):
            label = labels[row * step]
            if label != ignored:
                if not 0 <= label < classes:
                    failure[0] = 1
                    return
                denominator += weight[label]
        scale = 1.0 if not mean else 1 / denominator if denominator else 0.0
        for row in range(rows):
            label, at = labels[row * step], row * classes
            spread = scale * (real(smoothing) / classes if label != ignored else 0.0)
            for j in range(0, classes, LANES):
                store(targets, at + j, load(weight, j, classes - j) * spread, classes - j)
            if label != ignored:
                targets[at + label] = weight[label] * (spread + scale * (1 - real(smoothing)))

    return loop


@helper
def _normalisers(logits: Floats, at: int, classes: int) -> tuple[float, float]:
    """A row's largest logit, and the sum of exp(logit - largest)."""
    largest, total = splat(-inf), splat(0.0)
    for j in range(0, classes, LANES):
        value = select(first_lanes(classes - j), load(logits, at + j, classes - j), -inf)
        largest = select(value > largest, value, largest)
    peak = lane_max(largest)
    for j in range(0, classes, LANES):
        total += select(first_lanes(classes - j), exp(load(logits, at + j, classes - j) - peak), 0.0)
    return peak, lane_sum(total)


@routine
def cross_entropy() -> Any:
    def loop(losses: Floats, rows: int, classes: int, logits: Floats, targets: Floats) -> None:
        for row in range(rows):
            at, loss = row * classes, splat(0.0)
            peak, total = _normalisers(logits, at, classes)
            for j in range(0, classes, LANES):
                target = load(targets, at + j, classes - j)
                surprise = log(total) - (load(logits, at + j, classes - j) - peak)
                loss += target * select((target != 0.0) | (surprise != surprise), surprise, 0.0)
            losses[row] = lane_sum(loss)

    return loop


@routine
def cross_entropy_grad() -> Any:
    def loop(dx: Floats, rows: int, classes: int, logits: Floats, targets: Floats, dy: Floats, step: int) -> None:
        for row in range(rows):
            at, mass = row * classes, splat(0.0)
            peak, total = _normalisers(logits, at, classes)
            for j in range(0, classes, LANES):
                mass += load(targets, at + j, classes - j)
            for j in range(0, classes, LANES):
                expected = exp(load(logits, at + j, classes - j) - peak) / total * lane_sum(mass)
                store(dx, at + j, (expected - load(targets, at + j, classes - j)) * dy[row * step], classes - j)

    return loop
