"""The curves of a training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil, floor, hypot
from typing import TYPE_CHECKING, Any

import numpy as np

from .figures import as_typed, new_figure
from .names import layer, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

History = Mapping[str, Sequence[float]]
_TITLES = {"loss": "Loss", "accuracy": "Accuracy", "lr": "Learning rate"}
_TRAINING, _VALIDATION = "#2563eb", "#e8641e"
_LEFT, _RIGHT = 0.19, 0.04  # the margins of a panel, as parts of its width
_MOST_NAMED = 8


def plot_history(history: History) -> Figure:
    """Loss, accuracy, learning rate and each layer's gradient norm by epoch, from what `ac.fit` returns."""
    if "loss" not in history:
        raise ValueError(f'a history needs the key "loss", and this one has {list(history)}')
    curves = {key: np.array(history.get(key, ()), float) for name in _TITLES for key in (name, f"val_{name}")}
    names = [name for name in _TITLES if name == "loss" or curves[name].size or curves[f"val_{name}"].size]
    norms = gradient_norms_by_layer(history)
    count = len(names) + bool(norms)
    figure = new_figure(3.8 * count, 3.2, layout=None)  # Fixed margins halve the time to save it.
    # Each panel has an equal share of the width, so that a report can cut them apart.
    panels = [figure.add_axes(((i + _LEFT) / count, 0.16, (1 - _LEFT - _RIGHT) / count, 0.73)) for i in range(count)]
    for axes, name in zip(panels, names):
        if name == "lr" and (rates := getattr(history, "rates", None)):
            axes.plot(*zip(*rates), color=_TRAINING)
            axes.set_title(_TITLES[name], y=1)
        else:
            _plot_by_epoch(axes, name, curves[name], curves[f"val_{name}"])
    if norms:
        _plot_gradient_norms(panels[-1], norms)
    for axes in panels:
        axes.set_xlabel("epoch")
        axes.update_datalim([(1, 0), (max(len(curves["loss"]), 1), 0)], updatey=False)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.locator_params(nbins=5)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def gradient_norms_by_layer(history: History) -> dict[str, list[float | None]]:
    """For each layer and epoch, the norm of the gradient of all its parameters, or None if that was not recorded."""
    epochs = len(history["loss"])
    layers: dict[str, list[list[float]]] = {}
    for name, norms in getattr(history, "gradient_norms", {}).items():
        layers.setdefault(printable(layer(name.rpartition(".")[0] or name)), []).append(norms[-epochs:])
    by_layer: dict[str, list[float | None]] = {}
    for name, parameters in layers.items():
        # A run that was resumed from an older checkpoint has only its last epochs.
        latest_first = [hypot(*norms) for norms in zip(*map(reversed, parameters))]
        by_layer[name] = [*[None] * (epochs - len(latest_first)), *reversed(latest_first)]
    return by_layer


def _plot_by_epoch(axes: Any, name: str, training: Any, validation: Any) -> None:
    for curve, label, ink in (training, "training", _TRAINING), (validation, "validation", _VALIDATION):
        if len(curve):
            axes.plot(range(1, len(curve) + 1), curve, color=ink, label=label, marker="." if len(curve) < 40 else "")
    (broken,) = np.nonzero(~np.isfinite(training))  # A curve just stops there, which would look like success.
    axes.set_title(_TITLES[name] + (f", not finite at epoch {broken[0] + 1}" if broken.size else ""), y=1)
    if len(validation):
        axes.legend(frameon=False, loc="upper right" if name == "loss" else "lower right")


def _plot_gradient_norms(axes: Any, norms: dict[str, list[float | None]]) -> None:
    """The logarithms go on a plain axis, since matplotlib's logarithmic one is slow to draw."""
    from matplotlib import colormaps

    with np.errstate(all="ignore"):
        logarithms = np.log10(np.array(list(norms.values()), float))
    inks = colormaps["plasma"](np.linspace(0, 0.85, len(norms)))
    epochs = range(1, logarithms.shape[1] + 1)
    marker = "." if len(epochs) < 40 else ""
    lines = [axes.plot(epochs, curve, color=ink, marker=marker)[0] for curve, ink in zip(logarithms, inks)]
    named = np.unique(np.linspace(0, len(norms) - 1, _MOST_NAMED).round().astype(int))
    names = [list(norms)[number][-18:] for number in named]
    legend = axes.legend(
        [lines[number] for number in named], names, fontsize=8, ncols=2, frameon=False, loc="lower left"
    )
    for text in legend.get_texts():
        text.update(as_typed(text.get_text()))
    finite = logarithms[np.isfinite(logarithms)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    axes.set_ylim(floor(low - 0.3 * (high - low) - 0.3), ceil(high + 0.05))  # This leaves room for the legend.
    axes.locator_params(axis="y", integer=True)
    axes.yaxis.set_major_formatter(lambda power, _: f"{10.0**power:g}")
    axes.set_title("Gradient norm by layer", y=1)
