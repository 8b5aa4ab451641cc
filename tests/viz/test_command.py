"""`autocnn graph`, and the page that `autocnn train` leaves."""

import base64
import json
import re
import sys

import numpy as np
import pytest

from autocnn.cli import main
from autocnn.viz import drawing


def first_input(path):
    """The part of the batch that a saved page holds."""
    steps, pack = map(json.loads, re.findall('type="application/json">(.*?)</script>', path.read_text("utf-8")))
    array = pack["arrays"][steps["ops"][-1]["inputs"][0]["value"]]
    return np.frombuffer(base64.b64decode(array["data"]), array["type"]).reshape(array["kept"])


@pytest.fixture
def data(tmp_path):
    """Three classes of flat pictures, which no random batch resembles."""
    labels = np.arange(30) % 3
    np.savez(tmp_path / "flat.npz", x=np.full((30, 6, 6), 255, np.uint8), y=labels)
    return str(tmp_path / "flat.npz")


def test_a_model_by_name(tmp_path, capsys):
    assert main(["graph", "lenet5", "-o", str(tmp_path / "net.svg"), "--depth", "1", "--batch-size", "2"]) == 0
    assert re.search(r"c1\.weight.*\(6, 1, 5, 5\)", (tmp_path / "net.svg").read_text("utf-8"))
    assert "random pixels" in capsys.readouterr().err


def test_a_model_is_fitted_to_the_given_data(tmp_path, data):
    assert main(["graph", "mlp", "--data", data, "-o", str(tmp_path / "net.html")]) == 0
    np.testing.assert_array_equal(first_input(tmp_path / "net.html"), np.ones((8, 36)))


def test_a_run_has_its_page_and_is_drawn_on_its_own_data(tmp_path, data, capsys):
    run, page = tmp_path / "run", tmp_path / "net.html"
    assert main(["train", data, "--model", "mlp", "--epochs", "1", "--out", str(run)]) == 0
    assert (first_input(run / "backprop.html") == 1).all()
    assert main(["graph", str(run), "-o", str(page)]) == 0
    assert (first_input(page) == 1).all()
    (tmp_path / "flat.npz").unlink()
    assert main(["graph", str(run), "-o", str(page)]) == 0
    assert "random pixels" in capsys.readouterr().err


def test_without_graphviz_a_run_still_gets_its_report_and_its_page(tmp_path, data, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing._pygraphviz.cache_clear()
    assert main(["train", data, "--model", "mlp", "--epochs", "1", "--out", str(tmp_path / "run")]) == 0
    assert "apt install" in capsys.readouterr().err
    assert re.findall('href="(.*?)"', (tmp_path / "run" / "report.html").read_text("utf-8")) == ["backprop.html"]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["mlp", "-o", "net.gif"], "must end in"), (["nonesuch", "-o", "net.svg"], "no such run folder")],
)
def test_a_mistake_exits_2(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["graph", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
