"""The files of a run that are for looking at: the curves, the page, the graph, and the report that links them."""

import warnings
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from .. import viz
from ..autograd import Tensor
from ..data import Dataset
from ..kernels.types import Array
from ..models import RECIPES
from ..nn import Module
from ..nn.borrowing import borrowed
from ..training import History
from ..training.serialization import write_whole
from ..viz.history import gradient_norms_by_layer
from . import folder, report

_DOTS_PER_INCH = 150  # so that the curves are sharp on a phone


def draw(
    path: Path,
    model: Module,
    description: dict[str, Any],
    history: History,
    loss: Callable[[Tensor, Tensor], Tensor],
    summary: str,
    judged: tuple[Dataset, Array, Array],
) -> None:
    title = f"{description['model']} on {Path(description['data']).name}"
    x, y = map(Tensor, judged[0].batch([0, -1]))
    # The graph starts at the first layer that needs a gradient. Behind frozen layers, it would not show the picture.
    # A user's model may change its input in place, which a leaf with a gradient would refuse.
    if description["model"] in RECIPES and not all(p.requires_grad for p in model.parameters()):
        x.requires_grad, x.name = True, "input"
    links: dict[str, str] = {}
    try:
        with borrowed(model, training=True, undo=True):
            trace = viz.trace(loss(model(x), y), model, title=title)
    except ValueError as error:
        warnings.warn(f"the backward pass was not drawn: {error}", stacklevel=1)
    else:
        links = _write_graph(path, trace)
        links = _write_page(path, trace, links) | links
    curves, gradients = _write_curves(path, history), gradient_norms_by_layer(history)
    page = report.page(title, summary, links, curves, gradients, description["settings"], judged, partial(_look, model))
    write_whole(path / folder.REPORT, page)


def _look(model: Module, x: Array) -> Array | None:
    """The size of the saliency, from 0 to 1. It is blurred, since a single pixel's gradient is mostly noise."""
    from PIL import Image, ImageFilter

    try:
        energy = np.square(viz.saliency(model, x), dtype=np.float64).sum(axis=0)
    except (ValueError, RuntimeError):  # a user's model may pass no gradient to its input
        return None
    levels = Image.fromarray(np.rint(255 * np.sqrt(energy / (energy.max() or 1))).astype(np.uint8))
    blurred = np.asarray(levels.filter(ImageFilter.GaussianBlur(max(energy.shape) / 32)), float)
    return np.square((blurred - blurred.min()) / (np.ptp(blurred) or 1))


def _write_graph(path: Path, trace: viz.Trace) -> dict[str, str]:
    """Return the link to the file, or nothing if it could not be made. The training itself has succeeded."""
    drawing = trace.graph()
    drawing.node("report", "← The run's report", href=folder.REPORT, shape="plain", fontcolor="#2563eb")
    try:
        write_whole(path / folder.GRAPH, drawing.pipe("svg"))
    except ImportError as error:
        warnings.warn(f"{folder.GRAPH} was not drawn: {error}", stacklevel=1)
        return {}
    return {"The whole graph": folder.GRAPH}


def _write_page(path: Path, trace: viz.Trace, links: dict[str, str]) -> dict[str, str]:
    """As `_write_graph`."""
    try:
        write_whole(path / folder.PAGE, trace.html(links={"← The report": folder.REPORT} | links).encode())
    except ValueError as error:  # The pass has too many steps.
        warnings.warn(f"{folder.PAGE} was not drawn: {error}", stacklevel=1)
        return {}
    return {"Step through the forward and backward pass": folder.PAGE}


def _write_curves(path: Path, history: History) -> dict[str, bytes]:
    """Also return each panel as a picture of its own, by title. A narrow screen puts those one below another."""
    from PIL import Image

    figure = viz.plot_history(history)
    figure.savefig(whole := BytesIO(), format="png", dpi=_DOTS_PER_INCH, pil_kwargs={"compress_level": 1})
    write_whole(path / folder.CURVES, whole.getvalue())
    picture, panels = Image.open(whole), {}
    width = picture.width // len(figure.axes)
    for number, axes in enumerate(figure.axes):
        panel = picture.crop((number * width, 0, (number + 1) * width, picture.height))
        panel.save(png := BytesIO(), "png", compress_level=1)
        panels[axes.get_title()] = png.getvalue()
    return panels
