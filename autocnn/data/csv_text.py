"""The lines of a CSV file."""

import gzip
import itertools
from collections.abc import Iterator
from pathlib import Path

from autocnn.data.errors import DataError, reading

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
DELIMITERS = "\t;|, "  # a comma comes late because it can be a decimal mark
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
