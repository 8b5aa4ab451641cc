import json
import sys

import numpy as np
import pytest
from PIL import Image

from autocnn.cli import main


class Command:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words, status=0):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        self.out, self.err = self._capsys.readouterr()
        assert code == status, self.err
        return self.out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def refuses(self, *words):
        assert self(*words, status=2) == ""
        assert self.err.count("autocnn: error") == 1 and "Traceback" not in self.err
        return self.err.splitlines()[-1]


@pytest.fixture
def autocnn(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Command(capsys)


@pytest.fixture
def quick(autocnn, monkeypatch):
    """The same without the drawings, which take most of a tiny training's time."""
    from autocnn.cli import outcome

    monkeypatch.setattr(outcome, "draw", lambda *_: None)
    return autocnn


@pytest.fixture
def pictures(tmp_path):
    """A folder of two classes: noise with a bright top, and noise with a bright bottom."""
    random = np.random.default_rng(0)
    for name, rows in ("top", slice(0, 5)), ("bottom", slice(5, 10)):
        (folder := tmp_path / "pictures" / name).mkdir(parents=True)
        for number in range(20):
            pixels = random.integers(100, size=(10, 13, 3), dtype=np.uint8)
            pixels[rows] += 150
            Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "pictures"
