"""The step-through page: one file that holds its markup, styles, scripts, graph and numbers."""

import html
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from ..diagram import draw
from ..folding import fold
from ..names import printable
from ..record import Record
from .arrays import Packer
from .steps import describe

MAX_BYTES, MAX_STEPS, MAX_INPUTS = 2_800_000, 2000, 8000
_MAX_NODES = 120  # more than a still picture takes, since the page scrolls to the current node
_SCRIPTS = "arrays.js", "heatmap.js", "views.js", "windows.js", "main.js"


def build_page(record: Record, title: str, samples: Sequence[int] | None, max_bytes: int, depth: int | None) -> str:
    steps, inputs = len(record.steps), sum(len(step.uses) for step in record.steps)
    if not steps:
        raise ValueError("this tensor is a leaf, so its backward pass has no steps to show")
    if steps > MAX_STEPS or inputs > MAX_INPUTS:
        raise ValueError(
            f"this backward pass has {steps:,} steps with {inputs:,} inputs, and a page holds at most {MAX_STEPS:,} "
            f"with {MAX_INPUTS:,}; save it as .svg for the folded graph, or trace a smaller part"
        )
    boxes = fold(record, depth, _MAX_NODES)
    svg = draw(record, boxes, brief=True).pipe("svg", encoding="utf-8")
    svg = re.sub(r"<!--.*?-->|<title>.*?</title>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    packer = Packer(record, samples)
    described = describe(record, boxes, packer)
    assets = files(__package__)
    template = Template((assets / "page.html").read_text("utf-8"))
    parts = {
        "title": html.escape(printable(title)),
        "style": (assets / "page.css").read_text("utf-8"),
        "script": "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
        "graph": svg,
        "steps": _json(described),
    }
    room = max_bytes - len(template.substitute(parts, arrays="").encode())
    return template.substitute(parts, arrays=_json(packer.pack(room)))


def _json(data: object) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
