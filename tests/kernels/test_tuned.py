"""Each tuned kernel against its reference in float64, on drawn shapes, layouts and thread counts."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import autocnn as ac
from autocnn.kernels import cpu, reference
from autocnn.kernels.cpu import memory, winograd
from autocnn.kernels.geometry import slide

examples = settings(max_examples=60, deadline=None, derandomize=True, phases=[Phase.generate])
rng = np.random.default_rng(0)
threads = st.sampled_from([1, 2, 2, 3, 32])
channels = st.sampled_from([1, 3, 6, 16, 20, 32, 50, 64, 130])
LONG_SUMS = {"conv2d_weight_grad", "pooled_weight_grad", "total", "batch_norm_grad"}


@pytest.fixture(autouse=True)
def _same_values_in_any_order():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture(autouse=True, scope="module")
def _poisoned_memory():
    """Outputs and workspace start as NaN, so that reading what no step has written cannot go unseen."""
    maker = memory.maker

    def poisoning_maker(*layout):
        def make():
            result = maker(*layout)()
            result[...] = np.nan if result.dtype.kind == "f" else 99
            memory.workspace(0)[: 1 << 23] = 255
            return result

        return make

    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(memory, "maker", poisoning_maker)
        yield


def tuned(name, count, *arguments):
    """Plan and run a kernel whatever its size."""
    ac.set_num_threads(count)
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    leading = arguments[: len(arguments) - len(arrays)]
    result = cpu.tuned(lambda kernels, *inputs: getattr(kernels, name)(*leading, *inputs), arrays, None)(*arrays)
    return result if isinstance(result, tuple) else (result,)


def check(name, count, *arguments):
    wide = [x.astype(float) if isinstance(x, np.ndarray) and x.dtype == np.float32 else x for x in arguments]
    expected, results = getattr(reference, name)(*wide), tuned(name, count, *arguments)
    for got, want in zip(results, expected if isinstance(expected, tuple) else [expected], strict=True):
        assert got.shape == np.shape(want)
        # A few long sums may all cancel by chance. Their terms are of size 1, which gives the size to expect.
        terms = max(np.size(x) for x in arguments if isinstance(x, np.ndarray))
        expected_size = np.sqrt(terms) if name in LONG_SUMS and got.size < 16 else 1
        assert np.linalg.norm(got.astype(float) - want) <= 1e-5 * max(np.linalg.norm(want), expected_size), name
    return results


def array(draw, *shape):
    """Random values in one of the layouts that reach a kernel."""
    layout = draw(st.sampled_from(["plain", "channels last", "shuffled", "sliced", "flipped"]))
    order = list(range(len(shape)))
    if layout == "channels last" and len(shape) == 4:
        order = [0, 2, 3, 1]
    if layout == "shuffled":
        order = draw(st.permutations(order))
    x = rng.standard_normal([shape[axis] for axis in order], np.float32).transpose(np.argsort(order))
    if layout == "sliced":
        return np.repeat(x, 2, -1)[..., ::2]
    return np.flip(x) if layout == "flipped" else x


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def window_on(extent, *arguments):
    try:
        return slide(extent, *arguments)
    except ValueError:
        assume(False)


def check_convolution(draw, window, groups, samples, inputs, outputs):
    x, dy = array(draw, samples, inputs, *window.input), array(draw, samples, outputs, *window.output)
    w, count = array(draw, outputs, inputs // groups, *window.size), draw(threads)
    check("conv2d", count, window, groups, x, w, *[array(draw, outputs)] * draw(st.booleans()))
    check("conv2d_input_grad", count, window, groups, dy, w)
    check("conv2d_weight_grad", count, window, groups, x, dy)


@examples
@given(st.data(), pairs(1, 14), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 9))
def test_convolution(data, extent, size, stride, padding, dilation, samples):
    grouped = st.tuples(st.integers(2, 3), st.integers(1, 5), st.integers(1, 20))
    shapes = st.tuples(st.just(1), channels, channels) | grouped | st.tuples(channels, st.just(1), st.just(1))
    groups, inputs, outputs = data.draw(shapes)
    window = window_on(extent, size, stride, padding, dilation)
    check_convolution(data.draw, window, groups, samples, groups * inputs, groups * outputs)


@examples
@given(st.data(), pairs(3, 18), st.integers(2, 5), pairs(0, 4), pairs(1, 2), st.sampled_from([1, 2, 5, 12]))
def test_winograd(data, extent, size, padding, dilation, samples):
    """The method is made to pay for every shape, and must be seen at work in each direction."""
    inputs, outputs = (data.draw(st.sampled_from([24, 32, 70, 128, 200])) for _ in range(2))
    window = window_on(extent, size, 1, padding, dilation)
    spies = {name: Mock(wraps=getattr(winograd, name)) for name in ("correlate", "input_grad", "weight_grad")}
    with patch.multiple(winograd, worth=lambda *_: np.inf, **spies):
        check_convolution(data.draw, window, 1, samples, inputs, outputs)
    assert all(spy.called for spy in spies.values())


@pytest.mark.parametrize("backward", [False, True])
def test_winograd_is_chosen_where_it_pays(backward):
    assert winograd.pays(slide((16, 16), 3, 1, 1, 1), 64, 64, 64, backward)
    assert winograd.pays(slide((6, 6), 3, 1, 1, 1), 16, 256, 256, backward)
    assert not winograd.pays(slide((1, 1), 3, 1, 1, 1), 1, 512, 512, backward)


@settings(examples, max_examples=12)
@given(
    st.data(),
    pairs(3, 12),
    st.sampled_from([3, (2, 3)]),
    pairs(1, 2),
    pairs(0, 2),
    st.sampled_from([3, 16]),
    st.sampled_from([2, 4, 8]),
)
def test_narrow_groups(data, extent, size, stride, padding, groups, width):
    window = window_on(extent, size, stride, padding, 1)
    check_convolution(data.draw, window, groups, data.draw(st.integers(1, 5)), groups * width, groups * width)


@settings(examples, max_examples=6)
@given(st.data(), st.sampled_from([(1, 2, 700, 520), (3, 1, 300, 130), (3, 2, 200, 260)]), st.integers(1, 9))
def test_large_weights_on_small_maps(data, layer, samples):
    size, stride, inputs, outputs = layer
    check_convolution(data.draw, slide((6, 5), size, stride, size // 2, 1), 1, samples, inputs, outputs)


@examples
@given(st.data(), pairs(2, 20), pairs(2, 3), pairs(1, 3), pairs(0, 1), pairs(1, 2), st.booleans(), channels, threads)
def test_pooling(data, extent, size, stride, padding, dilation, ceil_mode, maps, count):
    if data.draw(st.booleans()):
        stride, padding, dilation = size, 0, 1
    window, samples = window_on(extent, size, stride, padding, dilation, ceil_mode), data.draw(st.integers(1, 20))
    x, dy = array(data.draw, samples, maps, *extent).round(1), array(data.draw, samples, maps, *window.output)
    assume(np.isfinite(reference.max_pool(window, x)[0]).all())
    if window.dilation == (1, 1):
        _, winners = check("max_pool", count, window, x)
        assert (winners == reference.max_pool(window, x)[1]).all()
        check("max_pool_scatter", count, window, dy, winners)
    check("sum_pool", count, window, 0.3, x)
    check("sum_pool_spread", count, window, 0.3, dy)


@examples
@given(st.data(), st.tuples(*[st.sampled_from([1, 2, 7, 10, 64, 84, 300])] * 3), st.booleans(), st.booleans(), threads)
def test_matrix_products(data, sizes, transpose_a, transpose_b, count):
    rows, depth, columns = sizes
    left, right = data.draw(st.sampled_from([((), ()), ((), ()), ((4,), ()), ((2, 1), (3,))]))
    a = array(data.draw, *left, *((depth, rows) if transpose_a else (rows, depth)))
    b = array(data.draw, *right, *((columns, depth) if transpose_b else (depth, columns)))
    check("matmul", count, transpose_a, transpose_b, a, b)
    check("linear", count, array(data.draw, rows, depth), array(data.draw, columns, depth), array(data.draw, columns))


@examples
@given(st.data(), st.integers(2, 33), channels, pairs(2, 12), threads)
def test_maps(data, samples, maps, extent, count):
    x, y = (array(data.draw, samples, maps, *extent) for _ in range(2))
    for name in "relu", "tanh", "sigmoid":
        check(name, count, x * 3)
        check(f"{name}_grad", count, x, y)
    for name in "add", "subtract", "multiply":
        for other in y, array(data.draw, maps, 1, 1), np.array(1.5, np.float32):
            check(name, count, x, other)
            check(name, count, other, x)
    check("total", count, (0, 2, 3), data.draw(st.booleans()), x + 1)
    check("total", count, (0, 1, 2, 3), data.draw(st.booleans()), x + 1)
    check("total", count, (0,), False, x[:, :, 0, 0])
    check("reshape", count, (samples, -1), x)
    weight, bias = array(data.draw, maps), array(data.draw, maps)
    _, mean, var = check("batch_norm", count, 1e-5, x + 10, weight, bias)
    check("normalize", count, 1e-5, y, weight, bias, mean, var)
    check("batch_norm_grad", count, 1e-5, y, x + 10, weight, mean, var)
    check("running_average", count, 1.1, var, mean, mean, var, np.array(0.1, np.float32))


@examples
@given(st.data(), st.integers(1, 500), st.sampled_from([2, 10, 16, 100]), st.sampled_from([0.0, 0.1]), threads)
def test_cross_entropy(data, samples, classes, smoothing, count):
    labels, others = rng.integers(0, classes, samples), [abs(array(data.draw, classes)), np.array(smoothing, "f4")]
    others = others[: data.draw(st.integers(0, 2))]
    labels[1::3] = ignored = data.draw(st.sampled_from([-100, classes - 1]))
    labels[0], mean = 0, data.draw(st.booleans())
    (targets,) = check("class_targets", count, classes, np.dtype("f4"), ignored, mean, labels, *others)
    logits = array(data.draw, samples, classes) * 10
    for summed in True, False:
        check("cross_entropy", count, summed, logits, targets)
        check("cross_entropy_grad", count, np.array(2, "f4") if summed else array(data.draw, samples), logits, targets)


@examples
@given(st.data(), st.booleans(), st.sampled_from([0, 0.1]), threads)
def test_updates(data, nesterov, decay, count):
    def per_parameter(arrays, *more):
        shapes = (7,), (300, 200), (5, 3, 3, 3)
        return [x for shape in shapes for x in (*(abs(array(data.draw, *shape)) for _ in range(arrays)), *more)]

    check("sgd_step", count, False, np.array([0.1, 0, decay, 0]), *per_parameter(2))
    check("sgd_step", count, True, np.array([0.1, 0.9, decay, nesterov]), *per_parameter(3))
    check("adam_step", count, np.array([0.1, 0.9, 0.99, 1e-8, decay, 0.1 - decay]), *per_parameter(4, np.array(3)))


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "relu"])
def test_activations_keep_their_digits_at_the_extremes(name):
    x = np.array([0, 1e-8, -1e-8, 1e-3, 5, -30, 200, -200, np.inf, -np.inf, np.nan], np.float32)
    np.testing.assert_allclose(tuned(name, 1, x)[0], getattr(reference, name)(x), rtol=5e-7)


def test_max_pool_keeps_a_nan_and_gives_minus_infinity_to_the_first_cell():
    x = np.array([[[[1, np.nan, -np.inf, -np.inf], [5, 2, -np.inf, -np.inf]]]], np.float32)
    y, winners = tuned("max_pool", 1, slide((2, 4), 2, 2, 0, 1), x)
    np.testing.assert_array_equal(y.ravel(), [np.nan, -np.inf])
    assert winners.ravel().tolist() == [1, 0]


def test_cross_entropy_of_extreme_logits():
    logits = np.array([[3e8, 3e8, 3e8], [0, -np.inf, 0], [0, np.nan, 0]], np.float32)
    (losses,) = tuned("cross_entropy", 1, False, logits, np.eye(3, dtype=np.float32)[[0, 0, 0]])
    np.testing.assert_allclose(losses, [np.log(3), np.log(2), np.nan], rtol=1e-6)


@examples
@given(st.data(), pairs(6, 30), st.sampled_from([3, 5]), pairs(0, 2), st.integers(1, 8), channels, threads)
def test_weight_gradient_behind_a_pool(data, extent, size, padding, inputs, outputs, count):
    window, samples = slide(extent, size, 1, padding, 1), data.draw(st.integers(1, 9))
    pool = slide(window.output, 2, 2, 0, 1)
    _, winners = tuned("max_pool", 1, pool, array(data.draw, samples, outputs, *window.output))
    x, dy = array(data.draw, samples, inputs, *extent), array(data.draw, *winners.shape)
    check("pooled_weight_grad", count, window, pool, x, dy, winners)


@examples
@given(st.data(), pairs(12, 34), pairs(1, 5), pairs(1, 2), pairs(0, 2), st.integers(1, 6), st.integers(1, 16))
def test_few_output_channels(data, extent, size, stride, padding, inputs, outputs):
    check_convolution(data.draw, slide(extent, size, stride, padding, 1), 1, 6, inputs, outputs)


@pytest.mark.parametrize("shape", [(64, 32, 32, 32), (3, 64, 90, 90), (1, 256, 14, 14)])
def test_maps_larger_than_the_cache(shape):
    x, window = rng.standard_normal(shape, np.float32) + 1, slide(shape[2:], 3, 1, 1, 1)
    w = rng.standard_normal((shape[1], shape[1], 3, 3), np.float32)
    check("conv2d", 2, window, 1, x, w)
    check("conv2d_input_grad", 2, window, 1, x, w)
    check("conv2d_weight_grad", 2, window, 1, x, x - 1)


@examples
@given(st.data(), pairs(9, 40), st.sampled_from([(7, 1), (6, 1), (4, 2), (5, 2), (7, 2), (6, 3)]), pairs(0, 4))
def test_strided_and_large_kernels(data, extent, kernel, padding):
    inputs, outputs = (data.draw(st.sampled_from(sizes)) for sizes in ([3, 16, 24], [32, 70]))
    check_convolution(data.draw, slide(extent, *kernel, padding, 1), 1, data.draw(st.integers(1, 10)), inputs, outputs)


@examples
@given(st.data(), pairs(7, 20), st.sampled_from([3, 5, (2, 3)]), pairs(1, 2), pairs(0, 3), st.sampled_from([6, 32]))
def test_depthwise(data, extent, size, stride, padding, maps):
    check_convolution(
        data.draw, slide(extent, size, stride, padding, 1), maps, data.draw(st.integers(1, 5)), maps, maps
    )


@pytest.mark.parametrize("extent", [(3, 3), (3, 7), (6, 3), (4, 3)])
@pytest.mark.parametrize("stride", [1, 2, 3, 4])
def test_one_window_covers_an_axis(extent, stride):
    window = slide(extent, 3, stride, 0, 1)
    x, dy = (rng.standard_normal((5, 16, *size), np.float32) for size in (extent, window.output))
    check("max_pool_scatter", 2, window, dy, check("max_pool", 2, window, x)[1])
    check("sum_pool_spread", 2, window, 0.5, dy)
    for groups in 1, 2, 16:
        check("conv2d_input_grad", 2, window, groups, dy, rng.standard_normal((16, 16 // groups, 3, 3), np.float32))


def test_batch_norm_far_from_zero():
    x, ones = rng.standard_normal((512, 16, 28, 28), np.float32) + 100, np.ones(16, np.float32)
    check("batch_norm", 2, 1e-5, x, ones, ones - 1)


@examples
@given(st.data(), pairs(5, 16), pairs(1, 5), pairs(0, 3), st.sampled_from([32, 70]), st.integers(1, 8))
def test_many_channels_into_few(data, extent, size, padding, inputs, outputs):
    check_convolution(data.draw, slide(extent, size, 1, padding, 1), 1, data.draw(st.integers(1, 9)), inputs, outputs)


def test_more_threads_than_tiles():
    x, dy = (rng.standard_normal((1, maps, 12, 12), np.float32) for maps in (32, 128))
    check("conv2d_weight_grad", 16, slide((12, 12), 3, 1, 1, 1), 1, x, dy)
