"""Every script in examples/ runs in an empty folder, and shows what it says that it shows."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import autocnn as ac

ROOT = Path(__file__).parents[1]
ARGUMENTS = {"2_lenet5_mnist": ["digits", "20"]}


def lenet5_learns(found):
    assert len(found["wrong"]) < 0.05 * len(found["labels"])


def the_face_is_found(found):
    assert np.mean(found["accuracies"]) >= 0.92
    assert (found["column"], found["row"]) == pytest.approx((222, 120), abs=20)


def line_searches_end_lowest(found):
    last = {name: losses[-1] for name, losses in found["curves"].items()}
    assert min(last, key=last.get) == "L-BFGS"
    assert max(last, key=last.get) == "batch"
    assert last["conjugate gradient"] < 1.2 * last["L-BFGS"]


def each_pitfall_hurts(found):
    last = {name: errors[-1] for runs in found["experiments"].values() for name, errors in runs.items()}
    assert last["0.3"] == last["Xavier"] == last["cross-entropy"] < 0.02
    assert min(last["3: overshoots"], last["zeros"]) > 0.5
    assert min(last["0.03: crawls"], last["squared error"]) > 0.1


def the_graph_grows(found):
    assert found["ops"].count("Conv2d") == 4
    assert found["accuracy"] > 0.85


def the_shapes_are_outlined(found):
    assert min(found["overlaps"].values()) > 0.7


def the_waves_are_told_apart_at_any_length(found):
    assert min(found["accuracies"].values()) > 0.9


CLAIMS = {  # the other examples assert their own
    "2_lenet5_mnist": lenet5_learns,
    "3_face_classifier": the_face_is_found,
    "4_optimisers": line_searches_end_lowest,
    "5_training_pitfalls": each_pitfall_hurts,
    "7_dynamic_graph": the_graph_grows,
    "signal_classifier": the_waves_are_told_apart_at_any_length,
    "unet_segmentation": the_shapes_are_outlined,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, *arguments):
        path = str(ROOT / "examples" / f"{name}.py")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [path, *arguments])
        return runpy.run_path(path, run_name="__main__")

    return run


def need_pretrained_weights():
    from autocnn.models.hub import download

    pytest.importorskip("huggingface_hub")
    try:
        download("resnet18")
    except OSError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example(name, run, tmp_path, capsys):
    if name == "pretrained_resnet":
        need_pretrained_weights()
    found = run(name, *ARGUMENTS.get(name, ()))
    assert len(capsys.readouterr().out.splitlines()) >= 2
    for picture in {word.strip(".:,") for word in found["__doc__"].split() if ".png" in word}:
        with Image.open(tmp_path / picture) as image:
            assert np.asarray(image.convert("L")).std() > 10
    if name in CLAIMS:
        CLAIMS[name](found)


def test_lenet5_says_so_when_it_cannot_get_mnist(run, monkeypatch, capsys):
    def offline(source, load=ac.data.load):
        if source == "mnist":
            raise ac.data.DataError("cannot download it")
        return load(source)

    monkeypatch.setattr(ac.data, "load", offline)
    assert len(run("2_lenet5_mnist")["wrong"]) < 30  # of 359
    printed = capsys.readouterr()
    assert "in place of MNIST" in printed.err
    assert "Test error on digits" in printed.out
