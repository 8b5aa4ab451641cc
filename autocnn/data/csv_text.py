"""The lines and cells of a CSV file."""

import csv
import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path

from autocnn.data.errors import DataError, reading

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
DELIMITERS = "\t;|, "  # a comma comes late because it can be a decimal mark
CELL = "\x01"  # stands between cells once quotes are resolved, whatever the file used
MAX_LINE = 1 << 24  # characters
MAX_LINES_ABOVE = 100  # of titles and notes

Line = tuple[int, str]  # its number, counted from 1, and its text


def read_lines(path: Path) -> Iterator[Line]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number in itertools.count(1):
            if not (line := file.readline(MAX_LINE + 1)):
                return
            if len(line) > MAX_LINE:
                raise DataError(f"the line is past the limit of {MAX_LINE:,} characters", path, number)
            if not line.isascii() and any("\udc80" <= character <= "\udcff" for character in set(line)):
                raise DataError("not UTF-8 text; save the file as 'CSV UTF-8'", path, number)
            if "\0" in line:
                raise DataError("holds a NUL byte, so it is damaged or not UTF-8 text", path, number)
            yield number, line


def read_rows(path: Path, delimiter: str) -> Iterator[Line]:
    """Every row that is not empty, with CELL between its cells. NumPy parses such text faster than lists of cells."""
    lines = read_lines(path)
    for number, line in lines:
        if '"' in line and not line.startswith("#"):
            more = itertools.chain([line], (text for _, text in lines))  # a quoted cell may span lines
            try:
                text = CELL.join(next(csv.reader(more, delimiter=delimiter, skipinitialspace=True)))
                if text.count("\n") > 1 and text.endswith("\n"):  # it swallowed the rest of the file
                    raise csv.Error
            except csv.Error:
                raise DataError("a quotation mark is never closed", path, number) from None
        else:
            text = CELL.join(line.split()) if delimiter == " " else line.replace(delimiter, CELL)
        if text.strip(CELL + " \t\n\xa0\x1a"):
            # Files joined end to end repeat their byte-order mark.
            yield number, text.lstrip("\ufeff").rstrip("\n\x1a").replace("\n", " ")


def cells_of(text: str) -> list[str]:
    """A row's cells, without the empty ones at its end."""
    return [cell.strip() for cell in text.rstrip(CELL + " \t\xa0").split(CELL)]
