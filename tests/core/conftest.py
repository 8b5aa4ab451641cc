import warnings

import pytest

import autocnn as ac


@pytest.fixture(autouse=True)
def seeded_and_quiet():
    """A numerical warning that a test does not ask for is a failure."""
    ac.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
