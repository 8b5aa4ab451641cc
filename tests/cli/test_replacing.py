"""A finished run is never lost to an unfinished one."""

import itertools
import shutil
from pathlib import Path

import pytest

from autocnn.cli import replacing
from autocnn.training import Checkpoint

TRAIN = ["train", "--model", "mlp", "--out", "run", "--checkpoint-seconds", 0]


def files(path="run"):
    return {file.name: file.read_bytes() for file in Path(path).iterdir() if file.name[0] != "."}


@pytest.fixture
def old(quick, pictures):
    quick(*TRAIN, pictures, "--epochs", 2)
    return files()


def stop_at_call(patch, owner, name, number):
    """Stop the command, as a kill would, just before a function is called for that time."""
    function, calls = getattr(owner, name), itertools.count(1)

    def stopping(*arguments):
        if next(calls) == number:
            raise KeyboardInterrupt
        return function(*arguments)

    patch.setattr(owner, name, stopping)


@pytest.mark.parametrize("rate", [1e38, 1e9, 3e3])  # only the first makes the loss infinite
def test_a_training_that_diverges_replaces_nothing(quick, old, rate):
    words = "--overwrite", "--optimizer", "minibatch", "--lr", rate, "--epochs", 2
    assert "run stays as it was" in quick.refuses(*TRAIN, *words)
    assert files() == old and not Path("run", replacing.WAITING).exists()
    assert quick.json("train", "--out", "run", "--resume")["classes"] == ["bottom", "top"]


@pytest.mark.parametrize("words", [("--overwrite", "--seed", 5, "--epochs", 4), ("--resume", "--epochs", 4)])
def test_an_interrupted_replacement_waits_and_can_be_resumed(quick, pictures, old, monkeypatch, words):
    shutil.copytree("run", "alone")
    quick(*TRAIN, pictures, *words, "--out", "alone")
    with monkeypatch.context() as patch:
        stop_at_call(patch, Checkpoint, "write", 3)
        quick(*TRAIN, pictures, *words, status=130)
    assert files() == old
    quick("train", "--out", "run", "--resume")
    for name in "model.safetensors", "results.json":
        assert files()[name] == files("alone")[name] != old[name]
    assert not list(Path("run").glob(".replacement*"))


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_stop_while_the_files_are_swapped_never_mixes_two_runs(quick, old, monkeypatch, number):
    with monkeypatch.context() as patch:
        stop_at_call(patch, replacing, "write_whole", number)
        quick(*TRAIN, "digits", "--overwrite", "--epochs", 1, status=130)
    accuracy = quick.json("evaluate", "run", "digits")["accuracy"]
    assert quick.json("train", "--out", "run", "--resume")["test_accuracy"] == accuracy > 0.5
    assert not list(Path("run").glob(".replacement*"))
