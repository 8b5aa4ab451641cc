"""What a finished training leaves in its folder: the weights, the results, the report and the drawings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..data import Dataset
from ..nn import Module
from ..training import History, save
from . import figures, folder
from .drawings import draw
from .scores import probabilities

SEEN_SAMPLES = 500  # of the training set, which are scored again to see how well the model fits


def finish(
    path: Path,
    model: Module,
    description: dict[str, Any],
    splits: dict[str, Dataset | None],
    history: History,
    loss: Callable[[Tensor, Tensor], Tensor],
) -> tuple[dict[str, Any], str]:
    """Write the files. Return the results, and a sentence with the accuracy."""
    save(model.state_dict(), path / folder.WEIGHTS)
    split, data = next((name, data) for name in ("test", "validation", "training") if (data := splits[name]))
    chosen, likelihoods = probabilities(model, data, description)
    measured = figures.measure(data.labels, chosen, description["classes"])
    unseen = None if split == "training" else measured
    seen = _on_training_samples(model, splits["training"], description) if unseen else measured
    of_test = measured if split == "test" else {}
    sizes = {name: len(each or ()) for name, each in splits.items()}
    results = {
        "test_accuracy": of_test.get("accuracy"),
        **{name: of_test.get(name) for name in ("accuracy_interval", "balanced_accuracy", "by_class")},
        "validation_accuracy": history["val_accuracy"][history.best_epoch - 1] if splits["validation"] else None,
        "train_accuracy": seen["accuracy"],
        "diagnosis": figures.diagnose(seen, unseen, description["settings"]),
        "parameters": sum(p.size for p in model.parameters()),
        "classes": description["classes"],
        "train_samples": sizes["training"],
        "validation_samples": sizes["validation"],
        "test_samples": sizes["test"],
        "epochs": len(history["loss"]),
        "best_epoch": history.best_epoch,
        "model": description["model"],
    }
    folder.write_json(path / folder.RESULTS, results | {"history": history})
    verdict = f"{split} accuracy {figures.in_words(measured)}"
    summary = f"{verdict.capitalize()}. {results['parameters']:,} parameters, {sizes['training']:,} training samples."
    summary += f"\n{results['diagnosis']}"
    draw(path, model, description, history, loss, summary, (data, chosen, likelihoods))
    return results, verdict


def _on_training_samples(model: Module, train: Any, description: dict[str, Any]) -> dict[str, Any]:
    """The history's accuracy would be too low: it was taken under dropout and shifts, while the weights still moved."""
    some = train.subset(np.random.default_rng(0).permutation(len(train))[:SEEN_SAMPLES])
    return figures.measure(some.labels, probabilities(model, some, description)[0], description["classes"])
