"""Right gradients in awkward places. `case(seed)` crosses a function with a kind of data, a scale and a dtype."""

from functools import cache, partial

import numpy as np

import autocnn as ac

from .planted import OURS, conv, conv_backward, pool, pool_backward, sigmoid, softmax, standardise

SHAPE = (2, 1, 8, 8)


@cache
def real_digits():
    data = ac.data.load("digits")
    return next(iter(ac.data.DataLoader(data.train, 500, False)))[0].numpy()


def digits(rng):
    images = real_digits()[rng.integers(500, size=2)]
    top, left = rng.integers(images.shape[2] - 7, size=2)
    return images[:, :, top : top + 8, left : left + 8]  # a patch, so that every entry can be checked by others too


DATA = {
    "normal": lambda rng: rng.standard_normal(SHAPE),
    "ties": lambda rng: rng.integers(-2, 3, SHAPE),
    "zeros": lambda rng: rng.standard_normal(SHAPE) * (rng.random(SHAPE) < 0.4),
    "mnist": digits,
    "saturating": lambda rng: 30 * rng.standard_normal(SHAPE),
}
SCALES = [1, 1e-6, 1e6, 1]


def standardise_backward(g, x):
    y, mean = standardise(x), partial(np.mean, axis=(0, 2, 3), keepdims=True)
    return (g - mean(g) - y * mean(g * y)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5)


def noisy(x):
    mask = np.random.rand(*x.shape) < 0.7
    return x * mask, mask


def own_ops(lib):
    return {
        "relu": lib.op(lambda x: np.maximum(x, 0), lambda g, x: g * (x >= 0)),
        "abs": lib.op(np.abs, lambda g, x: g * np.sign(x)),
        "pool": lib.op(pool, pool_backward),
        "conv": lib.op(conv, conv_backward),
        "norm": lib.op(standardise, standardise_backward),
        "sigmoid": lib.op(sigmoid, lambda g, x: g * sigmoid(x) * (1 - sigmoid(x))),
        "softmax": lib.op(softmax, lambda g, x: softmax(x) * (g - (g * softmax(x)).sum(1, keepdims=True))),
        "dropout": lib.op(noisy, lambda g, mask: g * mask, cache=True),
    }


def classify(F, h):
    return F.cross_entropy(h.reshape(2, -1)[:, :5], h.new_tensor([1, 3]).long())


# Each takes the functional namespace, the ops above, the data, a kernel and a bias.
FUNCTIONS = {
    "relu": lambda F, own, x, w, b: F.relu(x),
    "leaky relu": lambda F, own, x, w, b: F.leaky_relu(x, 0.1),
    "max pool": lambda F, own, x, w, b: F.max_pool2d(x, 3, 2, 1),
    "tanh": lambda F, own, x, w, b: F.tanh(x),
    "clamp and abs": lambda F, own, x, w, b: x.clamp(-1, 1).abs().sum(),
    "conv relu pool": lambda F, own, x, w, b: classify(F, F.max_pool2d(F.relu(F.conv2d(x, w)), 2)),
    "conv tanh pool": lambda F, own, x, w, b: classify(F, F.max_pool2d(F.tanh(F.conv2d(x, w, b)), 2)),
    "conv sigmoid": lambda F, own, x, w, b: F.avg_pool2d(F.sigmoid(F.conv2d(x, w, b, 2, 1)), 2),
    "dropout": lambda F, own, x, w, b: F.dropout(F.relu(F.conv2d(x, w, b)), 0.4).mean(),
    "batch norm": lambda F, own, x, w, b: F.relu(F.batch_norm(F.conv2d(x, w, b), None, None, training=True)),
    "residual": lambda F, own, x, w, b: classify(F, F.relu(x + F.conv2d(F.relu(x), w, padding=1))),
    "softmax": lambda F, own, x, w, b: F.softmax(F.conv2d(x, w, b), 1),
    "own relu and abs": lambda F, own, x, w, b: own["relu"](x) - 0.5 * own["abs"](x),
    "own network": lambda F, own, x, w, b: classify(F, own["pool"](own["relu"](own["conv"](x, w, b)))),
    "own batch norm": lambda F, own, x, w, b: own["sigmoid"](own["norm"](F.conv2d(x, w, b))),
    "own dropout": lambda F, own, x, w, b: own["softmax"](own["dropout"](F.conv2d(x, w, b))),
    "own pool": lambda F, own, x, w, b: own["pool"](x),
}


def case(seed, library=OURS):
    """A name, a function and its inputs. The tables' lengths share no factor, so seeds go through all crossings."""
    rng = np.random.default_rng(seed)
    name, data = list(FUNCTIONS)[seed % len(FUNCTIONS)], list(DATA)[seed % len(DATA)]
    scale, dtype = SCALES[seed % len(SCALES)], np.float64 if seed % 3 else np.float32
    inputs = [scale * DATA[data](rng), 0.4 * rng.standard_normal((2, 1, 3, 3)), 0.1 * rng.standard_normal(2)]
    function = partial(FUNCTIONS[name], library.F, own_ops(library))
    return (name, data, scale, dtype.__name__), function, [library.leaf(x.astype(dtype)) for x in inputs]
