"""CSV files with one picture a row, as Kaggle, pandas or a spreadsheet saves them."""

import csv
import gzip
import itertools
import math
import unicodedata
import warnings
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from autocnn.data import storage
from autocnn.data.csv_layout import FEWEST_PIXELS, NUMBER, Layout, find_layout, is_numeric, looks_label_last
from autocnn.data.errors import DataError, reading
from autocnn.data.pixels import Part

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
DELIMITERS = "\t;|, "  # a comma comes late because it can be a decimal mark
CELL = "\x01"  # stands between cells once quotes are resolved, whatever the file used
MAX_LINE = 1 << 24  # characters
MAX_LINES_ABOVE = 100  # of titles and notes
ROWS_SURVEYED = 5
NO_LABEL = {"", "na", "n/a", "#n/a", "nan", "null", "total"}

Line = tuple[int, str]


class Table:
    """A CSV whose layout is known and whose samples have yet to be read."""

    def __init__(self, path: Path, size: tuple[int, int] | None, label_column: str | int | None) -> None:
        self.path = path
        self.delimiter = self._find_delimiter()
        top, numeric = [], 0
        for number, text in itertools.islice(self._rows(), MAX_LINES_ABOVE + ROWS_SURVEYED):
            top.append((number, _cells(text)))
            if (numeric := numeric + is_numeric(top[-1][1], FEWEST_PIXELS)) == ROWS_SURVEYED:
                break
        self.layout: Layout = find_layout(path, top, size, label_column)

    def read(self, labelled: bool = True, any_range: bool = False) -> Part:
        """The samples. Unless `any_range`, pixels must be on a usual scale, so that one typo cannot dim them all."""
        layout = self.layout
        if labelled and layout.label is None:
            raise DataError(
                f"has no labels: its {len(layout.pixels)} columns make a whole picture. "
                "If one of them is the label, name it 'label' in a header row",
                self.path,
            )
        numbers, labels = array("q"), array("i")
        ids: dict[str, int] = {}
        names: list[str] = []
        outliers: dict[str, tuple[int, float]] = {}
        last_column = []

        def chunks() -> Iterator[np.ndarray]:
            for lines in self._runs_of_samples():
                values = self._parse(lines)
                if not any_range and (values.dtype != np.uint8 or outliers.keys() != {"above 1"}):
                    self._check_range(lines, values, outliers)
                last_column.append(values[:, -1].copy())
                numbers.extend(number for number, _ in lines)
                for number, text in lines if labelled else ():
                    if (cell := self._label_cell(text)) not in ids:
                        ids[cell] = len(names)
                        names.append(self._class_name(cell, number))
                    labels.append(ids[cell])
                yield values

        part = Part(self.path, storage.collect(chunks(), self.path), None, layout.shape, layout.channels_last)
        if not labelled:
            part.files = [f"{self.path}:{number}" for number in numbers]
            return part
        part.labels = np.array(names)[np.asarray(labels)]
        doubtful = layout.label_guessed and all(map(str.isdecimal, names))
        if doubtful and looks_label_last(part.labels.astype(float), np.concatenate(last_column)):
            raise DataError(
                "the labels seem to be in the last column, not the first; name their column 'label' in a header row",
                self.path,
            )
        return part

    def _lines(self) -> Iterator[Line]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        with reading(self.path), opener(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for number in itertools.count(1):
                if not (line := file.readline(MAX_LINE + 1)):
                    return
                if len(line) > MAX_LINE:
                    raise DataError(f"the line is past the limit of {MAX_LINE:,} characters", self.path, number)
                if not line.isascii() and any("\udc80" <= character <= "\udcff" for character in set(line)):
                    raise DataError("not UTF-8 text; save the file as 'CSV UTF-8'", self.path, number)
                if "\0" in line:
                    raise DataError("holds a NUL byte, so it is damaged or not UTF-8 text", self.path, number)
                yield number, line

    def _find_delimiter(self) -> str:
        """The one that splits the first row of numbers."""
        for _, line in itertools.islice((row for row in self._lines() if row[1].strip()), MAX_LINES_ABOVE + 1):
            if line.lstrip().lower().startswith(("<!doctype", "<html")):
                raise DataError("a web page, not a CSV", self.path)
            for delimiter in DELIMITERS:
                cells = [cell.strip().strip('"') for cell in line.split(delimiter, 1000)]
                if is_numeric(cells, FEWEST_PIXELS):
                    return delimiter
        raise DataError("holds no samples: each needs a row with a label and one number a pixel", self.path)

    def _rows(self) -> Iterator[Line]:
        """Every row that is not empty, with CELL between its cells."""
        lines, delimiter = self._lines(), self.delimiter
        for number, line in lines:
            if '"' in line and not line.startswith("#"):
                more = itertools.chain([line], (text for _, text in lines))  # a quoted cell may span lines
                try:
                    text = CELL.join(next(csv.reader(more, delimiter=delimiter, skipinitialspace=True)))
                except csv.Error:
                    raise DataError("a quotation mark is never closed", self.path, number) from None
            else:
                text = CELL.join(line.split()) if delimiter == " " else line.replace(delimiter, CELL)
            if text.strip(CELL + " \t\n\xa0\x1a"):
                yield number, text.rstrip("\n").replace("\n", " ")

    def _runs_of_samples(self) -> Iterator[list[Line]]:
        layout, run, size = self.layout, [], 0
        heading = next(filter(None, layout.header or ()), None)
        for number, text in self._rows():
            if number < layout.first_line:
                continue
            text = text.lstrip("\ufeff")  # files joined end to end repeat their mark and their header
            if heading and text.lstrip(CELL + " ").startswith(heading) and _cells(text) == layout.header:
                continue
            if text.count(CELL) + 1 != layout.width and (count := len(_cells(text))) != layout.width:
                if text.startswith("#") and not is_numeric(_cells(text), 2):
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

    def _check_range(self, lines: list[Line], values: np.ndarray, outliers: dict[str, tuple[int, float]]) -> None:
        limits = {"far": (-1, 255), "below 0": (0, math.inf), "above 1": (-math.inf, 1)}
        for kind, (low, high) in limits.items():
            if kind not in outliers and (outside := (values < low - 1e-3) | (values > high + 1e-3)).any():
                row, column = divmod(int(outside.argmax()), values.shape[1])
                outliers[kind] = lines[row][0], float(values[row, column])
        if "far" in outliers or len(outliers) == 2:
            number, value = outliers.get("far") or outliers["below 0"]
            raise DataError(
                f"the pixel {value:g} is out of range: pixels run from 0 to 255, 0 to 1 or -1 to 1, "
                "unless another pixel range is given",
                self.path,
                number,
            )

    def _label_cell(self, text: str) -> str:
        column = self.layout.label or 0
        if column < self.layout.width // 2:
            return text.split(CELL, column + 1)[column]
        after = text.count(CELL) - column
        return text.rsplit(CELL, after + 1)[-after - 1]

    def _class_name(self, cell: str, number: int) -> str:
        """The label as text, with 3, 3.0 and 3e0 as one class."""
        name = cell.strip()
        if name.lower() in NO_LABEL:
            raise DataError(f"the label is {repr(name) if name else 'empty'}, which is no class", self.path, number)
        if len(name) > 200:
            raise DataError("the label is past the limit of 200 characters", self.path, number)
        if name.isdecimal():
            return str(int(name))
        if not NUMBER.fullmatch(name):
            return unicodedata.normalize("NFC", name)
        if not (value := float(name.replace(",", "."))).is_integer():
            raise DataError(f"the label {name} is neither a whole number nor a name", self.path, number)
        return str(int(value))


def _cells(text: str) -> list[str]:
    return [cell.strip() for cell in text.rstrip(CELL + " \t\xa0").split(CELL)]


def _numbers(texts: list[str], columns: list[int], dtype: type) -> np.ndarray | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # before NumPy 2.3, reading 0.5 as an integer only warns
        try:
            return np.loadtxt(texts, dtype, comments=None, delimiter=CELL, usecols=columns, ndmin=2)
        except (ValueError, Warning):
            return None
