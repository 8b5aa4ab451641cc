"""How good a classifier is, how sure that figure is, and what to try next."""

from collections.abc import Mapping
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from ..kernels.types import Array

CONFIDENCE = 0.95
FITTED = 0.95  # a training accuracy below this is underfitting
GAP = 0.05  # between two accuracies, the least that is worth a remark


def interval(right: int, count: int) -> list[float]:
    """Wilson's interval for an accuracy. Unlike the usual ± two errors, it holds for few samples and near 100%."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle, reach = right + z**2 / 2, z * sqrt(right * (count - right) / count + z**2 / 4)
    return [max(0.0, (middle - reach) / (count + z**2)), min(1.0, (middle + reach) / (count + z**2))]


def measure(labels: Array, chosen: Array, classes: list[str]) -> dict[str, Any]:
    """The figures of all samples, and of each class that has some."""
    is_right = chosen == labels
    counts = (np.bincount(each, minlength=len(classes)).tolist() for each in (labels, chosen, labels[is_right]))
    by_class = {
        name: {
            "precision": right / answers if answers else 0.0,
            "recall": right / samples,
            "f1": 2 * right / (samples + answers),
            "accuracy": right / samples,
            "samples": samples,
        }
        for name, samples, answers, right in zip(classes, *counts)
        if samples
    }
    return {
        "accuracy": float(is_right.mean()),
        "accuracy_interval": interval(int(is_right.sum()), len(labels)),
        "balanced_accuracy": float(np.mean([each["recall"] for each in by_class.values()])),
        "samples": len(labels),
        "by_class": by_class,
    }


def in_words(figures: Mapping[str, Any]) -> str:
    accuracy, count, (low, high) = figures["accuracy"], figures["samples"], figures["accuracy_interval"]
    return (
        f"{accuracy:.2%} ({round(accuracy * count):,} of {count:,}; {CONFIDENCE:.0%} interval {low:.1%} to {high:.1%}; "
        f"balanced {figures['balanced_accuracy']:.1%})"
    )


def diagnose(seen: Mapping[str, Any], unseen: Mapping[str, Any] | None, settings: Mapping[str, Any]) -> str:
    """A sentence on how the model fits, from its figures on training samples and on others."""
    scores = f"{seen['accuracy']:.0%} of the training samples right"
    scores += f" and {unseen['accuracy']:.0%} of the others" if unseen else ""
    judged = unseen or seen
    has_gap = seen["accuracy"] - judged["accuracy"] > GAP
    neglects_rare = _neglects_rare(seen, judged)
    unused = ["--balance for the rare classes"] if neglects_rare and not settings["balance"] else []
    unused += [] if settings["pretrained"] else ["--pretrained for photos"]
    # The intervals keep a few unlucky samples from passing for a gap.
    if seen["accuracy_interval"][0] - judged["accuracy_interval"][1] > GAP:
        flip = [] if settings["flip"] else ["--flip if a mirrored picture keeps its class"]
        cures = _any_of(*unused, "more pictures", *flip, "a larger --shift")
        return f"The model overfits: it gets {scores}; try {cures}."
    if seen["accuracy"] < (FITTED - GAP if has_gap else FITTED):
        shift = ["a smaller --shift"] if settings["shift"] else []
        longer = "--effort high" if settings["effort"] == "normal" else "more --epochs"
        rate = [] if settings["optimizer"] == "muon" else ["another --lr"]  # quicknet's hardly matters
        cures = _any_of(longer, *shift, *rate, *unused)
        return f"The model underfits: it gets only {scores}; try {cures}."
    if neglects_rare:
        cures = _any_of("more pictures of them", *unused)
        return f"The model gets {scores}, but does worse on the rare classes; try {cures}."
    if unseen is None:
        return f"The model gets {scores}, and without held-out samples nothing shows how it does on new ones."
    if has_gap:
        return f"The model gets {scores}, so it may overfit; more held-out samples would tell."
    return f"The model fits well: it gets {scores}."


def _neglects_rare(seen: Mapping[str, Any], judged: Mapping[str, Any]) -> bool:
    """Whether the model does badly on classes of which it saw few. Those may be common among the `judged` samples."""
    counts = {name: each["samples"] for name, each in seen["by_class"].items()}
    largest = max(counts.values())
    rare = [each["recall"] for name, each in judged["by_class"].items() if 3 * counts.get(name, 0) < largest]
    return judged["accuracy"] - min(judged["balanced_accuracy"], np.mean(rare) if rare else 1) > GAP


def _any_of(*cures: str) -> str:
    return f"{', '.join(cures[:-1])}, or {cures[-1]}" if len(cures) > 1 else cures[0]
