"""Settings that change from call to call, or that look equal and are not, and layers that are changed from outside."""

import copy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from autocnn.compiler import paths, replay

from .test_following import LABELS, X, trainer, warmed_up

CALLS = 10


def agreeing(function, dtype=np.float64):
    """Compare `function(maps, call number)` and its gradient with and without compiling. Returns the compiled step."""
    weight = nn.Parameter(np.random.default_rng(0).standard_normal((12, 2, 4, 4)).astype(dtype))

    def step(n):
        weight.grad = None
        y = function(weight * 2, n)
        y.tanh().sum().backward()
        return y, weight.grad

    compiled = ac.compile(step)
    for n in range(CALLS):
        for got, want in zip(compiled(n), step(n)):
            np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-6, strict=True)
    return compiled


def with_row(x, n):
    x[n] = x.mean(0)
    return x


LAYERS = nn.Sequential(nn.ELU(), nn.Tanh())


def with_setting(x, n):
    LAYERS[0].alpha = 1 + n / 7
    return LAYERS(x)


VARYING = {
    "elu": lambda x, n: F.elu(F.elu(x, 1 + n / 7), 2 + n / 7),
    "softplus": lambda x, n: F.softplus(x, 1 + n / 7),
    "hardtanh": lambda x, n: F.hardtanh(x, -1.0, n / 7),
    "pad": lambda x, n: F.pad(x, (1, 1), value=1 + n / 7),
    "layer_norm": lambda x, n: F.layer_norm(x, (4,), eps=0.1 + n),
    "batch_norm": lambda x, n: F.batch_norm(x, None, None, training=True, eps=0.1 + n),
    "row": lambda x, n: x[np.int64(n)],
    "crop": lambda x, n: x[n : n + 2, :, 1:],
    "roll": lambda x, n: x.roll(1 + n, 0),
    "put": with_row,
    "module": with_setting,
}


@pytest.mark.parametrize("name", VARYING)
def test_a_setting_that_changes_at_every_call_is_replayed(name):
    assert agreeing(VARYING[name]).replays == CALLS - 3


def test_a_changing_setting_between_native_programs():
    assert agreeing(VARYING["crop"], np.float32).replays == CALLS - 3


def test_a_moving_slice_may_become_shorter_or_miss():
    assert agreeing(lambda x, n: x[n : n + 6]).replays == 4
    step = ac.compile(lambda x, n: x.exp()[n])
    for n in range(4):
        step(X, n)
    with pytest.raises(IndexError):
        step(X, 4)


@pytest.mark.parametrize("keys", [(1, True), (1, np.True_), (0, False)])
def test_a_boolean_key_is_not_an_integer(keys):
    agreeing(lambda x, n: x[keys[n > 5]])


def test_a_float_bound_is_refused():
    step = warmed_up(lambda x, start: x.exp()[start:], X, 1)
    with pytest.raises(TypeError):
        step(X, 1.0)


def test_adding_at_a_bad_index_raises_at_its_line():
    def step(x, places):
        try:
            return x.exp().index_add(0, places, x)
        except IndexError:
            return "caught"

    assert warmed_up(step, X, LABELS)(X, LABELS + 3) == "caught"


class Doubled(nn.Tanh):
    def forward(self, x):
        return x * 2


@pytest.mark.parametrize("change", ["class", "forward", "first attribute", "last attribute"])
def test_a_layer_that_is_changed_after_replays(change, monkeypatch):
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh()).double()
    step = warmed_up(model, X)
    if change == "class":
        model[1].__class__ = Doubled
    elif change == "forward":
        monkeypatch.setattr(nn.Tanh, "forward", Doubled.forward)
    else:
        (model if change == "first attribute" else model[1]).forward = lambda x: x * 2
    np.testing.assert_allclose(step(X).numpy(), model(ac.tensor(X)).numpy())


def test_a_forward_that_was_patched_before_runs_at_every_call(monkeypatch):
    calls = []
    monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: calls.append(1) or x.tanh())
    warmed_up(trainer()[1], X)
    assert len(calls) == 4


def test_a_compiled_module_passes_new_layers_on():
    model = nn.Sequential(nn.LeakyReLU())
    compiled = warmed_up(model, X)
    compiled.extra = nn.Tanh()
    assert model.extra is compiled.extra and compiled[0] is model[0]
    twin = copy.deepcopy(compiled)
    twin.flag = True
    assert twin.__wrapped__.flag and not hasattr(model, "flag")


@pytest.mark.parametrize("freed", [False, True])
def test_a_skipped_module_shows_its_last_op(freed):
    model = trainer()[0]

    def step(x):
        model.zero_grad()
        y = model(x)
        if freed:
            y.sum().backward()
        return type(y.grad_fn).__name__, repr(y).split("op=")[1]

    assert warmed_up(step, X)(X) == step(ac.tensor(X))


def test_the_viewer_sees_all_the_ops_of_a_skipped_module():
    model = trainer()[0]

    def step(x):
        return str(ac.viz.explain(model(x).sum(), model[0].weight, (0, 0)))

    compiled = ac.compile(step)
    assert [compiled(X) for _ in range(4)] == [step(ac.tensor(X))] * 4


def test_backward_from_another_thread_is_refused_clearly():
    model = trainer()[0]
    with ThreadPoolExecutor(1) as pool:

        def step(x, elsewhere):
            loss = model(x).sum()
            return pool.submit(loss.backward).result() if elsewhere else loss

        with pytest.raises(RuntimeError, match="its own thread"):
            warmed_up(step, X, False)(X, True)


def test_a_loop_over_batches_does_not_keep_them_all(monkeypatch):
    batch = np.ones(2**15)
    monkeypatch.setattr(paths, "MOST_WAITING_BYTES", 4 * batch.nbytes)
    step = ac.compile(lambda: sum(ac.tensor(batch).exp().mean() for _ in range(60)))
    tracemalloc.start()
    try:
        results = [step().item() for _ in range(4)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert results == pytest.approx([60 * np.e] * 4) and step.replays == 2
    assert peak < 15 * batch.nbytes


def test_a_loop_between_programs_and_numpy_is_cut_into_pieces(monkeypatch):
    x, sizes = ac.ones(64), []
    segment = replay.segment
    monkeypatch.setattr(replay, "MOST_PASSED_BYTES", 1000)
    monkeypatch.setattr(replay, "segment", lambda *args: sizes.append(len(args[2])) or segment(*args))
    step = warmed_up(lambda: sum((x * n).double().sum() for n in range(20)))
    assert step().item() == 64 * 190
    assert 1 <= max(sizes) <= 5  # how many arrays one program gives at once
