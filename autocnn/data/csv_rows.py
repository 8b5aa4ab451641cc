"""CSV files with one picture a row, as Kaggle, pandas or a spreadsheet saves them."""

import itertools
import warnings
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from autocnn.data import storage
from autocnn.data.csv_layout import FEWEST_PIXELS, NUMBER, Layout, find_layout, is_numeric, looks_label_last
from autocnn.data.csv_text import CELL, DELIMITERS, MAX_LINES_ABOVE, Line, cells_of, read_lines, read_rows
from autocnn.data.errors import DataError
from autocnn.data.labels import CellLabels
from autocnn.data.part import Part

ROWS_SURVEYED = 5


class Table:
    """A CSV whose layout is known and whose samples have yet to be read."""

    def __init__(self, path: Path, size: tuple[int, int] | None, label_column: str | int | None) -> None:
        self.path = path
        self.delimiter = self._find_delimiter()
        top, numeric = [], 0
        for number, text in itertools.islice(read_rows(self.path, self.delimiter), MAX_LINES_ABOVE + ROWS_SURVEYED):
            top.append((number, cells_of(text)))
            if (numeric := numeric + is_numeric(top[-1][1], FEWEST_PIXELS)) == ROWS_SURVEYED:
                break
        self.layout: Layout = find_layout(path, top, size, label_column)

    def read(self, labelled: bool = True) -> Part:
        layout = self.layout
        if labelled and layout.label is None:
            raise DataError(
                f"has no labels: its {len(layout.pixels)} columns make a whole picture. "
                "If one of them is the label, name it 'label' in a header row",
                self.path,
            )
        numbers, cell_labels = array("q"), CellLabels(self.path)
        labels: list[str] = []
        edges = []

        def chunks() -> Iterator[np.ndarray]:
            for lines in self._runs_of_samples():
                values = self._parse(lines)
                edges.append(values[:, [0, -2, -1]])
                numbers.extend(number for number, _ in lines)
                if labelled:
                    labels.extend(cell_labels.name(self._label_cell(text), number) for number, text in lines)
                yield values

        part = Part(self.path, storage.collect(chunks(), self.path), None, layout.shape, layout.channels_last)
        part.lines, part.columns = np.asarray(numbers), layout.pixels
        if not labelled:
            part.files = [f"{self.path}:{number}" for number in numbers]
            return part
        part.labels = np.array(labels)
        doubtful = layout.label_guessed and all(map(str.isdecimal, set(labels)))
        if doubtful and looks_label_last(part.labels.astype(float), np.concatenate(edges)):
            raise DataError(
                "the labels seem to be in the last column, not the first; name their column 'label' in a header row",
                self.path,
            )
        return part

    def _find_delimiter(self) -> str:
        """The one that splits the first row of numbers."""
        for _, line in itertools.islice((row for row in read_lines(self.path) if row[1].strip()), MAX_LINES_ABOVE + 1):
            if line.lstrip().lower().startswith(("<!doctype", "<html")):
                raise DataError("a web page, not a CSV", self.path)
            for delimiter in DELIMITERS:
                cells = [cell.strip().strip('"') for cell in line.split(delimiter, 1000)]
                if is_numeric(cells, FEWEST_PIXELS):
                    return delimiter
        raise DataError("holds no samples: each needs a row with a label and one number a pixel", self.path)

    def _runs_of_samples(self) -> Iterator[list[Line]]:
        layout, run, size = self.layout, [], 0
        heading = next(filter(None, layout.header or ()), None)
        for number, text in read_rows(self.path, self.delimiter):
            if number < layout.first_line:
                continue
            # Files joined end to end repeat their header.
            if heading and text.lstrip(CELL + " ").startswith(heading) and cells_of(text) == layout.header:
                continue
            if text.count(CELL) + 1 != layout.width and (count := len(cells_of(text))) != layout.width:
                if text.startswith("#") and not is_numeric(cells_of(text), 2):
                    continue
                expected = "the header has" if layout.header else "the other rows have"
                found = f"{count} cells" if count > 1 else f"1 cell ({text.strip(CELL)[:40]!r})"
                raise DataError(f"the row has {found}, but {expected} {layout.width}", self.path, number)
            run.append((number, text))
            if (size := size + len(text)) > storage.CHUNK:
                yield run
                run, size = [], 0
        if run:
            yield run

    def _parse(self, lines: list[Line]) -> np.ndarray:
        """The pixels of these rows: uint8 if they all fit, otherwise float32."""
        texts = [text.replace(",", ".") for _, text in lines]
        values = _numbers(texts, self.layout.pixels, np.uint8)
        if values is not None:
            return values
        values = _numbers(texts, self.layout.pixels, np.float32)
        if values is None or not np.isfinite(values).all():
            raise self._first_bad_pixel(lines)
        small = values.clip(0, 255).astype(np.uint8)
        return small if (small == values).all() else values

    def _first_bad_pixel(self, lines: list[Line]) -> DataError:
        for number, text in lines:
            cells = text.split(CELL)
            for column in self.layout.pixels:
                cell = cells[column].strip()
                if not NUMBER.fullmatch(cell) or abs(float(cell.replace(",", "."))) > 3e38:
                    found = f"holds {cell[:40]!r}" if cell else "is empty"
                    return DataError(f"column {column + 1} {found}, but a pixel must be a number", self.path, number)
        return DataError("a pixel here or below is not a number", self.path, lines[0][0])

    def _label_cell(self, text: str) -> str:
        column = self.layout.label or 0
        if column < self.layout.width // 2:
            return text.split(CELL, column + 1)[column]
        after = text.count(CELL) - column
        return text.rsplit(CELL, after + 1)[-after - 1]


def _numbers(texts: list[str], columns: list[int], dtype: type) -> np.ndarray | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # before NumPy 2.3, reading 0.5 as an integer only warns
        try:
            return np.loadtxt(texts, dtype, comments=None, delimiter=CELL, usecols=columns, ndmin=2)
        except (ValueError, Warning):
            return None
