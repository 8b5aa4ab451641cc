"""A run's report as one HTML file: the curves, the gradients' sizes, the figures by class and the worst mistakes."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from io import BytesIO
from typing import Any

import numpy as np

from ..data import Dataset
from ..kernels.types import Array
from ..viz.health import EXPLODING, VANISHING, colour, trouble
from .figures import measure
from .scores import CHOSEN, TRUE

MOST_CLASSES, MOST_MISTAKES, MOST_EPOCHS = 30, 24, 8
_GLOW = np.array([1, 0.85, 0])  # yellow
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1e293b; background: #fff; max-width: 1140px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 1.6em } img { max-width: 100% } small, figcaption small { color: #64748b }
.curves { display: flex; flex-wrap: wrap; align-items: start }
.curves img { flex: 1 1 280px; width: 280px; max-width: min(100%, 420px) }
nav { display: flex; flex-wrap: wrap; gap: 0 2em }
.gradients td { white-space: nowrap; font-variant-numeric: tabular-nums; border: 1px solid #fff }
.gradients th:first-child { position: sticky; left: 0; background: #fff }
.wide { overflow-x: auto } table { border-collapse: collapse; overflow-wrap: normal }
th, td { padding: .3em .7em; text-align: left } th { font-weight: 600 }
.matrix td { text-align: center; min-width: 1.6em; border: 1px solid #e2e8f0 } .matrix th { text-align: right }
.matrix thead th { text-align: center; vertical-align: bottom } .upright { writing-mode: vertical-rl }
.mistakes { display: flex; flex-wrap: wrap; gap: 14px } figure { margin: 0; width: 256px; font-size: 13px }
figure img { width: 128px; height: 128px; object-fit: contain; image-rendering: pixelated; background: #f1f5f9 }
</style>"""


def page(
    title: str,
    summary: str,
    links: Mapping[str, str],
    curves: Mapping[str, bytes],
    gradients: Mapping[str, Sequence[Any]],
    settings: Mapping[str, Any],
    judged: tuple[Dataset, Array, Array],
    look: Callable[[Array], Array | None],
) -> bytes:
    """`links` and the pictures in `curves` go by their titles. `gradients` has each layer's norms by epoch.

    `judged` is a data set with the classes chosen for it and the probabilities that `scores` keeps.
    `look` says where the model looks in one picture, from 0 to 1 for each pixel.
    """
    data, chosen, probabilities = judged
    classes = [escape(name) for name in data.classes or ()]
    used = [(name.replace("_", " "), escape(str(value))) for name, value in settings.items() if value is not None]
    parts = [
        _HEAD,
        f"<title>{escape(title)}</title><h1>{escape(title)}</h1>",
        *(f"<p>{escape(line)}</p>" for line in summary.splitlines()),
        "<nav>" + "".join(f'<a href="{to}">{text}</a>' for text, to in links.items()) + "</nav>",
        f'<h2>Training curves</h2><div class="curves">{"".join(map(_image, curves.values(), curves))}</div>',
        f"<h2>Classes</h2>{_by_class(data.labels, chosen, classes)}",
        f'<h2>Confusion matrix</h2><div class="wide">{_confusion(data.labels, chosen, classes)}</div>',
        f"<h2>Worst mistakes</h2>{_mistakes(data, chosen, probabilities, classes, look)}",
        _gradients(gradients),
        f"<h2>Settings</h2>{_table(used)}</html>",
    ]
    return "\n".join(parts).encode(errors="replace")


def _table(rows: Iterable[Iterable[Any]]) -> str:
    return "<table>" + "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows) + "</table>"


def _image(png: bytes, about: str) -> str:
    return f'<img alt="{about}" src="data:image/png;base64,{b64encode(png).decode()}">'


def _gradients(norms: Mapping[str, Sequence[Any]]) -> str:
    """A table of the layers against some epochs. Each row says which troubles its layer had in any epoch."""
    if not norms:  # A run that was resumed from an older checkpoint may have none.
        return ""
    recorded = np.flatnonzero(np.array([[size is not None for size in sizes] for sizes in norms.values()]).any(axis=0))
    epochs = np.unique(np.linspace(recorded[0], recorded[-1], MOST_EPOCHS).round().astype(int))
    rows = []
    for name, sizes in norms.items():
        troubles = ", ".join(dict.fromkeys(filter(None, map(trouble, sizes))))
        cells = [
            "<td>" if sizes[epoch] is None else f'<td style="background: {colour(sizes[epoch])}55">{sizes[epoch]:.2g}'
            for epoch in epochs
        ]
        rows.append(f"<tr><th>{escape(name)}<br><small>{troubles}</small>{''.join(cells)}")
    heads = "".join(f"<th>{epoch + 1}" for epoch in epochs)
    return (
        "<h2>Gradient size by layer</h2><p>The norm of each layer's gradient at the first step of an epoch, after any "
        f"clipping. Below {VANISHING:g} it is vanishing, and above {EXPLODING:g} it is exploding.</p>"
        f'<div class="wide"><table class="gradients"><tr><th>epoch{heads}{"".join(rows)}</table></div>'
    )


def _by_class(labels: Array, chosen: Array, classes: list[str]) -> str:
    ranked = sorted(measure(labels, chosen, classes)["by_class"].items(), key=lambda item: item[1]["f1"])
    header = [f"<b>{name}</b>" for name in ("class", "precision", "recall", "F1", "samples")]
    rows = [
        (name, *(f"{each[key]:.1%}" for key in ("precision", "recall", "f1")), f"{each['samples']:,}")
        for name, each in ranked[:MOST_CLASSES]
    ]
    shown = "The weakest come first" if len(rows) == len(ranked) else f"The weakest {len(rows)} of {len(ranked):,}"
    return (
        f"<p>{shown}. Precision is how often the model is right when it names the class, recall is how many of the "
        f'class it finds, and F1 is their harmonic mean.</p><div class="wide">{_table([header, *rows])}</div>'
    )


def _confusion(labels: Array, chosen: Array, classes: list[str]) -> str:
    pairs = Counter(zip(labels.tolist(), chosen.tolist()))
    if len(classes) > MOST_CLASSES:
        wrong = [(classes[a], classes[b], count) for (a, b), count in pairs.most_common() if a != b][:MOST_CLASSES]
        header = [f"<b>{name}</b>" for name in ("class", "taken for", "samples")]
        return f"<p>The most frequent confusions among {len(classes):,} classes.</p>{_table([header, *wrong])}"
    upright = ' class="upright"' if max(map(len, classes)) > 3 else ""
    rows = []
    for true, name in enumerate(classes):
        counts = [pairs[true, other] for other in range(len(classes))]
        cells = []
        for other, count in enumerate(counts):
            colour, strength = "37 99 235" if other == true else "220 38 38", (count / max(1, sum(counts))) ** 0.5
            cells.append(f'<td style="background: rgb({colour} / {0.55 * strength:.2f})">{count or ""}')
        recall = f"{counts[true] / sum(counts):.1%}" if sum(counts) else ""
        rows.append(f"<tr><th>{name}{''.join(cells)}<th><small>{recall}</small>")
    heads = "".join(f"<th><span{upright}>{name}</span>" for name in classes)
    return (
        "<p>Each row is a true class, and each column a predicted one.</p>"
        f'<table class="matrix"><thead><tr><th>{heads}<th><small>right</small></thead>{"".join(rows)}</table>'
    )


def _mistakes(
    data: Dataset, chosen: Array, probabilities: Array, classes: list[str], look: Callable[[Array], Array | None]
) -> str:
    wrong = np.flatnonzero(chosen != data.labels)
    if not len(wrong):
        return "<p>There are none.</p>"
    worst = wrong[np.argsort(probabilities[wrong, TRUE], kind="stable")[:MOST_MISTAKES]]
    files, figures = data.files, []
    for row, x, label in zip(worst, *data.batch(worst)):
        pixels = x.transpose(1, 2, 0) if len(x) == 3 else x.mean(axis=0)
        images = _image(_png(pixels), classes[label])
        if (heat := look(x)) is not None:
            glow = 0.8 * heat[..., None]
            images += _image(_png((1 - glow) * 0.6 * x.mean(axis=0)[..., None] + glow * _GLOW), "where it looked")
        verdict = f"<b>{classes[label]}</b> taken for <b>{classes[chosen[row]]}</b>"
        source = escape(files[row]) if files else f"sample {row}"
        caption = f"{verdict} ({probabilities[row, CHOSEN]:.0%})<br><small>{source}</small>"
        figures.append(f"<figure>{images}<figcaption>{caption}</figcaption></figure>")
    return (
        f"<p>{len(worst)} of {len(wrong):,}, starting with the one whose true class seemed least likely. "
        "Beside each, yellow shows where it looked: the pixels that most change the score of its wrong answer.</p>"
        f'<div class="mistakes">{"".join(figures)}</div>'
    )


def _png(pixels: Array) -> bytes:
    from PIL import Image

    picture = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
    picture.thumbnail((256, 256))
    picture.save(png := BytesIO(), "png", compress_level=1)
    return png.getvalue()
