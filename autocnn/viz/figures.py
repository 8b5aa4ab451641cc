"""Matplotlib figures that pyplot does not know of, and users' text in them."""

from __future__ import annotations

from functools import partial
from io import BytesIO
from os.path import isfile
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_typed(text: str) -> dict[str, Any]:
    """Options for users' text: no mathtext, and installed fonts for what the usual one lacks, such as Chinese."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

    def missing(characters: set[str], path: str) -> set[str]:
        return {c for c in characters if not get_font(path).get_char_index(ord(c))}

    families, wanted = list(rcParams["font.family"]), missing(set(text), findfont(FontProperties()))
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        usable = wanted and font.weight == 400 and not font.name.startswith("Last Resort") and isfile(font.fname)
        if usable and (left := missing(wanted, font.fname)) != wanted:
            families, wanted = [*families, font.name], left
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def new_figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), layout=layout)
    vars(figure)["_repr_png_"] = partial(_as_png, figure)  # a notebook shows a bare Figure only once pyplot has run
    return figure


def _as_png(figure: Figure) -> bytes:
    figure.savefig(buffer := BytesIO(), format="png")
    return buffer.getvalue()
