"""Each formula of docs/backpropagation.md, in plain NumPy, against the engine's gradient."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import convolve2d, correlate2d
from scipy.special import expit, softmax

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.autograd import Observer, observe
from autocnn.models.textbook import mlp

any_seed = given(seed=st.integers(0, 2**32 - 1))
quick = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def leaves(*arrays):
    return [ac.tensor(array, requires_grad=True) for array in arrays]


def same(tensor, expected):
    assert tensor.shape == np.shape(expected)
    assert_allclose(tensor.numpy(), expected, rtol=1e-9, atol=1e-11)


def randomise(module, rng):
    for p in module.double().parameters():
        p.assign(rng.normal(size=p.shape))
    return module


def backward_from(u, rng):
    """Send an arbitrary δ back from u, and return it."""
    delta = rng.normal(size=u.shape)
    u.backward(delta)
    return delta


def blocks(x, k):
    """(N, C, H, W) as (N, C, H / k, W / k, k * k)."""
    n, c, h, w = x.shape
    return x.reshape(n, c, h // k, k, w // k, k).swapaxes(3, 4).reshape(n, c, h // k, w // k, k * k)


@quick
@any_seed
def test_delta_rule_on_any_feed_forward_graph(seed):
    rng = np.random.default_rng(seed)
    count = 9  # unit 0 is the constant input of 1, whose weights are the biases; 1 and 2 are inputs
    wired = np.tril(rng.random((count, count)) < 0.6, -1)
    wired[:, 0] = wired[-1, :-1] = True
    wired[:3] = False
    w, target = rng.normal(size=wired.shape) * wired, rng.normal()
    (weights,) = leaves(w)
    outputs, sums = [ac.tensor(np.array(value)) for value in (1.0, *rng.normal(size=2))], {}
    for j in range(3, count):
        sums[j] = sum(weights[j, i] * outputs[i] for i in np.flatnonzero(wired[j]))
        sums[j].retain_grad()
        outputs.append(ac.tanh(sums[j]))
    ((outputs[-1] - target) ** 2 / 2).backward()

    z, delta = np.array([output.item() for output in outputs]), np.zeros(count)
    delta[-1] = (1 - z[-1] ** 2) * (z[-1] - target)
    for j in range(count - 2, 2, -1):
        delta[j] = (1 - z[j] ** 2) * (w[:, j] @ delta)
    for j, u in sums.items():
        same(u.grad, delta[j])
    same(weights.grad, np.outer(delta, z) * wired)


def test_a_bias_is_a_weight_on_a_constant_input():
    rng = np.random.default_rng(0)
    x, w, b = rng.normal(size=(5, 3)), rng.normal(size=(2, 3)), rng.normal(size=2)
    weight, bias, joined = leaves(w, b, np.c_[w, b])
    delta = backward_from(F.linear(x, weight, bias), rng)
    F.linear(np.c_[x, np.ones(5)], joined).backward(delta)
    same(joined.grad, np.c_[weight.grad.numpy(), bias.grad.numpy()])
    same(bias.grad, delta.sum(axis=0))


def test_slopes_of_tanh_and_of_the_scaled_tanh():
    u = np.linspace(-3, 3, 13)
    plain, scaled = leaves(u, u)
    ac.tanh(plain).sum().backward()
    same(plain.grad, 1 - np.tanh(u) ** 2)
    output = nn.ScaledTanh()(scaled)
    output.sum().backward()
    z = 1.7159 * np.tanh(2 * u / 3)
    same(output, z)
    same(scaled.grad, 2 / 3 * (1.7159 - z**2 / 1.7159))
    assert nn.ScaledTanh()([1, -1]).numpy() == pytest.approx([1, -1], abs=1e-4)


def summed(loss):
    return lambda output, target: loss(output, target, reduction="sum")


MATCHED = {
    "identity": (3, lambda u: u, F.sum_squared_error),
    "sigmoid": (1, expit, lambda u, t: summed(F.binary_cross_entropy)(ac.sigmoid(u), t)),
    "sigmoid, fused": (1, expit, summed(F.binary_cross_entropy_with_logits)),
    "sigmoids": (4, expit, lambda u, t: summed(F.binary_cross_entropy)(ac.sigmoid(u), t)),
    "sigmoids, fused": (4, expit, summed(F.binary_cross_entropy_with_logits)),
    "softmax": (4, lambda u: softmax(u, axis=1), lambda u, t: -(t * ac.log(ac.softmax(u, 1))).sum()),
    "softmax, fused": (4, lambda u: softmax(u, axis=1), summed(F.cross_entropy)),
}


@pytest.mark.parametrize("pair", MATCHED)
@quick
@any_seed
def test_matched_pairs_give_y_minus_t(pair, seed):
    rng, (outputs, activation, loss) = np.random.default_rng(seed), MATCHED[pair]
    u = rng.normal(size=(6, outputs)) * 2
    t = np.eye(outputs)[rng.integers(outputs, size=6)] if "softmax" in pair else rng.integers(2, size=u.shape) * 1.0
    (sums,) = leaves(u)
    loss(sums, t).backward()
    same(sums.grad, activation(u) - t)


def test_a_tanh_output_with_squared_error_keeps_its_slope():
    rng = np.random.default_rng(0)
    u, t = rng.normal(size=(6, 1)), rng.choice([-1.0, 1.0], (6, 1))
    (sums,) = leaves(u)
    F.sum_squared_error(ac.tanh(sums), t).backward()
    same(sums.grad, (np.tanh(u) - t) * (1 - np.tanh(u) ** 2))


def test_softmax_ignores_a_constant_and_weight_decay_removes_it():
    labels, start = np.array([0, 0, 0, 1, 1, 2]), np.array([0.3, -1.0, 0.5])

    def loss(logits):
        return F.cross_entropy(logits.broadcast_to((6, 3)), labels)

    def minimum(start, decay):
        (logits,) = leaves(start)

        def closure():
            value = loss(logits)
            value.backward()
            return value

        optim.LBFGS([logits], max_iter=100, weight_decay=decay).step(closure)
        return logits.numpy()

    plain, shifted = leaves(start, start + 7)
    same(loss(shifted), loss(plain).item())
    same(ac.grad(loss(shifted), shifted)[0].sum(), 0)
    assert_allclose(minimum(start + 7, 0), minimum(start, 0) + 7, atol=1e-5)
    assert_allclose(minimum(start + 7, 0.1), minimum(start, 0.1), atol=1e-5)
    assert minimum(start + 7, 0.1).sum() == pytest.approx(0, abs=1e-5)


@quick
@any_seed
def test_the_worked_two_layer_example(seed):
    rng = np.random.default_rng(seed)
    model = randomise(mlp(classes=2, shape=(3,), hidden=4), rng)
    x, t = rng.normal(size=(5, 3)), rng.normal(size=(5, 2))
    F.sum_squared_error(model(x), t).backward()

    w1, b1, w2, b2 = (p.numpy() for p in model.parameters())
    z = np.tanh(x @ w1.T + b1)
    delta2 = z @ w2.T + b2 - t
    delta1 = (1 - z**2) * (delta2 @ w2)
    for p, expected in zip(model.parameters(), (delta1.T @ x, delta1.sum(0), delta2.T @ z, delta2.sum(0)), strict=True):
        same(p.grad, expected)


@pytest.mark.parametrize(("gradient", "expected"), [(0.055, 0.3645), (0.0055, 0.36945)])
def test_one_update(gradient, expected):
    (w,) = leaves(np.array(0.37))
    (w * gradient).backward()
    optim.SGD([w], lr=0.1).step()
    same(w, expected)


def test_finite_differences_err_by_epsilon_one_sided_and_by_its_square_central():
    def loss(w):
        return F.sum_squared_error(ac.tanh(ac.as_tensor(w) * 1.5), np.array(-0.4))

    (w,) = leaves(np.array(0.37))
    exact = ac.grad(loss(w), w)[0].item()
    steps = np.array([1e-2, 1e-3, 1e-4])
    ahead, here, behind = (np.array([loss(np.array(0.37 + k * e)).item() for e in steps]) for k in (1, 0, -1))
    for estimate, order in ((ahead - here) / steps, 1), ((ahead - behind) / (2 * steps), 2):
        assert -np.diff(np.log10(abs(estimate - exact))) == pytest.approx([order, order], abs=0.05)


def test_backpropagation_touches_numbers_in_proportion_to_the_weights():
    class Meter(Observer):
        numbers = 0

        def applied(self, op, inputs, outputs):
            self.numbers += sum(t.size for t in (*inputs, *outputs))

    for hidden in 4, 40, 400:
        model = mlp(classes=10, shape=(30,), hidden=hidden)
        weights = sum(p.size for p in model.parameters())
        with observe(Meter()) as meter:
            loss = F.sum_squared_error(model(np.ones((1, 30))), np.ones((1, 10)))
            forward = meter.numbers
            loss.backward()
        assert weights <= forward <= 2.5 * weights  # so one pass per weight, for finite differences, is W squared
        assert weights <= meter.numbers - forward <= 2 * forward


def test_a_convolution_is_a_dense_layer_with_shared_weights():
    rng = np.random.default_rng(0)
    x, k = rng.normal(size=(5, 5)), rng.normal(size=(3, 3))
    which = np.full((3, 3, 5, 5), -1)  # the kernel entry behind each connection
    for row, column in np.ndindex(3, 3):
        which[row, column, row : row + 3, column : column + 3] = np.arange(9).reshape(3, 3)
    which = which.reshape(9, 25)
    dense = np.where(which >= 0, k.ravel()[which], 0)

    maps, kernel = leaves(x[None, None], k[None, None])
    u = F.conv2d(maps, kernel)
    delta = backward_from(u, rng).ravel()
    same(u.reshape(-1), dense @ x.ravel())
    same(maps.grad.reshape(-1), dense.T @ delta)
    same(kernel.grad.reshape(-1), [np.outer(delta, x)[which == entry].sum() for entry in range(9)])


@quick
@any_seed
def test_convolution_through_a_table_and_its_reverse(seed):
    rng = np.random.default_rng(seed)
    table = [sorted(rng.permutation(4)[: rng.integers(1, 5)]) for _ in range(3)]
    size = tuple(rng.integers(1, 4, 2).tolist())
    layer, x = randomise(nn.Conv2d(4, 3, size, table=table), rng), rng.normal(size=(2, 4, 6, 5))
    (maps,) = leaves(x)
    u = layer(maps)
    delta = backward_from(u, rng)

    kernels, bias = layer.weight.numpy(), layer.bias.numpy()
    sums, dx, dk = np.zeros(u.shape) + bias[:, None, None], np.zeros_like(x), np.zeros_like(kernels)
    for c, (j, i) in enumerate((j, i) for j, row in enumerate(table) for i in row):
        for n in range(2):
            sums[n, j] += correlate2d(x[n, i], kernels[c], "valid")
            padded = np.pad(delta[n, j], [(extent - 1, extent - 1) for extent in size])
            dx[n, i] += correlate2d(padded, np.rot90(kernels[c], 2), "valid")
            dk[c] += correlate2d(x[n, i], delta[n, j], "valid")
    same(u, sums)
    same(maps.grad, dx)
    same(layer.weight.grad, dk)
    same(layer.bias.grad, delta.sum(axis=(0, 2, 3)))


def test_matlabs_conv2_flips_the_kernel_and_we_do_not():
    rng = np.random.default_rng(0)
    x, k = rng.normal(size=(5, 6)), rng.normal(size=(2, 3))
    same(F.conv2d(x[None, None], np.rot90(k, 2)[None, None])[0, 0], convolve2d(x, k, "valid"))


@pytest.mark.parametrize("k", [2, 3])
def test_max_pooling_routes_and_mean_pooling_spreads(k):
    rng = np.random.default_rng(k)
    x = rng.normal(size=(2, 3, 6, 12))
    for_max, for_mean = leaves(x, x)
    delta = backward_from(F.max_pool2d(for_max, k), rng)
    F.mean_pool2d(for_mean, k).backward(delta)
    block = np.ones((k, k))
    winners = x == np.kron(blocks(x, k).max(axis=-1), block)
    same(for_max.grad, np.kron(delta, block) * winners)
    same(for_mean.grad, np.kron(delta, block) / k**2)


@pytest.mark.parametrize("k", [2, 3])
@quick
@any_seed
def test_trainable_subsampling(k, seed):
    rng = np.random.default_rng(seed)
    layer, x = randomise(nn.Subsample(3, k), rng), rng.normal(size=(2, 3, 6, 12))
    (maps,) = leaves(x)
    u = layer(maps)
    delta = backward_from(u, rng)

    beta, b = (p.numpy()[:, None, None] for p in (layer.weight, layer.bias))
    down = blocks(x, k).sum(axis=-1)
    same(u, beta * down + b)
    same(layer.weight.grad, (delta * down).sum(axis=(0, 2, 3)))
    same(layer.bias.grad, delta.sum(axis=(0, 2, 3)))
    same(maps.grad, beta * np.kron(delta, np.ones((k, k))))


@quick
@any_seed
def test_learned_map_combination(seed):
    rng = np.random.default_rng(seed)
    layer, x = randomise(nn.MapCombination(3, 2, 3), rng), rng.normal(size=(3, 6, 5))
    (maps,) = leaves(x)
    u = layer(maps)
    delta = backward_from(u, rng)

    k, alpha = layer.weight.numpy(), softmax(layer.logits.numpy(), axis=1)
    filtered = np.array([correlate2d(x[i], k[i], "valid") for i in range(3)])
    same(u, np.einsum("ji,ihw->jhw", alpha, filtered) + layer.bias.numpy()[:, None, None])
    d_alpha = np.einsum("jhw,ihw->ji", delta, filtered)
    same(layer.logits.grad, alpha * (d_alpha - (alpha * d_alpha).sum(axis=1, keepdims=True)))
    mixed = np.einsum("ji,jhw->ihw", alpha, delta)
    same(layer.weight.grad, [correlate2d(x[i], mixed[i], "valid") for i in range(3)])
    same(maps.grad, [convolve2d(mixed[i], k[i], "full") for i in range(3)])
    same(layer.bias.grad, delta.sum(axis=(1, 2)))


def test_an_l1_penalty_on_alpha_does_nothing_and_its_entropy_makes_it_sparse():
    layer = randomise(nn.MapCombination(4, 3, 2), np.random.default_rng(0))
    alpha = layer.alpha.numpy()
    same(abs(layer.alpha).sum(), 3)
    same(ac.grad(abs(layer.alpha).sum(), layer.logits)[0], np.zeros((3, 4)))

    entropies = -(alpha * np.log(alpha)).sum(axis=1, keepdims=True)
    same(layer.entropy(), entropies.sum())
    same(ac.grad(layer.entropy(), layer.logits)[0], -alpha * (np.log(alpha) + entropies))
    optimizer = optim.SGD([layer.logits], lr=5)
    for _ in range(50):
        optimizer.zero_grad()
        layer.entropy().backward()
        optimizer.step()
    assert (layer.alpha.numpy().max(axis=1) > 0.99).all()


@pytest.mark.parametrize(("start", "distinct"), [(nn.init.zeros_, 1), (nn.init.ones_, 1), (nn.init.xavier_normal_, 5)])
def test_hidden_units_that_start_identical_stay_identical(start, distinct):
    ac.manual_seed(0)
    rng, model = np.random.default_rng(0), mlp(classes=2, shape=(3,), hidden=5).double()
    for layer in model.hidden, model.output:
        start(layer.weight)
        nn.init.zeros_(layer.bias)
    x, t, optimizer = rng.normal(size=(8, 3)), rng.normal(size=(8, 2)), optim.SGD(model.parameters(), lr=0.01)
    for _ in range(20):
        optimizer.zero_grad()
        F.sum_squared_error(model(x), t).backward()
        optimizer.step()
    assert len(np.unique(model.hidden.weight.numpy().round(10), axis=0)) == distinct


def test_xavier_variance_is_two_over_the_fans():
    ac.manual_seed(0)
    assert nn.init.xavier_uniform_(ac.zeros(100, 300)).numpy().var() == pytest.approx(2 / 400, rel=0.03)


@pytest.mark.parametrize("rate", [0.1, 0.4, 0.6])
def test_a_rate_above_two_over_the_curvature_overshoots_ever_further(rate):
    (w,) = leaves(np.array(1.0))
    optimizer = optim.SGD([w], lr=rate)
    for _ in range(10):
        optimizer.zero_grad()
        (4 * w * w / 2).backward()
        optimizer.step()
    same(w, (1 - 4 * rate) ** 10)
    assert (abs(w.item()) > 1) == (rate > 2 / 4)
