"""Right gradients that tempt a checker to cry wolf."""

from functools import partial

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

from .held_out import up
from .planted import pool


def median_backward(g, x):
    dx = np.zeros_like(x)
    np.put_along_axis(dx, np.argsort(x, -1)[:, 2:3], g[:, None], -1)
    return dx


def sort_backward(g, x):
    dx = np.zeros_like(x)
    np.put_along_axis(dx, np.argsort(x, -1), g, -1)
    return dx


def cholesky_backward(g, a):
    lower = np.linalg.cholesky(a)
    inverse, phi = np.linalg.inv(lower), np.tril(lower.T @ g)
    full = inverse.T @ (phi - np.diag(np.diag(phi)) / 2) @ inverse
    return (full + full.T) / 2


def in_place_relu(x):
    x[x < 0] = 0
    return x, x


def in_place_relu_backward(g, out):
    g[out <= 0] = 0
    out[:] = np.nan
    return g


def single(x):
    return x.astype(np.float32)


def penalty(x):
    return (ac.grad(ac.tanh(x).sum(), x, create_graph=True)[0] ** 2).sum()


def power_iteration(w):
    with ac.no_grad():
        u = w @ w.T[:, 0]
    return w / (u @ w).norm()


def logged(x):
    y = ac.tanh(x)
    assert y.sum().item() < 1e9 and y.numpy().shape == x.shape
    return y


own = np.random.default_rng(5)
op = ac.custom_op
first_or_all = op(pool, lambda g, x: up(g) * (x == up(pool(x))))  # counts ties twice, which a ReLU before it undoes

# Each takes a generator, and gives a function with its inputs.
CORRECT = {
    "median of ties": lambda r: (op(partial(np.median, axis=1), median_backward), 1.0 * r.integers(2, size=(4, 5))),
    "sort of ties": lambda r: (op(np.sort, sort_backward), 1.0 * r.integers(3, size=(4, 5))),
    "cholesky of a product": lambda r: (
        lambda a: op(np.linalg.cholesky, cholesky_backward)(a @ a.T + np.eye(3)),
        r.normal(size=(3, 3)),
    ),
    "float32 inside": lambda r: (
        op(lambda x: np.tanh(single(x)), lambda g, x: single(g) / np.cosh(single(x)) ** 2),
        r.normal(size=(4, 5)),
    ),
    "float32 on one path": lambda r: (
        op(lambda x: x + np.sin(single(x)), lambda g, x: g + g * np.cos(x)),
        r.normal(size=(4, 5)),
    ),
    "float32 dense": lambda r: (
        op(lambda x, w: single(x) @ single(w), lambda g, x, w: (g @ w.T, x.T @ g)),
        [r.normal(size=(8, 30)), r.normal(size=(30, 9))],
    ),
    "writes to its arrays": lambda r: (op(in_place_relu, in_place_relu_backward, cache=True), r.normal(size=(4, 5))),
    "large offset": lambda r: (lambda x: F.softmax(x, 1), 1e6 + r.normal(size=(3, 4))),
    "offset added and removed": lambda r: (lambda x: ac.tanh(x + 1e9 - 1e9), r.normal(size=6)),
    "log over twelve decades": lambda r: (ac.log, 10 ** r.uniform(-9, 3, 20)),
    "fast sine": lambda r: (lambda x: ac.sin(1e4 * x), r.normal(size=8)),
    "steep sigmoid": lambda r: (lambda x: ac.sigmoid(1e6 * x), 1e-6 * r.normal(size=8)),
    "tiny beside huge": lambda r: (lambda a, b: ac.tanh(a) + b, [1e-6 * r.normal(size=5), 1e6 * r.normal(size=5)]),
    "naive softplus, far left": lambda r: (
        op(lambda x: np.log(1 + np.exp(x)), lambda g, x: g * np.exp(x) / (1 + np.exp(x))),
        r.uniform(-45, -25, 9),
    ),
    "confident classifier": lambda r: (
        lambda x: F.cross_entropy(x, np.arange(3)),
        35 * np.eye(3) + r.normal(size=(3, 3)),
    ),
    "identity from two ReLUs": lambda r: (lambda x: ac.relu(x) - ac.relu(-x), 1.0 * r.integers(-1, 2, 9)),
    "cube at zero": lambda r: (lambda x: x**3, np.zeros(4)),
    "power 1.5 at zero": lambda r: (lambda x: ac.relu(x) ** 1.5, r.normal(size=9)),
    "norm of zeros": lambda r: (lambda x: x.norm() + x.std(), np.zeros(4)),
    "floor at whole numbers": lambda r: (lambda x: x * ac.floor(x), 1.0 * r.integers(-3, 4, 7)),
    "maximum of equals": lambda r: (ac.maximum, [np.ones(4), np.ones(4)]),
    "masked softmax": lambda r: (lambda x: F.softmax(x.masked_fill(np.eye(3) > 0, -np.inf), 1), r.normal(size=(3, 3))),
    "probabilities at the bounds": lambda r: (
        F.binary_cross_entropy,
        [r.uniform(0.1, 0.9, 6), 1.0 * r.integers(2, size=6)],
    ),
    "straight-through by detach": lambda r: (lambda x: x + (x.round() - x).detach(), r.normal(size=6)),
    "shift by a NumPy maximum": lambda r: (lambda x: F.softmax(x - x.numpy().max(), 1), r.normal(size=(3, 4))),
    "mask from NumPy": lambda r: (lambda x: x * (x.numpy() > 0), 1.0 * r.integers(-1, 2, 9)),
    "logging": lambda r: (logged, r.normal(size=6)),
    "Python branch": lambda r: (lambda x: x.sum() if x.sum() > 0 else (x * 2).sum(), np.array([1.0, -1.0])),
    "gradient penalty": lambda r: (penalty, r.normal(size=6)),
    "no_grad inside": lambda r: (power_iteration, r.normal(size=(3, 3))),
    "a generator of one's own": lambda r: (lambda x: x * own.normal(size=x.shape), r.normal(size=6)),
    "ties that ReLU zeroes": lambda r: (lambda x: first_or_all(ac.relu(x)), r.normal(size=(2, 2, 6, 6)) - 1),
    "constant batch": lambda r: (
        nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2)),
        np.ones((2, 1, 6, 6), np.float32),
    ),
    "dead network": lambda r: (lambda x, w: ac.relu(x @ w - 100) @ w, [r.normal(size=(2, 3)), r.normal(size=(3, 3))]),
    "500 steps deep": lambda r: (nn.Sequential(*[nn.Tanh()] * 500), r.normal(size=3)),
    "half precision": lambda r: (lambda x: ac.tanh(x).sum(), r.normal(size=5).astype(np.float16)),
    "clip of huge whole numbers": lambda r: (lambda x: x + x.clamp(0, 1), 1e6 * r.integers(-1, 2, 9)),
    "sine of huge values": lambda r: (lambda x: ac.sin(x * x), 1e6 * r.normal(size=9)),
    "largest of tiny squares": lambda r: (lambda x: ac.sqrt(x * x + 1).max(), 1e-6 * r.normal(size=9)),
    "cast to float32": lambda r: (lambda x: ac.tanh(x.float()).double() * x, r.normal(size=5)),
}
