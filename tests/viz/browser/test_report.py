"""A run's report, with the page and the graph beside it."""

import pytest

from autocnn.cli import main


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    assert (
        main(["train", "digits", "--model", "mlp", "--epochs", "3", "--schedule", "onecycle", "--out", str(run)]) == 0
    )
    return run / "report.html"


def test_the_report_the_page_and_the_graph_link_to_one_another(show, report):
    page = show(report)
    for link, target in [
        ("Step through", "backprop.html"),
        ("The report", "report.html"),
        ("The whole graph", "backward.svg"),
        ("report", "report.html"),
        ("Step through", "backprop.html"),
        ("The whole graph", "backward.svg"),
    ]:
        page.locator("a", has_text=link).click()
        page.wait_for_url(report.with_name(target).as_uri())


def test_the_report_is_readable_on_a_phone(show, report):
    page = show(report, device="phone")
    curves = page.eval_on_selector_all(".curves img", "all => all.map(image => [image.alt, image.clientHeight])")
    assert [title for title, _ in curves] == ["Loss", "Accuracy", "Learning rate", "Gradient norm by layer"]
    assert min(height for _, height in curves) > 250
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_report_has_each_layers_gradient_in_each_epoch(show, report):
    head, *rows = (row.split() for row in show(report).locator(".gradients tr").all_inner_texts())
    assert head == ["epoch", "1", "2", "3"]
    assert [row[0] for row in rows] == ["hidden", "output"]
    assert all(len(row) == 4 and all(1e-3 < float(size) < 100 for size in row[1:]) for row in rows)
