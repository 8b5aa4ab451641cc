import pickle
import random
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from autocnn.autograd.random import generator
from autocnn.checking import plot_step_sizes, step_size_errors
from autocnn.kernels import host
from autocnn.ops import together
from autocnn.ops.activation import Tanh

from .correct import real_digits
from .held_out import up
from .planted import conv, conv_backward, pool


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def failure_of(fn, inputs, **options):
    (failure,) = ac.gradcheck(fn, inputs, raise_exception=False, **options).failures
    return failure


def here(offset):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}"


def small_net():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 3))


def test_the_report_names_op_line_input_entry_and_values():
    product = ac.custom_op(lambda x, gain: x * gain, lambda g, x, gain: (g * gain, -g * x), name="product")

    def function(x, gain):
        return ac.tanh(product(ac.sin(x), gain))

    line = here(-2)
    with pytest.raises(ac.GradcheckError) as caught:
        ac.gradcheck(function, (normal(3, 4), normal(3, 4) + 1))
    (failure,), text = caught.value.report.failures, str(caught.value)
    assert (failure.op, failure.input, failure.location) == ("product", 1, line)
    assert failure.analytic == pytest.approx(-failure.numeric)
    for part in "(gain, shape (3, 4))", "ac.tanh(product(", str(list(failure.index)), "sign", "2 other ops passed":
        assert part in text
    assert isinstance(caught.value, AssertionError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == text


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 4999), st.sampled_from([1.01, 0, -1]), st.sampled_from([1e-6, 1, 1e6]))
def test_one_wrong_entry_is_found_at_any_scale(entry, factor, scale):
    gains = np.ones(5000)
    gains[entry] = factor
    op = ac.custom_op(lambda x: np.sin(x / scale), lambda g, x: g * np.cos(x / scale) / scale * gains)
    failure = failure_of(lambda x: ac.tanh(op(x)).sum(), scale * np.linspace(-1, 1, 5000))
    assert (failure.index, failure.cause) == ((entry,), None)
    assert "unknown" in str(failure)


def test_everything_is_left_as_found():
    model, x = small_net(), ac.tensor(normal(4, 1, 6, 6, dtype=np.float32), requires_grad=True)
    model(x).sum().backward()
    statistics, course = [np.zeros(3), np.ones(3)], {"calls": 0, "mean": np.zeros(3)}

    def counted(x, notes):
        notes["calls"] += 1
        notes["mean"] += x.mean(0)
        return x

    def function(x):
        model.zero_grad()
        y = ac.custom_op(counted, lambda g, x, notes: g)(model(x), course)
        return F.batch_norm(y, *statistics, training=True) * np.random.rand(3) * random.random()

    def snapshot():
        tensors = [x, *model.parameters(), *model.buffers()]
        values = [(t.numpy(), t.grad is None or t.grad.numpy()) for t in tensors]
        draws = generator().bit_generator.state, np.random.get_state(), random.getstate()
        return pickle.dumps((values, statistics, course["calls"], course["mean"], draws))

    before = snapshot()
    assert ac.gradcheck(function, x)
    assert snapshot() == before
    assert not ac.gradcheck(lambda x: function(x) * x.numpy().sum(), x, raise_exception=False)
    assert snapshot() == before


def test_a_module_is_checked_for_inputs_and_parameters():
    model = small_net()
    report = ac.gradcheck(model, normal(4, 1, 6, 6, dtype=np.float32), order=2)
    assert [row.name for row in report.tensors] == ["input 0", *dict(model.named_parameters())]
    assert {row.method for row in report.tensors} == {"directions"} and report.kernels_compared > 5
    assert ac.gradcheck(ac.tanh, normal(5)).tensors[0].method == "entries"


def test_captured_parameters_are_checked_and_so_are_captured_results():
    w = ac.tensor(normal(3, dtype=np.float32), requires_grad=True)
    doubled = 2 * w
    wrong = ac.custom_op(np.multiply, lambda g, x, w: (g * w, g), name="wrong")
    assert failure_of(lambda x: wrong(x, w), ac.tensor(normal(3))).input == 1
    assert len(ac.gradcheck(lambda: ac.tanh(w * doubled)).tensors) == 2
    doubled.sum().backward()
    assert w.grad.tolist() == [2, 2, 2]


def test_a_fault_in_a_built_in_op_is_pinned_on_its_layer(monkeypatch):
    monkeypatch.setattr(Tanh, "vjp", lambda self, wanted, dy, y: dy)
    report = ac.gradcheck(nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2)), normal(2, 3), 1, False)
    assert [(f.op, f.layer, f.kind) for f in report.failures] == [("Tanh", "1 (Tanh)", "activation")]
    assert [row.status for row in report.tensors] == ["wrong"] * 3 + ["ok"] * 2


def test_two_faults_are_both_reported_even_when_they_cancel():
    first, second = (ac.custom_op(np.sin, lambda g, x: -g * np.cos(x), name=name) for name in "ab")
    report = ac.gradcheck(lambda x: second(first(x)), normal(4), raise_exception=False)
    assert [(f.op, f.kind) for f in report.failures] == [("a", "sign"), ("b", "sign")]


def test_a_fault_is_found_where_a_sum_or_saturation_hides_it():
    transposed = ac.custom_op(lambda x: 2 * x, lambda g, x: 2 * g.T)
    assert failure_of(lambda x: transposed(x).sum(), normal(3, 3)).kind == "axes"
    assert failure_of(lambda x: ac.tanh(transposed(x) + 100), normal(3, 3)).kind == "axes"


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_fault_is_named_on_real_images_full_of_ties(scale):
    op = ac.custom_op(conv, lambda *args: conv_backward(*args, slip="unrotated"))
    inputs = scale * real_digits()[:2], normal(2, 1, 3, 3), np.zeros(2)
    assert failure_of(lambda *args: F.max_pool2d(F.relu(op(*args)), 2), inputs).kind == "rotation"


def test_ties_that_are_counted_twice():
    greedy = ac.custom_op(pool, lambda g, x: up(g) * (x == up(pool(x))))
    assert ac.gradcheck(greedy, normal(1, 1, 4, 4))
    for tied in np.ones((1, 1, 4, 4)), np.zeros((1, 1, 4, 4)), normal(2, 2, 4, 4).round():
        assert failure_of(greedy, tied).kind == "ties"


@pytest.mark.parametrize(
    "detour",
    [
        lambda t: np.sin(t.numpy()),
        lambda t: np.sin(t.detach().numpy()),
        lambda t: ac.tensor(t.tolist(), np.float64),
        lambda t: t.sum().item(),
        lambda t: ac.tensor(t),
    ],
)
def test_a_detour_is_a_failure_on_its_own_line(detour):
    def function(x):
        h = ac.tanh(x)
        assert h.numpy().size and h.sum().item() < 10  # harmless
        return h + detour(h)

    for fn in function, lambda x: detour(x * 2):
        failure = failure_of(fn, normal(5))
        assert (failure.kind, failure.location) == ("cut", f"{__file__}:{detour.__code__.co_firstlineno}")


def test_a_parameter_that_is_only_read_as_an_array():
    layer = nn.Linear(3, 2)
    assert failure_of(lambda x: x @ layer.weight.numpy().T + layer.bias, normal(4, 3)).kind == "cut"


def test_detach_is_meant_and_noted():
    report = ac.gradcheck(lambda x: x * x.detach(), normal(4))
    assert "Held fixed" in str(report)


def test_only_the_hook_that_changes_the_gradient_is_blamed():
    def function(x):
        h = x * 2
        h.register_hook(lambda g: None)
        h.register_hook(lambda g: -g)
        h.register_hook(lambda g: g * 1)
        return h * h

    failure = failure_of(function, normal(3))
    assert (failure.op, failure.location) == ("hook", here(-5))


def test_first_gradients_that_are_the_incoming_gradient_itself():
    assert ac.gradcheck(lambda a, b: a + b, [normal(3, 2), normal(3, 2) + 1], order=2).ok


@pytest.mark.parametrize(
    "fn, inputs",
    [
        (ac.tanh, ac.ones(3)),
        (ac.tanh, np.arange(3)),
        (ac.tanh, np.zeros((0, 3))),
        (lambda x: None, normal(3)),
        (lambda x: x.argmax(), normal(3)),
        (lambda x: ac.ones(3), normal(3)),
        (lambda x: x.detach() * 2, normal(3)),
        (nn.Linear(3, 2).requires_grad_(False), ac.ones(1, 3)),
    ],
)
def test_nothing_to_check_is_an_error(fn, inputs):
    with pytest.raises(ValueError, match="nothing to check"):
        ac.gradcheck(fn, inputs, raise_exception=False)


def test_bad_arguments_and_draws_that_cannot_be_held():
    with pytest.raises(ValueError, match="order must be"):
        ac.gradcheck(ac.tanh, normal(3), order=3)
    with pytest.raises(TypeError, match="function or a Module"):
        ac.gradcheck(normal(3), normal(3))
    with pytest.raises(ValueError, match="same result.*Multiply"):
        ac.gradcheck(lambda x: x * np.random.default_rng().random(3), normal(3))


@pytest.mark.parametrize(
    "fn, x, op, words",
    [
        (lambda x: ac.tanh(ac.log(x)), [1.0, -1.0], "Log", "forward gives a non-finite value, NaN at [1]"),
        (lambda x: ac.tanh(ac.sqrt(x * 2)), [0.0, 1.0], "Sqrt", "backward gives a non-finite value"),
        (lambda x: ac.tanh(x * 2), [np.nan, 1.0], "Multiply", "already holds"),
        (lambda x: ac.where(x > 0, ac.sqrt(x), 0), [-1.0, 1.0], "Sqrt", "non-finite"),
    ],
)
def test_a_non_finite_value_is_reported_as_that(fn, x, op, words):
    failure = failure_of(fn, np.array(x))
    assert (failure.op, failure.kind) == (op, "non-finite") and words in failure.cause


@dataclass(frozen=True)
class Cube(ac.Op):
    square: object

    def forward(self, kernels, x):
        return x**3

    def vjp(self, wanted, dy, x):
        return 3 * dy * self.square(x)


@pytest.mark.parametrize(
    "square", [lambda x: x.numpy() ** 2, lambda x: x * x.detach(), lambda x: ac.Tensor(x._array**2)]
)
def test_a_wrong_second_derivative_is_pinned(square):
    def function(x):
        return ac.tanh(Cube(square)(ac.sin(x)))

    assert ac.gradcheck(function, normal(4))
    failure = failure_of(function, normal(4), order=2)
    assert (failure.op, failure.input, failure.order) == ("Cube", 0, 2)
    assert ac.gradcheck(Cube(lambda x: x * x), normal(4), order=2)


def test_an_op_that_keeps_state_between_calls():
    class Square(ac.Op):
        def forward(self, kernels, x):
            self.x = x
            return x * x

        def vjp(self, wanted, dy, x):
            return 2 * dy * self.x

    square = Square()
    assert failure_of(lambda x: square(square(x) + 1), normal(4)).kind == "state"


def test_an_op_that_writes_to_its_input():
    class Double(ac.Op):
        def forward(self, kernels, x):
            x *= 2
            return x

        def vjp(self, wanted, dy, x):
            return 2 * dy

    x = ac.tensor([1.0, 2.0], requires_grad=True)
    assert failure_of(Double(), x).kind == "writes"
    assert x.tolist() == [1, 2]


def test_a_backward_that_draws_again_accumulates_or_truncates():
    def drop(x):
        return x * (np.random.rand(*x.shape) < 0.5)

    total = np.zeros(20)
    for forward, backward, kind in [
        (drop, lambda g, x: drop(g), "random"),
        (np.negative, lambda g, x: np.subtract(total, g, out=total), "state"),
        (lambda x: 5 * x, lambda g, x: (5 * g).astype(int), "integer"),
    ]:
        assert failure_of(ac.custom_op(forward, backward), normal(20)).kind == kind


def test_a_fault_that_needs_the_real_upstream_gradient():
    clipped = ac.custom_op(np.sin, lambda g, x: g.clip(-5, 5) * np.cos(x), name="clipped")
    assert failure_of(lambda x: 100 * clipped(x), normal(6)).op == "clipped"


@pytest.mark.parametrize("kernel", ["conv2d", "conv2d_input_grad", "conv2d_weight_grad"])
def test_a_wrong_tuned_kernel_is_found_in_float32_only(monkeypatch, kernel):
    right = getattr(host, kernel)
    monkeypatch.setattr(host, kernel, lambda *args: right(*args) * np.float32(1.01))
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Tanh())
    failure = failure_of(model, normal(2, 1, 5, 5, dtype=np.float32))
    assert (failure.op, failure.kind, failure.layer) == ("Conv2d", "float32", "0 (Conv2d)")
    assert ac.gradcheck(model.double(), normal(2, 1, 5, 5))


@pytest.mark.parametrize("layer, shape", [(nn.Conv2d(4, 8, 3), (2, 4, 10, 10)), (nn.Linear(40, 30), (8, 40))])
def test_a_fault_in_the_fused_backward_that_trains(monkeypatch, layer, shape):
    x, right = normal(*shape, dtype=np.float32), together._TOGETHER.run
    assert ac.gradcheck(layer, x).ok
    monkeypatch.setattr(together._TOGETHER, "run", lambda *args: [dx * np.float32(1.01) for dx in right(*args)])
    failure = failure_of(layer, x)
    assert (failure.op, failure.kind) == (type(layer).__name__, "float32") and "fused" in failure.cause


def test_an_own_op_that_is_wrong_in_float32_only():
    op = ac.custom_op(np.sin, lambda g, x: g * np.cos(x) * (1.02 if x.dtype == np.float32 else 1))
    assert ac.gradcheck(op, normal(9))
    assert failure_of(op, normal(9, dtype=np.float32)).kind == "float32"


def test_differences_converge_at_their_orders():
    errors = step_size_errors(ac.exp, normal(6))
    for name, order in ("one-sided", 1), ("central", 2):
        slope = np.polyfit(np.log(errors["step"][-6:]), np.log(errors[name][-6:]), 1)[0]
        assert slope == pytest.approx(order, abs=0.1)
        assert errors[name][0] > 100 * errors[name].min()
    assert step_size_errors(ac.custom_op(np.exp, lambda g, x: g), normal(6))["central"].min() > 0.01
    (axes,) = plot_step_sizes(ac.exp, normal(6)).axes
    assert np.array_equal(axes.lines[1].get_ydata(), errors["central"])
