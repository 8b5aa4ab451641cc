"""NumPy code, run on arrays and on Tensors: the same values with the right gradient, or an error."""

import numpy as np
import pytest

import autocnn as ac

RECORDED = """
np.tanh(x) + np.exp(x) - np.sin(x) * np.cos(x)
np.log(np.abs(x)) + np.log1p(x * x) + np.log2(x * x) + np.log10(np.square(x)) + np.sqrt(abs(x))
np.add(a, x) * np.subtract(x, 1) / np.divide(2, np.multiply(x, x))
a * x + a / x - a**2 + abs(a) ** x - (a - x)
np.float64(2) * x + np.int64(3) * x
np.power(x, 2) + np.negative(x) + (+x)
np.maximum(x, 0) + np.minimum(a, x)
np.remainder(x, 0.7) + 5 % (x * x + 1)
np.clip(x, -0.5, 0.5) + np.clip(x, None, 0) + np.clip(x, a_min=0, a_max=None) + np.clip(x, min=a) + x.clip(0, 1)
np.round(x * 50, -1) + np.round(x, 1) + x.round(2) + np.rint(x) + np.floor(x) + np.sign(x)
np.where(x > 0, x, a)
a @ x.T
np.matmul(x, a.T)
np.dot(a, x.T)
np.dot(x[0], x[1])
np.dot(2, cube)
np.dot(cube, x.T)
x.dot(a[0])
np.outer(x, a[0])
np.sum(x)
np.sum(x, 1)
np.sum(a=x, axis=(0, 1), keepdims=True)
np.sum(x, 0, np.float64)
np.sum(x, axis=())
np.mean(cube, (0, -1))
x.mean(axis=0, dtype=np.float64, keepdims=True)
np.var(x) + x.var() + x.std()
np.var(x, 0, ddof=1) + x.std(0, ddof=1) + np.std(x, axis=0, correction=1)
np.max(x, 1) + np.min(x, axis=1) + np.amax(x, 1) + x.max(axis=1)
np.min(cube, axis=(0, 2), keepdims=True)
np.cumsum(x)
np.cumsum(x, 1) + x.cumsum(axis=0)
np.linalg.norm(x) + np.linalg.norm(x, "fro") + np.linalg.norm(x[0], 1)
np.linalg.norm(x, axis=1, keepdims=True) + np.linalg.norm(x, np.inf, 1, True)
np.reshape(x, (2, -1)) + x.reshape(2, 6) + x.reshape([2, 6])
np.ravel(x) + x.ravel() + x.flatten()
x.T + np.transpose(x) + x.transpose() + x.transpose(1, 0) + x.transpose((1, 0))
np.transpose(x, (0, 1)) + x.transpose((0, 1))
cube.transpose(2, 0, 1)
cube.T
np.swapaxes(cube, 0, -1) + cube.swapaxes(2, 0)
np.moveaxis(cube, 0, -1)
np.moveaxis(cube, (0, 1), (2, 0))
np.expand_dims(x, (0, -1)).squeeze(0)
np.squeeze(x[None, :, None])
np.broadcast_to(x, (2, 3, 4))
np.flip(x) + np.flip(x, 1) + x[::-1]
np.roll(x, 5) + np.roll(x, -1, axis=0) + np.roll(x, (1, 2), (0, 1)) + np.roll(x, (1, 2))
np.repeat(x, 2)
np.repeat(x, [1, 0, 3], axis=0)
np.tile(x, 2)
np.tile(x, (2, 1, 2))
np.concatenate([x, a, x], 1)
np.concatenate((x, a), axis=None)
np.concatenate(cube)
np.stack([x, a], axis=-1)
np.vstack([x, x[0]])
np.hstack([x, a])
np.hstack([x[0], x[1, 1], 5])
np.split(x, 2, 1)[1]
np.split(x, [1, 2])[2]
np.concatenate(np.split(x, [2, 1, 9]))
np.pad(x, 1)
np.pad(x, ((1, 0), (2, 3)), constant_values=7)
np.pad(x, (1, 2), "edge") + np.pad(x, (1, 2), mode="reflect") * np.pad(x, (1, 2), "wrap")
np.pad(x, 5, "symmetric")
np.take_along_axis(x, np.argsort(a, axis=1), 1)
np.take_along_axis(x, np.array([11, 0, 0]), None)
x[np.array([True, False, True])]
x[a > 0]
x[np.ix_([0, 2], [1, 1])]
cube[[0, 1], :, [3, 3]]
x[np.int64(1), None, ..., -1]
x[True]
np.sort(x) + np.sort(x, axis=0)
np.sort(x, None)
np.einsum("ij,ij", x, a) + np.einsum("ii", x[:, :3]) + np.einsum("...j,j->...", cube, x[0], optimize=True)
np.einsum("bij,bij->bi", cube, x[None, :1])
np.prod(x) + np.prod(cube, (0, 2), keepdims=True) + x.prod(axis=0)
np.cumprod(x, 1) + x.cumprod(axis=0)
np.diff(x, 2) + np.diff(x, axis=1, prepend=0)[:, :2]
np.meshgrid(x[0], x[:, 0], a[0])[1]
np.tril(cube, 1) + np.triu(x, k=-1)
np.diag(x, 1) + np.diagonal(cube, 0, 1, 2) + np.trace(x) + np.diag(x[0, :2], 1)[0]
np.diagonal(x, -2)
np.rot90(cube, -1)
np.take(x, [[5, 0]]) + x.take([1, 2], axis=1)
np.tan(x) + np.trunc(x) + np.logaddexp(x, a) + np.nan_to_num(x)
x.repeat(2)
x.repeat(2, axis=0)
x.repeat([1, 0, 2], 0)
cube.repeat(2, 1)
x.max((0, 1)) + x.var(axis=1) + x.std(axis=1, keepdims=True)
(lambda y: y.sort(axis=0) or y)(x * 1)
np.copy(x) + x.copy() + x.astype(np.float64) + np.astype(x, np.float64)
x + np.zeros_like(x) + np.ones_like(x, np.int64) + np.full_like(x, 2.5, int)
"""

VALUES_ONLY = """
np.argmax(x, 1)
np.argmin(x, axis=0, keepdims=True)
x.argsort()
np.argsort(x, 0)
np.any(x > 1, 0)
np.where(x > 0)
np.nonzero(x)
np.isnan(x) | np.isfinite(x)
np.allclose(x, x)
np.array_equal(x, a)
a < x
a == x
x // 0.3
[x.size, np.size(x), np.size(x, 1), np.ndim(x), *np.shape(x), len(x), x.size + 1]
np.result_type(x) == np.float64
(x > 0).astype(np.uint8).sum(axis=0)
(x > 0).astype("int32")
"""

# With a gradient to lose these raise; without one they give NumPy's answer.
NOT_RECORDED = """
np.asarray(x)
np.array([x, x])
np.mean([x[0, 0], x[1, 1]])
np.sum([x, x], axis=0)
a.dot(x.T)
a.__iadd__(x)
a.__setitem__(..., x) or a
np.add(a, x, out=a)
np.add.at(a, [0], x[:1]) or a
np.add.reduce(x)
np.multiply.outer(x, x)
np.exp(x, dtype=np.float32)
np.sinc(x)
np.median(x)
np.linalg.inv(x[:, :3])
np.linalg.norm(x, 2)
np.linalg.norm(x, 1)
np.reshape(x, (4, 3), order="F")
np.ravel(x, "F")
np.sum(x, where=a > 0)
np.sum(x, 0, None, np.empty(4))
np.max(x, initial=9)
np.max(x, 0, np.empty(4))
np.var(x, 0, None, None, 1)
np.clip(x, 0, 1, a)
np.concatenate([x, x], dtype=np.float32)
np.stack([x, x], 0, np.empty((2, 3, 4)))
np.cumsum(x, 0, np.float32)
np.pad(x, 1, "reflect", reflect_type="odd")
"""

X = np.random.default_rng(0).standard_normal((3, 4))


def run(code, x):
    a = np.random.default_rng(1).standard_normal((3, 4))
    return eval(code, {"np": np, "x": x, "a": a, "cube": x * np.array([[[1.0]], [[-2.0]]])})


@pytest.mark.parametrize("code", RECORDED.strip().splitlines())
def test_recorded(code):
    x = ac.tensor(X, requires_grad=True)
    result, expected = run(code, x), np.asarray(run(code, X))
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-12, strict=True)
    weights, step = np.cos(np.arange(expected.size)).reshape(expected.shape), 1e-7 * np.sin(X * 9)
    result.backward(weights)
    change = np.sum((run(code, X + step) - run(code, X - step)) * weights) / 2
    assert np.sum(x.grad.numpy() * step) == pytest.approx(change, rel=1e-5, abs=1e-14)


@pytest.mark.parametrize("code", VALUES_ONLY.strip().splitlines())
def test_results_without_a_gradient(code):
    np.testing.assert_array_equal(np.asarray(run(code, ac.tensor(X, requires_grad=True))), run(code, X), strict=True)


@pytest.mark.parametrize("code", NOT_RECORDED.strip().splitlines())
def test_a_gradient_is_never_dropped(code):
    x = ac.tensor(X, requires_grad=True)
    with pytest.raises((TypeError, ValueError)) as refusal:
        run(code, x)
    assert "gradient" in f"{refusal.value} {refusal.value.__cause__}"
    np.testing.assert_allclose(run(code, ac.tensor(X)), run(code, X), strict=True)
    with ac.no_grad():
        np.testing.assert_allclose(run(code, x), run(code, X), strict=True)


@pytest.mark.parametrize(
    "code",
    [
        "x.sum(0, np.float32)",
        "x.mean(0, np.float32)",
        "x.var(0, np.float32)",
        "x.sum(True)",
        "x.max(0) - 1",
        "x[0].repeat(2)",
        "x.var(0)",
        "x.min(1).sum()",
        "np.exp(x.max(1))",
        "x - x.max(1, keepdims=True)",
        "x.max(1) == 0",
        "x.sort()",
        "x.fill(0)",
        "x.flatten('F')",
        "x.reshape(4, 3, order='F')",
        "x.view(np.int64)",
        "x.astype(complex)",
        "x * 1j",
        "np.add(a, a, out=x)",
        "np.copyto(x, a)",
        "np.fill_diagonal(x, 0)",
        "np.add.at(x, [0], 1)",
        "np.asarray(x, copy=False)",
    ],
)
def test_what_would_differ_from_numpy_raises_and_changes_nothing(code):
    x = ac.tensor(X)
    with pytest.raises((TypeError, ValueError, AttributeError)):
        run(code, x)
    np.testing.assert_array_equal(x, X)


def test_astype_and_copy_give_a_tensor_of_its_own():
    x = ac.ones(2)
    for other in x.astype(np.float32), x.copy(), np.copy(x):
        other[0] = 5
        assert other.tolist() == [5, 1]
    assert x.tolist() == [1, 1]
