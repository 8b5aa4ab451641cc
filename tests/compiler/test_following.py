"""What a compiled step skips, when it gives way, and how it explains itself."""

import copy
import gc
import threading
import weakref

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.compiler import paths, replay
from autocnn.ops.activation import Tanh

X, LABELS = np.random.default_rng(0).standard_normal((4, 3)), np.array([0, 1, 1, 0])


def trainer():
    ac.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()
    optimizer = optim.SGD(model.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), LABELS)
        loss.backward()
        optimizer.step()
        return loss

    return model, step


def warmed_up(step, *args):
    step = ac.compile(step)
    for _ in range(4):
        step(*args)
    assert (step.replays, step.why_not_replayed) == (2, None)
    return step


def test_built_in_layers_and_their_backward_pass_run_no_python(monkeypatch):
    step = warmed_up(trainer()[1], X)
    monkeypatch.setattr(Tanh, "__call__", None)
    monkeypatch.setattr(Tanh, "vjp", None)
    step(X)
    assert step.replays == 3


def test_a_list_inside_a_built_in_layer_is_watched():
    layer = nn.Sequential(nn.MaxPool2d(2))
    layer[0].kernel_size = layer[0].stride = size = [2, 2]
    step = warmed_up(layer, np.ones((1, 1, 4, 4)))
    size[0] = 4
    assert step(np.ones((1, 1, 4, 4))).shape == (1, 1, 1, 2)


@pytest.mark.parametrize("mistake", ["changed weight", "second backward"])
def test_a_skipped_graph_still_refuses_mistakes(mistake):
    model = trainer()[0]

    def step(is_mistaken):
        loss = model(ac.tensor(X)).sum()
        if is_mistaken and mistake == "changed weight":
            model[2].weight.assign(0)
        loss.backward()
        if is_mistaken:
            loss.backward()
        model.zero_grad()
        return loss

    step = warmed_up(step, False)
    with pytest.raises(RuntimeError, match="was changed after" if mistake == "changed weight" else "already passed"):
        step(True)


def test_the_same_layers_wired_to_other_leaves():
    a, b = ac.ones(2, requires_grad=True), ac.ones(2, requires_grad=True)
    step = warmed_up(lambda u, v: ac.grad((u * 2 + v * 3).sum(), [a, b], allow_unused=True), a, b)
    assert [grad.tolist() for grad in step(b, a)] == [[3, 3], [2, 2]]

    def backward(u, v):
        a.grad = b.grad = None
        (u * 2 + v * 3).sum().backward()

    step = warmed_up(backward, a, b)
    step(b, a)
    assert (a.grad.tolist(), b.grad.tolist()) == ([3, 3], [2, 2])


def test_a_graph_from_outside_the_step_is_followed():
    w = ac.ones(2, requires_grad=True)
    step = ac.compile(lambda h: (h * 3).sum().backward())
    for _ in range(4):
        step(ac.ones(2, requires_grad=True))
    for _ in range(4):
        step(w * 2)
    assert w.grad.tolist() == [24, 24] and step.replays >= 3


def test_a_step_that_raises_leaves_what_the_plain_step_leaves():
    def weights(wrap):
        model, update = trainer()
        step = wrap(lambda x, divisor: update(x) * (1 / divisor))
        for _ in range(4):
            step(X, 1)
        with pytest.raises(ZeroDivisionError):
            step(X, 0)
        return model[0].weight._array

    np.testing.assert_allclose(weights(ac.compile), weights(lambda step: step))


def test_ctrl_c_during_a_replay_leaves_a_whole_model(monkeypatch):
    model, step = trainer()
    step, run = warmed_up(step, X), replay.Replay.__call__

    def interrupted(self, values):
        monkeypatch.setattr(replay.Replay, "__call__", run)
        raise KeyboardInterrupt

    monkeypatch.setattr(replay.Replay, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step(X)
    assert all(type(p._array) is type(p.grad._array) is np.ndarray for p in model.parameters())


@pytest.mark.parametrize("key", [np.array([0, 9]), np.array([True, False])])
def test_a_bad_index_raises_at_its_line(key):
    lines = []
    step = warmed_up(lambda x, rows: ((x * 2)[rows], lines.append(1)), X, np.array([0, 1]))
    with pytest.raises(IndexError):
        step(X, key)
    assert len(lines) == 4


def test_threads_share_a_compiled_model():
    model = trainer()[0]
    predict, results = warmed_up(ac.no_grad(model), X), {}

    def work(number):
        results[number] = [predict(X * number).numpy() for _ in range(200)]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for number in range(4):
        np.testing.assert_allclose(results[number], [model(X * number).numpy()] * 200)


def test_a_kept_loss_does_not_keep_its_batch():
    step = warmed_up(trainer()[1], X)
    gc.disable()
    try:
        x = ac.tensor(X)
        array, loss = weakref.ref(x._array), step(x)
        del x
        assert array() is None and loss.requires_grad
    finally:
        gc.enable()


def test_the_copy_of_an_array_argument_is_freed_when_the_call_ends():
    copies = []
    step = warmed_up(lambda batch: copies.append(weakref.ref(batch[0]._array)) or batch[0].exp().sum(), (X,))
    gc.disable()
    try:
        step((X,))
        assert copies[-1]() is None
    finally:
        gc.enable()


def test_containers_of_arguments_stay_the_callers_own():
    batch = {"x": X, "pair": (X, [X]), "name": np.array(["a"])}
    step = warmed_up(lambda b: b.update(total=b["x"].exp().sum() + b["pair"][1][0].exp().sum()), batch)
    step(batch)
    assert batch["x"] is batch["pair"][0] is batch["pair"][1][0] is X
    assert batch["total"].item() == pytest.approx(2 * np.exp(X).sum())


def test_a_copy_of_a_compiled_model_has_its_own_weights():
    original = warmed_up(ac.no_grad(trainer()[0]), X)
    model = ac.compile(trainer()[0])
    twin = copy.deepcopy(model)
    next(model.parameters()).assign(0)
    np.testing.assert_allclose(twin(X).numpy(), original(X).numpy())


def test_why_a_step_is_being_recorded():
    step = warmed_up(lambda x: x.exp() if len(x) == 4 else x.tanh(), X)
    step(X[:2])
    assert "Tanh" in step.why_not_replayed and "test_following.py" in step.why_not_replayed
    assert "else x.tanh()" in step.why_not_replayed


def test_why_a_step_that_reads_all_the_time_is_slow():
    step = ac.compile(lambda x: [(x * n).sum().item() for n in range(20)])
    for _ in range(4):
        step(X)
    assert step.replays == 0 and "needs values" in step.why_not_replayed and "item()" in step.why_not_replayed


def test_why_a_step_with_too_many_paths_is_slow():
    step = ac.compile(lambda x: x + 1)
    for size in np.repeat(np.arange(1, paths.MOST_PROGRAMS + 2), 3):
        step(np.zeros(size))
    assert step.replays == paths.MOST_PROGRAMS and "paths" in step.why_not_replayed


def test_why_another_tool_turns_replays_off():
    step = warmed_up(lambda x: x + 1, X)
    with ac.detect_anomaly():
        step(X)
    assert "another tool" in step.why_not_replayed


def test_an_exact_start_gives_way_when_the_step_never_repeats():
    step = ac.compile(lambda x: x + 1, exact_start=True)
    for size in range(1, 3 * paths.MOST_EXACT_PROGRAMS):
        assert step(np.zeros(size)).tolist() == [1] * size
    assert step._paths.programs == paths.MOST_EXACT_PROGRAMS


def test_a_subclass_is_skipped_only_if_it_adds_nothing_but_a_constructor():
    class Block(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Tanh(), nn.Sigmoid())

    class Shortened(Block):
        depth = 2

        def __iter__(self):
            return iter(list(super().__iter__())[: Shortened.depth])

    block, shortened = warmed_up(Block(), X), warmed_up(Shortened(), X)
    Shortened.depth = 1
    np.testing.assert_allclose(shortened(X).numpy(), np.tanh(X))
    assert list(block._paths.root.module_shortcuts) == [block._step]
