"""NumPy code as courses teach it, given to gradcheck as it is."""

import numpy as np
import pytest

import autocnn as ac

from .planted import sigmoid, softmax
from .test_gradcheck import failure_of, normal

AFFINE = normal(4, 3), normal(3, 5), normal(5)
LABELS = np.array([0, 2, 1, 1])


def place_of(function):
    return f"{__file__}:{function.__code__.co_firstlineno}"


def affine_forward(x, w, b):
    return x.dot(w) + b, (x, w)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pair_with_a_cache(dtype):
    def right(dout, cache):
        return dout.dot(cache[1].T), cache[0].T.dot(dout), dout.sum(0)

    def averaged(dout, cache):
        return *right(dout, cache)[:2], dout.mean(0)

    inputs = [x.astype(dtype) for x in AFFINE]
    assert ac.gradcheck((affine_forward, right), inputs).ok
    failure = failure_of((affine_forward, averaged), inputs)
    assert (failure.op, failure.input, failure.kind) == ("affine_forward", 2, "factor")
    assert failure.location == failure.backward == place_of(averaged)
    assert "(b, shape (5,))" in str(failure) and "def averaged(dout, cache)" in str(failure)


def test_a_pair_whose_backward_takes_the_arguments():
    assert ac.gradcheck([lambda x, k: x**k, lambda g, x, k: g * k * x ** (k - 1)], (normal(5), 3)).ok
    assert failure_of((np.cos, lambda g, x: g * np.sin(x)), normal(5)).kind == "sign"


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_forward_with_several_outputs(has_cache):
    def cell(a, c):
        next_c = sigmoid(a) * c
        return (np.tanh(next_c), next_c, (a, c))[: 2 + has_cache]

    def backward(dh, dc, a, c, share):
        total = share * dc + dh / np.cosh(sigmoid(a) * c) ** 2
        return total * c * sigmoid(a) * sigmoid(-a), total * sigmoid(a)

    def pair(share):
        if has_cache:
            return cell, lambda dh, dc, cache: backward(dh, dc, *cache, share)
        return cell, lambda dh, dc, a, c: backward(dh, dc, a, c, share)

    inputs = normal(3, 4), normal(3, 4) + 1
    assert ac.gradcheck(pair(1), inputs).ok
    report = ac.gradcheck(pair(0), inputs, raise_exception=False)
    assert {(failure.op, failure.kind) for failure in report.failures} == {("cell (output 1)", "missing")}


@pytest.mark.parametrize("factor", [2, 1])
def test_a_layer_object_that_keeps_its_cache(factor):
    class Square:
        def forward(self, x):
            self.x = x
            return x * x

        def backward(self, dout):
            return factor * dout * self.x

    layer = Square()
    report = ac.gradcheck(layer, normal(3, 4), raise_exception=False)
    assert [(f.op, f.kind) for f in report.failures] == ([] if factor == 2 else [("Square", "factor")])
    assert not vars(layer)


def test_options_and_statistics_in_a_dictionary_stay_as_they_were():
    def forward(x, options):
        options["calls"] += 1
        mask = np.random.rand(*x.shape) < options["p"]
        return x * mask, mask

    options = {"p": 0.5, "calls": 0}
    assert ac.gradcheck((forward, lambda dout, mask: dout * mask), (normal(4, 5), options)).ok
    assert options["calls"] == 0


def test_a_loss_that_returns_its_gradient():
    def loss(x, y, divisor):
        p = softmax(x)
        return -np.log(p[np.arange(len(x)), y]).mean(), (p - np.eye(3)[y]) / divisor

    assert ac.gradcheck(loss, (normal(4, 3), LABELS, 4)).ok
    failure = failure_of(loss, (normal(4, 3), LABELS, 1))
    assert failure.location == place_of(loss) and "4 is the batch size" in failure.cause


def test_a_loss_gives_gradients_for_the_inputs_that_they_fit():
    def loss(x, w, b, sign):
        y = x @ w + b
        return (y * y).sum(), (2 * x.T @ y, sign * 2 * y.sum(0))

    report = ac.gradcheck(loss, (*AFFINE, 1))
    assert [row.name for row in report.tensors] == ["input 1", "input 2"] and "input 1 and 2" in str(report)
    assert failure_of(loss, (*AFFINE, -1)).input == 2


def test_tensors_keep_two_outputs_from_being_read_as_a_loss():
    assert ac.gradcheck(lambda x: (x.sum(), x * 2), ac.tensor(normal(3), requires_grad=True)).ok
    assert ac.gradcheck(lambda x: (x.sum(), ac.tanh(x)), normal(3)).ok


def test_other_attempts_are_told_what_to_write():
    with pytest.raises(TypeError, match=r"gradcheck\(\(forward, backward\), inputs\)"):
        ac.gradcheck(np.sin, lambda g, x: g, normal(3))
    with pytest.raises(TypeError, match="does not fit a backward.*custom_op"):
        ac.gradcheck((np.multiply, lambda g, x: g), (normal(3), normal(3)))
    with pytest.raises(AttributeError, match="custom_op"):
        ac.gradcheck(lambda x: x.flags and x, normal(3))
    assert "no backward of yours" in str(ac.gradcheck(lambda x: (x * x, x), normal(3)))


def test_a_report_shows_the_backward_and_the_call():
    class Cube(ac.autograd.Function):
        @staticmethod
        def forward(ctx, power, base):
            ctx.save_for_backward(base)
            return base**power

        @staticmethod
        def backward(ctx, dy):
            return None, dy * ctx.saved_tensors[0] ** 2

    failure = failure_of(lambda x: Cube.apply(3, x.sin().mul_(2)), normal(4, 5, dtype=np.float32))
    assert (failure.op, failure.kind) == ("Cube", "factor")
    headline, at, called, *_ = str(failure).splitlines()
    assert "(base, " in headline and at.endswith("def backward(ctx, dy):") and "Cube.apply(3, " in called


@pytest.mark.parametrize("factor", [2, 1])
def test_a_loss_object_whose_backward_takes_nothing(factor):
    class Squares:
        def forward(self, y, target):
            self.error = y - target
            return (self.error**2).sum()

        def backward(self):
            return factor * self.error

    loss = Squares()
    report = ac.gradcheck(loss, (normal(3, 2), np.ones((3, 2))), raise_exception=False)
    expected = [] if factor == 2 else [("factor", place_of(Squares.backward))]
    assert [(failure.kind, failure.location) for failure in report.failures] == expected
    assert not vars(loss)
    with pytest.raises(TypeError, match="must belong to a loss"):
        ac.gradcheck((np.sin, lambda: 1), normal(3))


def test_a_layers_own_arrays_are_named_as_not_checked():
    class Gain:
        def __init__(self):
            self.gain = normal(3)

        def forward(self, x):
            return x * self.gain

        def backward(self, dout):
            return dout * self.gain

    assert "Not checked: any gradient for the layer's own arrays (gain)" in str(ac.gradcheck(Gain(), normal(2, 3)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("as_method", [True, False])
def test_a_loss_that_returns_gradients_by_name(as_method, dtype):
    def loss(params, x, sign):
        y = x @ params["W"] + params["b"]
        return (y * y).sum(), {"b": sign * 2 * y.sum(0), "W": 2 * x.T @ y}

    class Net:
        def loss(self, x, sign):
            return loss(self.params, x, sign)

    x, w, b = (array.astype(dtype) for array in AFFINE)
    net = Net()
    net.params = {"W": w, "b": b}
    function, first = (net.loss, ()) if as_method else (loss, (net.params,))
    report = ac.gradcheck(function, (*first, x, 1))
    assert {row.name for row in report.tensors} == {"W", "b"} and "Not checked" not in str(report)
    failure = failure_of(function, (*first, x, -1))
    assert (failure.kind, failure.location) == ("sign", place_of(function)) and "(b, shape (5,))" in str(failure)
    assert net.params["W"] is w and np.array_equal(w, AFFINE[1].astype(dtype))
