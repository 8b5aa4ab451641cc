"""Labels turned into the targets of a cross-entropy."""

from __future__ import annotations

from typing import Any

from .jit import Floats, Ints, routine
from .vectors import LANES, load, store


@routine
def class_targets() -> Any:
    def loop(targets: Floats, rows: int, classes: int, labels: Ints, step: int, weight: Floats, ignored: int,
             smoothing: Floats, mean: int, failure: Ints) -> None:  # fmt: skip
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
            spread = scale * (smoothing[0] / classes if label != ignored else 0.0)
            for j in range(0, classes, LANES):
                store(targets, at + j, load(weight, j, classes - j) * spread, classes - j)
            if label != ignored:
                targets[at + label] = weight[label] * (spread + scale * (1 - smoothing[0]))

    return loop
