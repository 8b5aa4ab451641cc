"""A second batch of faults, written after the checker passed the first."""

from functools import partial

import numpy as np

from .planted import MAPS, Fault, conv, dense, padded, pool, sigmoid, softmax, standardise, windows

AXES = 0, 2, 3
KERNEL = [(2, 2, 3, 3), (2,)]


def full_conv_backward(g, x, w, b, rotate=True, margin=1, spread=True, stride=1, samples=slice(None)):
    """The textbook's way: convolve the spread, padded gradient with the rotated kernel."""
    wide = np.zeros((*g.shape[:2], 6, 6))
    wide[(..., *[slice(0, None, stride) if spread else slice(0, g.shape[2])] * 2)] = g
    kernel = (w[:, :, ::-1, ::-1] if rotate else w).swapaxes(0, 1)
    dx = conv(wide, kernel, np.zeros(2), pad=margin)[:, :, :6, :6]
    return dx, conv(x[samples].swapaxes(0, 1), wide[samples].swapaxes(0, 1), np.zeros(2)).swapaxes(0, 1), g.sum(AXES)


def conv1d(x, w):
    return sum(w[k] * x[..., k : k + 4] for k in range(3))


def conv1d_backward(g, x, w, flip=False, add=True):
    dx = np.zeros_like(x)
    for k in range(3):
        dx[..., k : k + 4] = add * dx[..., k : k + 4] + g * w[2 - k if flip else k]
    return dx, np.array([(g * x[..., k : k + 4]).sum() for k in range(3)])


def dilated(x, w):
    return sum(w[i, j] * x[..., 2 * i : 2 * i + 4, 2 * j : 2 * j + 4] for i in range(2) for j in range(2))


def undilated_backward(g, x, w):
    dx, dw = np.zeros_like(x), np.zeros_like(w)
    for i, j in np.ndindex(2, 2):
        dx[..., i : i + 4, j : j + 4] += w[i, j] * g
        dw[i, j] = (g * x[..., 2 * i : 2 * i + 4, 2 * j : 2 * j + 4]).sum()
    return dx, dw


def nhwc_conv(x, w, stride=1):
    return conv(x, w.transpose(3, 2, 0, 1), np.zeros(2), stride)


def hwio_backward(g, x, w):
    dx, dw, _ = full_conv_backward(g, x, w.transpose(3, 2, 0, 1), None, rotate=False)
    return dx, dw.transpose(2, 3, 1, 0)


def up(x):
    return x.repeat(2, 2).repeat(2, 3)


def to_minimum(g, x):
    return up(g) * (x == up(pool(x, reduce=np.min)))


def to_corner(g, x):
    dx = np.zeros_like(x)
    for i, j, window in windows(x.shape, 2, 2):
        dx[window][:, :, 0, 0] = g[:, :, i, j]
    return dx


def strided_slice_backward(g, x):
    dx = np.zeros_like(x)
    dx[:, :, :3, :3] = g
    return dx


def skip_last_sample(g, x):
    dx = g * np.cos(x)
    dx[-1] = 0
    return dx


def centred_only(g, x):
    return (g - g.mean(AXES, keepdims=True)) / np.sqrt(x.var(AXES, keepdims=True) + 1e-5)


def gelu(x):
    return x * sigmoid(1.702 * x)


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def flat(x):
    return x.reshape(3, -1)


def affine(x, scale, shift):
    return x * scale[:, None, None] + shift[:, None, None]


FAULTS = [
    Fault("full conv: not rotated", "rotation", conv, partial(full_conv_backward, rotate=False), KERNEL),
    Fault("full conv: padded too much", "padding", conv, partial(full_conv_backward, margin=2), KERNEL),
    Fault(
        "full conv: dy not spread",
        "stride",
        partial(conv, stride=2),
        partial(full_conv_backward, stride=2, spread=False),
        KERNEL,
    ),
    Fault(
        "full conv: dw of the last sample",
        "overwrite",
        conv,
        partial(full_conv_backward, samples=slice(2, 3)),
        KERNEL,
        1,
    ),
    Fault("HWIO conv: not rotated", "rotation", nhwc_conv, hwio_backward, [(3, 3, 2, 2)]),
    Fault("1-D conv: flipped", "rotation", conv1d, partial(conv1d_backward, flip=True), [(3,)]),
    Fault("1-D conv: = for +=", "overwrite", conv1d, partial(conv1d_backward, add=False), [(3,)]),
    Fault("dilation ignored", "dilation", dilated, undilated_backward, [(2, 2)]),
    Fault("upsample: mean for sum", "factor", up, lambda g, x: pool(g, reduce=np.mean)),
    Fault("upsample: one copy only", "broadcast overwrite", up, lambda g, x: g[:, :, ::2, ::2]),
    Fault("mean pool: 1/k", "factor", partial(pool, reduce=np.mean), lambda g, x: up(g) / 2),
    Fault("mean pool: tiled", "axes", partial(pool, reduce=np.mean), lambda g, x: np.tile(g, (1, 1, 2, 2)) / 4),
    Fault("global mean: no divisor", "factor", lambda x: x.mean((2, 3)), lambda g, x: g[..., None, None] + 0 * x),
    Fault("max pool: to the minimum", "routing", pool, to_minimum),
    Fault("max pool: to the corner", "routing", pool, to_corner),
    Fault("max pool: to all", "routing", pool, lambda g, x: up(g)),
    Fault("slice: step ignored", "stride", lambda x: x[:, :, ::2, ::2], strided_slice_backward),
    Fault(
        "crop: put back in the corner",
        "padding",
        lambda x: x[:, :, 1:5, 1:5],
        lambda g, x: np.pad(g, [(0, 0), (0, 0), (0, 2), (0, 2)]),
    ),
    Fault(
        "reflect pad: only cropped", "border", partial(padded, p=2, mode="reflect"), lambda g, x: g[:, :, 2:-2, 2:-2]
    ),
    Fault("wrap pad: only cropped", "border", partial(padded, p=1, mode="wrap"), lambda g, x: g[:, :, 1:-1, 1:-1]),
    Fault("flatten: Fortran order", "axes", flat, lambda g, x: g.reshape(x.shape, order="F")),
    Fault(
        "transpose: same order back",
        "axes",
        lambda x: x.transpose(0, 2, 3, 1),
        lambda g, x: g.transpose(0, 2, 3, 1).reshape(x.shape),
    ),
    Fault("mirror: not mirrored back", "axes", lambda x: x[..., ::-1], lambda g, x: g),
    Fault("cumsum: forwards", "unknown", partial(np.cumsum, axis=3), lambda g, x: np.cumsum(g, 3)),
    Fault("sqrt: no half", "factor", lambda x: np.sqrt(x + 2), lambda g, x: g / np.sqrt(x + 2)),
    Fault("cube: wrong power", "unknown", lambda x: x**3, lambda g, x: 3 * g * x),
    Fault("exp(-x): no minus", "sign", lambda x: np.exp(-x), lambda g, x: g * np.exp(-x)),
    Fault(
        "tanh(2x/3): no inner derivative", "factor", lambda x: np.tanh(x / 1.5), lambda g, x: g / np.cosh(x / 1.5) ** 2
    ),
    Fault("sigmoid: applied twice", "argument", sigmoid, lambda g, x: g * sigmoid(sigmoid(x)) * sigmoid(-sigmoid(x))),
    Fault("sigmoid: upstream added", "unknown", sigmoid, lambda g, x: g + sigmoid(x) * sigmoid(-x)),
    Fault("leaky relu: no leak", "unknown", lambda x: np.maximum(x, 0.1 * x), lambda g, x: g * (x > 0)),
    Fault("relu: mask of the gradient", "unknown", lambda x: np.maximum(x, 0), lambda g, x: g * (g > 0)),
    Fault("clip: no mask", "activation", lambda x: x.clip(-0.5, 0.5), lambda g, x: g),
    Fault("gelu: half the product rule", "unknown", gelu, lambda g, x: g * sigmoid(1.702 * x)),
    Fault("softmax: wrong axis", "unknown", softmax, lambda g, x: softmax(x) * (g - (g * softmax(x)).sum(0))),
    Fault("softmax: passed on", "activation", softmax, lambda g, x: g),
    Fault("batch norm: no variance term", "unknown", standardise, centred_only),
    Fault("unit length: no projection", "unknown", unit, lambda g, x: g / np.linalg.norm(x, axis=1, keepdims=True)),
    Fault("residual: skip forgotten", "unknown", lambda x: x + np.tanh(x), lambda g, x: g / np.cosh(x) ** 2),
    Fault("sin: last sample skipped", "unknown", np.sin, skip_last_sample),
    Fault("sin: gradient clipped", "unknown", np.sin, lambda g, x: np.clip(g * np.cos(x), -0.01, 0.01)),
    Fault("sin: off by 0.1%", "factor", np.sin, lambda g, x: 1.001 * g * np.cos(x)),
    Fault(
        "affine: shift averaged",
        "factor",
        affine,
        lambda g, x, s, t: (g * s[:, None, None], (g * x).sum(AXES), g.mean(AXES)),
        [(2,), (2,)],
        2,
    ),
    Fault(
        "affine: scale and shift exchanged",
        "order",
        affine,
        lambda g, x, s, t: (g * s[:, None, None], g.sum(AXES), (g * x).sum(AXES)),
        [(2,), (2,)],
        1,
    ),
    Fault(
        "affine: summed over the batch only",
        "broadcast",
        affine,
        lambda g, x, s, t: (g * s[:, None, None], (g * x).sum(AXES), g.sum(0)),
        [(2,), (2,)],
        2,
    ),
    Fault(
        "divide: no minus",
        "sign",
        lambda a, b: a / (b + 3),
        lambda g, a, b: (g / (b + 3), g * a / (b + 3) ** 2),
        [MAPS],
        1,
    ),
    Fault(
        "dense: dx without upstream",
        "upstream",
        dense,
        lambda g, x, w, b: ((np.ones_like(g) @ w.T).reshape(x.shape), flat(x).T @ g, g.sum(0)),
        [(72, 4), (4,)],
    ),
    Fault(
        "dense: weight reshaped",
        "axes",
        dense,
        lambda g, x, w, b: ((g @ w.reshape(4, 72)).reshape(x.shape), flat(x).T @ g, g.sum(0)),
        [(72, 4), (4,)],
    ),
    Fault(
        "dense sigmoid: linear only",
        "activation",
        lambda x, w: sigmoid(flat(x) @ w),
        lambda g, x, w: ((g @ w.T).reshape(x.shape), flat(x).T @ g),
        [(72, 4)],
    ),
    Fault(
        "scalar gain: wrong function",
        "unknown",
        lambda x, a: x * np.sin(a),
        lambda g, x, a: (g * np.sin(a), (g * x).sum() * np.sin(a) + 0 * a),
        [(1,)],
        1,
    ),
]
