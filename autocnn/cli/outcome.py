"""What a finished training leaves in its folder: the weights, the results, the report and the drawings."""

import warnings
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

from .. import viz
from ..autograd import Tensor
from ..data import Dataset
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..training import History, save
from ..training.serialization import write_whole
from . import folder, report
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
    _draw(path, model, description, history, loss, summary, (data, chosen, likelihoods))
    return results, verdict


def _draw(
    path: Path,
    model: Module,
    description: dict[str, Any],
    history: History,
    loss: Callable[[Tensor, Tensor], Tensor],
    summary: str,
    judged: tuple[Dataset, Array, Array],
) -> None:
    viz.plot_history(history).savefig(curves := BytesIO(), format="png")
    write_whole(path / folder.CURVES, curves.getvalue())
    title = f"{description['model']} on {Path(description['data']).name}"
    write_whole(path / folder.REPORT, report.page(title, summary, curves.getvalue(), description["settings"], judged))
    x, y = map(Tensor, judged[0].batch([0, -1]))
    try:
        with borrowed(model, training=True, undo=True):
            trace = viz.trace(loss(model(x), y), model, title=title)
        trace.save(path / folder.GRAPH)
        trace.save(path / folder.PAGE)
    except ValueError as error:  # such as a graph past the size limit; the training itself has succeeded
        warnings.warn(f"{folder.PAGE} was not drawn: {error}", stacklevel=1)
