"""Forwards that round, mistakes that resemble each other, and what a report says beside the cause."""

from functools import partial

import numpy as np
import pytest

import autocnn as ac
from autocnn.checking import plot_step_sizes
from autocnn.testing import SweepError, check_pool2d

from .planted import pool, windows
from .test_gradcheck import failure_of, normal

SMOOTH = {
    "mean square": (lambda x: np.mean(x * x), lambda g, x: g * 2 * x / x.size),
    "log-sum-exp": (lambda x: np.log(np.exp(x).sum()), lambda g, x: g * np.exp(x) / np.exp(x).sum()),
    "offset": (lambda x: x + 100, lambda g, x: g),
    "log(1 + x²)": (lambda x: np.log(1 + x * x).sum(), lambda g, x: g * 2 * x / (1 + x * x)),
}


def rounding(name, dtype, factor=1):
    forward, backward = SMOOTH[name]
    return ac.custom_op(lambda x: forward(x.astype(dtype)), lambda g, x: factor * backward(g, x), name=name)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("dtype, scale", [(np.float32, 1e-6), (np.float32, 1e-2), (np.float16, 1e-2), (np.float16, 1)])
def test_an_output_that_rounding_holds_still_is_no_slope_of_zero(name, dtype, scale):
    op = rounding(name, dtype)
    for x in normal(3, 4), np.maximum(normal(12, 12).round(), 0):
        assert ac.gradcheck(lambda x: 1.1 * op(x), scale * x).ok


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("dtype, shape", [(np.float32, (64, 100)), (np.float16, (40, 50)), (np.float16, (3, 4))])
def test_rounding_does_not_hide_a_gross_error(name, dtype, shape):
    failure = failure_of(rounding(name, dtype, factor=2), normal(*shape))
    assert failure.op == name and failure.analytic == pytest.approx(2 * failure.numeric, rel=0.1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_jumps_along_a_path_are_not_taken_for_a_slope(dtype):
    op = ac.custom_op(lambda x: x.astype(dtype) * np.floor(x).astype(dtype), lambda g, x: g * np.floor(x))
    assert ac.gradcheck(op, normal(2, 6)).ok and ac.gradcheck(op, 10 * normal(100, 6)).ok


def test_a_rough_check_says_so():
    assert "only roughly" in str(ac.gradcheck(rounding("mean square", np.float16), normal(40, 50)))
    assert "the sum of" in str(failure_of(rounding("mean square", np.float32, factor=2), normal(64, 100)))


@pytest.mark.parametrize("forward", [np.sign, np.round, np.floor, lambda x: 1.0 * (x > 0)])
@pytest.mark.parametrize("backward", [lambda g, x: g * (abs(x) <= 1), lambda g, x: g, lambda g, x: g / np.cosh(x) ** 2])
def test_a_straight_through_estimator_gets_no_invented_cause(forward, backward):
    for x in normal(3, 4), normal(40, 50):
        failure = failure_of(ac.custom_op(forward, backward), x)
        assert (failure.cause, failure.numeric) == (None, 0) and "straight-through" in failure.detail


def max_backward(g, x, k, stride, slip=None):
    dx = np.zeros_like(x)
    for i, j, window in windows(x.shape, k, stride):
        if slip == "short loop" and (i == g.shape[2] - 1 or j == g.shape[3] - 1):
            continue
        mask = x[window] == (np.min if slip == "argmin" else np.max)(x[window], (2, 3), keepdims=True)
        part = (mask.swapaxes(2, 3) if slip == "transposed" else mask) * g[:, :, i, j, None, None]
        dx[window] = part if slip == "=" else dx[window] + part
    return dx


@pytest.mark.parametrize(
    "slip, shape, k, stride, kind",
    [
        ("argmin", (1, 1, 4, 4), 2, 2, "routing"),
        ("argmin", (1, 1, 7, 7), 3, 2, "routing"),
        ("transposed", (5, 3, 7, 7), 2, 2, "routing"),
        ("short loop", (3, 3, 7, 7), 4, 2, "border"),
        ("=", (3, 3, 7, 7), 4, 2, "overwrite"),
    ],
)
def test_a_pools_mistakes_are_told_apart(slip, shape, k, stride, kind):
    op = ac.custom_op(pool, partial(max_backward, slip=slip))
    assert failure_of(op, (normal(*shape), k, stride)).kind == kind


@pytest.mark.parametrize("used, words", [(np.logical_not, "inverted"), (np.ones_like, "not applied")])
def test_a_scaled_dropout_mask(used, words):
    def forward(x):
        mask = np.random.rand(*x.shape) < 0.7
        return x * mask / 0.7, mask

    op = ac.custom_op(forward, lambda g, mask: g * used(mask) / 0.7, cache=True)
    assert words in failure_of(op, normal(8, 8)).cause


def test_a_factor_that_is_the_side_of_the_window():
    op = ac.custom_op(partial(pool, k=3, stride=3, reduce=np.mean), lambda g, x: g.repeat(3, 2).repeat(3, 3) / 3)
    assert "the side of the 3x3 window" in failure_of(op, normal(2, 3, 6, 6)).cause


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda dx, x: dx + 0.1 * x, "an added term"),
        (lambda dx, x: np.abs(dx), "not proportional"),
        (lambda dx, x: dx * np.arange(2, 7), "one factor for each index along axis 1"),
        (lambda dx, x: dx - dx.mean(0), "one added amount for each index along axis 1"),
        (lambda dx, x: dx * np.where(x < 0, 0.3, 1), "where the input is negative"),
        (lambda dx, x: dx * (np.arange(6) != 2)[:, None], "index 2 of axis 0"),
    ],
)
def test_an_unknown_cause_comes_with_a_lead(spoil, words):
    failure = failure_of(ac.custom_op(np.sin, lambda g, x: spoil(g * np.cos(x), x)), normal(6, 5))
    assert failure.cause is None and words in failure.detail


def test_a_backward_that_raises_is_reported_once_with_its_line():
    def backward(g, x, w):
        return g @ w, x.T @ g

    failure = failure_of(ac.custom_op(np.matmul, backward), (normal(4, 3), normal(3, 2)))
    assert failure.kind == "raises" and "return g @ w, x.T @ g" in failure.detail


def test_right_values_in_another_shape():
    assert "reshape it" in failure_of(ac.custom_op(np.ravel, lambda g, x: g), normal(4, 3)).cause


def test_arrays_inside_a_container_are_not_skipped_in_silence():
    report = ac.gradcheck(lambda x, weights: x * weights["w"], (normal(3), {"w": normal(3)}))
    assert "Not checked: the arrays inside input 1" in str(report)


def test_a_course_style_layer_keeps_its_statistics():
    class Layer:
        def __init__(self):
            self.calls, self.mean = 0, np.zeros(3)

        def forward(self, x):
            self.calls += 1
            self.mean += x
            return x * x

        def backward(self, g, x):
            return 2 * g * x

    layer = Layer()
    assert ac.gradcheck(ac.custom_op(layer.forward, layer.backward), normal(3)).ok
    assert layer.calls == 0 and not layer.mean.any()


def test_the_plot_of_a_wrong_gradient_is_a_flat_floor():
    (axes,) = plot_step_sizes(ac.custom_op(np.square, lambda g, x: g * x), normal(5)).axes
    assert axes.get_ylim()[0] <= 1e-11 and "No step brings the error below" in axes.get_title()


def test_a_sweep_compares_options_though_a_case_passes_by_luck():
    with pytest.raises(SweepError, match="fails only when kernel > stride"):
        check_pool2d(ac.custom_op(pool, partial(max_backward, slip="=")))
