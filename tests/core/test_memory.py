"""What a graph keeps, and for how long. The cycle collector is off: everything must die by its count."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_an_unsaved_activation_dies_at_once_and_a_saved_one_at_backward():
    before = ac.ones(4, requires_grad=True) * 2
    after = before.tanh()
    unsaved, saved = weakref.ref(before._array), weakref.ref(after._array)
    loss = after.sum()
    del before, after
    assert unsaved() is None
    loss.backward(retain_graph=True)
    assert saved() is not None
    loss.backward()
    assert saved() is None


@pytest.mark.parametrize("second_order", [False, True])
def test_a_dropped_graph_dies(second_order):
    x = ac.ones(4, requires_grad=True)
    y = x.exp()
    y.retain_grad()
    saved = weakref.ref(y._array)
    if second_order:
        ac.grad(y.sum(), x, create_graph=True)
    del y
    assert saved() is None


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda loss, w: loss.backward(),
        lambda loss, w: (loss / 4).backward(),
        lambda loss, w: ac.grad(loss, w, retain_graph=False),
    ],
)
def test_a_list_of_old_losses_holds_no_batches_and_no_old_weights(differentiate):
    model, losses, held, total = nn.Linear(3, 2, dtype=np.float64), [], [], 0
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    for _ in range(4):
        batch = ac.randn(5, 3, dtype=np.float64)
        held.append([weakref.ref(batch._array), weakref.ref(model.weight._array)])
        losses.append(F.cross_entropy(model(batch.reshape(5, 3)), [0, 1, 0, 1, 1]))
        total += losses[-1]
        model.weight.grad = ac.ones(2, 3)
        differentiate(losses[-1], model.weight)
        optimizer.step()
    assert [reference() for pair in held[:-1] for reference in pair] == [None] * 6


def test_a_dropped_model_dies():
    model = nn.Linear(2, 2)
    model(ac.ones(2)).sum().backward()
    weight = weakref.ref(model.weight)
    del model
    assert weight() is None


def test_training_does_not_grow():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()).double()
    optimizer, batch = optim.Adam(model.parameters()), np.random.default_rng(0).random((2, 1, 6, 6))

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            F.cross_entropy(model(batch), [0, 1]).backward()
            optimizer.step()
        gc.collect()  # which also empties the interpreter's free lists
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        warm = train(100)
        assert train(200) - warm < 8_000
    finally:
        tracemalloc.stop()
