"""One headless Chromium for all these tests. Each test also fails on a logged error or a request to the network."""

import shutil
from itertools import count

import pytest

import autocnn as ac
import autocnn.nn.functional as F

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="session")
def tabs():
    """A tab with a mouse, and one with a touch screen."""
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        path = shutil.which("chromium") or driver.chromium.executable_path
        if not shutil.which(path):
            pytest.skip("needs Chromium")
        browser = driver.chromium.launch(executable_path=path)
        yield {"desktop": browser.new_page(), "phone": browser.new_page(**PHONE)}
        browser.close()


@pytest.fixture
def show(tabs, tmp_path):
    """Opens a trace or a file at an address such as "#2". Further options go to the trace's `save`."""
    problems, numbers = [], count()
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.startswith("file:") or problems.append(request.url),
    }

    def open_page(source, address="", device="desktop", scheme="light", motion="reduce", **options):
        tab = tabs[device]
        if device == "desktop":
            tab.set_viewport_size({"width": 1280, "height": 720})
            tab.mouse.move(0, 0)
        tab.emulate_media(color_scheme=scheme, reduced_motion=motion)
        if isinstance(source, ac.viz.Trace):
            source = source.save(tmp_path / f"{next(numbers)}.html", **options)
        tab.goto(source.as_uri() + address)
        return tab

    for tab in tabs.values():
        for event, listener in listeners.items():
            tab.on(event, listener)
    yield open_page
    for tab in tabs.values():
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
    assert problems == []


@pytest.fixture
def trace(net):
    model, x, y = net
    return ac.viz.trace(F.cross_entropy(model(x), y), model)


@pytest.fixture
def lenet():
    model = ac.models.lenet5()
    for name, parameter in model.named_parameters():
        if name.startswith("s"):  # A subsampling layer starts alike in all channels, which would hide a mix-up.
            parameter.assign(ac.rand(*parameter.shape))
    return ac.viz.trace(F.cross_entropy(model(ac.rand(3, 1, 28, 28)), [4, 0, 7]), model)
