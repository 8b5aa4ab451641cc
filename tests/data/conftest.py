import numpy as np
import pytest
from PIL import Image

from autocnn.data import storage


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("AUTOCNN_DATA", str(folder))
    return folder


@pytest.fixture
def little_memory(monkeypatch):
    """Makes a few hundred bytes count as a set larger than memory."""
    monkeypatch.setattr(storage, "MEMORY_LIMIT", 100)
    monkeypatch.setattr(storage, "CHUNK", 64)


@pytest.fixture
def tree(tmp_path):
    """Writes a different small picture under each name, and returns the folder."""
    random = np.random.default_rng(0)

    def tree(names):
        for name in names.split() if isinstance(names, str) else names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (4, 4), dtype=np.uint8)).save(tmp_path / name, "PNG")
        return tmp_path

    return tree


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (12, 4, 4), dtype=np.uint8)


@pytest.fixture
def labels():
    return np.arange(12) % 3
