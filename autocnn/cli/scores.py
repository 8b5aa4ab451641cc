"""From a classifier's outputs to a probability for each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn import functional as F
from ..training.evaluation import outputs as outputs_by_chunk

CHOSEN, TRUE = 0, 1  # the columns of what `probabilities` returns


def probabilities(model: Module, data: Dataset, description: Mapping[str, Any]) -> tuple[Array, Array]:
    """The class that the model chooses for each sample, and the probabilities of that class and of the true one.

    Those of the other classes are not kept: with thousands of classes they would outweigh the pictures.
    """
    chosen, kept, done = np.empty(len(data), np.int64), np.empty((len(data), 2)), 0
    for output in outputs_by_chunk(model, data):
        rows, scores = slice(done, done + len(output)), output.reshape(len(output), -1).astype(np.float64)
        if not (sound := np.isfinite(scores.max(axis=1))).all():
            row = done + int(sound.argmin())
            sample = data.files[row] if data.files else f"sample {row}"
            raise ValueError(f"the model's output for {sample} is not finite")
        chosen[rows], of_all = _choose(scores, description)
        true = chosen[rows] if data.labels is None else data.labels[rows]
        kept[rows] = np.take_along_axis(of_all, np.column_stack([chosen[rows], true]), axis=1)
        done = rows.stop
    return chosen, kept


def _choose(outputs: Array, description: Mapping[str, Any]) -> tuple[Array, Array]:
    """The best class of each sample, and the probabilities of all."""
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
