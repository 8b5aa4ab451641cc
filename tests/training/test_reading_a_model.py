"""Reading a model never changes it, from any number of threads."""

import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autocnn as ac
from autocnn import nn
from autocnn.nn.borrowing import borrowed
from tests.training.test_fit import blobs, fit, net, weights


class Switching(nn.Module):
    """Its `train` changes more than the flag."""

    factor = 2

    def train(self, mode=True):
        self.factor = 2 if mode else 1
        return super().train(mode)

    def forward(self, x):
        return x * self.factor


@pytest.fixture
def quick_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("extra", [nn.Identity, Switching])
def test_threads_get_the_serial_answers_straight_after_fit(extra, quick_switches, tmp_path):
    model, (x, y) = net(middle=[nn.BatchNorm1d(8), nn.Dropout(), extra()]), blobs()
    fit(model, (x, y), epochs=1, validation=0.2)
    before = weights(model)

    def exported():
        path = tmp_path / f"{threading.get_ident()}.onnx"
        ac.export_onnx(model, x[:2], path)
        return path.read_bytes()

    jobs = [
        lambda: ac.predict(model, x).tolist(),
        lambda: ac.evaluate(model, (x, y)),
        lambda: nn.summary(model, x),
    ] * 4
    jobs.append(exported)
    serial = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: job(), jobs * 8)) == serial * 8
    np.testing.assert_array_equal(weights(model), before)
    assert all(module.training for module in model.modules()) and getattr(model[3], "factor", 2) == 2
    np.testing.assert_array_equal(serial[0], model.eval()(x).numpy())


def test_a_thread_that_predicts_does_not_disturb_one_that_trains(quick_switches):
    models, (x, y) = [net(middle=[nn.BatchNorm1d(8), nn.Dropout()]) for _ in range(2)], blobs()
    for model in models:
        ac.manual_seed(0)
        with ThreadPoolExecutor(1) as pool:
            training = pool.submit(fit, model, (x, y), epochs=5, batch_size=6)
            while model is models[1] and not training.done():
                ac.predict(model, x)
            training.result()
    np.testing.assert_array_equal(*map(weights, models))


def test_a_compiled_module_is_read_in_eval_mode_and_a_function_is_refused():
    model, (x, _) = net(middle=[nn.BatchNorm1d(8), nn.Dropout()]), blobs()
    compiled = ac.compile(model)
    for _ in range(3):
        compiled(x)  # in training mode
        before = weights(model)
        np.testing.assert_allclose(ac.predict(compiled, x), ac.predict(model, x))
        np.testing.assert_array_equal(weights(model), before)
    with pytest.raises(TypeError, match="must be an autocnn.nn.Module"):
        ac.predict(lambda x: model(x), x)


def test_undo_puts_back_attributes_buffers_and_random_numbers_even_after_an_error():
    model = net(middle=[nn.BatchNorm1d(8), nn.Dropout()]).eval()
    before = weights(model)
    ac.manual_seed(1)
    with pytest.raises(KeyError), borrowed(model, training=True, undo=True):
        model(blobs()[0])
        model.note, model[2].p = "new", 0.9
        assert model[1].num_batches_tracked.item() == 1
        raise KeyError
    drawn = ac.rand(1).item()
    ac.manual_seed(1)
    assert (drawn, model[2].p, hasattr(model, "note"), model.training) == (ac.rand(1).item(), 0.5, False, False)
    np.testing.assert_array_equal(weights(model), before)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse_loss"])
def test_scoring_needs_no_more_memory_for_more_samples(loss):
    model = nn.Linear(2, 500).double()

    def peak(count):
        data = np.zeros((count, 2)), np.arange(count) % 500
        tracemalloc.start()
        ac.evaluate(model, data, loss)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(12_000) < 1.2 * peak(3_000)
