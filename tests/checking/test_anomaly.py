import sys

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from autocnn.autograd import Observer, observe, state
from autocnn.checking import AnomalyError


def test_forward_names_the_op_the_line_and_the_input():
    x = ac.tensor([1.0, 2.0, 0.0])
    with pytest.raises(AnomalyError, match=r"forward of Divide gave inf at \[2\]") as caught, ac.detect_anomaly():
        ac.tanh(5 / x)
    assert (caught.value.input, caught.value.location) == (1, f"{__file__}:{sys._getframe().f_lineno - 1}")
    assert "input 1 (b): shape (3,), from 0 to 2, 0 at that entry" in str(caught.value)
    assert not state.observers


def test_backward_names_the_line_of_the_forward():
    x = ac.tensor([4.0, 0.0], requires_grad=True)
    with pytest.raises(AnomalyError, match=r"backward of Sqrt gave inf at \[1\] for input 0") as caught:  # noqa: SIM117
        with ac.detect_anomaly():
            y = ac.sqrt(x * 2)
            y.sum().backward()
    assert "y = ac.sqrt(x * 2)" in str(caught.value) and x.grad is None


def test_bad_data_is_blamed_in_its_layer():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    with pytest.raises(AnomalyError, match=r"input 0 was already not finite[\s\S]*layer 0 \(Linear\)"):
        ac.detect_anomaly()(model)(np.array([[1, np.nan]], np.float32))


def test_an_own_backward_is_watched():
    op = ac.custom_op(np.sin, lambda g, x: g * np.nan, name="mine")
    with pytest.raises(AnomalyError, match="backward of mine gave NaN"), ac.detect_anomaly():
        op(ac.ones(2, requires_grad=True)).sum().backward()


def test_healthy_training_is_unchanged_and_an_outer_observer_still_sees_it():
    class Counter(Observer):
        modules = 0

        def call_module(self, module, args, kwargs):
            self.modules += 1

    model, x = nn.Sequential(nn.Linear(2, 3), nn.ReLU()), np.eye(2, dtype=np.float32)

    def gradient():
        y = model(x)
        loss = F.cross_entropy(y.clamp(min=0.1), [0, 2]) + (y**2).sum() + y.logsumexp() + (0 * y).norm()
        return ac.grad(loss, model[0].weight)[0].tolist()

    with observe(Counter()) as counter, ac.detect_anomaly():
        watched = gradient()
    assert watched == gradient() and counter.modules == 3
