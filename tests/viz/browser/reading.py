"""Reading the page as a user does: what its heatmaps and its lines of text say."""

import json
import re
from pathlib import Path

SCRIPT = Path(__file__).with_suffix(".js").read_text("utf-8")
NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?"


def call(page, function, *arguments):
    """Run a function of reading.js. Its result comes as JSON, which is far quicker than Playwright's own way."""
    return json.loads(
        page.evaluate(f"(given) => {{ {SCRIPT}; return JSON.stringify({function}(...given)); }}", arguments)
    )


def go(page, place):
    """Type another step into the address."""
    page.evaluate(
        "place => new Promise(done => { addEventListener('hashchange', done); location.hash = place; })", place
    )


def cells(page, selector):
    """For each heatmap, all its cells as (index, number)."""
    return call(page, "allCells", selector)


def position_of(page, selector, row, column):
    return call(page, "positionOf", selector, row, column)


def point(page, selector, row, column):
    page.mouse.move(*position_of(page, selector, row, column))


def plain(text):
    return text.replace("−", "-")


def entry_in(text):
    """The name and the index of the first entry in a text, such as ("dx", (0, 3))."""
    name, index = re.search(r"(\w+)\[([\d, ]+)\]", text).groups()
    return name, tuple(map(int, index.split(", ")))


def read_equation(text):
    """The line "dx[0] = 1 from here - 3 from there = -2" as ("dx[0]", [(1, "here"), (-3, "there")], -2)."""
    entry, *sides = text.split(" = ")
    total = float(re.match(NUMBER, plain(sides[-1]))[0])
    _, *parts = re.split(rf"(^| \+ | - )({NUMBER}) from ", plain(sides[0]))
    terms = zip(parts[::3], parts[1::3], parts[2::3])
    return entry, [(-float(size) if "-" in sign else float(size), source) for sign, size, source in terms], total


def equation_of(page):
    return read_equation(page.inner_text(".equation"))
