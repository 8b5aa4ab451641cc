"""The terms of `explain` are the products that the textbook names, and they add up to `.grad`."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn


def random(*shape):
    return ac.randn(*shape, dtype=np.float64, requires_grad=True)


def check(loss, *parameters, entries=6):
    """Explain some entries of each parameter, and return the last explanation."""
    explained = [
        (p, index, ac.viz.explain(loss, p, index))
        for p in parameters
        for index in list(np.ndindex(p.shape))[:: -(-p.size // entries)]
    ]
    loss.backward()
    for p, index, explanation in explained:
        expected = pytest.approx(p.grad.numpy()[index], rel=1e-9, abs=1e-11)
        assert explanation.terms.sum() == expected
        assert explanation.total == expected
        assert (np.diff(np.abs(explanation.terms)) <= 0).all()
        np.testing.assert_array_equal(explanation.terms, explanation.deltas * explanation.inputs)
    return explained[-1][2]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(pairs(1, 3), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 3), st.booleans())
def test_any_convolution(size, stride, padding, dilation, groups, transposed):
    x, w, b = random(2, 2 * groups, 8, 7), random(2 * groups, 2, *size), random(2 * groups)
    convolve = F.conv_transpose2d if transposed else F.conv2d
    y = convolve(x, w, b, stride=stride, padding=padding, dilation=dilation, groups=groups)
    assert len(check(ac.sin(y).sum(), b, x, w).terms) == (x if transposed else y)[:, 0].size


def test_the_terms_of_a_worked_example():
    x = np.arange(1.0, 6).reshape(1, 1, 1, 5)
    w = ac.tensor(np.array([[[[1.0, 10.0]]]]), requires_grad=True, name="w")
    explanation = ac.viz.explain((F.conv2d(x, w, stride=2) * [3, -2]).sum(), w, (0, 0, 0, -1))
    assert (explanation.deltas.tolist(), explanation.inputs.tolist(), explanation.total) == ([-2, 3], [4, 2], -2)
    lines = [" ".join(line.split()) for line in str(explanation).splitlines()]
    assert lines[0] == "dE/dw[0, 0, 0, 1] = sum of delta * x = -2 (2 terms, 0 zero)"
    assert lines[2] == "-2 * 4 = -8 step 3 Conv2d, sample 0, row 0, column 1"
    assert explanation.table(1).splitlines()[-2].split() == ["the", "other", "1", "=", "+6"]


@pytest.mark.parametrize(
    ("use", "terms"),
    [
        (lambda x, w, b: F.linear(x, w, b), 5),
        (lambda x, w, b: F.linear(ac.tanh(F.linear(x, w, b)), w, b), 10),
        (lambda x, w, b: F.linear(ac.tanh(F.linear(x, w, b)), w.T, b), 10),
        (lambda x, w, b: x @ w + b, 5),
        (lambda x, w, b: w @ x.T + b[:, None], 5),
        (lambda x, w, b: ac.stack([x, 2 * x]) @ w.T + b, 10),
        (lambda x, w, b: F.linear(x, w * (1 - np.eye(3)) * 2, b), 5),
        (lambda x, w, b: F.linear(x, ac.concatenate([w, w[::-1]]), b[[0, 1, 2, 2, 1, 0]]), 10),
        (lambda x, w, b: F.linear(x, w, b).sum() + (w**2).sum(), 6),
    ],
)
def test_dense_weights_however_they_are_used(use, terms):
    x, w, b = random(5, 3), random(3, 3), random(3)
    assert len(check(ac.sin(use(x, w, b)).sum(), b, w, entries=9).terms) == terms


def test_a_shared_kernel_has_the_terms_of_both_uses():
    conv = nn.Conv2d(2, 2, 3, dtype=np.float64)
    explanation = check(ac.sin(conv(ac.tanh(conv(random(1, 2, 6, 6))))).sum(), conv.bias, conv.weight)
    steps = [explanation.place(rank).split()[1] for rank in range(len(explanation.terms))]
    assert sorted(steps) == ["3"] * 4 + ["5"] * 16


@pytest.mark.parametrize(
    ("layer", "terms"),
    [
        (lambda: nn.Conv2d(3, 2, 3, table=[(0, 1), (1, 2)]), 8),
        (lambda: nn.Conv2d(3, 2, 2, padding="same"), 32),
        (lambda: nn.Subsample(3), 8),
        (lambda: nn.BatchNorm2d(3), 32),
        (lambda: nn.BatchNorm2d(3).eval(), 32),
        (lambda: nn.MapCombination(3, 2, 3), 16),
    ],
)
def test_other_layers(layer, terms):
    layer = layer().double()
    loss = ac.sin(layer(random(2, 3, 4, 4)) + 1).sum()
    assert len(check(loss, *layer.parameters(), layer.weight).terms) == terms


@pytest.mark.parametrize(
    ("layer", "shape", "terms", "place"),
    [
        (lambda: nn.Conv1d(3, 2, 3), (2, 3, 6), 8, "sample # position #"),
        (lambda: nn.Conv3d(3, 2, 2, padding=1), (2, 3, 2, 3, 4), 120, "sample # slice # row # column #"),
        (lambda: nn.ConvTranspose3d(3, 2, 2, 2, bias=False), (2, 3, 2, 3, 4), 48, "sample # slice # row # column #"),
        (lambda: nn.BatchNorm1d(3), (4, 3), 4, "sample #"),
        (lambda: nn.BatchNorm3d(3), (2, 3, 2, 2, 2), 16, "sample # slice # row # column #"),
        (lambda: nn.LayerNorm(3), (4, 3), 4, "sample #"),
        (lambda: nn.GroupNorm(2, 4), (2, 4, 3, 3), 18, None),
        (lambda: nn.PReLU(3), (2, 3, 2, 2), None, None),
    ],
)
def test_layers_over_other_numbers_of_axes(layer, shape, terms, place):
    layer = layer().double()
    explanation = check(ac.sin(layer(random(*shape)) + 1).sum(), *layer.parameters(), layer.weight, entries=3)
    assert terms in (None, len(explanation.terms))
    assert place in (None, " ".join(f"{part.split()[0]} #" for part in explanation.place(0).split(", ")[1:]))


def test_what_is_printed_fits_a_windows_code_page(net):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    print(ac.viz.explain(loss, model.conv.weight, (0, 0, 0, 0)), ac.viz.trace(loss), file=stream, flush=True)
    assert stream.buffer.getvalue().startswith(b"dE/dconv.weight[0, 0, 0, 0] = sum of delta * x")


def test_a_hook_is_a_term_of_its_own():
    w = random(2, 3)
    w.register_hook(lambda dw: 100 * dw)
    assert check(F.linear(random(4, 3), w).sum(), w).place(0) == "a hook"


def test_float32_after_backward(net):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    total = ac.viz.explain(loss, model.conv.weight, (2, 0, 1, 1)).total
    assert total == pytest.approx(model.conv.weight.grad[2, 0, 1, 1].item(), rel=1e-4)


def test_mistakes_name_their_cause():
    w, frozen = random(2, 3), ac.ones(3, dtype=np.float64)
    loss = (w * frozen).sum()
    for parameter, index, error, message in [
        (w, (2, 0), IndexError, r"shape \(2, 3\)"),
        (w, 0, IndexError, "one entry"),
        (w, (0, slice(None)), TypeError, "integers"),
        (random(2), 0, ValueError, "does not depend"),
        (frozen, 0, ValueError, "does not require"),
        ("weight", 0, TypeError, "layer.weight"),
    ]:
        with pytest.raises(error, match=message):
            ac.viz.explain(loss, parameter, index)
