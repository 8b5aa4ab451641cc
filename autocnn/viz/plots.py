"""Plots of a model. Each is a matplotlib Figure: `savefig` it, or let a notebook show it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autograd import Tensor, as_tensor, enable_grad, grad, no_grad
from ..kernels.types import Array
from ..nn import Conv2d, ConvTranspose2d, MapCombination, Module
from ..ops.base import floating
from .figures import as_typed, new_figure
from .health import CANCELLED, EXPLODING, VANISHING, colour
from .names import dimensions, printable
from .replay import replay_in_full, undisturbed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIGNED, _GREY, _MOST_BARS = "RdBu_r", "#94a3b8", 150


def plot_kernels(layer: Module | Tensor | Array, *, limit: int = 32) -> Figure:
    """The kernels of a weight, a convolution or a model's first convolution, up to `limit` maps each way.

    There is a column for each output map and a row for each input map; those of one input map form a grid.
    """
    name, weight = "", layer
    if isinstance(layer, Module):
        kinds = Conv2d, ConvTranspose2d, MapCombination
        found = [(name, m) for name, m in layer.named_modules() if isinstance(m, kinds)]
        if not found:
            raise ValueError(f"this {type(layer).__name__} has no convolution")
        name, conv = found[0]
        if isinstance(conv, Conv2d):
            weight = conv.dense_weight()
        else:
            weight = conv.weight[:, None] if isinstance(conv, MapCombination) else conv.weight.swapaxes(0, 1)
    w = as_tensor(weight).numpy()
    if w.ndim != 4 or not w.size:
        raise ValueError(f"kernels have the shape (out, in, rows, columns), not {w.shape}")
    shown = w[: _at_least_one(limit), :limit].swapaxes(0, 1)
    figure = new_figure(
        8, 1.2 + 6.5 * (len(shown) / shown.shape[1] if len(shown) > 1 else ceil(shown.shape[1] / 8) / 8)
    )
    figure.set_figheight(min(figure.get_figheight(), 9))
    axes = figure.subplots()
    cut = f", the first {limit} maps each way" if shown.size < w.size else ""
    tiles = shown.reshape(-1, *w.shape[2:])
    _mosaic(
        axes, tiles, shown.shape[1] if len(shown) > 1 else 8, f"Kernels{name and f' of layer {name}'}  {w.shape}{cut}"
    )
    if len(shown) > 1:
        axes.set(xlabel="output map", ylabel="input map")
    return figure


def plot_feature_maps(
    model: Module, images: Any, layers: str | Sequence[str] | None = None, *, sample: int = 0, limit: int = 16
) -> Figure:
    """What one image becomes: the first `limit` maps of the named layers, or of up to 12 spread over the model."""
    modules = dict(model.named_modules())
    chosen = [layers] if isinstance(layers, str) else layers
    if unknown := [name for name in chosen or () if name not in modules]:
        raise ValueError(f"the model has no layer {unknown[0]!r}; it has {', '.join(map(repr, filter(None, modules)))}")
    x, rows = _batch(images)[sample][None], []
    with undisturbed(model), no_grad(), ExitStack() as hooks:
        for name in chosen or [name for name, module in modules.items() if not list(module.children())]:
            title = f"{type(modules[name]).__name__} {name}".strip()
            hooks.enter_context(modules[name].register_forward_hook(lambda m, _, y, t=title: rows.append((t, y))))
        model(x)
    rows = [(title, y) for title, y in rows if isinstance(y, Tensor) and y.ndim == 4]
    if not rows:
        raise ValueError("none of these layers gave maps of shape (N, C, H, W)")
    if not chosen:
        rows = [row for row in rows if row[1].shape[2:] != (1, 1)] or rows
        rows = [("input", x)] + [rows[i] for i in np.unique(np.linspace(0, len(rows) - 1, 12).round().astype(int))]
    columns = min(_at_least_one(limit), 16, max(y.shape[1] for _, y in rows))
    heights = [ceil(min(y.shape[1], limit) / columns) for _, y in rows]
    figure = new_figure(max(5, 0.62 * columns + 1), sum(0.62 * height + 0.4 for height in heights))
    for axes, (title, y) in zip(figure.subplots(len(rows), squeeze=False, height_ratios=heights)[:, 0], rows):
        cut = f", the first {limit} maps" if y.shape[1] > limit else ""
        _mosaic(axes, y.numpy()[0, :limit], columns, f"{title}  {dimensions(y.shape[1:])}{cut}")
    return figure


def saliency(model: Module, images: Any, target: Any = None) -> Array:
    """The gradient of each image's score for its pixels: that of the predicted class, or of the class `target`."""
    return _saliency(model, _batch(images), target)[0].reshape(np.shape(images))


def plot_saliency(model: Module, images: Any, target: Any = None, *, limit: int = 8) -> Figure:
    """The first `limit` images, each above the size of its `saliency`, the largest over the colour channels."""
    x = _batch(images)[: _at_least_one(limit)]
    if x.ndim != 4:
        raise ValueError(f"expected images of shape (N, C, H, W), not {x.shape}")
    gradients, classes = _saliency(model, x, target[:limit] if np.ndim(target) else target)
    figure = new_figure(1.4 * len(x) + 0.4, 3.1)
    grid = figure.subplots(2, len(x), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for (above, below), image, gradient, chosen in zip(grid.T, x.numpy(), gradients, classes):
        image = (image - image.min()) / (np.ptp(image) or 1)
        above.imshow(image.transpose(1, 2, 0) if len(image) == 3 else image.mean(axis=0), cmap="gray")
        above.set_title(f"class {chosen}", fontsize=10)
        below.imshow(np.abs(gradient).max(axis=0), cmap="inferno", vmin=0)
    grid[0, 0].set_ylabel("image")
    grid[1, 0].set_ylabel("saliency")
    return figure


def plot_gradient_flow(loss: Tensor, model: Module | None = None) -> Figure:
    """The norm of each parameter's gradient, first layer at the top, on a logarithmic scale."""
    record = replay_in_full(loss, model)
    leaves = [leaf for leaf in record.leaves if leaf.needs_grad]
    sizes = np.array([leaf.grad_norm or 0.0 for leaf in leaves])
    verdicts = [leaf.verdict for leaf in leaves]
    inks = [_GREY if verdict == CANCELLED else colour(size) for verdict, size in zip(verdicts, sizes)]
    drawable = np.isfinite(sizes) & (sizes > 0) & [verdict != CANCELLED for verdict in verdicts]
    low, high = sizes[drawable].min(initial=1e-2) / 10, sizes[drawable].max(initial=1) * 10
    figure = new_figure(7.5, 1 + 0.22 * min(len(leaves), _MOST_BARS))
    axes = figure.subplots()
    axes.set(xscale="log", xlim=(low, high), ylim=(len(leaves) - 0.4, -0.6), xlabel="norm of the gradient")
    axes.hlines(range(len(leaves)), low, np.where(drawable, sizes, low), inks, linewidth=9)
    named = range(0, len(leaves), ceil(len(leaves) / _MOST_BARS))
    names = [leaves[row].name for row in named]
    axes.set_yticks(named, names, fontsize=9, **as_typed("".join(names)))
    for row in named:
        if problem := verdicts[row]:
            end = sizes[row] if drawable[row] else low
            axes.text(end, row, f" {problem}", color=inks[row], va="center", fontsize=9, weight="bold")
    for threshold in VANISHING, EXPLODING:
        axes.axvline(threshold, color=_GREY, linestyle=":")
    axes.set_title("Gradient flow")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _saliency(model: Module, images: Tensor, target: Any) -> tuple[Array, Array]:
    x = images.detach().requires_grad_()
    with undisturbed(model), enable_grad():
        scores = model(x).reshape(len(x), -1)
        classes = scores.numpy().argmax(axis=1) if target is None else as_tensor(target).numpy()
        count = scores.shape[1]
        if classes.dtype.kind not in "iu" or classes.shape not in ((), (len(x),)):
            raise ValueError(f"target must be one class number, or one for each of the {len(x)} images")
        if classes.min() < 0 or classes.max() >= count:
            raise ValueError(f"target must lie between 0 and {count - 1}, and it is {classes.tolist()}")
        classes = np.broadcast_to(classes, len(x))
        return grad(scores[np.arange(len(x)), classes].sum(), x)[0].numpy(), classes


def _batch(images: Any) -> Tensor:
    x = floating(images).detach()
    if x.ndim < 2 or not x.size:
        raise ValueError(f"expected images of shape (N, C, H, W) or one of (C, H, W), not {x.shape}")
    return x[None] if x.ndim == 3 else x


def _at_least_one(limit: int) -> int:
    if limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    return limit


def _mosaic(axes: Any, tiles: Array, columns: int, title: str) -> None:
    """Tiles in rows, on one colour scale around zero. As one image, hundreds cost no more to draw than one."""
    count, height, width = tiles.shape
    columns, zoom = max(columns, 1), ceil(24 / min(height, width, 24))
    rows, gap = ceil(count / columns), max(2, width * zoom // 16)
    cells = np.full((rows * columns, height * zoom + gap, width * zoom + gap), np.nan)
    cells[:count, :-gap, :-gap] = tiles.repeat(zoom, 1).repeat(zoom, 2)
    picture = np.block([list(cells[row * columns : (row + 1) * columns]) for row in range(rows)])[:-gap, :-gap]
    finite = np.isfinite(tiles)
    peak = np.abs(tiles[finite]).max(initial=0) or 1
    image = axes.imshow(picture, cmap=_SIGNED, vmin=-peak, vmax=peak, interpolation="nearest")
    note = "" if finite.all() else f"  ({(~finite).sum():,} not finite)"
    axes.set_title(printable(title) + note, fontsize=10, loc="left", **as_typed(title))
    axes.set(xticks=[], yticks=[], frame_on=False)
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.015, 0, 0.015, 1)), ticks=[-peak, 0, peak], format="%.2g")
    bar.ax.tick_params(labelsize=8)
