"""The rules for ops that read a window of their input: convolution, pooling and resampling."""

from math import isclose, prod
from typing import Any

import numpy as np

from ..kernels.geometry import Window
from ..ops import conv, pool, resample
from .graph import Graph, Value


def _margins(window: Window) -> tuple[int, ...]:
    """The padding above, to the left, below and to the right."""
    return *window.padding, *(full - n - near for full, n, near in zip(window.padded, window.input, window.padding))


def _padded(g: Graph, maps: Value, margins: tuple[int, ...], filling: float) -> Value:
    """All four axes are listed, since ONNX Runtime's optimiser can spoil a Pad that names only some."""
    return g.add("Pad", maps, [0, 0, *margins[:2], 0, 0, *margins[2:]], filling)


def _sliding(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.size, "strides": window.stride, "pads": _margins(window)}


def conv_rule(g: Graph, op: conv.Conv2d, *inputs: Value) -> Value:
    return g.add("Conv", *g.single(*inputs), group=op.groups, dilations=op.window.dilation, **_sliding(op.window))


def conv_transpose_rule(g: Graph, op: conv.ConvTranspose2d, x: Value, w: Value) -> Value:
    window = op.window
    unreached = [full - (out - 1) * s - (k - 1) * d - 1 for k, s, _, d, _, out, full in zip(*window, window.padded)]
    more, left = np.divmod(unreached, window.stride)  # ONNX Runtime wants output_padding below the stride
    x, w = g.single(x, w)
    x = _padded(g, x, (0, 0, *more), 0) if more.any() else x
    options = {"group": op.groups, "dilations": window.dilation, "output_padding": left.tolist()}
    return g.add("ConvTranspose", x, w, **options, **_sliding(window))


def max_pool_rule(g: Graph, op: pool.MaxPool2d, x: Value) -> tuple[Value, Value]:
    """The maxima and their winners. The nodes for the winners are dropped again unless the model uses them."""
    x, options = g.wide(x), _sliding(op.window)
    winners = g.add("ArgMax", _windows(g, op.window, x, -np.inf), dtype=np.int64, axis=4, keepdims=0)
    if any(margin >= size for margin, size in zip(options["pads"], op.window.size * 2)):  # ONNX Runtime refuses these
        x = _padded(g, x, options.pop("pads"), -np.inf)
    return g.add("MaxPool", x, dilations=op.window.dilation, **options), winners


def at_winners_rule(g: Graph, op: pool.MaxPoolGather, x: Value, winners: Value) -> Value:
    places = g.add("Unsqueeze", g.cast(winners, np.int64), [4])
    return g.add("Squeeze", g.add("GatherElements", _windows(g, op.window, g.wide(x), 0), places, axis=4), [4])


def _windows(g: Graph, window: Window, x: Value, filling: float) -> Value:
    """(N, C, H, W) as (N, C, rows of windows, columns of windows, cells of a window)."""
    x = _padded(g, x, _margins(window), filling)
    for axis in 1, 0:
        starts = np.arange(window.output[axis]) * window.stride[axis]
        x = g.add("Gather", x, starts[:, None] + np.arange(window.size[axis]) * window.dilation[axis], axis=2 + axis)
    return g.add("Reshape", g.add("Transpose", x, perm=[0, 1, 2, 4, 3, 5]), [0, 0, 0, 0, -1])


def avg_pool_rule(g: Graph, op: pool.AvgPool2d, x: Value) -> Value:
    y = g.add("AveragePool", *g.single(x), count_include_pad=1, **_sliding(op.window))
    factor = op.scale * prod(op.window.size)
    return y if isclose(factor, 1) else g.add("Mul", y, factor)


def resample_rule(g: Graph, op: resample.Resample, x: Value) -> Value:
    taps, later_axes = op.taps, (1,) * (len(x.shape) - op.axis - 1)
    rank, x = len(x.shape), g.wide(x)
    if (taps.sources == taps.inputs).any():  # this source stands for a zero
        x = g.add("Pad", x, [0] * rank + [int(axis == op.axis) for axis in range(rank)])
    if taps.sources.shape[1] == 1 and (taps.weights == 1).all():
        return g.add("Gather", x, taps.sources[:, 0], axis=op.axis)
    weights = g.constant(taps.weights.reshape(taps.weights.shape + later_axes), x.dtype)
    terms = g.add("Mul", g.add("Gather", x, taps.sources, axis=op.axis), weights)
    return g.add("ReduceSum", terms, [op.axis + 1], keepdims=0)
