"""Three choices that make or break batch descent: the rate, the first weights, the loss. Writes pitfalls.png."""

import numpy as np
from matplotlib.figure import Figure

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim

x, labels = ac.data.load("digits").train.batch(slice(300))
targets = np.eye(10, dtype=np.float32)[labels]


def squared_error(u):
    return F.sum_squared_error(ac.sigmoid(u), targets) / len(x)  # delta = (y - t) y (1 - y): tiny where y is far off


def cross_entropy(u):
    return F.binary_cross_entropy_with_logits(u, targets, reduction="sum") / len(x)  # delta = y - t


def train(lr=0.3, start=nn.init.xavier_uniform_, loss=cross_entropy):
    """The share of the samples that is classified wrongly, step by step."""
    ac.manual_seed(0)
    model = ac.models.mlp(shape=(1, 8, 8), hidden=32)
    for layer in model.hidden, model.output:
        start(layer.weight)
        nn.init.zeros_(layer.bias)
    optimizer, errors = optim.BatchGD(model.parameters(), lr), []
    for _ in range(150):
        u = model(x)
        errors.append((u.numpy().argmax(axis=1) != labels).mean())
        optimizer.zero_grad()
        loss(u).backward()
        optimizer.step()
    return errors


experiments = {
    "Learning rate": {"0.03: crawls": train(lr=0.03), "0.3": train(), "3: overshoots": train(lr=3)},
    "First weights": {
        "zeros": train(start=nn.init.zeros_),
        "small random": train(start=lambda weight: nn.init.normal_(weight, std=0.01)),
        "Xavier": train(),
    },
    "Loss on sigmoid outputs": {"squared error": train(loss=squared_error), "cross-entropy": train()},
}
figure = Figure(figsize=(11, 3.8), layout="constrained")
for axes, (title, runs) in zip(figure.subplots(1, 3, sharey=True), experiments.items()):
    for name, errors in runs.items():
        print(f"{title:25}{name:15}{errors[-1]:7.1%} wrong")
        axes.plot(errors, label=name)
    axes.set(title=title, xlabel="step", ylim=(0, 1))
    axes.legend(loc="center right")
figure.axes[0].set_ylabel("training error")
figure.savefig("pitfalls.png")
