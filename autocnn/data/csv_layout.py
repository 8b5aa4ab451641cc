"""What the top of a CSV says: where the samples start, and which columns are the label and the pixels."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autocnn.data.errors import DataError
from autocnn.data.names import words
from autocnn.data.part import flat_shape

# Headings of a column of labels, best first.
LABEL_WORDS = ("label", "labels", "class", "target", "y", "category", "digit", "classid", "class_id", "class_name")
ID_WORDS = {"id", "index", "idx", "row", "unnamed", "file", "filename", "path"}
PIXEL_WORDS = {"pixel", "pix", "px", "p"}
FEWEST_PIXELS = 4
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    first_line: int  # of the samples
    width: int
    label: int | None
    label_guessed: bool  # only its position says that it is the label
    pixels: list[int]
    shape: tuple[int, ...]
    channels_last: bool


def is_numeric(cells: list[str], least: int) -> bool:
    """Whether at least `least` cells, and at least half of those that are filled, are numbers."""
    numbers = sum(NUMBER.fullmatch(cell) is not None for cell in cells)
    return numbers >= max(least, sum(map(bool, cells)) / 2)


def find_layout(path: Path, top: list[Row], size: tuple[int, int] | None, label_column: str | int | None) -> Layout:
    """`top` runs from the start of the file to the first samples, and has no empty cells at the ends of rows."""
    start = _first_sample(path, [cells for _, cells in top])
    line, sample = top[start][0], max((cells for _, cells in top[start:]), key=len)
    above = [row for row in top[:start] if _is_header(row[1], len(sample))]
    named = [row for row in above if named_label(row[1]) is not None]
    header_line, header = (named or above)[-1] if above else (line - 1, None)
    if header is not None and len(header) < FEWEST_PIXELS:  # only the label has a heading
        header = header + [""] * (len(sample) - len(header))
    # A short first row must be reported as such, not decide the shape.
    width = len(header) if header else Counter(len(cells) for _, cells in top[start:]).most_common(1)[0][0]
    margin = 0 if header else min(next(n for n, cell in enumerate(cells) if cell) for _, cells in top[start:])

    label = chosen_label(path, header, width, label_column) if label_column is not None else named_label(header)
    columns = [column for column in range(margin, width) if column != label]
    pixels = _pixel_columns(header, columns) if header else columns
    if header and label is None:
        spare = [c for c in sorted(set(columns) - set(pixels)) if header[c] and not words(header[c]) & ID_WORDS]
        if len(spare) > 1:
            choices = " or ".join(repr(header[column]) for column in spare[:5])
            raise DataError(f"is the label {choices}? Name its column 'label'", path, header_line)
        label = spare[0] if spare else None
    if header and (grid := re.fullmatch(r"(\d{1,9})x(\d{1,9})", header[pixels[-1]] if pixels else "")):
        size = int(grid[1]), int(grid[2])
    # Where the pixels make a picture as they stand, no column is taken from them.
    guessed = label is None and not flat_shape(len(pixels), size) and flat_shape(len(pixels) - 1, size) is not None
    if guessed := guessed and not (header and words(header[pixels[0]]) & PIXEL_WORDS):
        text_last = not any(NUMBER.fullmatch(cells[-1]) for _, cells in top[start:])
        label = pixels.pop(-1 if text_last else 0)
    if (shape := flat_shape(len(pixels), size)) is None:
        counted = f"{len(pixels)} columns" + (" of pixels" if header or label is not None else "")
        raise DataError(
            f"{counted} do not make a square picture; remove other columns, or give the size (height, width)",
            path,
            header_line if header else line,
        )
    planar = header is not None and _one_colour_at_a_time([header[column] for column in pixels])
    return Layout(header, header_line + 1, width, label, guessed, pixels, shape, not planar)


def looks_label_last(first: np.ndarray, edges: np.ndarray) -> bool:
    """Whether an unnamed last column makes better labels than the `first`, which then is a picture's corner.

    `edges` are the second column and the last two. A pixel has much the same values as the pixel beside it.
    """
    second, before_last, last = edges.astype(np.float64).T
    classes = np.unique(last)
    numbers_classes = 1 < len(classes) <= len(last) / 2 and (classes % 1 == 0).all() and classes[-1] <= 2 * len(classes)
    if not numbers_classes or first.max() > 255:
        return False
    if _commonest_share(first) > 0.9 and _commonest_share(last) <= 0.6:  # a background, and then varied classes
        return True
    by_chance = 1.9 / np.sqrt(len(last))  # two columns of the same kind differ by more in one file of twenty
    return _difference(last, before_last) > max(1.5 * _difference(first, second), by_chance)


def _commonest_share(column: np.ndarray) -> float:
    return np.unique(column, return_counts=True)[1].max() / len(column)


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance: 0 for the same spread of values, and 1 for values that do not overlap."""
    values = np.union1d(one, other)
    below = [np.searchsorted(np.sort(column), values, side="right") for column in (one, other)]
    return float(np.abs(below[0] - below[1]).max() / len(one))


def _first_sample(path: Path, rows: list[list[str]]) -> int:
    start = next((n for n, row in enumerate(rows) if is_numeric(row, FEWEST_PIXELS) and not _counts_columns(row)), None)
    if start is None:
        raise DataError("holds no samples", path)
    # A broken row just above is a sample to complain about, not a title to skip.
    for row in reversed(rows[:start]):
        if _counts_columns(row) or not (NUMBER.fullmatch(row[0]) or is_numeric(row, 2)):
            break
        start -= 1
    return start


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", name.lower().lstrip("# "))


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row of numbers is a header that counts the columns, as pandas writes one."""
    inner = cells[1:-1] if cells[0] else [cell for cell in cells[1:-1] if cell.isdecimal()]
    inner = [cell for cell in inner if named_label([cell]) is None]
    if len(inner) < 2 or inner[0] not in ("0", "1", "2"):
        return False
    if inner != [str(int(inner[0]) + n) for n in range(len(inner))]:
        return False
    counts_throughout = cells == [str(int(inner[0]) - 1 + n) for n in range(len(cells))]
    return not cells[0] or named_label(cells) is not None or len(inner) > 256 or (counts_throughout and len(cells) > 32)


def _is_header(cells: list[str], width: int) -> bool:
    """Whether a row above the samples names the columns, as opposed to being a title or a note."""
    return sum(map(bool, cells)) >= max(FEWEST_PIXELS, width / 2) or [cell.lower() for cell in cells] == ["label"]


def named_label(header: list[str] | None) -> int | None:
    names = [cell.lower().strip("#:* ") for cell in header or ()]
    return next((names.index(word) for word in LABEL_WORDS if word in names), None)


def chosen_label(path: Path, header: list[str] | None, width: int, choice: str | int) -> int:
    if header and choice in header:
        return header.index(str(choice))
    if isinstance(choice, int) and -width <= choice < width:
        return choice % width
    raise DataError(f"has no column {choice!r} to take the labels from", path)


def _pixel_columns(header: list[str], columns: list[int]) -> list[int]:
    """Those named in a series, such as pixel0, pixel1, ...; without a series, all but the row numbers."""
    patterns = {column: _pattern(header[column]) for column in columns}
    counts = Counter(patterns.values())
    least = max(FEWEST_PIXELS, len(columns) // 8)
    series = [column for column in columns if counts[patterns[column]] >= least]
    if len(series) > len(columns) / 2:
        numbers = {column: [int(n) for n in re.findall(r"\d{1,9}", header[column])] for column in series}
        pattern, *other_patterns = {patterns[column] for column in series}
        # Some programs sort columns by name, which puts pixel10 before pixel2.
        in_file_order = other_patterns or (pattern.count("0") > 1 and pattern != "0x0")
        return series if in_file_order else sorted(series, key=numbers.__getitem__)
    return [column for column in columns if header[column] and not words(header[column]) & ID_WORDS]


def _one_colour_at_a_time(names: list[str]) -> bool:
    """Whether the names run r0, r1, ..., g0, g1, ..., b0, b1, ..."""
    patterns, third = [_pattern(name) for name in names], len(names) // 3
    return len(set(patterns)) == 3 and len(set(patterns[:third])) == 1
