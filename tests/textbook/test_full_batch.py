"""Conjugate gradient, L-BFGS and their line search."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.autograd import Observer, observe
from autocnn.optim.line_search import Probe, strong_wolfe
from tests.textbook.problems import METHODS, PROBLEMS, by_autocnn, by_scipy, rosenbrock

both = pytest.mark.parametrize("method", METHODS.values())


def variable(values, dtype=np.float64):
    return ac.tensor(values, dtype, requires_grad=True)


class Closure:
    def __init__(self, loss):
        self.loss, self.calls = loss, 0

    def __call__(self):
        self.calls += 1
        value = self.loss()
        value.backward()
        return value


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_scipys_minimum_within_half_as_many_evaluations_again(method, problem):
    loss, evaluations = by_autocnn(method, *PROBLEMS[problem])
    scipys_loss, scipys_evaluations = by_scipy(method, *PROBLEMS[problem])
    assert loss == pytest.approx(scipys_loss, abs=1e-7)
    assert evaluations <= 1.5 * scipys_evaluations


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    centre=st.floats(0.01, 100),
    ripple=st.floats(0, 0.9),
    power=st.sampled_from([2, 4]),
    wall=st.floats(2, 50),
    first=st.floats(-4, 4),
    curvature=st.sampled_from([0.1, 0.25, 0.9]),
)
def test_the_search_meets_the_strong_wolfe_conditions(centre, ripple, power, wall, first, curvature):
    def probe(step):
        t = step / centre
        if t > wall:
            return Probe(step, math.nan, math.nan)
        slope = power * (t - 1) ** (power - 1) + ripple * math.cos(9 * t)
        return Probe(step, (t - 1) ** power + ripple * math.sin(9 * t) / 9, slope / centre)

    start = probe(0)
    end = strong_wolfe(probe, start, 10**first, curvature, budget=25)
    assert end.loss <= start.loss + 1e-4 * end.step * start.slope
    assert abs(end.slope) <= curvature * abs(start.slope)


@pytest.mark.parametrize("size", [2, 5, 10, 20])
@pytest.mark.parametrize("condition", [1e2, 1e3, 1e4])
def test_conjugate_gradient_solves_a_quadratic_in_a_search_of_two_probes_for_each_variable(size, condition):
    rng = np.random.default_rng(size)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    hessian, start = axes * np.linspace(1, condition, size) @ axes.T, rng.normal(size=size)
    assert by_autocnn("CG", lambda w: w @ hessian @ w / 2, start)[1] <= 2 * size + 2


@pytest.mark.parametrize("size", [3, 4, 5])
def test_conjugate_gradient_keeps_up_with_scipy_from_random_starts(size):
    """Without Powell's restarts, exact searches circle the minimum for three times as long."""
    for seed in range(50, 56):
        start = np.random.default_rng(seed).uniform(-2, 2, size)
        assert by_autocnn("CG", rosenbrock, start)[1] <= 1.5 * by_scipy("CG", rosenbrock, start)[1]


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("start", "lr"), [(5, 1), (5, 1000), (1e4, 1), (1e-4, 1)])
@pytest.mark.filterwarnings("error")
def test_backs_off_from_a_loss_that_is_not_finite(method, dtype, start, lr):
    w = variable(start, dtype)
    optimizer = method([w], lr=lr)
    for _ in range(1 if start == 5 else 3):
        optimizer.step(Closure(lambda: w - ac.log(w)))
    assert w.item() == pytest.approx(1, abs=1e-3 if dtype is np.float32 else 1e-6)
    assert w.dtype == dtype


@both
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_the_weights_survive_when_every_trial_is_bad(method, bad):
    w = variable([1, 2])
    closure = Closure(lambda: (w * w).sum() + (bad if closure.calls > 1 else 0))
    optimizer = method([w])
    optimizer.step(closure)
    assert_array_equal(w.numpy(), [1, 2])
    assert_array_equal(w.grad.numpy(), [2, 4])
    with pytest.warns(UserWarning, match="not finite"):
        optimizer.step(closure)
    assert_array_equal(w.numpy(), [1, 2])
    optimizer.step(Closure(lambda: (w * w).sum()))
    assert abs(w.numpy()).max() < 1e-7


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_loss_without_a_floor_leaves_finite_weights(method, dtype):
    w = variable([1, 2], dtype)
    optimizer = method([w])
    for _ in range(3):
        optimizer.step(Closure(lambda: -(w * w).sum()))
    assert np.isfinite(w.numpy()).all()
    assert w.numpy().min() > 1e6


@both
def test_an_interruption_leaves_the_lowest_accepted_point(method):
    def loss():
        if closure.calls == 12:
            raise KeyboardInterrupt
        seen.append(w.numpy())
        return rosenbrock(w)

    w, seen, closure = variable([-1.2, 1]), [], Closure(loss)
    with pytest.raises(KeyboardInterrupt):
        method([w]).step(closure)
    assert any(np.array_equal(w.numpy(), point) for point in seen)
    assert rosenbrock(w.numpy()) < 5


@both
def test_each_step_returns_the_loss_before_it_and_never_raises_it(method):
    w = variable([-1.2, 1], np.float32)
    optimizer, closure = method([w], max_iter=3), Closure(lambda: rosenbrock(w))
    losses = [optimizer.step(closure).item() for _ in range(30)]
    assert losses[0] == pytest.approx(24.2)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 1e-9
    closure.calls = 0
    optimizer.step(closure)
    assert closure.calls < 10  # at the limit of float32 it stops looking


@both
@pytest.mark.parametrize("limit", [1, 2, 7])
def test_max_eval_is_never_passed(method, limit):
    w = variable([-1.2, 1])
    closure = Closure(lambda: rosenbrock(w))
    method([w], max_eval=limit).step(closure)
    assert closure.calls == limit


def noisy_model():
    ac.manual_seed(0)
    layers = nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten(), nn.Dropout(0.5), nn.Linear(12, 2)
    return nn.Sequential(*layers), ac.randn(16, 1, 4, 4), np.arange(16) % 2


@both
def test_dropout_masks_and_running_statistics_are_those_of_one_training_pass(method):
    twin, x, y = noisy_model()
    twin(x)
    next_draw = ac.rand(3).numpy()

    model, x, y = noisy_model()
    masks, means = [], []
    model[4].register_forward_hook(lambda _, inputs, output: masks.append(output.numpy() == 0))
    model[1].register_forward_pre_hook(lambda layer, _: means.append(layer.running_mean.numpy()))
    optimizer, closure = method(model.parameters(), max_iter=5), Closure(lambda: F.cross_entropy(model(x), y))
    optimizer.step(closure)
    assert len(masks) > 5
    assert all(np.array_equal(mask, masks[0]) for mask in masks)
    assert not np.any(means)
    for ours, once in zip(model.buffers(), twin.buffers(), strict=True):
        assert_array_equal(ours.numpy(), once.numpy())
    assert_array_equal(ac.rand(3).numpy(), next_draw)
    optimizer.step(closure)
    assert not np.array_equal(masks[-1], masks[0])


def test_an_observer_around_the_step_still_sees_every_pass():
    class Counter(Observer):
        passes = 0

        def call_module(self, module, args, kwargs):
            self.passes += module is model

    model, x, y = noisy_model()
    closure = Closure(lambda: F.cross_entropy(model(x), y))
    with observe(Counter()) as counter:
        optim.LBFGS(model.parameters(), max_iter=2).step(closure)
    assert counter.passes == closure.calls > 1


@both
def test_a_saved_state_continues_exactly(method):
    w = variable(np.zeros(4))
    optimizer = method([w], max_iter=4)
    optimizer.step(Closure(lambda: rosenbrock(w)))
    saved, v = optimizer.state_dict(), variable(w.numpy())
    optimizer.step(Closure(lambda: rosenbrock(w)))
    resumed = method([v])
    resumed.load_state_dict(copy.deepcopy(saved))
    resumed.step(Closure(lambda: rosenbrock(v)))
    assert_array_equal(v.numpy(), w.numpy())
    with pytest.raises(ValueError, match="sizes"):
        method([variable(np.zeros(3))]).load_state_dict(saved)


@both
def test_frozen_unused_and_repeated_parameters(method):
    w, later, unused = variable([-1.2, 1]), variable(5, np.float32), variable([7])
    optimizer = method([w, later, unused, w], max_iter=2)
    closure = Closure(lambda: rosenbrock(w) + later * later)
    optimizer.step(closure)
    later.requires_grad, frozen_at = False, later.item()
    for _ in range(40):
        optimizer.step(closure)
    assert_allclose(w.numpy(), 1, atol=1e-5)
    assert (later.item(), unused.item(), unused.grad) == (frozen_at, 7, None)


@both
def test_weight_decay_is_ridge_regression(method):
    rng = np.random.default_rng(0)
    x, t, w = rng.normal(size=(20, 3)), rng.normal(size=20), variable(np.zeros(3))
    with ac.no_grad():
        method([w], weight_decay=4).step(Closure(lambda: F.sum_squared_error(x @ w, t)))
    assert_allclose(w.numpy(), np.linalg.solve(x.T @ x + 4 * np.eye(3), x.T @ t), atol=1e-7)


@both
def test_misuse_is_named(method):
    w = variable([1.0])
    with pytest.raises(TypeError, match=r"step\(closure\)"):
        method([w]).step()
    for closure in lambda: w.sum(), lambda: w.sum().backward():
        with pytest.raises(RuntimeError, match=r"call loss.backward\(\) and return the loss"):
            method([w]).step(closure)
    with pytest.raises(ValueError, match="one group"):
        method([{"params": [w]}, {"params": [variable([2.0])]}])
    with pytest.raises(ValueError, match="max_iter"):
        method([w], max_iter=0)
