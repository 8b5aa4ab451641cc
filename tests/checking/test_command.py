import json

from autocnn.cli import main

MODEL = """
import numpy as np
import autocnn as ac
from autocnn import nn

squash = ac.custom_op(np.tanh, lambda g, x: {factor} * g / np.cosh(x) ** 2, name="squash")

class Net(nn.Module):
    def __init__(self):
        self.first, self.last = nn.Conv2d(1, 2, 3), nn.Linear(8, 10)

    def forward(self, x):
        return self.last(squash(self.first(x)).flatten(1))
"""


def run(tmp_path, factor, *options):
    (tmp_path / "net.py").write_text(MODEL.format(factor=factor))
    return main(["gradcheck", f"{tmp_path / 'net.py'}:Net", "--shape", "1x4x4", *options])


def test_a_right_model_gets_its_table_and_plot(tmp_path, capsys):
    assert run(tmp_path, 1, "--plot", str(tmp_path / "steps.png")) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [(row[0], row[-1]) for row in rows[2:4]] == [("first.weight", "ok"), ("first.bias", "ok")]
    assert (tmp_path / "steps.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_model_exits_with_1(tmp_path, capsys):
    assert run(tmp_path, -1) == 1
    out = capsys.readouterr().out
    assert out.count("WRONG") == 3 and "net.py:13" in out and "sign" in out
    assert run(tmp_path, "np.nan", "--json") == 1
    assert json.loads(capsys.readouterr().out)["failures"][0]["kind"] == "non-finite"


def test_a_second_order_that_does_not_exist_is_a_plain_message(tmp_path, capsys):
    assert run(tmp_path, 1, "--order", "2") == 2
    assert "squash has no second derivative" in capsys.readouterr().err
