"""Observers nest, and the recorder writes down what ran."""

import numpy as np
import pytest

import autocnn as ac
from autocnn import nn
from autocnn.autograd import Observer, observe, state
from autocnn.compiler.replay import evaluate
from autocnn.tracing import Recorder

EVENTS = [name for name in vars(Observer) if not name.startswith("_")]


def diary():
    """An observer, and the list of the events that it gets."""
    events = []
    methods = {name: lambda self, *args, name=name: events.append(name) for name in EVENTS}
    return type("Diary", (Observer,), methods)(), events


def test_an_inner_observer_hides_nothing_from_an_outer_one():
    (outer, outer_events), (inner, inner_events) = diary(), diary()
    layer = nn.Linear(2, 1)
    with observe(outer), observe(inner):
        layer([[1.0, 2.0]]).backward()
        layer.bias.grad.item()
    assert outer_events == ["interrupted", *inner_events]
    assert set(outer_events) == set(EVENTS)


def test_none_hides_a_block():
    observer, events = diary()
    with observe(observer), observe(None):
        ac.ones(1) + 1
    assert events == ["interrupted"] and state.observers == ()


def test_the_engine_says_which_node_it_is_reversing():
    x = ac.tensor([1.0, 2.0], requires_grad=True)
    with observe(Recorder()) as recorder:
        y = x.exp()
        y.backward(ac.ones(2))
    assert [call.reversing for call in recorder.calls] == [None, y._node]
    assert state.reversing is None


def test_a_trace_computes_the_same_function_of_other_inputs():
    def f(x):
        h = x.detach() * 2
        h += x.tanh()
        return (h @ h.T).sum(axis=0)

    x, other = ac.randn(3, 2), ac.randn(3, 2)
    with observe(Recorder()) as recorder:
        recorder.add_input(x)
        recorder.trace.outputs = [recorder.value(f(x))]
    np.testing.assert_allclose(evaluate(recorder.trace, [other.numpy()])[0], f(other).numpy())


def test_a_recorded_call_has_its_gradients_and_its_line():
    a, b = ac.tensor(2.0, requires_grad=True), ac.tensor(3.0)
    with observe(Recorder()) as recorder:
        (a * b).backward()
    call = recorder.calls[0]
    assert (call.dy, call.grads, call.needs) == (1, [3, None], [True, False])
    assert call.location.startswith(__file__)


def test_the_public_constructor_copies():
    values, w = np.ones(3, np.float32), ac.ones(3, requires_grad=True)
    loss = (ac.Tensor(values) * w).sum()
    values[:] = 5
    loss.backward()
    assert w.grad.tolist() == [1, 1, 1]


def test_the_constructor_takes_a_shape():
    assert [ac.Tensor(*sizes).shape for sizes in [(), (3,), (3, 4)]] == [(0,), (3,), (3, 4)]
    with pytest.raises(TypeError, match="one array"):
        ac.Tensor([1], 2)


def test_backward_to_some_inputs_only():
    a, b = ac.tensor(2.0, requires_grad=True), ac.tensor(3.0, requires_grad=True)
    h = a * b
    (h * h).backward(inputs=[h, a])
    assert (h.grad.item(), a.grad.item(), b.grad) == (12, 36, None)
