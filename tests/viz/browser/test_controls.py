"""Moving through the page: by layer and by op, by search and by address, with keys, a mouse or a finger."""

import re
import shutil

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn
from tests.viz.browser.reading import call, cells, entry_in, equation_of, go, point, position_of

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")  # found now, since the tests empty the PATH
STATE = """[document.querySelector("#count").innerText, document.documentElement.dataset.pass,
    document.querySelector("#sample").value, document.querySelector("#channel").value,
    document.documentElement.dataset.theme, location.hash].join(" ")"""
DX = '#mechanism [data-label="dx"]'


def heading(page):
    return " ".join(page.inner_text("h2").split())


def test_lenet5_steps_by_layer_forward_and_then_backward(show, lenet):
    page = show(lenet)
    names = [*dict(ac.models.lenet5().named_children()), ""]
    seen = [(readings[0]["backward"], readings[0]["count"]) for readings in call(page, "walk")]
    assert seen == [(backward, f"Step {number} of 15") for backward in (False, True) for number in range(1, 16)]
    assert page.locator(".row.layer b").all_inner_texts() == [name or "CrossEntropy" for name in names]


def test_a_closed_layer_shows_the_gradients_that_backward_gives(show):
    model = nn.Sequential({"pool": nn.Subsample(3), "squash": nn.ScaledTanh()})
    x = ac.randn(2, 3, 4, 4, requires_grad=True)
    loss = ac.sin(model(x)).sum()
    page = show(ac.viz.trace(loss, model), "#4&sample=1&channel=2")
    loss.backward()
    assert heading(page) == "Step 4 of 4 Subsample pool"
    for label, expected in ("dx", x.grad[1, 2]), ("d_weight", model.pool.weight.grad), ("d_bias", model.pool.bias.grad):
        (shown,) = cells(page, f'#flow [data-label="{label}"]')
        np.testing.assert_allclose([number for _, number in shown], expected.numpy().ravel(), rtol=1e-5)
    assert cells(page, ".chain figure")[-1] == cells(page, '#flow [data-label="dx"]')[0]


def test_buttons_keys_slider_and_list_all_step(show, lenet):
    page = show(lenet)
    for act, expected, row in [
        (lambda: page.keyboard.press("ArrowLeft"), "Step 1 of 15 Conv2d c1", "c1"),
        (lambda: page.click("#next"), "Step 2 of 15 ScaledTanh c1_tanh", "c1_tanh"),
        (lambda: page.click("#backward"), "Step 1 of 15 CrossEntropy", "CrossEntropy"),
        (lambda: page.locator("#slider").fill("27"), "Step 12 of 15 ScaledTanh s2_tanh", "s2_tanh"),
        (lambda: page.keyboard.press("ArrowRight"), "Step 13 of 15 Subsample s2", "s2"),
        (lambda: page.click("#open"), "Step 13.1 of 15 Add op 1 of 5 in s2", "Add"),
        (lambda: page.click("#previous"), "Step 12.3 of 15 Multiply op 3 of 3 in s2_tanh", "Multiply"),
        (lambda: page.click("#open"), "Step 12 of 15 ScaledTanh s2_tanh", "s2_tanh"),
        (lambda: page.click(".chain button:text('Tanh')"), "Step 12.2 of 15 Tanh op 2 of 3 in s2_tanh", "Tanh"),
        (lambda: page.keyboard.press("Enter"), "Step 12 of 15 ScaledTanh s2_tanh", "s2_tanh"),
        (lambda: page.click(".row b:text-is('f6')"), "Step 4 of 15 Linear f6", "f6"),
        (lambda: page.keyboard.press("End"), "Step 15 of 15 Conv2d c1", "c1"),
        (lambda: page.keyboard.press("PageDown"), "Step 15 of 15 Conv2d c1", "c1"),
    ]:
        act()
        assert (heading(page), page.inner_text('.row[aria-current="true"] b')) == (expected, row)


def test_depth_steps_by_block(show, residual_net):
    trace = ac.viz.trace(residual_net(ac.randn(2, 1, 4, 4)).sum(), residual_net)
    page = show(trace, "#2", depth=2)
    assert heading(page) == "Step 2 of 12 Block blocks.9"
    assert page.locator("#mechanism button").count() == 6


def test_the_list_of_layers_can_be_searched(show, lenet):
    page = show(lenet, "#1")
    for words, found in ("SUBS", ["s2", "s4"]), ("c3.bias", ["c3"]), ("tanh c", ["c1_tanh"]), ("nonesuch", []):
        page.fill("#search", words)
        assert page.locator(".row:visible b").all_inner_texts()[: 1 if " " in words else None] == found
    assert page.is_visible("#no-match")
    page.fill("#search", "subsample")
    for expected in "s2", "s4":
        page.keyboard.press("Home")
        page.keyboard.press("Enter")
        assert page.inner_text("#module") == expected


def check_the_address(load, reload, back, click, choose, state):
    """The same visit in any browser."""
    load("#10")
    for _ in range(3):
        click("#next")
    choose("#sample", "2")
    choose("#channel", "3")
    click("#theme")
    click("#open")
    chosen = "Step 13.1 of 15 backward 2 3 dark #13.1&sample=2&channel=3&theme=dark"
    assert state() == chosen
    reload()
    assert state() == chosen
    click("#forward")
    assert state().startswith("Step 1 of 15 forward")
    back()
    assert state() == chosen
    load(None)
    back()
    assert state() == chosen
    load(None)
    load(chosen.split()[-1])
    assert state() == chosen


def test_the_address_holds_the_step_and_the_choices(show, lenet, tmp_path):
    path = lenet.save(tmp_path / "lenet.html")
    (other := tmp_path / "other.html").write_text("<p>Another page", "utf-8")
    page = show(other)

    def load(address):
        show(other) if address is None else show(path, address)

    check_the_address(load, page.reload, page.go_back, page.click, page.select_option, lambda: page.evaluate(STATE))
    for nonsense in "#0.9&sample=99&channel=-1&theme=pink", "#99", "#what":
        go(page, nonsense)
        assert re.match(r"Step (1|15) of 15 \w+ 0 0? light", page.evaluate(STATE))


def test_the_address_in_firefox(lenet, tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not FIREFOX:
        pytest.skip("needs Firefox")
    path = lenet.save(tmp_path / "lenet.html")
    (other := tmp_path / "other.html").write_text("<p>Another page", "utf-8")
    firefox = marionette.Marionette(bin=FIREFOX, headless=True, port=0, gecko_log=str(tmp_path / "firefox.log"))
    try:
        firefox.start_session()
        check_the_address(
            lambda address: firefox.navigate(other.as_uri() if address is None else path.as_uri() + address),
            firefox.refresh,
            firefox.go_back,
            lambda selector: firefox.find_element("css selector", selector).click(),
            lambda selector, value: firefox.find_element("css selector", f'{selector} [value="{value}"]').click(),
            lambda: firefox.execute_script(f"return {STATE}"),
        )
    finally:
        firefox.cleanup()


def test_a_held_cell_stays_when_the_channel_changes(show, lenet):
    page = show(lenet, "#11", motion="no-preference")
    page.mouse.click(*position_of(page, DX, 5, 9))
    point(page, DX, 0, 0)  # on the way to the picker
    page.mouse.move(0, 0)
    for picker, choice, index in ("#channel", "4", (0, 0)), ("#inner", "2", (0, 2)), ("#sample", "1", (1, 2)):
        page.select_option(picker, choice)
        assert entry_in(equation_of(page)[0])[1] == (*index, 5, 9)
    assert page.inner_text("#slide") == "Slide the window"


def test_the_window_slides_by_itself_from_past_the_edge(show):
    page = show(ac.viz.trace(nn.Conv2d(1, 1, 3)(ac.randn(1, 1, 5, 5)).sum()), "#2", motion="no-preference")
    point(page, '#mechanism [data-label="dy"]', 0, 0)
    assert (page.inner_text("#tip"), equation_of(page)[0]) == ("padding", "dx[0, 0, 0, 0]")
    page.mouse.move(0, 0)
    page.wait_for_selector(".equation:not(:has-text('dx[0, 0, 0, 0]'))")


def test_on_a_phone_a_tap_holds_the_window_and_the_button_lets_it_slide(show, trace):
    page = show(trace, f"#{len(trace)}", "phone", motion="no-preference")
    page.touchscreen.tap(*position_of(page, DX, 4, 4))
    assert equation_of(page)[0] == "dx[0, 0, 4, 4]"
    assert page.inner_text(f"{DX} small").startswith("dx[0, 0, 4, 4] = ")
    assert not page.is_visible("#tip")
    page.get_by_text("Slide the window").tap()
    page.wait_for_selector(".equation:not(:has-text('dx[0, 0, 4, 4]'))", timeout=5000)


def test_a_tab_keeps_the_focus_and_a_picker_its_keys(show, lenet):
    page = show(lenet, "#11")
    page.get_by_text("Gradient of the kernel").press("Enter")
    assert page.inner_text(":focus[aria-pressed=true]") == "Gradient of the kernel"
    page.press("#channel", "End")
    assert (page.inner_text("#count"), page.input_value(":focus")) == ("Step 11 of 15", "15")


def test_resnet18_fits_a_projector(show):
    model = ac.models.resnet18(10)
    page = show(ac.viz.trace(F.cross_entropy(model(ac.randn(2, 3, 64, 64)), [0, 1]), model), "#1", max_bytes=900_000)
    sizes = page.eval_on_selector_all(".row > *", "all => all.map(text => parseFloat(getComputedStyle(text).fontSize))")
    assert min(sizes) >= 11
    steps = call(page, "measure")
    assert len(steps) > 60
    assert [step for step in steps if step["beyondRight"] or step["beyondBottom"] or not step["rowIsVisible"]] == []


def test_it_fits_a_phone_and_follows_the_systems_theme(show, trace):
    page = show(trace, device="phone", scheme="dark")
    assert page.evaluate("innerWidth") == 360
    assert [step for step in call(page, "measure") if step["beyondRight"] or not step["rowIsVisible"]] == []

    def is_dark():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert is_dark()
    page.tap("#theme")
    assert not is_dark()


def test_a_notebook_shows_the_page(show, trace, tmp_path):
    (notebook := tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{trace._repr_html_()}", "utf-8")
    frame = show(notebook).frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#op").inner_text() == "Tanh"
