"""Generated loops against NumPy in float64, on drawn formulas, shapes, layouts and thread counts."""

import numpy as np
import pytest
from scipy import special

import autocnn as ac
from autocnn.kernels import cpu, host, reference
from autocnn.kernels.kernel import like
from autocnn.kernels.reference.rearranging import runs_of
from autocnn.kernels.symbolic import sketch
from autocnn.nn import functional as F

SIZES = 1, 2, 3, 7, 16, 20, 33, 70


def generated(formula, *arrays, threads=2):
    """Run the formula as a program, whatever its size. There is no NumPy to fall back on."""
    ac.set_num_threads(threads)
    computation = sketch(lambda kernels, *inputs: formula(*inputs), map(like, arrays))
    assert not computation.needs_values and cpu.takes(computation)
    return cpu.build(computation, arrays, None)(*arrays)


def laid_out(rng, shape):
    """Random values, with the axes in any order in memory, and some of them flipped, spaced out or broadcast."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    steps = rng.choice([1, 1, 1, 1, 1, -1, 2], len(shape))
    memory = rng.standard_normal([shape[axis] * abs(steps[axis]) for axis in order], np.float32)
    x = memory.transpose(np.argsort(order))[(..., *(slice(None, None, step) for step in steps))]
    return np.broadcast_to(x[..., :1], shape) if shape and rng.random() < 0.1 else x


def assert_close(got, wanted):
    assert got.shape == np.shape(wanted)
    assert np.linalg.norm(got - wanted) <= 2e-6 * max(np.linalg.norm(wanted), 1)


@pytest.mark.parametrize("seed", range(60))
def test_broadcast_operands_and_reductions_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice(SIZES[: 6 if seed % 5 > 3 else 8], seed % 5).tolist())
    fewer = tuple(size if rng.random() < 0.5 else 1 for size in shape[rng.integers(len(shape) + 1) :])
    axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5)
    arrays = laid_out(rng, shape), laid_out(rng, shape), laid_out(rng, fewer)

    def formula(a, b, c):
        y = np.where(a > c, a * c, b + 1)
        centred = y - y.mean(axis=axes, keepdims=True)
        return y, y.max(axis=axes), (centred * centred).sum(axis=axes), (a < b).sum(axis=axes)

    results = generated(formula, *arrays, threads=rng.choice([1, 2, 3, 32]))
    for got, wanted in zip(results, formula(*(x.astype(float) for x in arrays)), strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("seed", range(24))
def test_the_position_of_an_extreme_among_ties_and_nans(seed):
    rng = np.random.default_rng(seed)
    x = laid_out(rng, tuple(rng.choice(SIZES, 1 + seed % 3).tolist())).round()
    x = np.where(rng.random(x.shape) < 0.03, rng.choice(np.float32([np.nan, np.inf, -np.inf]), x.shape), x)
    axis, largest = int(rng.integers(x.ndim)), seed % 2 == 0
    got = generated(lambda x: reference.extreme_position(largest, axis, False, x), x, threads=rng.choice([1, 2, 3]))
    np.testing.assert_array_equal(got, (np.argmax if largest else np.argmin)(x, axis), strict=True)


@pytest.mark.parametrize(
    ("shape", "axes"), [((3_000_001,), (0,)), ((50_001, 20), (0,)), ((4, 9000, 20), (1,)), ((5, 3, 9001), (2,))]
)
def test_long_sums_keep_their_digits(shape, axes):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(generated(lambda x: x.sum(axis=axes), x), x.sum(axes, float), rtol=4e-6)


EDGES = np.array(
    [0, -0.0, 1e-42, 1e-30, 1e-8, 0.5, 1, 2, 3, 4, 7.5, 30, 88.5, 100, 2e5, 1e30, np.inf, np.nan], np.float32
)
EDGES = np.concatenate([EDGES, -EDGES])
FUNCTIONS = np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos, np.sign, np.floor, np.isfinite


@pytest.mark.parametrize("function", [*FUNCTIONS, reference.erf, reference.sigmoid, reference.relu])
def test_functions_are_right_to_the_last_digits(function):
    rng = np.random.default_rng(0)
    x = np.concatenate([EDGES, rng.standard_normal(20_000) * 10 ** rng.uniform(-3, 2, 20_000)], dtype=np.float32)
    got = generated(function, x)
    with np.errstate(all="ignore"):
        wanted = (special.erf if function is reference.erf else function)(x.astype(float)).astype(got.dtype)
    np.testing.assert_allclose(got, wanted, rtol=5e-7, atol=1e-44)


@pytest.mark.parametrize(
    "function", [np.power, np.remainder, np.floor_divide, np.arctan2, np.maximum, np.minimum, np.not_equal]
)
def test_functions_of_two_numbers(function):
    values = np.concatenate([EDGES, np.random.default_rng(0).standard_normal(60) * 3], dtype=np.float32)
    got = generated(function, values[:, None], values)
    with np.errstate(all="ignore"):
        wanted = function(values[:, None], values)
    wrong = ~np.isclose(got, wanted, rtol=3e-6, atol=1e-44, equal_nan=True)
    assert not [(values[i], values[j], got[i, j], wanted[i, j]) for i, j in np.argwhere(wrong)[:5]]


def test_arithmetic_has_the_bits_of_numpy():
    """So a value that one loop computes again equals the one that another loop stored."""
    a, b, c = np.random.default_rng(0).standard_normal((3, 1000), np.float32)
    assert (generated(lambda a, b, c: (a * b + c) / a - b, a, b, c) == (a * b + c) / a - b).all()


def test_a_loop_with_more_arrays_than_a_routine_takes():
    arrays = np.random.default_rng(0).standard_normal((45, 5, 40), np.float32)
    results = generated(lambda *arrays: (sum(arrays[:5]), sum(arrays)), *arrays)
    assert_close(results[1], arrays.sum(0, float))


@pytest.mark.parametrize("seed", range(20))
def test_moving_values_about(seed):
    rng = np.random.default_rng(seed)
    shape, axis = tuple(rng.choice(SIZES[1:7], 2 + seed % 3).tolist()), int(rng.integers(2 + seed % 3))
    x, y, positions = laid_out(rng, shape), laid_out(rng, shape), rng.integers(-shape[axis], shape[axis], shape[axis])
    widths = tuple(map(tuple, rng.integers(0, 3, (len(shape), 2)).tolist()))
    mode = ["edge", "reflect", "wrap", "symmetric"][seed % 4]
    runs = tuple(
        runs_of(np.pad(np.arange(size), width, mode)) if any(width) else None for size, width in zip(shape, widths)
    )
    rolled = tuple(runs_of(np.roll(np.arange(size), 3)) for size in shape)
    key = reference.indexing.Slicing((slice(None, None, -1), ..., slice(1, None, 2)))

    def compute(kernels, x, y, positions):
        return (
            kernels.concatenate(axis, x, y, x),
            kernels.pad(widths, 1.5, x),
            kernels.reshape((-1, shape[-1]), x),
            kernels.reshape((shape[-1], -1), x),
            kernels.take(axis, x, positions),
            kernels.take_add(axis, shape[axis], x, positions),
            kernels.rearrange(runs, x),
            kernels.rearrange_back(runs, shape, kernels.rearrange(runs, y)),
            kernels.rearrange_back(rolled, shape, x),
            kernels.cumulative_sum(axis, x),
            kernels.embed(key, shape, y[key]),
            kernels.overwrite(key, x, y[key]),
        )

    ac.set_num_threads(rng.choice([1, 2, 3]))
    results = cpu.tuned(compute, (x, y, positions), None)(x, y, positions)
    for got, wanted in zip(results, compute(reference, x, y, positions), strict=True):
        assert_close(got, wanted)


def test_a_position_out_of_range_is_refused():
    with pytest.raises(IndexError, match="index 40"):
        ac.ones(40, 40)[:, ac.tensor([1, 40])]


@pytest.mark.parametrize(
    "code",
    [
        "F.gelu(x) * x.mean(axis=(2, 3), keepdims=True)",
        "F.dropout(F.softmax(x, 1))",
        "ac.concatenate([x[:, :5], x], 1)",
        "F.pad(x, (1, 2, 0, 1))",
        "F.pad(x, (1, 2, 0, 1), 'reflect')",
        "x.repeat_interleave(2, 2)",
        "F.interpolate(x, scale_factor=2)",
        "F.group_norm(x, 4)",
        "x.reshape(2, 2, 20, 6, 7).reshape(2, 40, 6, 7)",
    ],
)
def test_channels_stay_last(code):
    x = ac.tensor(np.ones((4, 6, 7, 20), np.float32)).permute(0, 3, 1, 2)
    assert eval(code, globals(), {"x": x})._array.strides[1] == 4


@pytest.mark.parametrize("shape", [(40,), (1, 40), (64, 1), (64, 40), (2, 64, 40)])
def test_an_operand_that_is_one_number_repeated(shape):
    repeated = (ac.ones(1) * 2).expand(shape)
    assert ((ac.ones(64, 40) + repeated).numpy() == 3).all() and (
        (repeated * repeated - ac.ones(40)).numpy() == 3
    ).all()


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf])
def test_an_ignored_row_may_hold_anything(rows, stray):
    logits, labels = np.zeros((rows, 5), np.float32), np.ones(rows, int)
    logits[1, 2], labels[1] = stray, -100
    x = ac.tensor(logits, requires_grad=True)
    with np.errstate(invalid="ignore"):
        loss = F.cross_entropy(x, labels)
        loss.backward()
        assert np.isclose(loss.item(), np.log(5))
        assert np.isfinite(x.grad.numpy()).all() and not x.grad.numpy()[1].any()
        assert np.isnan(F.cross_entropy(x * np.nan, labels).item())


def test_a_formula_that_reads_its_values_runs_in_numpy():
    x = np.arange(1000, dtype=np.float32)
    assert (host.fuse(lambda x: np.sort(x)[::-1] if x.max() > 1 else x, x) == x[::-1]).all()


MOVES = [
    lambda a, b: a * b,
    lambda a, b: a - b,
    lambda a, b: np.maximum(a, 0) * 0.5,
    lambda a, b: np.tanh(a) + b,
    lambda a, b: np.where(a > 0, b, a),
    lambda a, b: a.mean(axis=(0, 2, 3), keepdims=True) + b,
    lambda a, b: a.mean(axis=(2, 3), keepdims=True),
    lambda a, b: a.max(axis=1, keepdims=True) - a,
    lambda a, b: a[:, ::-1] + b[::-1],
    lambda a, b: np.concatenate([a[:, 1:], a[:, :1]], 1) if a.shape[1] > 1 else a,
    lambda a, b: a.reshape(len(a), -1).reshape(a.shape),
]


@pytest.mark.parametrize("seed", range(12))
def test_drawn_programs_whose_values_have_many_readers(seed):
    """Whichever values are stored, computed again or kept within a sweep, the results are NumPy's."""
    rng = np.random.default_rng(seed)
    choices, shape = rng.integers(1 << 30, size=(24, 3)).tolist(), (rng.choice([1, 5, 16]), 20, 9, 24)

    def formula(*inputs):
        values = list(inputs)
        for move, recent, any_other in choices:
            values.append(MOVES[move % len(MOVES)](values[-1 - recent % 3], values[any_other % len(values)]))
        return tuple(values[::-7])

    arrays = laid_out(rng, shape), laid_out(rng, shape), laid_out(rng, (1, 20, 1, 1))
    for got, wanted in zip(generated(formula, *arrays, threads=seed % 3 + 1), formula(*arrays), strict=True):
        assert got.shape == wanted.shape
        assert np.mean(~np.isclose(got, wanted, 1e-4, 1e-4)) < 1e-4  # rounding may turn a rare comparison
