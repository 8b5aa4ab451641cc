import os

import pytest

import autocnn as ac

# The reference kernels give the same answers, so a broken tuned kernel would otherwise pass every test.
os.environ.setdefault("AUTOCNN_NO_FALLBACK", "1")


@pytest.fixture(autouse=True)
def _restore_threads():
    before = ac.get_num_threads()
    yield
    ac.set_num_threads(before)


def pytest_collection_modifyitems(config, items):
    if os.name != "posix":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("posix")])
        items[:] = [item for item in items if not item.get_closest_marker("posix")]


def pytest_sessionfinish(session):
    """CI installs everything, so there a skipped test is one that silently stopped running."""
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("AUTOCNN_NO_SKIPS"):
        print(f"\n{len(skipped)} tests were skipped, and AUTOCNN_NO_SKIPS allows none")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
