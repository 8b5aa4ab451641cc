"""Holding samples out, so that a model is measured on pictures that it has not seen."""

import math
import warnings
from typing import Any

import numpy as np

from autocnn.data.dataset import Dataset
from autocnn.data.pairs import as_dataset

TEST_FRACTION = 0.2


def stratified_split(data: Any, fraction: float = 0.2, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Split into `(kept, held_out)`, holding out `fraction` of each class at random, but never a whole class.

    Copies of a picture stay on one side. Targets that are not class ids are split at random. Both parts keep the
    samples' order.
    """
    if not 0 < fraction < 1:
        raise ValueError(f"the fraction to hold out must be between 0 and 1, not {fraction}")
    data = as_dataset(data)
    held = hold_out(data, fraction, seed)
    return data.subset(~held), data.subset(held)


def hold_out(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    """The mask of the samples that `stratified_split` holds out."""
    classes = np.zeros(len(data), np.intp)
    if data.labels is not None and data.labels.size == len(data) and data.labels.dtype.kind != "f":
        classes = np.unique(data.labels.ravel(), return_inverse=True)[1]
    originals = _originals(data)
    distinct = np.unique(originals)
    held = np.zeros(len(data), bool)
    held[distinct] = _chosen(classes[distinct], fraction, seed)
    held = held[originals]
    # A picture can be filed under two classes. Its copy must not take the last sample of the other class along.
    emptied = ~np.isin(classes, classes[~held])
    held &= ~np.isin(originals, originals[emptied])
    if not held.any() and (held := _chosen(classes, fraction, seed)).any():
        warnings.warn("each class is one picture and its copies, so all that is held out is in training", stacklevel=2)
    return held


def _originals(data: Dataset) -> np.ndarray:
    """For each sample, the position of the first one with the same pixels."""
    # Short rows of features repeat by chance, and a lazy set may give other pixels on each call.
    if data.lazy or (len(data.shape) < 2 and math.prod(data.shape) < 64):
        return np.arange(len(data))
    _, firsts, groups = np.unique(data.digests(), return_index=True, return_inverse=True)
    return firsts[groups]


def _chosen(classes: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask with `fraction` of each class: at least one sample, but never all."""
    sizes = np.bincount(classes)
    quotas = np.minimum(np.maximum(np.rint(sizes * fraction), 1), sizes - 1)
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    rank_in_class = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    chosen = np.zeros(len(classes), bool)
    chosen[order] = rank_in_class < np.repeat(quotas, sizes)
    return chosen
