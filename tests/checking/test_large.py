"""A model with many tensors is checked in groups, and shows its progress."""

import numpy as np

import autocnn as ac
from autocnn import nn
from autocnn.checking import progress

from .test_gradcheck import normal


class Deep(nn.Module):
    def __init__(self, middle):
        super().__init__()
        ac.manual_seed(0)
        self.layers, self.middle, self.runs = nn.ModuleList(nn.Linear(4, 4) for _ in range(40)), middle, []

    def forward(self, x):
        self.runs.append(None)
        for number, layer in enumerate(self.layers):
            x = x + 0.3 * ac.tanh(self.middle(layer, x) if number == 20 else layer(x))
        return x


def check(middle):
    model = Deep(middle).double()
    return ac.gradcheck(model, normal(3, 4), raise_exception=False), len(model.runs)


def test_many_tensors_need_few_runs():
    report, runs = check(lambda layer, x: layer(x))
    assert [row.status for row in report.tensors] == ["ok"] * 81 and runs < 40


def test_a_wrong_op_spoils_only_the_tensors_behind_it():
    wrong = ac.custom_op(np.sin, lambda g, x: -g * np.cos(x))
    report, _ = check(lambda layer, x: wrong(layer(x)))
    assert [failure.kind for failure in report.failures] == ["sign"]
    assert [row.status for row in report.tensors] == ["wrong"] * 43 + ["ok"] * 38


def test_one_tensor_that_is_slightly_cut_off_is_found_in_its_group():
    report, _ = check(lambda layer, x: layer(x) + 0.01 * layer.bias.numpy())
    assert [failure.kind for failure in report.failures] == ["cut"]
    assert [row.name for row in report.tensors if row.status == "wrong"] == ["layers.20.bias"]


def test_progress_is_shown_only_when_time_passes(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", np.inf)
    ac.gradcheck(lambda x: x.sin().cos(), normal(3))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    ac.gradcheck(lambda x: x.sin().cos(), normal(3))
    assert "gradcheck: 1 of 2 ops checked alone" in capsys.readouterr().err
