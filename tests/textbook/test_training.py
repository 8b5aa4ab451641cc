"""The textbook's networks, losses and optimisers through `fit`, `compile` and the command line."""

import json
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.cli import main

both = pytest.mark.parametrize("method", [optim.ConjugateGradient, optim.LBFGS])


@pytest.fixture(autouse=True)
def seeded():
    ac.manual_seed(0)


@pytest.fixture(scope="module")
def digits():
    return ac.data.load("digits").train.batch(slice(200))


def summed(loss):
    return partial(loss, reduction="sum")


@pytest.mark.parametrize(
    ("outputs", "last", "loss", "delta"),
    [
        (3, nn.Identity, "sum_squared_error", lambda u, t: u - t),
        (1, nn.Sigmoid, summed(F.binary_cross_entropy), lambda u, t: expit(u) - t),
        (3, nn.Identity, summed(F.binary_cross_entropy_with_logits), lambda u, t: expit(u) - t),
        (3, nn.Identity, summed(F.cross_entropy), lambda u, t: softmax(u, axis=1) - t),
        (1, nn.Tanh, "sum_squared_error", lambda u, t: (np.tanh(u) - (2 * t - 1)) * (1 - np.tanh(u) ** 2)),
        (3, nn.Tanh, "sum_squared_error", lambda u, t: (np.tanh(u) - (2 * t - 1)) * (1 - np.tanh(u) ** 2)),
    ],
)
def test_one_epoch_of_batch_descent_is_the_textbooks_update(outputs, last, loss, delta):
    x, labels = np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % max(outputs, 2)
    model = nn.Sequential(nn.Linear(4, outputs), last()).double()
    w, b = (p.numpy() for p in model.parameters())
    ac.fit(model, (x, labels), optim.BatchGD(model.parameters(), lr=0.1), loss, epochs=1, progress=False)
    targets = labels[:, None] if outputs == 1 else np.eye(outputs)[labels]
    assert_allclose(model[0].weight.numpy(), w - 0.1 * delta(x @ w.T + b, targets).T @ x)


def textbook_net():
    return nn.Sequential(
        nn.MapCombination(1, 3, 3, padding=1),
        nn.ScaledTanh(),
        nn.Conv2d(3, 4, 3, table=[[0], [0, 1], [1, 2], [0, 1, 2]]),
        nn.Subsample(4),
        nn.ScaledTanh(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(36, 10),
    )


def test_a_replayed_step_trains_the_textbook_layers_as_a_plain_one_does(digits):
    states = []
    for compiled in False, True:
        ac.manual_seed(0)
        model = textbook_net()
        optimizer = optim.MiniBatchGD(model.parameters(), lr=0.1, batch_size=20)
        ac.fit(model, digits, optimizer, epochs=2, compile=compiled, progress=False)
        states.append(model.state_dict())
    for name, plain in states[0].items():
        assert_allclose(states[1][name].numpy(), plain.numpy(), atol=1e-4)


@both
def test_line_searches_train_with_dropout_in_chunks_and_resume_exactly(method, digits, tmp_path):
    def train(epochs, **options):
        ac.manual_seed(0)
        model = textbook_net()
        optimizer = method(model.parameters(), max_iter=8)
        return model, ac.fit(model, digits, optimizer, epochs=epochs, chunk_size=128, progress=False, **options)

    straight, history = train(4)
    assert history["loss"][-1] < 0.3 * history["loss"][0]
    train(2, checkpoint=tmp_path / "state")
    resumed, _ = train(4, checkpoint=tmp_path / "state", resume=True)
    for ours, theirs in zip(resumed.parameters(), straight.parameters()):
        assert_array_equal(ours.numpy(), theirs.numpy())


@both
def test_a_compiled_closure_still_updates_running_statistics_once_a_step(method, digits):
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Dropout(0.2), nn.Linear(144, 10))
    x, y = map(ac.tensor, digits)

    @ac.compile
    def closure():
        model.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        return loss

    optimizer = method(model.parameters(), max_iter=5)
    losses = [optimizer.step(closure).item() for _ in range(3)]
    assert closure.replays > 10
    assert model[1].num_batches_tracked.item() == 3
    assert losses[-1] < 0.5 * losses[0]


@both
def test_fit_leaves_batch_norm_with_the_statistics_of_the_final_weights(method, digits):
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 10))
    ac.fit(model, digits, method(model.parameters(), max_iter=5), epochs=2, progress=False)
    maps = model[0](digits[0]).numpy()
    assert_allclose(model[1].running_mean.numpy(), maps.mean(axis=(0, 2, 3)), atol=1e-5)
    assert_allclose(model[1].running_var.numpy(), maps.var(axis=(0, 2, 3), ddof=1), atol=1e-5)
    assert (model[1].num_batches_tracked.item(), model[1].momentum) == (2, 0.1)


def test_restarts_redraw_every_textbook_layer_and_keep_the_best(digits):
    model, starts = textbook_net(), []
    optimizer = optim.LBFGS(model.parameters(), max_iter=3)
    model.register_forward_pre_hook(
        lambda *_: (
            None if optimizer.state_dict()["state"].get(0, {}).get("memory") else starts.append(model.state_dict())
        )
    )
    history = ac.fit(model, digits, optimizer, epochs=1, restarts=3, progress=False)
    assert history["val_loss"][-1] == min(history.starts) < max(history.starts)
    firsts = [state for state in starts if (state["3.weight"].numpy() == 0.25).all()]  # Subsample's starting β
    for name in "0.logits", "0.weight", "2.weight":
        assert len({state[name].numpy().tobytes() for state in firsts}) == 3


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ("--model lenet5", 0.95),
        ("--model face_net --epochs 10", 0.5),
        ("--model mlp --epochs 10", 0.9),
        ("--model mlp --optimizer cg --epochs 2", 0.9),
        ("--model mlp --optimizer lbfgs --epochs 2", 0.9),
    ],
)
def test_the_command_line_trains_them(options, least, tmp_path, capsys):
    assert not main(["train", "digits", *options.split(), "--out", str(tmp_path / "run"), "--json", "--quiet"])
    assert json.loads(capsys.readouterr().out)["test_accuracy"] > least
