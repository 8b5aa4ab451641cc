"""Runs of format version 1, made by released/make.py, give the answers that they gave then."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import autocnn as ac

RELEASED = Path(__file__).parent / "released"
MAKE = runpy.run_path(str(RELEASED / "make.py"))
ANSWERS = json.loads((RELEASED / "answers.json").read_bytes())


@pytest.fixture(autouse=True)
def runs(quick):
    MAKE["write_data"]()
    for run in "finished", "interrupted":
        shutil.copytree(RELEASED / run, run)


def still_holds(then, now):
    """An answer may have gained figures."""
    return all(still_holds(then[key], now[key]) for key in then) if isinstance(then, dict) else then == now


@pytest.mark.parametrize("question", ANSWERS)
def test_the_answers_are_the_same(quick, question):
    then, now = ANSWERS[question], quick.json(*MAKE["QUESTIONS"][question])
    for old, new in zip(then.get("predictions", ()), now.get("predictions", ()), strict=True):
        assert (Path(new["file"]), new["label"]) == (Path(old["file"]), old["label"])
        assert new["probability"] == pytest.approx(old["probability"], abs=1e-5)
    assert all(still_holds(then[key], now[key]) for key in then.keys() - {"predictions"})


def test_the_exported_file_gives_the_same_answer(quick):
    reference = pytest.importorskip("onnx.reference")
    assert quick.json("export", "finished", "-o", "a.onnx")["preprocessing"] == {
        "shape": [1, 4, 4],
        "pixel_range": [0, 255],
    }
    [[logits]] = reference.ReferenceEvaluator("a.onnx").run(
        None, {"input": MAKE["pixels"](50)[None, None] / np.float32(255)}
    )
    then = next(each for each in ANSWERS["predict"]["predictions"] if each["file"] == "new/plain.png")
    assert (np.exp(logits) / np.exp(logits).sum())[int(then["label"])] == pytest.approx(then["probability"], abs=1e-5)


def test_an_interrupted_run_ends_as_if_left_alone(quick):
    Path("pictures/credits.csv").write_text("file,author\n0.png,Ann\n1.png,Bo\n", "utf-8")  # which it never read
    quick("train", "--out", "interrupted", "--resume", *MAKE["OWN"])
    assert "epoch 1/" not in quick.err and "epoch 4/4" in quick.err
    resumed = ac.load("interrupted/model.safetensors")
    for name, expected in ac.load(RELEASED / "left-alone.safetensors").items():
        if name not in ("0.bias", "1.running_mean"):  # before a batch norm, a bias moves by rounding errors alone
            np.testing.assert_allclose(resumed[name].numpy(), expected.numpy(), atol=1e-5)


def test_a_finished_run_takes_more_epochs_and_keeps_its_preprocessing(quick):
    assert quick.json("train", "--out", "finished", "--resume", "--epochs", 4)["epochs"] == 4
    assert "epoch 3/" not in quick.err and "range_from" not in Path("finished/run.json").read_text("utf-8")
