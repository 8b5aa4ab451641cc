"""The backward pass, step by step."""

import html
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ..autograd import Tensor
from ..nn import Module
from .diagram import draw
from .drawing import PICTURES, Drawing, write
from .folding import MAX_NODES, fold
from .page import MAX_BYTES, build_page
from .record import Record, Step
from .replay import replay_in_full

FORMATS = (".html", *PICTURES, ".dot")


class Trace:
    """The `steps` of one backward pass, one for each op, in the engine's order. A notebook shows it as the page."""

    def __init__(self, record: Record, title: str) -> None:
        self._record, self.title = record, title
        self.steps: list[Step] = record.steps

    def graph(self, *, depth: int | None = None, max_nodes: int = MAX_NODES) -> Drawing:
        """What `ac.viz.graph` draws, without a second pass."""
        return draw(self._record, fold(self._record, depth, max_nodes))

    def html(
        self,
        *,
        samples: Sequence[int] | None = None,
        max_bytes: int = MAX_BYTES,
        depth: int | None = None,
        links: Mapping[str, str] | None = None,
    ) -> str:
        """The step-through page. It holds the given `samples` of the batch, or as many as fit in `max_bytes`.

        A step is a layer or, with `depth`, a module that many levels down. `links` maps texts to addresses.
        """
        return build_page(self._record, self.title, samples, max_bytes, depth, links or {})

    def save(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the page as .html, with the options of `html`, or `graph` as .svg, .png, .pdf or .dot, with its own."""
        path = Path(path)
        suffix = check_format(path)
        if suffix == ".html":
            write(path, self.html(**options).encode())
        else:
            drawing = self.graph(**options)
            write(path, drawing.pipe(suffix[1:]) if suffix in PICTURES else drawing.source.encode())
        return path

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __repr__(self) -> str:
        lines = list(map(repr, self.steps[:100]))
        if len(self) > 100:
            lines.append(f"... and {len(self) - 100:,} more steps")
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        try:
            page = html.escape(self.html())
        except ValueError:  # too long for a page, so the notebook lists the steps
            return None
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:820px;border:0" srcdoc="{page}"></iframe>'


def check_format(path: Path) -> str:
    """The suffix of a file that a trace can be saved as."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"cannot tell what to write to {str(path)!r}: its name must end in {', '.join(FORMATS)}")
    return path.suffix.lower()


def trace(loss: Tensor, model: Module | None = None, *, title: str | None = None) -> Trace:
    """Run the backward pass of a scalar `loss` on a copy of its graph, before or after the real one."""
    return Trace(replay_in_full(loss, model), title or ("" if model is None else type(model).__name__))
