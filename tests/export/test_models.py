"""The built-in models and the `export` command, against ONNX Runtime."""

import inspect
import json

import numpy as np
import pytest

import autocnn as ac
from autocnn.cli import main
from autocnn.models import RECIPES

OWN = """
from autocnn import nn

class Net(nn.Module):
    def __init__(self):
        self.fc = nn.Linear(64, 10)

    def forward(self, x):
        return self.fc(x.view(x.size(0), -1)){}
"""


@pytest.mark.parametrize("name", RECIPES)
def test_every_built_in_model(reproduces, name):
    ac.manual_seed(0)
    build = RECIPES[name].build
    channels, *size = inspect.signature(build).parameters["shape"].default
    model, shape = build(), (channels, *np.minimum(size, 64))  # ResNet takes any size
    with ac.no_grad():
        model(ac.rand(4, *shape))  # moves batch norm's statistics off their starting values
    reproduces(model, shape, batches=(1, 7), tolerance=1e-4)


def train(tmp_path, *options):
    assert main(["train", "digits", "--epochs", "1", "--out", str(tmp_path / "run"), *options]) == 0
    return str(tmp_path / "run")


def test_the_file_alone_classifies_as_the_run_does(tmp_path, capsys):
    runtime = pytest.importorskip("onnxruntime")
    run, file = train(tmp_path), str(tmp_path / "digits.onnx")
    capsys.readouterr()
    assert main(["export", run, "-o", file, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["file"] == file
    session = runtime.InferenceSession(file)
    facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert facts["classes"] == list("0123456789")
    x, labels = ac.data.load_for_evaluation("digits", facts["classes"], facts["preprocessing"]).batch()
    accuracy = np.mean(session.run(["output"], {"input": x})[0].argmax(axis=1) == labels)
    assert main(["evaluate", run, "digits", "--json"]) == 0
    assert accuracy == pytest.approx(json.loads(capsys.readouterr().out)["accuracy"])
    assert accuracy > 0.5


def test_own_models_and_mistakes(tmp_path, capsys):
    pytest.importorskip("onnx")
    (tmp_path / "good.py").write_text(OWN.format(""))
    (tmp_path / "reads.py").write_text(OWN.format(" * x.max().item()"))
    good, reads = (["--model", f"{tmp_path / name}.py:Net"] for name in ("good", "reads"))
    run, file = train(tmp_path, *good), str(tmp_path / "own.onnx")
    for arguments, message in [
        ([run, "-o", file], "name it again with --model"),
        ([run, "-o", file, *reads], "reads.py, line 9"),
        ([run, "-o", f"{run}/model.safetensors", *good], "must end in .onnx"),
        ([run, "-o", str(tmp_path / "absent" / "own.onnx"), *good], "No such file or directory"),
        ([str(tmp_path / "absent"), "-o", file], "no such run folder"),
    ]:
        capsys.readouterr()
        assert main(["export", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*.onnx"))
    assert main(["export", run, "-o", file, *good]) == 0
    assert (tmp_path / "own.onnx").stat().st_size > 650 * 4
