"""A checkpoint goes on as the training that it was, or is refused with the setting that differs."""

import random
import shutil
from functools import partial

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.optim import lr_scheduler as schedules
from tests.training.test_fit import blobs, fit, net, weights
from tests.training.version1 import trainings


@pytest.mark.parametrize("name", trainings.TRAININGS)
def test_a_checkpoint_of_version_1_resumes_to_the_weights_that_it_would_have_reached(name, tmp_path):
    path = shutil.copy(trainings.FOLDER / f"{name}.checkpoint", tmp_path)
    assert ac.load(path)["position"]["step"] > 0
    resumed = trainings.train(name, path, resume=True).state_dict()
    for key, expected in ac.load(trainings.FOLDER / f"{name}.safetensors").items():
        np.testing.assert_allclose(resumed[key].numpy(), expected.numpy(), atol=1e-6)


def test_a_checkpoint_of_version_1_refuses_another_setting(tmp_path, monkeypatch):
    path = shutil.copy(trainings.FOLDER / "warm-up.checkpoint", tmp_path)
    monkeypatch.setitem(trainings.TRAININGS, "warm-up", (partial(optim.SGD, lr=0.2, momentum=0.5), trainings.warm_up))
    with pytest.raises(ValueError, match="initial_lr was 0.01, and now is 0.2"):
        trainings.train("warm-up", path, resume=True)


def train(path, epochs, lr=0.1, decay=0, schedule=None, **options):
    model = net()
    optimizer = optim.Adam(model.parameters(), lr, weight_decay=decay)
    options = {"scheduler": schedule and schedule(optimizer), "checkpoint": path, "resume": bool(path), **options}
    fit(model, options.pop("data", blobs()), optimizer, epochs=epochs, **options)
    return weights(model)


def own_loss(output, y):
    return F.cross_entropy(output, y)


PLATEAU = partial(schedules.ReduceLROnPlateau, patience=0, threshold=0.9)
STEPS = partial(schedules.StepLR, step_size=1)


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({}, {"lr": 0.2}, "lr was 0.1, and now is 0.2"),
        ({"schedule": STEPS}, {"lr": 0.2}, "lr was 0.1"),
        ({"schedule": PLATEAU}, {"lr": 0.2}, "lr was 0.1"),
        ({"schedule": STEPS}, {"schedule": partial(STEPS, gamma=0.5)}, "gamma was 0.1"),
        ({"schedule": STEPS}, {"scheduler_interval": "step"}, "scheduler_interval"),
        ({}, {"decay": 0.1}, "weight_decay"),
        ({}, {"loss": "mse_loss"}, "loss was cross_entropy"),
        ({}, {"loss": nn.CrossEntropyLoss(label_smoothing=0.1)}, "loss was .*label_smoothing=0.1"),
        ({}, {"loss": partial(F.cross_entropy, weight=np.arange(3.0))}, "loss was"),
        ({"loss": own_loss}, {"loss": lambda output, y: output.sum()}, "loss was own_loss"),
        ({"loss": "mse_loss"}, {"targets": (-1, 1)}, "targets"),
        ({}, {"clip_grad_norm": 1}, "clip_grad_norm"),
        ({}, {"augment": lambda x, random: x + 1}, "augment"),
        ({}, {"validation": blobs(seed=1)}, "validation data"),
    ],
)
def test_another_setting_is_refused_by_name(first, second, named, tmp_path):
    path = tmp_path / "state"
    train(path, 3, **first)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=named):
        train(path, 4, **first | second)
    assert path.read_bytes() == before
    np.testing.assert_array_equal(train(path, 4, **first), train(None, 4, **first))


def test_another_spelling_of_the_same_loss_resumes(tmp_path):
    train(tmp_path / "state", 1)
    np.testing.assert_array_equal(train(tmp_path / "state", 2, loss=nn.CrossEntropyLoss()), train(None, 2))


@pytest.mark.parametrize("schedule", [STEPS, PLATEAU, partial(schedules.OneCycleLR, max_lr=0.1, total_steps=9)])
def test_the_same_optimiser_and_schedule_can_go_on(schedule, tmp_path):
    model = net()
    optimizer = optim.Adam(model.parameters(), 0.1)
    scheduler = schedule(optimizer)
    for epochs in 3, 4:
        fit(model, blobs(), optimizer, epochs=epochs, scheduler=scheduler, checkpoint=tmp_path / "state", resume=True)
    np.testing.assert_array_equal(weights(model), train(None, 4, schedule=schedule))
    np.testing.assert_array_equal(train(tmp_path / "state", 5, schedule=schedule), train(None, 5, schedule=schedule))


def test_a_data_set_that_draws_from_numpy_and_python_resumes_exactly(tmp_path):
    class Noisy(list):
        def __getitem__(self, i):
            x, y = super().__getitem__(i)
            return x + np.random.rand() + random.random(), y

    def seeded(seed, path, epochs):
        np.random.seed(seed)
        random.seed(seed)
        return train(path, epochs, data=Noisy(zip(*blobs())))

    seeded(0, tmp_path / "first", 1)
    np.testing.assert_array_equal(seeded(1, tmp_path / "first", 2), seeded(0, tmp_path / "second", 2))


def test_a_loader_with_a_sampler_resumes_exactly_within_an_epoch(tmp_path):
    def loader():
        return ac.data.DataLoader(blobs(), 10, sampler=ac.utils.data.WeightedRandomSampler(np.arange(60.0), 40))

    with pytest.raises(KeyboardInterrupt):
        train(trainings.Interrupting(tmp_path / "state"), 5, data=loader())
    assert ac.load(tmp_path / "state")["position"]["step"] == 1
    np.testing.assert_array_equal(train(tmp_path / "state", 5, data=loader()), train(None, 5, data=loader()))
