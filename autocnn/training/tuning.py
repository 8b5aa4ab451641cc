"""Fine-tuning a pretrained ResNet: first a head for its features as they are, then its later stages."""

from functools import partial
from math import ceil
from typing import Any

import numpy as np

from ..autograd import no_grad, wrap
from ..data import Augment, Dataset, as_dataset
from ..kernels.types import Array
from ..models.recipes import fine_tuning_recipe
from ..nn import Module
from ..nn import functional as F
from ..nn.borrowing import borrowed
from ..optim import AdamW
from ..optim.lr_scheduler import OneCycleLR
from .fit import fit, split_off_validation
from .loop import History
from .reading import pairs
from .statistics import running_norms

RIDGE = 2  # times the features' total variance
LOGIT_SCALE = 8  # least squares aims at 0 and 1, and a softmax needs scores that lie further apart


def fine_tune(
    model: Module,
    train: Any,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    validation: Any = None,
    **options: Any,
) -> History:
    """Train what `models.pretrained` gives by the recipe of `autocnn train --pretrained`. `options` go to `fit`."""
    train, validation = split_off_validation(train, validation, needed=options.get("patience") is not None)
    train = as_dataset(train)
    freeze(model)
    recipe = fine_tuning_recipe(train.shape, len(train), mistakes=fit_head(model, train))
    epochs = recipe.epochs if epochs is None else epochs
    lr = recipe.lr if lr is None else lr
    batch_size = batch_size or recipe.batch_size
    optimizer = AdamW(model.parameters(), lr, weight_decay=recipe.weight_decay)
    cycle = OneCycleLR(optimizer, lr, total_steps=max(4, epochs * ceil(len(train) / batch_size)))
    loss = partial(F.cross_entropy, label_smoothing=recipe.label_smoothing)
    usual: dict[str, Any] = {"loss": loss, "augment": Augment(shift=recipe.shift), "scheduler": cycle}
    return fit(model, train, optimizer, epochs=epochs, batch_size=batch_size, validation=validation, **usual | options)


def freeze(model: Module) -> None:
    """Keep the early stages, whose edges and textures suit any pictures, and all of batch norm's statistics."""
    for stage in model.conv1, model.bn1, model.layer1:
        stage.requires_grad_(False)
    for norm in running_norms(model.train()):
        norm.eval()


def fit_head(model: Module, train: Dataset, class_weights: Array | None = None) -> int:
    """Solve for `model.fc` by ridge regression. The errors of a random head would damage the stages below it.

    Return how many samples it would get wrong, each if it had been left out.
    """
    with borrowed(model), no_grad():
        features = np.concatenate([model.features(wrap(x)).numpy() for x, _ in pairs(train)])
    labels, classes = train.labels, len(model.fc.weight)
    if labels.dtype.kind not in "iu" or labels.ndim != 1 or not 0 <= labels.min() <= labels.max() < classes:
        raise ValueError(f"the model has {classes} outputs, so the labels must be whole numbers below {classes}")
    weights = np.ones(len(labels)) if class_weights is None else class_weights[labels]
    mean = np.average(features, axis=0, weights=weights)
    centred = features - mean
    weighted = centred * weights[:, None]
    scatter, by_class = weighted.T @ centred, np.zeros((classes, len(mean)))
    np.add.at(by_class, labels, weighted)
    ridge = RIDGE * np.trace(scatter) / len(labels) or 1
    inverse = np.linalg.inv(scatter + ridge * np.eye(len(mean)))
    slopes = by_class @ inverse
    shares = np.bincount(labels, weights, classes) / weights.sum()
    model.fc.weight.assign(LOGIT_SCALE * slopes)
    model.fc.bias.assign(LOGIT_SCALE * (shares - slopes @ mean))
    # A sample's own label makes up this share of its scores. Without it, the best score is that of leaving it out.
    leverage = weights / weights.sum() + (weighted @ inverse * centred).sum(axis=1)
    scores = centred @ slopes.T + shares
    scores[np.arange(len(labels)), labels] -= leverage
    return int(np.count_nonzero(scores.argmax(axis=1) != labels))
