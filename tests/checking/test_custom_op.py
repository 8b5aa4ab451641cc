import numpy as np
import pytest

import autocnn as ac

X = np.array([[1.0, -2.0], [3.0, 4.0]], np.float32)


def leaf(values=X):
    return ac.tensor(values, requires_grad=True)


def test_other_arguments_pass_through_by_position_and_keyword():
    def forward(x, power, w, *, shift):
        return x**power * w + shift

    def backward(g, x, power, w, *, shift):
        return g * power * x ** (power - 1) * w, g * x**power

    x, w = leaf(), leaf(2 * X)
    y = ac.custom_op(forward, backward)(x, 2, w=w, shift=1)
    y.sum().backward()
    assert np.array_equal(y.numpy(), 2 * X**3 + 1)
    assert np.array_equal(x.grad.numpy(), 4 * X**2) and np.array_equal(w.grad.numpy(), X**2)


@pytest.mark.parametrize("wrap", [lambda dx: dx, lambda dx: (None, dx), lambda dx: [None, dx, None]])
def test_labels_need_no_gradient(wrap):
    pick = ac.custom_op(lambda labels, x, k: k * x[0, labels], lambda g, labels, x, k: wrap(k * g * (X == 1)))
    x = leaf()
    pick(np.array(0), x, 3).backward()
    assert x.grad.tolist() == [[3, 0], [0, 0]]


def test_both_functions_may_write_to_their_arrays():
    def forward(x):
        x *= x
        return x, {"root": np.sqrt(x), "out": x}

    def backward(g, cache):
        cache["root"] *= 2
        cache["out"][:] = 0
        g *= cache["root"]
        return g

    x, seed = leaf(abs(X)), ac.ones(2, 2)
    y = ac.custom_op(forward, backward, cache=True)(x)
    for _ in range(2):
        assert np.array_equal(ac.grad(y, x, seed)[0].numpy(), 2 * abs(X))
    assert np.array_equal(x.numpy(), abs(X)) and np.array_equal(y.numpy(), X**2) and seed.sum().item() == 4


def test_results_keep_the_inputs_dtype_and_share_no_buffer():
    buffer = np.zeros((2, 2))
    op, x = ac.custom_op(lambda x: np.add(x, 1, out=buffer), lambda g, x: g.astype(float)), leaf()
    y = op(op(x))
    op(0 * X)
    y.sum().backward()
    assert y.dtype == x.grad.dtype == np.float32 and np.array_equal(y.numpy(), X + 2)


@pytest.mark.parametrize(
    "forward, backward, cache, message",
    [
        (np.sin, lambda g, x: g[0], False, r"mine gave a gradient of shape \(2,\) for input 0 of shape \(2, 2\)"),
        (np.sin, lambda g, x: g[None], False, r"mine gave a gradient of shape \(1, 2, 2\)"),
        (np.sin, lambda g, x: (g, g), False, "mine returned 2 gradients for 1"),
        (np.sin, lambda g, x: None, False, "mine returned nothing"),
        (np.sin, lambda g, cache: g, True, r"mine must return \(out, cache\)"),
        (lambda x: (x, x), lambda g, x: g, False, "pass cache=True"),
        (lambda x: None, lambda g, x: g, False, "mine must return real numbers"),
    ],
)
def test_mistakes_are_reported_by_name(forward, backward, cache, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ac.custom_op(forward, backward, "mine", cache)(leaf()).sum().backward()


def test_gradcheck_reports_a_wrong_shape_and_a_backward_that_raises():
    for backward, words in (lambda g, x: g[0], "shape (2,) where"), (lambda g, x: g[5], "raises IndexError"):
        (failure,) = ac.gradcheck(ac.custom_op(np.sin, backward), X, raise_exception=False).failures
        assert failure.op == "sin" and words in failure.cause


@pytest.mark.parametrize("crop", [np.s_[0:-0, 0:-0], np.s_[1:-1, 1:-1]])
def test_a_crop_that_takes_too_much(crop):
    op = ac.custom_op(np.sin, lambda g, x: (g * np.cos(x))[crop])
    assert ac.gradcheck(op, np.eye(5), raise_exception=False).failures[0].kind == "padding"


@pytest.mark.parametrize("cache", [False, True])
def test_a_second_derivative_is_an_error_and_never_zero(cache):
    forward = (lambda x, w: (x * w, (x, w))) if cache else np.multiply
    op = ac.custom_op(
        forward, (lambda g, c: (g * c[1], g * c[0])) if cache else lambda g, x, w: (g * w, g * x), "mine", cache
    )
    x, w = leaf(), leaf()
    for dx in ac.grad(op(x, w).sum(), (x, w), create_graph=True):
        with pytest.raises(NotImplementedError, match="mine has no second derivative"):
            (dx * x).sum().backward()
    with pytest.raises(NotImplementedError, match="mine has no second derivative"):
        ac.gradcheck(op, (X, X), order=2)
