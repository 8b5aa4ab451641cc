"""Backpropagation costs O(W) for W weights, and finite differences O(W²). Writes cost.png."""

from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import autocnn as ac
import autocnn.nn.functional as F

rng = np.random.default_rng(0)
x, t = ac.tensor(rng.normal(size=(2000, 4))), ac.tensor(rng.normal(size=(2000, 4)))


def loss(w):
    """A 4-H-4 tanh network, whose two weight matrices are stacked in w."""
    return F.sum_squared_error(ac.tanh(x @ w[0]) @ w[1].T, t)


def backpropagation(weights):
    w = ac.tensor(weights, requires_grad=True)
    loss(w).backward()  # one pass forward and one back
    return w.grad.numpy()


def finite_differences(weights, epsilon=1e-5):
    gradient = np.zeros_like(weights)
    for index in np.ndindex(weights.shape):  # two passes for every weight
        nudge = np.zeros_like(weights)
        nudge[index] = epsilon
        gradient[index] = (loss(weights + nudge) - loss(weights - nudge)).item() / (2 * epsilon)
    return gradient


def timed(method, weights):
    began = perf_counter()
    gradient = method(weights)
    return perf_counter() - began, gradient


rows = []
print(f"{'Weights':>8}{'backpropagation':>18}{'finite differences':>21}{'ratio':>8}{'relative gap':>15}")
for hidden in 4, 8, 16, 32, 64:
    weights = rng.normal(size=(2, 4, hidden)) / 4
    slow, estimate = timed(finite_differences, weights)
    fast, exact = min((timed(backpropagation, weights) for _ in range(10)), key=lambda run: run[0])
    gap = np.linalg.norm(estimate - exact) / np.linalg.norm(exact)
    print(f"{weights.size:8}{fast * 1e3:15.2f} ms{slow * 1e3:18.1f} ms{slow / fast:8.0f}{gap:15.0e}")
    assert gap < 1e-6
    rows.append((weights.size, fast, slow))

sizes, fast, slow = np.transpose(rows)
figure = Figure(figsize=(6, 4.2), layout="constrained")
axes = figure.subplots()
axes.loglog(sizes, slow, "o-", label="central differences")
axes.loglog(sizes, fast, "o-", label="backpropagation")
axes.loglog(sizes, slow[-1] * (sizes / sizes[-1]) ** 2, "k--", linewidth=0.8, label="slope of W²")
axes.loglog(sizes, fast[-1] * sizes / sizes[-1], "k:", linewidth=0.8, label="slope of W")
axes.set(xlabel="weights, W", ylabel="seconds for one gradient")
axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
axes.minorticks_off()
axes.legend()
figure.savefig("cost.png")
