"""The step-through page: one file that holds its markup, styles, scripts and numbers."""

import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template

from ..names import printable
from ..record import Record
from .arrays import Packer
from .steps import describe

MAX_BYTES, MAX_STEPS, MAX_INPUTS = 2_800_000, 2000, 8000
_SCRIPTS = "text arrays heatmap pointer frames cards entries moves windows convolution pool layers outline address main"


def build_page(
    record: Record,
    title: str,
    samples: Sequence[int] | None,
    max_bytes: int,
    depth: int | None,
    links: Mapping[str, str],
) -> str:
    steps, inputs = len(record.steps), sum(len(step.uses) for step in record.steps)
    if not steps:
        raise ValueError("this tensor is a leaf, so its backward pass has no steps to show")
    if steps > MAX_STEPS or inputs > MAX_INPUTS:
        raise ValueError(
            f"this backward pass has {steps:,} steps with {inputs:,} inputs, and a page holds at most {MAX_STEPS:,} "
            f"with {MAX_INPUTS:,}; save it as .svg for the folded graph, or trace a smaller part"
        )
    packer = Packer(record, samples)
    described = describe(record, packer, depth)
    assets = files(__package__)
    template = Template((assets / "page.html").read_text("utf-8"))
    parts = {
        "title": html.escape(printable(title)),
        "style": (assets / "page.css").read_text("utf-8"),
        "script": "\n".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split()),
        "links": "".join(f'<a href="{html.escape(to)}">{html.escape(text)}</a>' for text, to in links.items()),
        "steps": _json(described),
    }
    room = max_bytes - len(template.substitute(parts, arrays="").encode())
    return template.substitute(parts, arrays=_json(packer.pack(room)))


def _json(data: object) -> str:
    """JSON that cannot close the script element that holds it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
