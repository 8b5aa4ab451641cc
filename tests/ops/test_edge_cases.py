"""Ties, infinities and extreme sizes, each small and repeated until it is large enough for the tuned kernels."""

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
inf, nan = np.inf, np.nan


@pytest.fixture(params=[1, 4096], ids=["small", "large"])
def copies(request):
    return request.param


def leaf(values, *repeats):
    return ac.tensor(np.tile(np.float32(values), repeats), requires_grad=True)


def every(t, expected, rtol=1e-6):
    np.testing.assert_allclose(t.numpy(), np.broadcast_to(expected, t.shape), rtol=rtol)


@pytest.mark.parametrize(
    ("values", "options", "output", "gradient"),
    [
        ([[4, 4], [4, 1]], {}, 4, [[1, 0], [0, 0]]),
        ([[1, 2, 3], [4, 9, 5], [6, 7, 8]], {"stride": 1}, 9, [[0, 0, 0], [0, 4, 0], [0, 0, 0]]),
        ([[1, nan], [5, 2]], {}, nan, [[0, 1], [0, 0]]),
        ([[nan, 1], [5, inf]], {}, nan, [[1, 0], [0, 0]]),
        ([[-inf, -inf], [-inf, -inf]], {}, -inf, [[1, 0], [0, 0]]),
        ([[-1, -2], [-3, -4]], {"padding": 1}, [[-1, -2], [-3, -4]], 1),
        ([[-inf, -inf], [-inf, -inf]], {"padding": 1}, -inf, 1),
        ([[1, 2], [3, 4]], {"padding": 1, "dilation": 3}, -inf, 0),
    ],
)
def test_max_pool(values, options, output, gradient, copies):
    x = leaf(values, -(-copies // 64), min(copies, 64), 1, 1)
    y = F.max_pool2d(x, 2, **options)
    y.backward(np.ones(y.shape))
    every(y, output)
    every(x.grad, gradient)


def test_max_shares_its_gradient_among_ties():
    x = leaf([[4, 4], [4, 1]])
    x.max().backward()
    every(x.grad, [[1 / 3, 1 / 3], [1 / 3, 0]])


def test_a_stride_that_leaves_the_last_cell_unread(copies):
    x, w = leaf([1, 2, 3, 4, 5], copies, 1, 1, 1), leaf([1, 10], 4, 1, 1, 1)
    F.conv2d(x, w, stride=2).sum().backward()
    every(x.grad / 4, [1, 10, 1, 10, 0])
    every(w.grad / copies, [4, 6])


def test_padding_wider_than_the_kernel(copies):
    x, w = leaf(3, copies, 1, 1, 1), leaf(2, 1, 1, 1, 1)
    F.conv2d(x, w, padding=2).sum().backward()
    every(x.grad, 2)
    every(w.grad / copies, 3)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("maps", [1, 16])
def test_no_thread_loses_a_share_of_the_weight_gradient(threads, maps):
    w, before = leaf(1, maps, 1, 1, 1), ac.get_num_threads()
    ac.set_num_threads(threads)
    try:
        F.conv2d(ac.ones(4096, 1, 1, 1), w).sum().backward()
    finally:
        ac.set_num_threads(before)
    every(w.grad, 4096, rtol=0)


@pytest.mark.parametrize("spoiler", [nan, inf])
def test_a_convolution_hides_no_value_that_is_not_finite(spoiler):
    x = np.ones((4, 32, 16, 16), np.float32)
    x[1, 3, 5, 5] = spoiler
    y = F.conv2d(x, ac.ones(32, 32, 3, 3), padding=1).numpy()
    assert not np.isfinite(y[1, :, 4:7, 4:7]).any()
    assert np.isfinite(y[[0, 2, 3]]).all()


@pytest.mark.parametrize(("function", "limits"), [(F.tanh, [-1, 1]), (F.sigmoid, [0, 1])])
@pytest.mark.parametrize("far", [200, inf])
def test_saturation(function, limits, far, copies):
    x = leaf([-far, far], copies, 1)
    y = function(x)
    y.sum().backward()
    every(y, limits)
    every(x.grad, 0)


def test_tanh_of_a_tiny_number(copies):
    every(F.tanh(leaf(1e-8, copies)), 1e-8)


@pytest.mark.parametrize("function", [F.tanh, F.sigmoid, F.relu, F.leaky_relu])
def test_an_activation_keeps_nan(function, copies):
    every(function(leaf(nan, copies)), nan)


def test_relu_at_zero_and_under_an_infinite_gradient(copies):
    x = leaf([-1, 0, 1], copies, 1)
    F.relu(x).backward(np.tile([inf, 1, 1], (copies, 1)))
    every(x.grad, [0, 0, 1])


@pytest.mark.parametrize(
    ("logits", "loss", "gradient"),
    [([3e8] * 3, 1.0986123, [-2 / 3, 1 / 3, 1 / 3]), ([0, -inf, 0], 0.6931472, [-0.5, 0, 0.5])],
)
@pytest.mark.parametrize("target", [0, [1.0, 0.0, 0.0]], ids=["index", "one-hot"])
@pytest.mark.parametrize("function", [F.cross_entropy, lambda x, t: F.nll_loss(F.log_softmax(x, 1), t)])
def test_cross_entropy_of_extreme_logits(function, logits, target, loss, gradient, copies):
    x = leaf(logits, copies, 1)
    found = function(x, [target] * copies)
    found.backward()
    every(found, loss, rtol=1e-5)
    every(x.grad * copies, gradient)


def test_cross_entropy_keeps_nan_and_an_impossible_class(copies):
    every(F.cross_entropy(leaf([0, nan, 0], copies, 1), [0] * copies), nan)
    every(F.cross_entropy(leaf([0, -inf, 0], copies, 1), [1] * copies), inf)


@pytest.mark.parametrize("label", [3, -1, 1.5])
def test_a_label_that_is_no_class_is_named(label, copies):
    with pytest.raises(ValueError, match=f"label {label} "):
        F.cross_entropy(ac.zeros(copies, 3), [0] * (copies - 1) + [label])


@pytest.mark.parametrize(
    ("logits", "targets", "loss", "gradient"),
    [([0, 0], [0, 1], 1.3862944, [0.5, -0.5]), ([30], [0], 30, 1), ([-200, 200], [1, 1], 200, [-1, 0])],
)
def test_binary_cross_entropy_with_logits(logits, targets, loss, gradient):
    x = leaf(logits)
    found = F.binary_cross_entropy_with_logits(x, targets, reduction="sum")
    found.backward()
    every(found, loss)
    every(x.grad, gradient)


def test_binary_cross_entropy_of_certainties():
    p = leaf([0, 1, 0])
    found = F.binary_cross_entropy(p, [0, 1, 1], reduction="none")
    found.sum().backward()
    every(found, [0, 0, 100])
    every(p.grad, [0, 0, -1e12])


def test_logsumexp_of_infinities():
    every(ac.logsumexp([[-inf, -inf], [-inf, 0], [inf, 0], [1000, 1000]], 1), [-inf, 0, inf, 1000.6931])


def test_running_statistics(copies):
    layer = nn.BatchNorm1d(copies)
    layer(np.tile([[1], [5]], copies))
    every(layer.running_mean, 0.3)
    every(layer.running_var, 1.7)


def test_batch_norm_far_from_zero(copies):
    x = leaf([[9999], [10001]], copies, 1).reshape(-1, 1, 1, 1)
    every(F.batch_norm(x, None, None, training=True).reshape(-1, 2), [-1, 1], rtol=1e-3)


@pytest.mark.parametrize("count", [0, 1, 3, 200])
@pytest.mark.parametrize("largest", [False, True])
def test_large_rankings_order_ties_and_special_values_as_a_stable_sort_does(largest, count):
    values = [-np.inf, -2.5, -1e-40, -0.0, 0.0, 1e-40, 1.0, np.inf, np.nan, -np.nan]
    x = np.random.default_rng(count).choice(np.array(values, np.float32), (3, 200, 4))
    comparable = np.nan_to_num(x.astype(np.float64), nan=1e300, posinf=1e200, neginf=-1e200)
    wanted = np.argsort(-comparable if largest else comparable, axis=1, stable=True)[:, :count]
    np.testing.assert_array_equal(ac.tensor(x).topk(count, 1, largest).indices.numpy(), wanted)


@pytest.mark.parametrize("lowest", [0, -5])
def test_many_gathered_entries_get_every_gradient(lowest):
    rng = np.random.default_rng(0)
    x, positions = ac.randn(40, 5, 30, requires_grad=True), rng.integers(lowest, 5, (40, 7, 30))
    y = x.gather(1, positions)
    y.sum().backward()
    np.testing.assert_array_equal(y.detach().numpy(), np.take_along_axis(x.detach().numpy(), positions, 1))
    counts = (positions[:, None] % 5 == np.arange(5)[:, None, None]).sum(axis=2)
    np.testing.assert_array_equal(x.grad.numpy(), counts)
    with pytest.raises(IndexError):
        x.gather(1, positions + 1)


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda F, x: F.max_pool1d(x, 300), (2, 11, 700)),
        (lambda F, x: F.adaptive_max_pool2d(x, 1), (2, 3, 20, 17)),
        (lambda F, x: F.max_pool2d(x, 9, 1, 4), (2, 9, 12, 10)),
        (
            lambda F, x: F.max_pool2d(x, (8, 13), 2, 3, ceil_mode=True, return_indices=True)[1] * x.mean(),
            (2, 3, 19, 20),
        ),
        (lambda F, x: F.avg_pool2d(x, 11, 2, 5, True, False), (2, 1, 20, 21)),
        (
            lambda F, x: F.conv3d(x, x[0, :, None, :2, :3, :3], x[0, :, 0, 0, 0], (2, 1, 2), 1, groups=5),
            (2, 5, 6, 7, 8),
        ),
    ],
)
def test_large_pools_and_depthwise_volumes_are_pytorchs_with_ties_too(call, shape):
    torch = pytest.importorskip("torch")
    values, results = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32), []
    for library in ac, torch:
        x = library.tensor(values, requires_grad=True)
        y = call(library.nn.functional, x)
        y.sin().sum().backward()
        results.append((y.detach().numpy(), x.grad.numpy()))
    for ours, theirs in zip(*results):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, strict=True)
