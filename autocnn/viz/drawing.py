"""A Digraph that is laid out by the Graphviz inside pygraphviz, so that it needs no `dot` program."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import graphviz

PICTURES = (".svg", ".png", ".pdf")


class Drawing(graphviz.Digraph):
    """A `graphviz.Digraph` whose `pipe`, `render`, `view` and notebook display work on a pip-only install."""

    def pipe(
        self,
        format: str | None = None,
        *_: Any,
        engine: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Any:
        """The picture as bytes, or as text given an `encoding`."""
        format = (format or self.format).lower()
        laid_out = _pygraphviz().AGraph(string=self.source)
        if format == "png" and "dpi" not in laid_out.graph_attr:
            laid_out.graph_attr["dpi"] = 144
        picture = laid_out.draw(format=format, prog=engine or self.engine)
        return picture.decode(encoding) if encoding else picture

    def save(self, filename: Any = None, directory: Any = None, **options: Any) -> str:
        """Write a picture if the name ends in .svg, .png or .pdf, and the DOT source if it names no other format."""
        suffix = Path(filename or "").suffix.lower()
        if suffix in PICTURES:
            return self.render(outfile=Path(directory or self.directory, filename), cleanup=True)
        if suffix[1:] in {"html", *graphviz.FORMATS} - {"dot", "gv"}:
            raise ValueError(f"a graph is saved as .svg, .png, .pdf or .dot, not {suffix}; ac.viz.trace makes the page")
        return super().save(filename, directory=directory, **options)

    def render(
        self,
        filename: Any = None,
        directory: Any = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: Any = None,
        engine: str | None = None,
        **options: Any,
    ) -> str:
        """Write the picture to `outfile` or FILENAME.FORMAT and, unless `cleanup`, the source beside it."""
        folder = Path(self.directory if directory is None else directory)
        if outfile is None:
            format = format or self.format
            source = folder / (filename or self.filename)
            target = Path(f"{source}.{format}")
        else:
            target = Path(outfile)
            format = format or target.suffix[1:] or self.format
            source = folder / filename if filename else target.with_suffix(".gv")
        picture = self.pipe(format, engine=engine)
        if not cleanup:
            write(source, self.source.encode())
        write(target, picture)
        if view:
            graphviz.view(target)
        return str(target)


@cache
def _pygraphviz() -> Any:
    """The library, with its fonts loaded quietly: its own Fontconfig warns about a newer system's settings."""
    try:
        import pygraphviz
    except ImportError as error:
        raise ImportError(
            f"drawing a graph needs pygraphviz and the system libraries that it loads ({error}); "
            "on Debian or Ubuntu: apt install libglib2.0-0 libxrender1 libxext6 libexpat1"
        ) from error

    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="digraph { a [fontname=sans] }").draw(format="svg", prog="dot")
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    return pygraphviz


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
