"""The page, driven in headless Chromium. Every test also fails on a logged error or a request to the network."""

import json
import re
import shutil
from dataclasses import dataclass

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

playwright = pytest.importorskip("playwright.sync_api")

# Every cell of every heatmap under a selector, as (symbol, index, number).
CELLS = """(selector) => [...document.querySelectorAll(selector)].flatMap(({ heatmap: { plane, symbol } }) => {
    const cells = [];
    forCells(plane, (row, column) => {
        const number = plane.at(row, column);
        if (number !== undefined && number !== null) cells.push([symbol, plane.index(row, column), number]);
    });
    return JSON.stringify(cells);
})"""


@pytest.fixture(scope="module")
def tab():
    with playwright.sync_playwright() as driver:
        path = shutil.which("chromium") or driver.chromium.executable_path
        if not shutil.which(path):
            pytest.skip("needs Chromium")
        browser = driver.chromium.launch(executable_path=path)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error.stack),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.startswith(tmp_path.as_uri()) or problems.append(request.url),
    }

    def open_page(trace, width=1366, scheme="light", motion="reduce", **options):
        tab.set_viewport_size({"width": width, "height": 768})
        tab.emulate_media(color_scheme=scheme, reduced_motion=motion)
        tab.goto(trace.save(tmp_path / "page.html", **options).as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


@pytest.fixture
def trace(net):
    model, x, y = net
    return ac.viz.trace(F.cross_entropy(model(x), y), model)


def heatmaps(page, selector):
    return [json.loads(cells) for cells in page.evaluate(CELLS, selector)]


def go(page, number):
    page.locator("#slider").fill(str(number))


def point(page, selector, row, column):
    canvas = page.locator(f"{selector} canvas").last
    rows, columns = canvas.evaluate("c => [c.parentNode.heatmap.plane.rows, c.parentNode.heatmap.plane.columns]")
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + (column + 0.5) / columns * box["width"], box["y"] + (row + 0.5) / rows * box["height"])


def assert_shows(page, step):
    """The cards hold the step's own numbers, bit for bit, at the indices that they state."""
    arrays = [step.output, step.dy]
    arrays += [array for pair in zip(step.inputs, step.grads) for array in pair if array is not None]
    for array, cells in zip(arrays, heatmaps(page, '#flow figure:not([data-symbol^="Σ"])'), strict=True):
        assert cells
        assert [number for _, _, number in cells] == [array[tuple(index)].item() for _, index, _ in cells]


def test_buttons_keys_slider_and_graph_all_step(show, trace):
    page, count = show(trace), len(trace.steps)
    for act, number in [
        (lambda: page.keyboard.press("ArrowLeft"), 1),
        (lambda: page.click("#next"), 2),
        (lambda: page.keyboard.press("ArrowRight"), 3),
        (lambda: page.click("#previous"), 2),
        (lambda: go(page, 6), 6),
        (lambda: page.keyboard.press("ArrowRight"), 7),  # once, though the slider has the focus
        (lambda: page.keyboard.press("End"), count),
        (lambda: page.keyboard.press("PageDown"), count),
        (lambda: page.locator("#graph .node", has_text="Tanh").click(), count - 1),
    ]:
        act()
        step = trace.steps[number - 1]
        assert page.inner_text("#count") == f"Step {number} of {count}"
        assert page.inner_text("#rule") == " ".join(step.node.op.__doc__.split())
        assert step.op in page.text_content("#graph .node.current")


def test_every_number_is_the_engines(show, trace):
    page = show(trace, samples=[2, 0])
    go(page, len(trace.steps))
    for picker, choice in ("#sample", "0"), ("#channel", "2"), ("#inner", "1"):
        page.select_option(picker, label=choice)
    assert [cells[0][1][:2] for cells in heatmaps(page, "#flow figure")[:4]] == [[0, 2], [0, 2], [0, 1], [2, 1]]
    for step in trace.steps:
        go(page, step.number)
        assert_shows(page, step)


def test_pointing_gives_the_number_that_backward_gives(show, net):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    page = show(ac.viz.trace(loss, model))
    loss.backward()
    go(page, 2)
    point(page, '#flow [data-symbol="dw"]', 3, 7)
    entry, number = page.inner_text("#tip").replace("−", "-").split(" = ")
    assert entry == "dw[3, 7]"
    assert float(number) == pytest.approx(model.dense.weight.grad[3, 7].item(), rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"stride": (2, 3), "padding": (1, 4)}, {"dilation": 2, "padding": "same"}, {"groups": 2, "stride": 2}],
)
def test_the_sliding_windows_add_up_to_the_gradients(show, options):
    conv, x = nn.Conv2d(4, 4, (3, 2), dtype=np.float64, **options), ac.randn(2, 4, 6, 7, dtype=np.float64)
    loss = ac.sin(conv(x.requires_grad_())).sum()
    page = show(ac.viz.trace(loss, conv))
    loss.backward()
    go(page, 3)

    def shares(picker, choices, symbol, cell):
        for choice in choices:
            page.select_option(picker, str(choice))
            point(page, f'#mechanism [data-symbol="{symbol}"]', *cell)
            yield float(page.get_attribute("#mechanism .readout", "data-share"))

    page.select_option("#inner", "1")
    channels, channel = ([2, 3], 3) if "groups" in options else (range(4), 1)
    for cell in (0, 0), (3, 4):
        assert sum(shares("#channel", channels, "dx", cell)) == pytest.approx(x.grad[0, channel, *cell].item())
    kernel, rotated = ([cell[2] for cell in cells] for cells in heatmaps(page, '#mechanism [data-symbol="w"]'))
    assert kernel == rotated[::-1] == conv.weight.numpy()[3, 1].ravel().tolist()
    page.get_by_text("Gradient of the kernel").click()
    assert sum(shares("#sample", [0, 1], "dw", (2, 1))) == pytest.approx(conv.weight.grad[3, 1, 2, 1].item())


def test_the_window_slides_by_itself_from_past_the_edge(show):
    page = show(ac.viz.trace(nn.Conv2d(1, 1, 3)(ac.randn(1, 1, 5, 5)).sum()), motion="no-preference")
    go(page, 2)
    point(page, '#mechanism [data-symbol="dy"]', 0, 0)
    assert page.inner_text("#tip") == "padding"
    assert page.inner_text("#mechanism .readout").startswith("dx[0, 0, 0, 0]")
    page.mouse.move(0, 0)
    playwright.expect(page.locator("#mechanism .readout")).not_to_contain_text("dx[0, 0, 0, 0]")


def test_a_max_pool_marks_the_cells_that_get_delta(show):
    x = ac.randint(0, 3, (1, 1, 7, 6)).astype(np.float32).requires_grad_()  # with many ties
    loss = F.max_pool2d(x, (3, 2), stride=2, padding=1, dilation=(1, 2)).sum()
    page = show(ac.viz.trace(loss))
    loss.backward()
    go(page, 2)
    dots = page.locator('#mechanism [data-symbol="dx"]').first.evaluate("figure => figure.heatmap.dots")
    marked = np.zeros((7, 6))
    np.add.at(marked, tuple(np.transpose(dots)), 1)
    np.testing.assert_array_equal(marked, x.grad.numpy()[0, 0])


def test_a_mean_pool_spreads_evenly(show):
    page = show(ac.viz.trace((F.avg_pool2d(ac.randn(1, 1, 4, 4, requires_grad=True), 2) * 6).sum()))
    go(page, 3)
    assert page.inner_text("#mechanism .readout").endswith("gets 0.25 × δ = 1.5")
    assert [cell[2] for cell in heatmaps(page, '#mechanism [data-symbol="dx"]')[-1]] == [1.5] * 4


def test_a_value_used_twice_waits_for_its_contributions(show):
    h = ac.tensor(3.0, requires_grad=True) * 2
    page = show(ac.viz.trace(h * 5 + h))
    assert page.locator("#flow .badge").all_inner_texts() == ["1 of 2 contributions received"]
    assert page.text_content("#graph .tally") == "1 of 2"
    go(page, 2)
    assert page.locator("#flow .badge").all_inner_texts() == ["2 of 2 contributions received"]
    assert heatmaps(page, '[data-symbol="Σda"]') == [[["Σda", [], 6]]]
    assert page.locator("#graph .waiting").count() == 0


@dataclass(frozen=True)
class Cube(ac.Op):
    """y = x**3 <b>cubed</b></script>, so dx = 3 * x**2 * dy."""

    def forward(self, kernels, x):
        return x**3

    def vjp(self, wanted, dy, x):
        return 3 * x**2 * dy


def test_users_own_ops_get_the_general_view(show):
    def swish(x, scale):
        return x * np.tanh(scale), (x, scale)

    own = ac.custom_op(swish, lambda dy, cache: (dy * np.tanh(cache[1]), dy * cache[0]), cache=True)
    x = ac.randn(2, 3, 2, 4, 4, requires_grad=True)
    loss = own(Cube()(x), x * 2).sum()
    loss.backward()
    trace = ac.viz.trace(loss)
    page = show(trace)
    for step in trace.steps:
        go(page, step.number)
        assert_shows(page, step)
        assert page.inner_text("#op") == step.op
        assert page.locator('[data-symbol="d_scale"]').count() == (step.op == "swish")
    assert page.inner_text("#rule") == Cube.__doc__


def test_names_stay_text(show, awkward_names):
    leaves = [ac.tensor([1.0], requires_grad=True, name=name) for name in awkward_names]
    page = show(ac.viz.trace(ac.concatenate(leaves).sum(), title="</title><i>"))
    go(page, 2)
    assert page.title() == "Backpropagation </title><i>"
    assert page.eval_on_selector_all(".name", "all => all.map(p => p.firstChild.data.trim())")[1:] == awkward_names
    assert sorted(page.locator("#graph .leaf text:first-of-type").all_text_contents()) == sorted(awkward_names)


def test_a_small_budget_crops_tensors_and_says_so(show):
    model = nn.Sequential(nn.Conv2d(1, 12, 3), nn.Conv2d(12, 12, 3, groups=2), nn.MaxPool2d(2), nn.Flatten())
    model = nn.Sequential(*model, nn.Linear(12 * 18 * 18, 3))
    trace = ac.viz.trace(model(ac.randn(5, 1, 40, 40)).sum(), model)
    page = show(trace, max_bytes=150_000)
    assert len(trace.html(max_bytes=150_000).encode()) <= 150_000
    assert re.search("of the 5 samples.*first channels", page.inner_text("#held"))
    for step in trace.steps:
        go(page, step.number)
        assert_shows(page, step)


def test_odd_tensors_break_nothing(show):
    x = ac.tensor(np.array([[[[np.nan, np.inf], [0, -1]]]], np.float16), requires_grad=True)
    w = ac.ones(1, 1, 1, 1, requires_grad=True)
    with np.errstate(all="ignore"):
        parts = [F.max_pool2d(F.conv2d(x, w), 2), x[:0], x[x > 0], F.conv2d(ac.ones(0, 1, 2, 2), w)]
        parts += [ac.stack([w] * 20), F.linear(ac.ones(0, 1), w[0, 0]), F.max_pool2d(x[:0], 2)]
        trace = ac.viz.trace(sum(part.sum() for part in parts))
    page, notes = show(trace), ""
    for step in trace.steps:
        go(page, step.number)
        notes += page.inner_text("#flow")
    assert "non-finite gradient" in notes
    assert "and 8 more inputs" in notes


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1024, "light")])
def test_it_fits_the_screen_and_follows_its_theme(show, trace, width, scheme):
    page = show(trace, width, scheme)
    for step in trace.steps:
        go(page, step.number)
        overflow = "all => all.map(e => e.scrollWidth - e.clientWidth)"
        assert page.eval_on_selector_all("html, main", overflow) == [0, 0]

    def is_dark():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() != (scheme == "dark")


def test_a_notebook_shows_the_page(show, trace, tmp_path):
    page = show(trace)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{trace._repr_html_()}", "utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#op").inner_text() == "Linear"


@pytest.mark.parametrize(
    "options", [{}, {"reduction": "none", "label_smoothing": 0.3}, {"weight": [1.0, 2, 5]}, {"ignore_index": 2}]
)
def test_cross_entropy_shows_probability_less_target(show, options):
    logits = nn.Linear(2, 3)(ac.randn(4, 2))
    trace = ac.viz.trace(F.cross_entropy(logits, [2, 0, 1, 1], **options).sum() * 3)
    (step,) = [step for step in trace.steps if step.op == "CrossEntropy"]
    page = show(trace)
    go(page, step.number)
    for sample in 0, 1:
        page.select_option("#sample", str(sample))
        text = page.inner_text(".readout").replace(" − ", " ").replace("−", "-")
        row, column, probability, t, weight, dx = map(float, re.findall(r"-?\d[\d.e-]*", text))
        entry = sample, int(column)
        assert row == sample
        assert probability == pytest.approx(F.softmax(logits, 1).numpy()[entry], rel=1e-3)
        assert [dx, (probability - t) * weight] == pytest.approx([step.grads[0][entry]] * 2, rel=3e-3)


def test_a_shared_convolutions_cards_stay_in_one_row_on_a_projector(show):
    conv = nn.Conv2d(2, 2, 3, padding=1)
    page = show(ac.viz.trace(conv(ac.tanh(conv(ac.randn(2, 2, 6, 6)))).sum()), 1280)
    for number in 2, 4:
        go(page, number)
        assert len(set(page.eval_on_selector_all(".card", "all => all.map(e => e.offsetTop)"))) == 1
