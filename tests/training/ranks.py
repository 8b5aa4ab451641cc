"""Run by test_mpi.py under mpiexec. Rank 0 prints, as JSON, how far each way of training is from one process."""

import json
from functools import partial

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.training.world import mpi_world

world, random = mpi_world(), np.random.default_rng(0)
DATA = random.random((41, 2, 5, 5)), random.integers(3, size=41)  # batches of 10 end with one sample
CLASS_WEIGHTS = np.array([0.2, 3.0, 1.0])
MOMENTUM = partial(optim.MiniBatchGD, lr=0.02, momentum=0.9, weight_decay=0.01, batch_size=10)


class Net(nn.Module):
    def __init__(self):
        self.body, self.unused = net(), nn.Linear(1, 1).double()

    def forward(self, x):
        return self.body(x)


def net(*middle):
    return nn.Sequential(nn.Conv2d(2, 3, (2, 3)), *middle, nn.Tanh(), nn.Flatten(), nn.Linear(36, 3)).double()


def weights(model):
    return np.concatenate([t.numpy().ravel() for t in model.state_dict().values()])


def by_fit(distributed, make=net, optimizer=MOMENTUM, loss=lambda model: F.cross_entropy, epochs=4, **options):
    ac.manual_seed(world.rank * distributed)  # the other ranks must take over rank 0's start
    model = make()
    options |= {"distributed": distributed, "progress": False, "validation": DATA}
    history = ac.fit(model, DATA, optimizer(model.parameters()), loss(model), epochs, **options)
    return np.concatenate([weights(model), *history.values()])


def by_hand(distributed, compiled=False, middle=()):
    ac.manual_seed(world.rank * distributed)
    model, criterion = net(*middle), nn.CrossEntropyLoss(CLASS_WEIGHTS)
    optimizer, parallel = MOMENTUM(model.parameters()), ac.DataParallel(model, criterion) if distributed else None

    def step(x, y):
        optimizer.zero_grad()
        if parallel:
            loss = parallel.backward(x, y)
        else:
            (loss := criterion(model(x), y)).backward()
        optimizer.step()
        return loss

    run = ac.compile(step) if compiled else step
    losses = [run(x, y).item() for _ in range(4) for x, y in ac.data.DataLoader(DATA, 10, shuffle=True)]
    return np.concatenate([weights(model), losses])


def own_loss(model):
    return lambda output, y: F.cross_entropy(output, y, CLASS_WEIGHTS) + 0.1 * model[0].weight.square().sum()


def weighted(model):
    return nn.CrossEntropyLoss(CLASS_WEIGHTS)


WHOLE_SET = partial(optim.BatchGD, lr=0.1)
EXACT = {
    "compiled": partial(by_fit, compile=True, loss=weighted),
    "summed, with an unused layer": partial(
        by_fit, make=Net, optimizer=partial(MOMENTUM, lr=0.002), loss=lambda model: F.sum_squared_error
    ),
    "own loss": partial(by_fit, loss=own_loss, clip_grad_norm=0.5),
    "own loss, compiled": partial(by_fit, loss=own_loss, compile=True),
    "chunks": partial(by_fit, optimizer=WHOLE_SET, loss=weighted, chunk_size=6),
    "own loss in chunks": partial(by_fit, optimizer=WHOLE_SET, loss=own_loss, chunk_size=6),
    "L-BFGS": partial(by_fit, optimizer=partial(optim.LBFGS, max_iter=5), epochs=2),
    "conjugate gradient": partial(by_fit, optimizer=partial(optim.ConjugateGradient, max_iter=5), epochs=1),
    "restarts": partial(by_fit, optimizer=optim.Adam, epochs=2, restarts=2),
    "by hand": by_hand,
    "by hand, compiled": partial(by_hand, compiled=True),
}
ALIKE = {
    "fit": lambda: by_fit(True, lambda: net(nn.BatchNorm2d(3), nn.Dropout()), epochs=1),
    "by hand": lambda: by_hand(True, True, [nn.BatchNorm2d(3), nn.Dropout()]),
}


def masks(train):
    model, seen = nn.Sequential(nn.Linear(1, 64), nn.Dropout()), []
    model.register_forward_hook(lambda module, inputs, output: seen.append((output.numpy() == 0).tobytes()))
    train(model, np.ones((6, 1)), np.zeros(6, int))
    return [mask for each in world.gather(seen) for mask in each]


def twice_by_hand(model, x, y):
    parallel = ac.DataParallel(model)
    parallel.backward(x, y)
    parallel.backward(x, y)


norm = nn.BatchNorm1d(1, momentum=1.0).double()
ac.DataParallel(norm, F.mse_loss).backward(np.arange(7.0)[:, None] ** 2, np.zeros((7, 1)))
drawn = [masks(twice_by_hand), masks(lambda m, *data: ac.fit(m, data, epochs=2, distributed=True, progress=False))]
result = {
    "errors": {name: np.abs(train(True) - train(False)).max() for name, train in EXACT.items()},
    "spreads": {name: np.ptp(world.gather(train()), axis=0).max() for name, train in ALIKE.items()},
    "distinct masks": [len(set(each)) for each in drawn],
    "running mean": norm.running_mean.item(),
    "threads": world.gather(ac.get_num_threads()),
}
if world.rank == 0:
    print(json.dumps(result))
