"""An output of a convolution depends on its own window alone, in all three directions and by every method."""

from unittest import mock

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn.kernels import cpu, reference
from autocnn.kernels.cpu import winograd
from autocnn.kernels.geometry import slide

OUTLIERS = [1e6, 1e9, -3.4e38, np.inf, np.nan]
# inputs, outputs, groups, kernel size, stride, dilation
METHODS = {
    "winograd": (32, 32, 1, 3, 1, 1),
    "winograd, ragged": (36, 44, 1, 3, 1, 1),
    "winograd, in blocks": (136, 32, 1, 3, 1, 1),
    "winograd, 5 x 5": (32, 32, 1, 5, 1, 1),
    "winograd, dilated": (32, 32, 1, 3, 1, 2),
    "stacked quarters": (32, 32, 1, 7, 1, 1),
    "stacked phases": (32, 64, 1, 5, 2, 1),
    "widened": (3, 2, 1, 3, 1, 1),
    "narrowed": (40, 2, 1, 3, 1, 1),
    "depthwise": (20, 20, 20, 3, 1, 1),
    "depthwise, strided": (20, 20, 20, 3, 2, 1),
    "narrow groups": (32, 32, 16, 3, 1, 1),
    "direct": (5, 20, 1, 2, 3, 1),
}


def tuned(name, window, groups, *arrays):
    return cpu.tuned(lambda kernels, *inputs: getattr(kernels, name)(window, groups, *inputs), arrays, None).run(
        *arrays
    )


@pytest.fixture
def by_winograd():
    with mock.patch.object(winograd, "correlate", wraps=winograd.correlate) as correlate:
        yield
    assert correlate.called


def test_a_window_of_zeros_gives_exactly_the_bias(by_winograd):
    x = np.random.default_rng(0).standard_normal((8, 32, 32, 32), np.float32) ** 2
    x[:, :, 5:19, 9:26] = 0
    window, ones = slide((32, 32), 3, 1, 1, 1), np.ones((32, 32, 3, 3), np.float32)
    y = tuned("conv2d", window, 1, x, ones)
    assert y.min() == 0
    np.testing.assert_array_equal(y > 0, reference.conv2d(window, 1, x, ones) > 0)
    assert (tuned("conv2d", window, 1, x, ones, np.full(32, 0.25, np.float32))[:, :, 6:18, 10:25] == 0.25).all()


def test_bias_gradients_of_digits_over_black(by_winograd):
    rng, digits = np.random.default_rng(0), np.zeros((8, 1, 28, 28))
    digits[:, :, 10:18, 12:15] = rng.random((8, 1, 8, 3))
    weights = [rng.standard_normal((32, inputs, 3, 3)) / np.sqrt(4.5 * inputs) for inputs in (1, 32, 32)]

    def bias_gradients(dtype):
        x, biases = ac.tensor(digits.astype(dtype)), [ac.zeros(32, dtype=dtype, requires_grad=True) for _ in weights]
        for w, bias in zip(weights, biases):
            x = F.conv2d(x, ac.tensor(w.astype(dtype)), bias, padding=1).relu()
        return [grad.numpy() for grad in ac.grad(x.sum(), biases)]

    for got, want in zip(bias_gradients(np.float32), bias_gradients(np.float64)):
        assert np.linalg.norm(got - want) < 0.01 * np.linalg.norm(want)


@pytest.mark.parametrize("outlier", OUTLIERS)
def test_an_outlier_moves_only_the_outputs_that_read_it(by_winograd, outlier):
    rng, window = np.random.default_rng(0), slide((16, 16), 3, 1, 1, 1)
    x, w = (rng.standard_normal(shape, np.float32) for shape in [(4, 32, 16, 16), (32, 32, 3, 3)])
    before = tuned("conv2d", window, 1, x, w)
    x[1, 5, 7, 8] = outlier
    moved = ~(abs(tuned("conv2d", window, 1, x, w) - before) < 1e-2)
    assert moved[1, :, 6:9, 7:10].all()
    assert moved.sum() == 32 * 9


def test_a_tap_that_reads_only_zeros_has_no_gradient():
    """Adam would turn a rounding error there into a full step."""
    rng, window = np.random.default_rng(0), slide((16, 16), 3, 1, 1, 1)
    x, dy = rng.standard_normal((2, 16, 32, 16, 16), np.float32)
    x[:, :8, 1:] = dy[:, :8, :, 1:] = 0
    assert winograd.pays(window, 16, 32, 32)
    dw = tuned("conv2d_weight_grad", window, 1, x, dy)
    assert not dw[:, :8, 2].any()
    assert not dw[:8, :, :, 0].any()


def spoil(rng, maps, outlier):
    """Give the maps a patch of zeros or of tiny values, and an outlier that is often at an edge."""
    top, left = (rng.integers(size) for size in maps.shape[2:])
    maps[rng.integers(len(maps)) :, :, top : top + rng.integers(12), left : left + rng.integers(12)] *= rng.choice(
        [0, 1e-6]
    )
    if outlier is not None:
        row, column = (rng.choice([0, size - 1, rng.integers(size)]) for size in maps.shape[2:])
        maps[rng.integers(len(maps)), rng.integers(maps.shape[1]), row, column] = outlier


@pytest.mark.parametrize("method", METHODS)
def test_errors_are_small_beside_each_outputs_own_terms(method):
    inputs, outputs, groups, size, stride, dilation = METHODS[method]
    rng = np.random.default_rng(list(METHODS).index(method))
    for outlier in None, *OUTLIERS:
        ac.set_num_threads(rng.choice([1, 2, 3]))
        samples, extent = rng.choice([2, 3, 9]), tuple(rng.integers(14, 23, 2).tolist())
        window = slide(extent, size, stride, int(rng.integers(size + 1)), dilation)
        x = rng.standard_normal((samples, inputs, *window.input), np.float32)
        dy = rng.standard_normal((samples, outputs, *window.output), np.float32)
        w = rng.uniform(-0.5, 0.5, (outputs, inputs // groups, size, size)).astype(np.float32)
        spoil(rng, x, outlier)
        spoil(rng, dy, outlier)
        usual_x, usual_dy = (np.where(abs(maps) < 1e5, maps, 0) for maps in (x, dy))
        check("conv2d", window, groups, x, w)
        check("conv2d_input_grad", window, groups, dy, w)
        check("conv2d_weight_grad", window, groups, x, usual_dy / 8)
        if outlier is not None and np.isfinite(outlier):  # infinity times the padding has no one right answer
            check("conv2d_weight_grad", window, groups, usual_x / 8, dy)


def check(name, window, groups, a, b):
    got, define = tuned(name, window, groups, a, b), getattr(reference, name)
    with np.errstate(all="ignore"):
        want = define(window, groups, a.astype(float), b.astype(float))
        other = abs(b) if name == "conv2d_weight_grad" else np.full(b.shape, 0.5)
        terms = define(window, groups, abs(a.astype(float)), other.astype(float))
        finite = np.isfinite(want)
        np.testing.assert_array_equal(np.isfinite(got), finite, name)
        assert (abs(got - want) <= 1e-4 * terms)[finite].all(), name


@pytest.mark.parametrize("outlier", OUTLIERS)
def test_a_weight_gradient_behind_a_pool_reads_only_its_own_taps(outlier):
    rng, window, pool = np.random.default_rng(0), slide((12, 12), 3, 1, 0, 1), slide((10, 10), 2, 2, 0, 1)
    x, dy = (rng.standard_normal(shape, np.float32) for shape in [(3, 2, 12, 12), (3, 20, 5, 5)])
    winners = rng.integers(0, 4, dy.shape, np.uint8)
    before = tuned("pooled_weight_grad", window, pool, x, dy, winners)
    x[1, 0, 0, 0] = outlier
    moved = tuned("pooled_weight_grad", window, pool, x, dy, winners) != before
    assert moved[:, 0, 0, 0].sum() == moved.sum() > 0
