"""Five ways down one loss surface, as loss against gradient evaluations. Writes optimisers.png."""

import numpy as np
from matplotlib.figure import Figure

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import optim

PASSES = 50  # one gradient of the whole set costs as much as one pass of online or mini-batch steps
METHODS = {
    "online": lambda weights: optim.SGD(weights, lr=0.03),
    "mini-batch": lambda weights: optim.MiniBatchGD(weights, lr=0.5, batch_size=20),
    "batch": lambda weights: optim.BatchGD(weights, lr=1),
    "conjugate gradient": lambda weights: optim.ConjugateGradient(weights, max_iter=PASSES, max_eval=PASSES),
    "L-BFGS": lambda weights: optim.LBFGS(weights, max_iter=PASSES, max_eval=PASSES),
}
x, y = ac.data.load("digits").train.batch(slice(200))


def train(make_optimizer):
    """The lowest loss on the whole set, after each pass."""
    ac.manual_seed(0)
    model = ac.models.mlp(shape=(1, 8, 8), hidden=16)
    optimizer, losses = make_optimizer(model.parameters()), []

    def loss(x, y):  # the penalty gives the surface a floor for the methods to find
        return F.cross_entropy(model(x), y) + 5e-4 * sum((w * w).sum() for w in model.parameters())

    def whole_set():
        optimizer.zero_grad()
        value = loss(x, y)
        value.backward()
        losses.append(value.item())
        return value

    while len(losses) < PASSES:
        if optimizer.batch_size is None:
            optimizer.step(whole_set)
            continue
        losses.append(loss(x, y).item())
        for batch in ac.data.DataLoader((x, y), optimizer.batch_size, shuffle=True):
            optimizer.zero_grad()
            loss(*batch).backward()
            optimizer.step()
    return np.minimum.accumulate(losses[:PASSES])


curves = {name: train(make_optimizer) for name, make_optimizer in METHODS.items()}
figure = Figure(figsize=(7, 4.2), layout="constrained")
axes = figure.subplots()
print(f"{'Loss after passes':20}{1:8}{10:8}{PASSES - 1:8}")
for name, losses in curves.items():
    print(f"{name:20}{losses[1]:8.3f}{losses[10]:8.3f}{losses[-1]:8.3f}")
    axes.semilogy(losses, label=name)
axes.set(xlabel="gradient evaluations, in passes over the data", ylabel="lowest loss so far")
axes.set_yticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
axes.minorticks_off()
axes.set_title("A 64-16-10 tanh network on 200 digits")
axes.legend()
figure.savefig("optimisers.png")
