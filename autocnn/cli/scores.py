"""From a classifier's outputs to a probability for each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn import functional as F
from ..training import predict


def probabilities(model: Module, data: Dataset, description: Mapping[str, Any]) -> tuple[Array, Array]:
    """The class that the model chooses for each sample, and the (samples, classes) probabilities."""
    outputs = predict(model, data).reshape(len(data), -1).astype(np.float64)
    if not (sound := np.isfinite(outputs.max(axis=1))).all():
        row = int(sound.argmin())
        raise ValueError(f"the model's output for {data.files[row] if data.files else f'sample {row}'} is not finite")
    loss = description["settings"]["loss"]
    if loss == "cross_entropy":
        return outputs.argmax(axis=1), F.softmax(outputs, 1).numpy()
    if loss == "binary_cross_entropy_with_logits":
        scores = F.sigmoid(outputs).numpy()
    else:  # least squares estimates the target's mean, which lies between its two levels
        low, high = description["targets"]
        scores = (outputs - low) / (high - low)
    if scores.shape[1] == 1:
        outputs = scores = np.hstack([1 - scores, scores])
    scores = scores.clip(1e-12, 1)
    return outputs.argmax(axis=1), scores / scores.sum(axis=1, keepdims=True)


def class_accuracies(labels: Array, chosen: Array, classes: list[str]) -> dict[str, dict[str, Any]]:
    """For each class that occurs, its samples and the share of them that were recognised."""
    totals, right = (np.bincount(each, minlength=len(classes)).tolist() for each in (labels, labels[chosen == labels]))
    return {name: {"accuracy": r / n, "samples": n} for name, r, n in zip(classes, right, totals) if n}
