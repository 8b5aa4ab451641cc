"""Wrong backward functions, each buried in a small network. The tests and the benchmark of rates share them."""

from collections import namedtuple
from functools import partial

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F

# `kind` is the right cause: "unknown" where no listed explanation is true. `extra` are the shapes of further inputs.
Fault = namedtuple("Fault", "name kind forward backward extra input", defaults=[(), 0])
Library = namedtuple("Library", "F op leaf")
OURS = Library(F, ac.custom_op, np.asarray)
MAPS = (3, 2, 6, 6)  # what the planted op receives


def bury(fault, library=OURS, seed=0, dtype=np.float64):
    """A function and its inputs: convolution, tanh, the planted op, tanh, a dense layer and a loss."""
    rng, F = np.random.default_rng(seed), library.F
    op = library.op(fault.forward, fault.backward, name="planted")
    extra = [0.4 * rng.standard_normal(shape) for shape in fault.extra]
    width = np.size(fault.forward(np.ones(MAPS), *extra)) // 3
    inputs = [rng.standard_normal((3, 1, 6, 6)), 0.4 * rng.standard_normal((2, 1, 3, 3)), *extra]
    head, target = rng.standard_normal((2, width)) / width**0.5, rng.standard_normal((3, 2))

    def network(x, w, *extra):
        h = F.tanh(op(F.tanh(F.conv2d(x, w, padding=1)), *extra))
        return F.mse_loss(F.linear(h.reshape(3, -1), x.new_tensor(head)), x.new_tensor(target))

    return network, [library.leaf(x.astype(dtype)) for x in inputs]


def padded(x, p, mode="constant"):
    return np.pad(x, [(0, 0), (0, 0), (p, p), (p, p)], mode)


def windows(shape, k, stride):
    for i in range((shape[2] - k) // stride + 1):
        for j in range((shape[3] - k) // stride + 1):
            yield i, j, np.s_[:, :, i * stride : i * stride + k, j * stride : j * stride + k]


def conv(x, w, b, stride=1, pad=1):
    patches = np.lib.stride_tricks.sliding_window_view(padded(x, pad), w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("ncijhw,fchw->nfij", patches, w) + b[:, None, None]


def conv_backward(g, x, w, b, stride=1, pad=1, slip=None):
    xp, k = padded(x, pad, "edge" if slip == "edge padding" else "constant"), w.shape[2]
    dxp, dw = np.zeros_like(xp), np.zeros_like(w)
    kernel = {
        "unrotated": w[:, :, ::-1, ::-1], "half rotated": w[:, :, :, ::-1], "channels": w.swapaxes(0, 1),
        "kernel transposed": w.swapaxes(2, 3), "filters reversed": w[::-1],
    }.get(slip, w)  # fmt: skip
    for i, j, window in windows(xp.shape, k, stride):
        if slip == "short loop" and (i == g.shape[2] - 1 or j == g.shape[3] - 1):
            continue
        unstrided = np.s_[:, :, i : i + k, j : j + k]
        to_x = np.einsum("nf,fchw->nchw", g[:, :, i, j], kernel)
        to_w = np.einsum("nf,nchw->fchw", g[:, :, i, j], xp[unstrided if slip == "dw stride" else window])
        target = unstrided if slip == "dx stride" else window
        dxp[target] = to_x if slip == "dx =" else dxp[target] + to_x
        dw = to_w if slip == "dw =" else dw + to_w
    start = {"crop at 0": 0, "crop at 1": 1}.get(slip, pad)
    dx = dxp if slip == "no crop" else dxp[:, :, start : start + x.shape[2], start : start + x.shape[3]]
    return dx, dw, g.sum((0, 2, 3))


def pool(x, k=2, stride=2, reduce=np.max):
    patches = np.lib.stride_tricks.sliding_window_view(x, (k, k), (2, 3))[:, :, ::stride, ::stride]
    return reduce(patches, axis=(4, 5))


def pool_backward(g, x, k=2, stride=2, reduce=np.max, slip=None):
    dx = np.zeros_like(x)
    for i, j, window in windows(x.shape, k, stride):
        window = np.s_[:, :, i : i + k, j : j + k] if slip == "stride" else window
        mask = x[window] == x[window].max((2, 3), keepdims=True) if reduce is np.max else np.ones_like(x[window])
        share = mask if slip == "undivided" else mask / mask.sum((2, 3), keepdims=True)
        part = (share.swapaxes(2, 3) if slip == "transposed" else share) * g[:, :, i, j, None, None]
        dx[window] = part if slip == "=" else dx[window] + part
    return dx


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def standardise(x):
    return (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5)


def dense(x, w, b):
    return x.reshape(len(x), -1) @ w + b


def dense_backward(g, x, w, b):
    return (g @ w.T).reshape(x.shape), x.reshape(len(x), -1).T @ g, g.sum(0)


def spoilt(backward, position, change):
    return lambda *args: tuple(change(dx) if i == position else dx for i, dx in enumerate(backward(*args)))


def one_entry(dx, factor=1.5):
    dx.flat[dx.size // 3] *= factor
    return dx


def conv_fault(name, kind, slip=None, input=0, change=lambda dx: dx, k=3, **geometry):
    backward = spoilt(partial(conv_backward, slip=slip, **geometry), input, change)
    return Fault(f"conv: {name}", kind, partial(conv, **geometry), backward, [(2, 2, k, k), (2,)], input)


def pool_fault(name, kind, slip, **geometry):
    return Fault(name, kind, partial(pool, **geometry), partial(pool_backward, slip=slip, **geometry))


def dense_fault(name, kind, input, change):
    return Fault(f"dense: {name}", kind, dense, spoilt(dense_backward, input, change), [(72, 14), (14,)], input)


PICKS = np.array([0, 2, 2, 5, 0, 2])


def scatter(g, x):
    dx = np.zeros_like(x)
    dx[..., PICKS] += g  # NumPy adds a repeated index once
    return dx


def to_nhwc(x):
    return x.transpose(0, 2, 3, 1)


def bias(x, b):
    return x + b


FAULTS = [
    Fault("cos: no minus", "sign", np.cos, lambda g, x: g * np.sin(x)),
    Fault("subtract: plus for minus", "sign", np.subtract, lambda g, a, b: (g, g), [MAPS], 1),
    Fault("reciprocal: no minus", "sign", lambda x: 1 / (x + 2), lambda g, x: g / (x + 2) ** 2),
    conv_fault("dw negated", "sign", input=1, change=np.negative),
    Fault("square: no 2", "factor", np.square, lambda g, x: g * x),
    pool_fault("mean pool: no 1/k²", "factor", "undivided", reduce=np.mean),
    pool_fault("3x3 mean pool: no 1/k²", "factor", "undivided", reduce=np.mean, k=3, stride=1),
    dense_fault("dw averaged", "factor", 1, lambda dw: dw / 3),
    conv_fault("db doubled", "factor", input=2, change=lambda db: 2 * db),
    Fault("tanh: 1% too large", "factor", np.tanh, lambda g, x: 1.01 * g / np.cosh(x) ** 2),
    conv_fault("dx 1% too small", "factor", change=lambda dx: 0.99 * dx),
    conv_fault("kernel not rotated", "rotation", "unrotated"),
    conv_fault("kernel not rotated, stride 2", "rotation", "unrotated", stride=2),
    conv_fault("2x2 kernel not rotated", "rotation", "unrotated", k=2, pad=0),
    conv_fault("kernel flipped on one axis", "rotation", "half rotated"),
    conv_fault("dw rotated", "rotation", input=1, change=lambda dw: dw[:, :, ::-1, ::-1]),
    conv_fault("in and out channels swapped", "axes", "channels"),
    conv_fault("kernel transposed", "axes", "kernel transposed"),
    conv_fault("filters reversed", "axes", "filters reversed"),
    conv_fault("dx with rows for columns", "axes", change=lambda dx: dx.swapaxes(2, 3)),
    dense_fault("dw transposed", "axes", 1, np.transpose),
    Fault("matmul: no transpose", "axes", np.matmul, lambda g, x, w: (g @ w, (x.mT @ g).sum((0, 1))), [(6, 6)]),
    Fault("to NHWC: reshaped back", "axes", to_nhwc, lambda g, x: g.reshape(x.shape)),
    pool_fault("max pool: row for column", "axes", "transposed"),
    conv_fault("dx = for +=", "overwrite", "dx ="),
    conv_fault("dw = for +=", "overwrite", "dw =", input=1),
    pool_fault("max pool: = for +=", "overwrite", "=", k=3, stride=1),
    pool_fault("mean pool: = for +=", "overwrite", "=", k=3, stride=1, reduce=np.mean),
    Fault("gather: repeated index", "overwrite", lambda x: x[..., PICKS], scatter),
    conv_fault("dx ignores the stride", "stride", "dx stride", stride=2),
    conv_fault("dw ignores the stride", "stride", "dw stride", input=1, stride=2),
    pool_fault("max pool: ignores the stride", "stride", "stride"),
    pool_fault("mean pool: ignores the stride", "stride", "stride", reduce=np.mean),
    conv_fault("crop starts at 0", "padding", "crop at 0"),
    conv_fault("crop right only at padding 1", "padding", "crop at 1", pad=2),
    conv_fault("no crop", "padding", "no crop"),
    Fault("pad: wrong corner", "padding", partial(padded, p=1), lambda g, x: g[:, :, :6, :6]),
    conv_fault("loops stop one short", "border", "short loop"),
    conv_fault("border zeroed", "border", change=lambda dx: padded(dx[:, :, 1:-1, 1:-1], 1)),
    Fault("edge pad: only cropped", "border", partial(padded, p=1, mode="edge"), lambda g, x: g[:, :, 1:-1, 1:-1]),
    Fault("tanh: no upstream", "upstream", np.tanh, lambda g, x: 1 - np.tanh(x) ** 2),
    Fault("relu: no upstream", "upstream", lambda x: np.maximum(x, 0), lambda g, x: 1.0 * (x > 0)),
    Fault("mean pool: no upstream", "upstream", partial(pool, reduce=np.mean), lambda g, x: np.full_like(x, 0.25)),
    Fault("relu: no mask", "activation", lambda x: np.maximum(x, 0), lambda g, x: g),
    Fault("sigmoid: passed on", "activation", sigmoid, lambda g, x: g),
    Fault("dense tanh: linear only", "activation", lambda *a: np.tanh(dense(*a)), dense_backward, [(72, 4), (4,)]),
    Fault(
        "conv relu: linear only", "activation", lambda *a: np.maximum(conv(*a), 0), conv_backward, [(2, 2, 3, 3), (2,)]
    ),
    Fault("bias: not summed", "broadcast", bias, lambda g, x, b: (g, g), [(2, 1, 1)], 1),
    Fault("bias: first sample only", "broadcast", bias, lambda g, x, b: (g, g[0]), [(2, 6, 6)], 1),
    Fault("scale: first row only", "broadcast", np.multiply, lambda g, x, s: (g * s, (g * x)[0, 0, 0]), [(6,)], 1),
    dense_fault("db missing", "missing", 2, np.zeros_like),
    Fault("multiply: wrong order", "order", np.multiply, lambda g, a, b: (g * a, g * b), [MAPS]),
    Fault("tanh: formula on the input", "argument", np.tanh, lambda g, x: g * (1 - x * x)),
    Fault("softmax: diagonal only", "diagonal", softmax, lambda g, x: g * softmax(x) * (1 - softmax(x))),
    Fault("relu: mask inverted", "mask", lambda x: np.maximum(x, 0), lambda g, x: g * (x < 0)),
    dense_fault("one entry in 1,008", "unknown", 1, one_entry),
    dense_fault("one entry in 1,008, by 1%", "unknown", 1, partial(one_entry, factor=1.01)),
    Fault("sin: another function", "unknown", np.sin, lambda g, x: g * (1 - x * x / 3)),
    Fault("batch norm: fixed statistics", "unknown", standardise, lambda g, x: g / x.std((0, 2, 3), keepdims=True)),
]


def outcome(fault, library=OURS, seed=0, dtype=np.float64):
    """Was the fault caught? On the planted op alone? Is its cause "right", "unknown" or "wrong"?"""
    report = ac.gradcheck(*bury(fault, library, seed, dtype), raise_exception=False)
    mine = [f for f in report.failures if f.op == "planted"]
    pinned = len(mine) == len(report.failures) and fault.input in [f.input for f in mine]
    named = {f.kind for f in mine} - {"unknown"}
    explained = any(f.cause for f in mine if f.input == fault.input)
    cause = "wrong" if named - set(fault.kind.split()) else "right" if explained else "unknown"
    return not report.ok, pinned, cause, report
