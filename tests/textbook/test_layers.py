"""The textbook's layers and networks as things to build, save and misuse. Their gradients are in test_formulas.py."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.models.textbook import LENET5_TABLE, face_net, lenet5, mlp

ROWS = ((0, 2), (1,))
FLAGS = [[1, 0, 1], [0, 1, 0]]
LAYERS = {
    "table": lambda: nn.Conv2d(6, 16, 5, table=LENET5_TABLE),
    "strided table": lambda: nn.Conv2d(6, 2, (3, 2), 2, 1, 2, bias=False, table=[[5], [0, 1]]),
    "subsample": lambda: nn.Subsample(6),
    "overlapping subsample": lambda: nn.Subsample(6, (3, 2), 1),
    "combination": lambda: nn.MapCombination(6, 4, 3, padding="same"),
    "scaled tanh": lambda: nn.Sequential(nn.Subsample(6), nn.ScaledTanh()),
}


@pytest.fixture(autouse=True)
def seeded():
    ac.manual_seed(0)


def count(module):
    return sum(p.size for p in module.parameters())


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        [{2, 0}, {1}],
        [[2, 0], np.array([1], np.uint8)],
        [range(0, 3, 2), range(1, 2)],
        FLAGS,
        np.array(FLAGS, bool),
        np.array(FLAGS, float),
        ac.tensor(FLAGS),
    ],
)
def test_every_spelling_of_a_table_gives_the_same_wiring(table):
    layer = nn.Conv2d(3, 2, 5, table=table)
    assert layer.table == ROWS
    assert count(layer) == 3 * 25 + 2
    assert_array_equal(layer.dense_weight().numpy().any(axis=(2, 3)), FLAGS)


@pytest.mark.parametrize(
    ("inputs", "table", "rows"),
    [
        (1, [[0], [0]], ((0,), (0,))),
        (1, [[1], [1]], ((0,), (0,))),
        (2, [[0, 1], [0, 1]], ((0, 1), (0, 1))),
        (2, [[1, 0], [0, 1]], ((0,), (1,))),
        (2, [[False, True], [False, True]], ((1,), (1,))),
        (2, [[0], [1]], ((0,), (1,))),
    ],
)
def test_narrow_tables_whose_numbers_look_like_flags(inputs, table, rows):
    assert nn.Conv2d(inputs, 2, 1, table=table).table == rows


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0], [3]], r"row 1 .* does not exist: the inputs are 0 to 2"),
        ([[-1], [0]], "does not exist"),
        ([[0], []], "row 1 .* connects no input"),
        ([[1, 0, 1], [0, 0, 0]], "row 1 .* connects no input"),
        ([[2, 2], [0]], "twice"),
        ([[0.5], [0]], "whole map numbers"),
        ([[True, False], [True, True]], "one flag for each of the 3"),
        (["01", "2"], "whole map numbers"),
        ([[0]], "one row for each of the 2 output maps, and has 1"),
        (np.transpose(FLAGS), "transpose it"),
        ([0, 1], "list of rows"),
        ({(0,), (1,)}, "list of rows"),
    ],
)
def test_a_bad_table_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nn.Conv2d(3, 2, 5, table=table)


def test_other_misuse_is_named():
    with pytest.raises(ValueError, match="table or groups"):
        nn.Conv2d(2, 2, 3, groups=2, table=[[0], [1]])
    with pytest.raises(ValueError, match=r"Subsample\(1\) needs .* \(2, 3, 4, 4\)"):
        nn.Subsample(1)(np.ones((2, 3, 4, 4)))  # which would otherwise broadcast
    with pytest.raises(ValueError, match="expects 3 channels"):
        nn.MapCombination(3, 2, 3)(np.ones((1, 1, 5, 5)))
    with pytest.raises(ValueError, match="at least 6x6"):
        face_net(shape=(1, 5, 9))
    with pytest.raises(ValueError, match="needs pictures"):
        lenet5(shape=(784,))


def test_absent_connections_never_train():
    layer, x = nn.Conv2d(3, 2, 3, table=ROWS), ac.randn(4, 3, 5, 5)
    before, optimizer = layer.dense_weight().numpy(), optim.AdamW(layer.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (layer(x) ** 2).sum().backward()
        optimizer.step()
    assert_array_equal((layer.dense_weight().numpy() != before).any(axis=(2, 3)), FLAGS)
    assert_array_equal(layer.dense_weight().numpy().any(axis=(2, 3)), FLAGS)


def test_each_map_is_drawn_for_its_own_fan_in():
    layer = nn.Conv2d(9, 2, 10, table=[[0], range(9)])
    assert abs(layer.dense_weight().numpy()).max(axis=(1, 2, 3)) == pytest.approx([1 / 10, 1 / 30], rel=0.05)


def test_subsample_starts_as_mean_pooling():
    x = ac.randn(2, 3, 9, 7)
    assert_allclose(nn.Subsample(3, 3)(x).numpy(), F.avg_pool2d(x, 3).numpy(), atol=1e-6)


@pytest.mark.parametrize("name", LAYERS)
def test_float32_agrees_with_float64_at_sizes_that_reach_the_tuned_kernels(name):
    layer, x = LAYERS[name](), np.random.default_rng(0).normal(size=(32, 6, 14, 14))
    results = []
    for each in layer, copy.deepcopy(layer).double():
        maps = ac.tensor(x, requires_grad=True)
        y = each(maps)
        results.append([y, *ac.grad((y * y).sum(), [maps, *each.parameters()])])
    assert results[0][0].dtype == np.float32
    for single, double in zip(*results):
        assert_allclose(single.numpy(), double.numpy(), atol=1e-4 * abs(double.numpy()).max())


@pytest.mark.parametrize("name", LAYERS)
def test_a_state_dict_carries_the_layer_and_one_sample_needs_no_batch(name):
    layer, other, x = LAYERS[name](), LAYERS[name](), ac.randn(2, 6, 9, 9)
    for p in layer.parameters():
        nn.init.normal_(p)
    other.load_state_dict(layer.state_dict())
    assert_allclose(other(x[1]).numpy(), layer(x)[1].numpy(), atol=1e-4)
    assert list(layer.state_dict()) == [name for name, _ in layer.named_parameters()]


def test_lenet5_has_the_papers_parameters_and_table():
    sizes = {name: count(layer) for name, layer in lenet5().named_children() if count(layer)}
    assert sizes == {"c1": 156, "s2": 12, "c3": 1516, "s4": 32, "c5": 48120, "f6": 10164, "output": 850}
    assert count(lenet5()) == 60850
    printed = [
        "X...XXX..XXXX.XX",
        "XX...XXX..XXXX.X",
        "XXX...XXX..X.XXX",
        ".XXX..XXXX..X.XX",
        "..XXX..XXXX.XX.X",
        "...XXX..XXXX.XXX",
    ]
    wired = lenet5().c3.dense_weight().numpy().any(axis=(2, 3)).T
    assert ["".join(".X"[flag] for flag in row.tolist()) for row in wired] == printed


def test_lenet5_pads_28x28_to_32x32():
    model, x = lenet5(), ac.rand(2, 1, 28, 28)
    assert_allclose(model(x).numpy(), model(F.pad(x, (2, 2, 2, 2))).numpy(), atol=1e-6)


def test_face_net_is_wired_as_described():
    model = face_net()
    assert count(model) == 3073
    x = ac.rand(8, 3, 48, 48, requires_grad=True)
    assert model(x).shape == (8, 1)
    assert abs(model(x * 1000).numpy()).max() <= 1
    model.maps.bias.assign(1)  # no map is dead
    hidden = model[:4](x)
    for unit in range(6):
        colours = ac.grad(hidden[:, unit].sum(), x)[0].numpy().any(axis=(0, 2, 3))
        assert np.flatnonzero(colours).tolist() == [unit // 2]


@pytest.mark.parametrize("build", [lenet5, face_net, mlp])
@pytest.mark.parametrize("shape", [(1, 8, 8), (1, 25, 31), (1, 29, 35), (3, 32, 32), (4, 41, 50)])
def test_models_fit_other_pictures_and_classes(build, shape):
    assert build(classes=7, shape=shape)(np.ones((2, *shape))).shape == (2, 7)


def test_lenet5_enlarges_a_small_picture():
    model, x = lenet5(shape=(1, 7, 14)), ac.rand(2, 1, 7, 14).numpy()
    assert np.allclose(model(x).numpy(), model(x.repeat(4, 2).repeat(2, 3)).numpy(), atol=1e-6)
