import numpy as np
import pytest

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
def images():
    return np.random.default_rng(0).integers(0, 256, (12, 4, 4), dtype=np.uint8)


@pytest.fixture
def labels():
    return np.arange(12) % 3
