"""The reverse traversal, its modes, hooks and derivatives."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim


def leaf(data, **options):
    return ac.tensor(data, requires_grad=True, **options)


def test_a_value_used_twice_gets_both_gradients():
    x = leaf(3.0)
    h = x * x
    (h * h + h).backward()
    assert x.grad.item() == 114


def test_a_second_backward_needs_retain_graph():
    x = leaf(1.0)
    y = (x * 3) * 5
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 30
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()
    assert x.grad.item() == 30


@pytest.mark.parametrize("differentiate", [True, False])
def test_a_deep_graph_needs_no_recursion(differentiate):
    x = y = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    if differentiate:
        y.backward()
        assert x.grad.item() == 100_001
    assert y.item() == 100_001
    del y


def test_gradients_share_no_buffer():
    a, b = leaf([1.0]), leaf([1.0])
    (a + b).sum().backward()
    (3 * a).sum().backward()
    assert (a.grad.item(), b.grad.item()) == (4, 1)
    seed = ac.ones(1)
    a.grad = b.grad = None
    (a + b).backward(seed)
    a.grad.zero_()
    assert (b.grad.item(), seed.item()) == (1, 1)


def test_plain_arrays_are_copied_when_they_are_used():
    w, buffer, index = leaf([1.0, 1.0]), np.array([2.0, 3.0]), np.array([0, 1])
    loss = (w[index] * buffer).sum()
    buffer[:], index[:] = 9, 0
    loss.backward()
    assert w.grad.tolist() == [2, 3]


def test_an_entry_taken_twice_gets_both_gradients():
    x = leaf([1.0, 2.0, 3.0])
    (x[[2, 0, 2]] * [1, 10, 100]).sum().backward()
    assert x.grad.tolist() == [10, 0, 101]


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, w: F.linear(x, w),
        lambda x, w: x @ w.T,
        lambda x, w: x * w.reshape(2, 2),
        lambda x, w: x * w[0],
        lambda x, w: F.conv2d(x[None, None], w[None, None]),
    ],
)
def test_a_step_between_forward_and_backward_names_the_tensor(forward):
    x, w = leaf(np.ones((2, 2))), leaf(np.ones((2, 2)), name="kernel")
    loss = forward(x, w).sum()
    w.grad = np.ones((2, 2))
    optim.SGD([w], lr=0.1).step()
    with pytest.raises(RuntimeError, match="'kernel'.*was changed"):
        loss.backward()
    assert x.grad is None


def test_a_changed_layer_is_named():
    layer = nn.Linear(2, 1)
    loss = layer(leaf([1.0, 2.0])).sum()
    layer.weight.data -= 1
    with pytest.raises(RuntimeError, match=r"Linear\.weight"):
        loss.backward()


def test_a_change_to_what_was_not_saved_is_harmless():
    x = leaf([0.0])
    y = ac.exp(x) + x
    x.assign(5)
    y.backward()
    assert x.grad.item() == 2


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=20))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_random_graphs_match_the_complex_step_derivative(program):
    def run(values):
        for kind, i, j in program:
            a, b = values[i % len(values)], values[j % len(values)]
            values.append([a + b, np.sin(a * b), np.tanh(a) - b, a.sum() * np.cos(b), a / (2 + b * b)][kind])
        return sum(value.sum() for value in values[::-2]) + values[0].sum() * values[1].sum()

    rng = np.random.default_rng(0)
    arrays, directions = ([rng.standard_normal(shape) for shape in [(2, 1), (3,)]] for _ in range(2))
    leaves = [leaf(array) for array in arrays]
    grads = ac.grad(run(list(leaves)), leaves)
    expected = run([array + 1e-30j * v for array, v in zip(arrays, directions)]).imag / 1e-30
    assert sum((g * v).sum().item() for g, v in zip(grads, directions)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ac.tensor(1.0).backward(), "does not require a gradient"),
        (lambda: leaf([1.0, 2.0]).backward(), "needs a scalar"),
        (lambda: leaf([1.0, 2.0]).backward([1.0]), "does not fit"),
        (lambda: leaf([1, 2]), "only floating-point"),
        (lambda: (leaf(1.0) * 2).requires_grad_(False), "detach"),
        (lambda: (leaf(1.0) * 2).assign(0), "only a leaf"),
        (lambda: ac.tensor(1.0).register_hook(print), "requires a gradient"),
        (lambda: ac.tensor(1.0).retain_grad(), "requires a gradient"),
        (lambda: ac.grad(leaf(1.0) * 2, leaf(1.0)), "allow_unused"),
        (lambda: ac.grad(leaf(1.0) * 2, [ac.tensor(1.0)]), "input 0"),
        (lambda: 0.1 * leaf(1.0) - leaf(1.0).grad, "backward has not reached"),
        (lambda: ac.jacobian(lambda x: (x, x), [1.0]), "one Tensor"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        mistake()


def test_no_grad_nests_recurses_and_survives_errors():
    @ac.no_grad()
    def recurse(depth):
        if depth:
            recurse(depth - 1)
        assert not ac.is_grad_enabled()

    recurse(3)
    block = ac.no_grad()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError), block:
            with block, ac.enable_grad():
                assert (leaf(1.0) * 2).requires_grad
            assert not (leaf(1.0) * 2).requires_grad
            raise ZeroDivisionError
        assert ac.is_grad_enabled()
    with ac.set_grad_enabled(False):
        assert not ac.is_grad_enabled()
    assert ac.no_grad(ac.is_grad_enabled)() is False
    assert ac.is_grad_enabled()


def test_no_grad_on_a_generator_leaves_its_caller_alone():
    @ac.no_grad()
    def modes():
        for _ in range(2):
            yield ac.is_grad_enabled()

    assert [(inner, ac.is_grad_enabled()) for inner in modes()] == [(False, True)] * 2


def test_no_grad_belongs_to_one_thread():
    seen = []
    with ac.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf(1.0) * 2).requires_grad))
        thread.start()
        thread.join()
        assert not ac.is_grad_enabled()
    assert seen == [True]


def test_hooks_see_the_complete_gradient_in_order_and_may_replace_it():
    x, seen = leaf([1.0, 2.0]), []
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda g: g * 10)
    h.register_hook(lambda g: seen.append(g.tolist()))
    h.register_hook(lambda g: g * 0).remove()
    x.register_hook(lambda g: g + 1)
    (h + h * h).sum().backward()
    assert seen == [[50, 90]] == [h.grad.tolist()]
    assert x.grad.tolist() == [101, 181]


def test_a_hook_that_writes_reaches_only_its_own_tensor():
    a, b = leaf([1.0]), leaf([1.0])
    a.register_hook(lambda g: g.mul_(5))
    (a + b).backward()
    assert (a.grad.item(), b.grad.item()) == (5, 1)


def test_a_failing_hook_changes_no_gradient_and_no_mode():
    a, b = leaf([1.0]), leaf([1.0])
    b.register_hook(lambda g: ac.ones(3))
    with pytest.raises(ValueError, match="hook"):
        (a + b).backward()
    assert a.grad is None
    assert ac.is_grad_enabled()


def test_grad_leaves_grad_alone_and_reaches_inner_tensors():
    x, unused = leaf(3.0), leaf(1.0)
    h = x * x
    dh, dx, none = ac.grad([h * h, h], [h, x, unused], [None, 2.0], allow_unused=True)
    assert (dh.item(), dx.item(), none) == (20, 120, None)
    assert x.grad is None
    assert not dx.requires_grad


def test_derivatives_of_any_order():
    x = leaf(2.0, dtype=np.float64)
    y, found = x**5, []
    for _ in range(6):
        (y,) = ac.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [80, 160, 240, 240, 120, 0]


def test_backward_can_record_its_own_graph():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    assert ac.grad(x.grad, x)[0].item() == 12


def test_the_mixed_derivative_of_a_power_at_exponent_zero():
    a, b = leaf(4.0), leaf(0.0)
    assert ac.grad(ac.grad(a**b, a, create_graph=True)[0], b)[0].item() == 0.25


def test_jvp_and_jacobian_match_pytorch(torch):
    def function(x, w):
        return (x @ w).tanh().softmax(1) * x.sum()

    rng = np.random.default_rng(0)
    inputs, directions = (tuple(rng.standard_normal(shape) for shape in [(2, 3), (3, 4)]) for _ in range(2))
    theirs, their_directions = tuple(map(torch.tensor, inputs)), tuple(map(torch.tensor, directions))
    with ac.no_grad():
        found = *ac.jvp(function, inputs, directions), *ac.jacobian(function, inputs)
    functional = torch.autograd.functional
    expected = *functional.jvp(function, theirs, their_directions), *functional.jacobian(function, theirs)
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, wanted.numpy(), atol=1e-12, strict=True)


def test_jacobians_nest_and_may_be_zero_or_empty():
    hessian = ac.jacobian(lambda x: ac.jacobian(lambda y: (y**3).sum(), x, create_graph=True), [1.0, 2.0])
    assert hessian.tolist() == [[6, 0], [0, 12]]
    assert ac.jacobian(lambda x: ac.ones(1), [1.0, 2.0]).tolist() == [[0, 0]]
    assert ac.jacobian(lambda x: x[:0], [1.0, 2.0]).shape == (0, 2)
    assert ac.jvp(lambda x: ac.ones(1), [1.0], [1.0])[1].tolist() == [0]


@dataclass(frozen=True)
class Scale(ac.Op):
    factor: float

    def forward(self, kernels, x, y):
        return self.factor * x * y

    def vjp(self, wanted, dy, x, y):
        return self.factor * dy * (x if wanted else y)


def test_a_users_op_gets_broadcasting_and_higher_derivatives():
    x, y = leaf([1.0, 2.0]), leaf(3.0)
    dx, dy = ac.grad(Scale(2)(x, y).sum(), [x, y], create_graph=True)
    assert (dx.tolist(), dy.item()) == ([6, 6], 6)
    assert ac.grad(dy, x)[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("vjps", "message"), [(lambda dy: [dy], "1 gradients for 2"), (lambda dy: [dy[:1], dy], "shape .* for input 0")]
)
def test_a_users_op_with_the_wrong_gradients_is_named(vjps, message):
    class Wrong(Scale):
        def vjps(self, needs, dy, *saved):
            return vjps(dy)

    with pytest.raises(ValueError, match=f"Wrong gave .*{message}"):
        Wrong(2)(leaf([1.0, 2.0]), leaf([1.0, 2.0])).sum().backward()
