"""Compiled and define-by-run steps agree on random models."""

from copy import deepcopy

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim


class Residual(nn.Module):
    def __init__(self, maps):
        self.conv = nn.Conv2d(maps, maps, 3, padding="same")

    def forward(self, x):
        return F.tanh(x + 0.5 * self.conv(x))


def random_model(rng, shape):
    def pick(*options):
        return options[rng.integers(len(options))]

    def output():
        return nn.Sequential(*layers).eval()(np.zeros((1, *shape))).shape

    layers = []
    for _ in range(pick(1, 2, 3)):
        _, maps, side, _ = output()
        width, size = pick(4, 6, 16, 32), pick(1, 3, 3, 5)
        groups = pick(1, 1, 2) if maps % 2 == 0 else 1
        normalised = pick(False, False, True)
        convolution = nn.Conv2d(maps, width, size, pick(1, 1, 1, 2), size // 2, groups=groups, bias=not normalised)
        layers += [convolution, *[nn.BatchNorm2d(width)] * normalised]
        layers += [pick(nn.ReLU(), nn.ReLU(), nn.Tanh(), nn.Sigmoid(), nn.LeakyReLU(0.1))]
        if output()[2] >= 4:
            layers += [pick(nn.MaxPool2d(2), nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.Identity())]
        layers += [pick(nn.Identity(), nn.Dropout2d(0.1), Residual(width), nn.ConvTranspose2d(width, 8, 2))]
    layers += [pick(nn.Identity(), nn.AdaptiveAvgPool2d(1)), nn.Flatten(), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Linear(output()[1], 20), nn.Tanh(), nn.Linear(20, 5)).train()


OPTIMIZERS = [
    lambda parameters: optim.SGD(parameters, 0.05),
    lambda parameters: optim.SGD(parameters, 0.05, momentum=0.9, nesterov=True, weight_decay=0.01),
    lambda parameters: optim.AdamW(parameters, 0.01, eps=1e-3),
]


class Trainer:
    def __init__(self, model, seed, wrap):
        self.model, self.optimizer = model, OPTIMIZERS[seed % 3](model.parameters())
        self.step, self.predict = wrap(self.update), wrap(ac.no_grad(model.__call__))

    def update(self, x, labels):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(x), labels, label_smoothing=0.1)
        loss.backward()
        self.optimizer.step()
        return loss

    def run(self, number, x, labels):
        ac.manual_seed(number)
        self.optimizer.param_groups[0]["lr"] *= 0.95
        self.model.train(number < 16)
        loss = self.step(x, labels)
        self.model.eval()
        grads = np.concatenate([p.grad.numpy().ravel() for p in self.model.parameters()])
        state = np.concatenate([t.numpy().ravel() for t in self.model.state_dict().values() if t.ndim])
        return loss.numpy(), grads, state, self.predict(x).numpy()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-5)])
@pytest.mark.parametrize("seed", range(15))
def test_twenty_updates(seed, dtype, tolerance):
    rng = np.random.default_rng(seed)
    ac.manual_seed(seed)
    shape, batch = (rng.choice([1, 3]), *[rng.integers(8, 15)] * 2), rng.choice([4, 7, 16])
    model = random_model(rng, shape).to(dtype)
    eager, compiled = Trainer(model, seed, lambda step: step), Trainer(deepcopy(model), seed, ac.compile)
    for number in range(20):
        size = batch - 1 if number % 4 == 3 else batch
        x, labels = rng.standard_normal((size, *shape)).astype(dtype), rng.integers(0, 5, size)
        if dtype == np.float32:  # rounding would grow from step to step
            compiled.model.load_state_dict(eager.model.state_dict())
        for got, want in zip(compiled.run(number, x, labels), eager.run(number, x, labels)):
            assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want)
    assert compiled.step.replays == 10 + 2 + 1
    assert compiled.predict.replays == 16
