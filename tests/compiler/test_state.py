"""Python state around a step, wherever people keep it, never makes a replay stale."""

import copy
import itertools
import random
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim

X = np.array([1.0, -2.0, 3.0])
SCALE = 1.0


def scaled(x):
    return x * SCALE


@dataclass(slots=True)
class Settings:
    scale: float = 1.0

    @property
    def factor(self):
        return self.scale

    def apply(self, x):
        return x * self.factor

    __call__ = apply


class Scaled(nn.Module):
    def __init__(self):
        self.scales, self.scale = [1.0], 1.0

    def forward(self, x):
        return scaled(x) * self.scales[0] * self.scale


class Steeper(ac.Op):
    scale = 1.0

    def forward(self, kernels, x):
        return x

    def vjp(self, wanted, dy, x):
        return dy * self.scale


def steps_and_changes():
    """Each step multiplies by a number that the function beside it sets."""
    plain, slotted, module, op = SimpleNamespace(scale=1.0), Settings(), Scaled(), Steeper()
    config, table, array, layers = ModuleType("config"), {"loss": {"scale": 1.0}}, np.ones(1), nn.Sequential(Scaled())
    config.scale = 1.0
    optimizer = optim.SGD([nn.Parameter(1.0)], 1.0)
    set_global, set_array = partial(globals().__setitem__, "SCALE"), partial(array.__setitem__, 0)

    def setter(owner):
        return partial(setattr, owner, "scale")

    return {
        "attribute": (lambda x: x * plain.scale, setter(plain)),
        "method, property and slot": (slotted.apply, setter(slotted)),
        "callable object": (slotted, setter(slotted)),
        "partial": (partial(lambda settings, x: x * settings.scale, plain), setter(plain)),
        "default": (lambda x, settings=plain: x * settings.scale, setter(plain)),
        "imported module": (lambda x: x * config.scale, setter(config)),
        "nested dict": (lambda x: x * table["loss"]["scale"], partial(table["loss"].__setitem__, "scale")),
        "helper's global": (lambda x: scaled(x) * 1, set_global),
        "under no_grad": (ac.no_grad(scaled), set_global),
        "compiled twice": (ac.compile(scaled), set_global),
        "forward's global": (layers, set_global),
        "module's list": (module, partial(module.scales.__setitem__, 0)),
        "module that is not called": (module.forward, setter(module)),
        "number from an array": (lambda x: x * float(array[0]), set_array),
        "array read two ways": (lambda x: (x * array + x * np.abs(array)) / 2, set_array),
        "wrapped array": (lambda x: x * ac.Tensor(array), set_array),
        "op's backward": (lambda x: x.detach() * ac.grad(op(x.requires_grad_()).sum(), x)[0], setter(op)),
        "rate": (lambda x: x * optimizer.param_groups[0]["lr"], partial(optimizer.param_groups[0].__setitem__, "lr")),
    }


@pytest.mark.parametrize("where", steps_and_changes())
def test_a_number_that_changes_between_calls(where):
    step, change = steps_and_changes()[where]
    step = ac.compile(step)
    for scale in 5.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0, 1.0:
        change(scale)
        np.testing.assert_allclose(step(X).numpy(), X * scale)
    assert step.replays == 6


def test_an_argument_that_is_an_object():
    step, settings = ac.compile(lambda x, settings: x * settings.scale), Settings()
    for settings.scale in 1.0, 1.0, 1.0, 2.0:
        np.testing.assert_allclose(step(X, settings).numpy(), X * settings.scale)


@pytest.mark.parametrize("kind", ["variable", "attribute", "array", "iterator"])
def test_a_counter_that_matters_only_later(kind):
    count, own, array, numbers = 0, SimpleNamespace(count=0), np.zeros(1), itertools.count(1)

    def variable(x):
        nonlocal count
        count += 1
        return x * (count % 4 == 0)

    def attribute(x):
        own.count += 1
        return x * (own.count % 4 == 0)

    def in_array(x):
        array[0] += 1
        return x * (array[0] % 4 == 0)

    steps = {"variable": variable, "attribute": attribute, "array": in_array}
    step = ac.compile(steps.get(kind, lambda x: x * (next(numbers) % 4 == 0)))
    assert [step(X)[0].item() for _ in range(8)] == [0, 0, 0, 1] * 2


def test_the_python_runs_at_every_replay():
    calls = []
    step = ac.compile(lambda x: calls.append(1) or x + 1)
    for _ in range(5):
        step(X), step(X[:2])
    assert (len(calls), step.replays) == (10, 6)


@pytest.mark.parametrize("source", ["generator", "numpy", "python"])
def test_a_rare_random_choice(source):
    def signs(wrap):
        rng = np.random.default_rng(0)
        np.random.seed(0), random.seed(0)
        draw = {"generator": rng.random, "numpy": lambda: np.random.rand() * 1, "python": random.random}[source]
        step = wrap(lambda x: -x if draw() < 0.2 else x)
        return [step(X)[0].item() for _ in range(40)]

    assert signs(ac.compile) == signs(lambda step: step)


def test_tensors_that_a_step_keeps():
    history, last, log = [], SimpleNamespace(), {"sums": []}
    appends = ac.compile(lambda x: history.append(x.sum()))
    sets = ac.compile(lambda x: setattr(last, "sum", x.sum()) or getattr(last, "sum", None))
    logs = ac.compile(lambda x, log: log.update(latest=x.sum()) or log["sums"].append(x.sum()))
    for n in range(5):
        appends(X * n), sets(X * n), logs(X * n, log)
        assert history[n].item() == last.sum.item() == log["latest"].item() == log["sums"][n].item() == 2 * n


def test_a_read_inside_a_library():
    step = ac.compile(lambda x: copy.deepcopy(x + 1) * 2)
    assert [step(X * n)[0].item() for n in range(5)] == [2, 4, 6, 8, 10]
    assert step.replays == 3


def test_a_state_dict_taken_in_the_step():
    student, teacher = nn.Linear(1, 1), nn.Linear(1, 1)
    step = ac.compile(lambda: teacher.load_state_dict(student.state_dict()) and None)
    for value in 1, 1, 1, 2:
        student.weight.assign(value)
        step()
        assert teacher.weight.item() == value


def test_the_gradient_of_a_pooled_activation_keeps_its_ties():
    def step(x):
        maps = F.relu(x.requires_grad_())
        return ac.grad(F.max_pool2d(maps, 2).sum(), maps)[0]

    step = ac.compile(step)
    for _ in range(4):
        assert step(np.array([[[[-3.0, -1], [-2, -4]]]])).numpy().ravel().tolist() == [1, 0, 0, 0]
    assert step.replays == 2


def agree(story):
    """Tell the story with and without compiling; it returns tensors."""
    outcomes = []
    for wrap in (lambda step: lambda x: step(ac.tensor(x))), ac.compile:
        ac.manual_seed(0)
        outcomes.append([t.numpy() for t in story(wrap)])
    for got, want in zip(*outcomes, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("change", ["cleared", "loaded twice", "replaced", "schedule read"])
def test_an_optimisers_state(change):
    def story(wrap):
        w = nn.Parameter(X)
        optimizer = optim.SGD([w], 0.1, 0.9)
        start, schedule = optimizer.state_dict(), optim.lr_scheduler.StepLR(optimizer, 5)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (w * x).sum().backward()
            optimizer.step()
            return w.detach() * (schedule.get_last_lr()[0] if change == "schedule read" else 1)

        for n in range(8):
            yield step(X)
            schedule.step()
            if n == 4 and change == "cleared":
                optimizer.state.clear()
            if n == 4 and change == "loaded twice":
                optimizer.load_state_dict(start), optimizer.load_state_dict(start)
            if n == 4 and change == "replaced":
                optimizer.state[w]["momentum_buffer"] = ac.zeros_like(w)

    agree(story)


def _set_item(x):
    y = ac.zeros(3)
    y[0] = x[1]
    return y


def _averaging():
    layer = nn.BatchNorm1d(1, momentum=None)
    return ac.no_grad(lambda x: layer(x[:, None]) + layer.running_mean)


@pytest.mark.parametrize(
    "make", [lambda: lambda x: ac.manual_seed(1) or x + ac.randn(3), lambda: _set_item, _averaging]
)
def test_work_that_no_op_stands_for(make):
    agree(lambda wrap: map(wrap(make()), [X * n for n in range(1, 6)]))


def test_a_large_array_that_is_read_two_ways():
    array = np.zeros(20000)
    step = ac.compile(lambda: ac.tensor(array) + np.abs(array))
    for array[-1] in 1, 1, 1, 2:
        assert step()[-1].item() == 2 * array[-1]


def test_results_keep_their_gradient_and_their_kind():
    def backward(x):
        (x.requires_grad_() ** 2).sum().backward()
        return x

    step, ordered = ac.compile(backward), ac.compile(lambda x: OrderedDict(y=x + 1))
    for _ in range(4):
        np.testing.assert_allclose(step(X).grad.numpy(), 2 * X)
        assert type(ordered(X)) is OrderedDict


def test_a_loss_that_is_scaled_after_backward_is_replayed():
    @ac.compile
    def step(x):
        loss = (x.requires_grad_() ** 2).sum()
        loss.backward()
        return loss / 2

    assert ([step(X).item() for _ in range(4)], step.replays) == ([7] * 4, 2)


def test_an_argument_that_changes_under_another_name():
    w = ac.ones(1)
    step = ac.compile(lambda same: w.assign(w + 1) * same)
    assert [step(w).item() for _ in range(4)] == [4, 9, 16, 25]


def test_a_compiled_layer_is_not_silently_left_untrained():
    model = nn.Module()
    model.body = ac.compile(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="body is a compiled module"):
        model.parameters()


def test_batch_norm_statistics_can_be_reset_between_replays():
    layer = nn.BatchNorm1d(1)
    step = ac.compile(ac.no_grad(layer))
    for _ in range(4):
        layer.reset_running_stats()
        step(np.float32([[1], [5]]))
        assert (layer.running_mean.item(), layer.num_batches_tracked.item()) == (pytest.approx(0.3), 1)
