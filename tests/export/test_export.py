"""Whole models: the free batch size, what is refused, and what is left behind."""

import itertools
import os
import weakref

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from autocnn.export import ExportError, proto

onnx = pytest.importorskip("onnx")
X = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded():
    ac.manual_seed(0)


class Branches(nn.Module):
    """As people write for PyTorch: a gate, a channel shuffle, a class token and attention."""

    def __init__(self):
        self.conv, self.norm, self.drop = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Dropout(0.5)
        self.gate, self.head = nn.Linear(8, 8), nn.Linear(16, 5)
        self.token = nn.Parameter(ac.randn(1, 1, 8))

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x[:, :1]
        n, c, h, w = y.shape
        y *= self.gate(y.mean(dim=(2, 3))).sigmoid().view(n, c, 1, 1)
        y = y.view(n, 2, c // 2, h, w).permute(0, 2, 1, 3, 4).reshape(n, c, -1).mT
        y = ac.cat([self.token.expand(n, -1, -1), y], dim=1)
        y = (y @ y.mT / c**0.5).softmax(-1) @ y
        return self.head(self.drop(ac.cat([y[:, 0], y.amax(dim=1)], dim=1)))


def test_a_users_own_module(reproduces):
    model = Branches()
    model(ac.randn(8, 3, 4, 4) + 1)
    reproduces(model, (3, 4, 4), batches=(1, 8, 37))


def accumulate(x):
    total = ac.zeros(len(x), 6)
    alias = total
    total += x
    total.mul_(x.data)
    return alias


def fill_new_tensors(x):
    made = [ac.zeros(len(x), 6), ac.ones_like(x), x.new_zeros(x.shape), ac.empty(len(x), 6).zero_(), x[:, [1] * 6]]
    for out in made:
        out[:, 0] += x[:, 1]
        out[:, 0] += 1
    return [*made, ac.arange(6.0).mul_(x[0]), ac.eye(6).add_(x[0]), x.max(1).values.mul_(2)]


USES_OF_THE_BATCH_SIZE = {
    "new tensors filled in place": fill_new_tensors,
    "merged": lambda x: x.reshape(len(x) * 2, 3).tanh().reshape(2, len(x), -1),
    "mean and variance": lambda x: (x - x.mean(axis=0), x.mean(), (x / (len(x) + 1)).var(axis=0)),
    "pairs with a spare row": lambda x: ((y := ac.cat([x, x[:1]])) @ y.T).var(),
    "scaled counts": lambda x: (x * (0.3 * len(x) + 0.7), x * (1 / (len(x) + 1)), x / (len(x) * (len(x) + 3))),
    "reciprocals": lambda x: (x * (1 / len(x)), x * len(x) ** -0.5, x / len(x) ** 0.5),
    "all pairs": lambda x: ((x @ x.T).mean(), (x @ x.T).reshape(len(x) ** 2), (x @ x.T).softmax(1) @ x),
    "filled": lambda x: (x + ac.ones_like(x), ac.maximum(x, ac.full(x.shape, -np.inf)), ac.zeros_like(x > 0) | (x > 1)),
    "counted": lambda x: (x[ac.arange(len(x)), x.argmax(axis=1)], x[np.arange(len(x))[::-1]], x.T * ac.arange(len(x))),
    "diagonal": lambda x: ac.where(ac.arange(len(x))[:, None] == ac.arange(len(x)), 0, x @ x.T),
    "tiled": lambda x: x + np.tile(X[0], (len(x), 1)),
    "halves": lambda x: ac.split(ac.concatenate([x, -x]).exp(), 2, axis=0),
    "rows": lambda x: (x[0], x[-1], x[1:] - x[:-1], x[len(x) - 1 :]),
    "in place": accumulate,
    "weights read in Python": lambda x: x * ac.tensor(X).sum().item(),
    "the input itself": lambda x: (x, x),
}


@pytest.mark.parametrize("name", USES_OF_THE_BATCH_SIZE)
def test_the_batch_size_is_free(reproduces, name):
    reproduces(USES_OF_THE_BATCH_SIZE[name], (6,), batches=(1, 6, 101))


def test_squeeze_keeps_the_axis_of_a_single_sample(exported):
    session = exported(lambda x: x.sum(axis=1, keepdims=True).squeeze(), X)
    for x in X, X[:1]:
        np.testing.assert_allclose(session.run(None, {"input": x})[0], x.sum(axis=1), 1e-5, strict=True)


def test_the_example_may_be_one_sample_where_the_model_needs_two(exported):
    session = exported(lambda x: F.batch_norm(x, None, None, training=True), X[:1])
    wanted = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0) + 1e-5)
    np.testing.assert_allclose(session.run(None, {"input": X})[0], wanted, atol=1e-5)


def test_several_inputs_and_named_outputs(exported):
    session = exported(lambda x, i: {"picked": x.gather(1, i), "total": x.sum()}, (X, np.zeros((4, 1), int)))
    ports = [(port.name, port.shape) for port in session.get_inputs() + session.get_outputs()]
    assert ports == [("input_0", ["batch", 6]), ("input_1", ["batch", 1]), ("picked", ["batch", 1]), ("total", [])]
    assert session.run(["picked"], {"input_0": X[:2], "input_1": [[5], [1]]})[0].tolist() == [[X[0, 5]], [X[1, 1]]]


def test_a_plain_network_gives_a_plain_graph(tmp_path):
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    model = nn.Sequential(*layers, nn.Dropout())
    ac.export_onnx(model, ac.randn(1, 1, 6, 6), tmp_path / "m.onnx", {"note": "权重"})
    file = onnx.load(tmp_path / "m.onnx")
    kinds = ["Conv", "BatchNormalization", "Relu", "MaxPool", "Reshape", "Gemm", "Identity"]
    assert [node.op_type for node in file.graph.node] == kinds
    assert set(model.state_dict()) - {t.name for t in file.graph.initializer} == {"1.num_batches_tracked"}
    assert {entry.key: entry.value for entry in file.metadata_props} == {"note": "权重"}


class Cube(ac.Op):
    def forward(self, kernels, x):
        return x**3


def swallowing(x):
    try:
        return x * x.max().item()
    except ValueError:
        return x


calls = itertools.count()
REFUSED = {
    "own op": (Cube(), "Cube has no ONNX form"),
    "if": (lambda x: x if x.sum() > 0 else -x, "reads values"),
    "item": (lambda x: x / x.max().item(), "reads values"),
    "numpy": (lambda x: x + np.sort(x.numpy()), "reads values"),
    "tensor as a slice's end": (lambda x: x[:, : x.argmax()], "reads values"),
    "swallowed": (swallowing, "reads values"),
    "mask": (lambda x: x[x > 0].mean(), "ac.where"),
    "dropout": (lambda x: F.dropout(x), "training=self.training"),
    "noise": (lambda x: x + ac.randn_like(x), "random"),
    "NumPy's noise": (lambda x: x + np.random.default_rng(next(calls)).normal(), "no simple formula"),
    "counter": (lambda x: x + next(calls), "no simple formula"),
    "irregular array": (lambda x: x.T * np.sin(np.arange(len(x))), "grows with the batch"),
    "loop": (lambda x: ac.stack([row.tanh() for row in x]), "no loop"),
    "chunks": (lambda x: ac.cat([x[i : min(i + 256, len(x))] for i in range(0, len(x), 256)]), "batch of 4099"),
    "first rows": (lambda x: x[:64].mean(axis=0), "batch of 4099"),
    "large batches": (lambda x: x.tanh() if len(x) > 100 else x.sigmoid(), "batch of 4099"),
    "the example's size": (lambda x: x.tanh() if len(x) == 4 else x, "other ops on a batch of 3 than on one of 4"),
    "a number at the example's size": (lambda x: x * (2 if len(x) == 4 else 3), "no simple formula"),
    "half the batch": (lambda x: x[: len(x) // 2].sum(), "no simple formula"),
    "single samples": (lambda x: x * (2 if len(x) == 1 else 3), "batch of 1"),
    "fixed batch": (lambda x: x.reshape(4, 2, 3), r"fails on a batch of 3.*len\(x\)"),
    "no tensor": (lambda x: (x, "cat"), "returns a str"),
    "no input": (lambda x: ac.ones(3), "no output is computed from the input"),
    "name": (lambda x: {"input": x}, "cannot be named"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_say_why_and_keep_the_old_file(tmp_path, name):
    function, message = REFUSED[name]
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(ExportError, match=message):
        ac.export_onnx(function, X, tmp_path / "m.onnx")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("size", [1, 2, 3, 5, 32, 4099])
def test_a_branch_at_the_examples_size_is_never_dropped(size, reproduces, exported, tmp_path):
    example = np.resize(X, (size, 6))
    with pytest.raises(ExportError, match="free batch size"):
        ac.export_onnx(lambda x: -x if len(x) == size else x * 2, example, tmp_path / "m.onnx")
    session = exported(lambda x: (x @ x[:1].T).mean() / len(x) ** 2, example)
    np.testing.assert_allclose(session.run(None, {"input": X})[0], (X @ X[:1].T).mean() / 16, 1e-5)


def test_a_recording_does_not_keep_the_activations(tmp_path):
    seen = []

    def model(x):
        seen.append(weakref.ref(x.exp()._array))
        assert seen[-1]() is None
        return x + 1

    ac.export_onnx(model, X, tmp_path / "m.onnx")
    assert len(seen) == 4


def test_a_custom_op_is_refused_by_name_but_may_act_on_weights(reproduces, tmp_path):
    soft = ac.custom_op(lambda x: x / (1 + abs(x)), lambda grad, x: grad / (1 + abs(x)) ** 2, name="softsign")
    with pytest.raises(ExportError, match="softsign"):
        ac.export_onnx(soft, X, tmp_path / "m.onnx")
    reproduces(lambda x: F.linear(x, soft(ac.tensor(X))), (6,))


def test_values_that_bypass_the_ops_are_not_baked_in(tmp_path):
    with pytest.raises(ExportError):
        ac.export_onnx(lambda x: x + ac.Tensor(np.sin(x._array)), np.zeros((1, 6)), tmp_path / "m.onnx")


def test_a_bad_example(tmp_path):
    for example in 1.0, X[:0], ():
        with pytest.raises(ExportError, match="must be a batch"):
            ac.export_onnx(nn.ReLU(), example, tmp_path / "m.onnx")
    with pytest.raises(ValueError, match=r"shape \(4, 6\) does not fit"):
        ac.export_onnx(nn.Linear(5, 2), X, tmp_path / "m.onnx")


def test_weights_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(proto, "LARGEST_WEIGHTS", 50)
    with pytest.raises(ExportError, match="an ONNX file holds"):
        ac.export_onnx(nn.Linear(6, 2), X, tmp_path / "m.onnx")


class Remembering(nn.Module):
    def __init__(self, counts):
        self.counts, self.last = counts, None
        self.register_buffer("seen", 0.0)

    def forward(self, x):
        self.last = x
        if self.counts:
            self.seen.add_(1)
        return x


@pytest.mark.parametrize("counts", [False, True])
def test_the_model_is_left_as_found(tmp_path, counts):
    model = nn.Sequential(nn.Linear(6, 3), nn.BatchNorm1d(3), nn.Dropout().eval(), nn.Dropout(), Remembering(counts))
    model(X).sum().backward()

    def snapshot():
        values = [t.tolist() for t in (*model.state_dict().values(), *(p.grad for p in model.parameters()))]
        return values, [m.training for m in model.modules()], id(model[4].last), ac.is_grad_enabled()

    before = snapshot()
    if counts:
        with pytest.raises(ExportError, match=r"Remembering.forward.*keeps no state"):
            ac.export_onnx(model, X, tmp_path / "m.onnx")
    else:
        ac.export_onnx(model, X, tmp_path / "m.onnx")
    assert snapshot() == before


def test_modules_behind_a_function_run_in_eval_mode(exported):
    dropout = nn.Dropout()
    assert (exported(lambda x: dropout(x) * 2, X).run(None, {"input": X})[0] == X * 2).all()
    assert dropout.training


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.onnx").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ac.export_onnx(nn.ReLU(), X, tmp_path / "m.onnx")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
