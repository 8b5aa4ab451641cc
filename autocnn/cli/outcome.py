"""What a finished training leaves in its folder: the weights, the results, the report and the drawings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..autograd import Tensor
from ..data import Dataset
from ..nn import Module
from ..training import History, save
from . import folder
from .drawings import draw
from .scores import probabilities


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
    right, sizes = int((chosen == data.labels).sum()), {name: len(each or ()) for name, each in splits.items()}
    results = {
        "test_accuracy": right / len(data) if split == "test" else None,
        "validation_accuracy": history["val_accuracy"][history.best_epoch - 1] if splits["validation"] else None,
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
    verdict = f"{split} accuracy {right / len(data):.2%} ({right:,} of {len(data):,})"
    summary = f"{verdict.capitalize()}. {results['parameters']:,} parameters, {sizes['training']:,} training samples."
    draw(path, model, description, history, loss, summary, (data, chosen, likelihoods))
    return results, verdict
