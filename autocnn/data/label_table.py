"""One table of file names and labels, as a spreadsheet or a script saves it."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from autocnn.data.csv_layout import NUMBER, Row, chosen_label, named_label
from autocnn.data.csv_text import DELIMITERS, MAX_LINES_ABOVE, cells_of, read_lines, read_rows
from autocnn.data.errors import DataError
from autocnn.data.images import SUFFIXES
from autocnn.data.names import words

PICTURE_WORDS = {"file", "filename", "filenames", "filepath", "filepaths", "path", "image", "img", "picture", "photo"}
FILE_WORDS = PICTURE_WORDS | {"id"}
TICKED, UNTICKED = {"1", "1.0", "1,0", "true"}, {"0", "0.0", "0,0", "false", ""}  # in a column for each class
SPLIT_HEADINGS = {"split", "set", "subset", "partition", "usage", "dataset", "data set", "phase"}
INDEX_HEADINGS = {"", "#", "id", "index", "row", "no", "no.", "unnamed: 0"}
# Headings of what a table says about a file, as opposed to what its picture shows.
NOTE_WORDS = {"width", "height", "bytes", "md", "sha", "hash", "checksum", "date", "timestamp", "url", "link"}
NOTE_WORDS |= {"author", "photographer", "credit", "copyright", "license", "licence"}
WIDEST = 200  # columns. More numbers in a row are pixels, and too many to read just to see what the table is.


class PictureIndex:
    """Finds the pictures that a cell can mean: by path or by name, with or without its ending."""

    def __init__(self, pictures: Sequence[str]) -> None:
        self.count = len(pictures)
        self._by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for picture in pictures:
            *folders, name = _path_parts(picture)
            stem = os.path.splitext(name)[0]
            # A spreadsheet turns the id 007 into 7.
            for spelling in {name, stem, stem.lstrip("0") or "0" if stem.isdecimal() else stem}:
                self._by_ending[spelling,].append(picture)
                self._by_ending[*folders[-1:], spelling].append(picture)

    def find(self, cell: str) -> list[str]:
        """Those whose paths end most like `cell`, which may start with folders of another machine."""
        parts = _path_parts(re.sub(r"^(\d+)[.,]0+$", r"\1", cell))  # a column of floats writes the id 7 as 7.0
        found = self._by_ending.get(parts[-2:]) or self._by_ending.get(parts[-1:], [])
        for depth in range(3, len(parts) + 1):
            found = [each for each in found if _path_parts(each)[-depth:-1] == parts[-depth:-1]] or found
        return list(dict.fromkeys(found))


@dataclass
class LabelTable:
    path: Path
    header: list[str] | None
    rows: list[Row]  # all of one length
    file_column: int

    @property
    def split_column(self) -> int | None:
        headings = [cell.lower() for cell in self.header or ()]
        return next((column for column, heading in enumerate(headings) if heading in SPLIT_HEADINGS), None)

    def spare_columns(self) -> list[int]:
        """Those that could hold the labels."""
        spare = []
        for column in range(len(self.rows[0][1])):
            cells = [row[column] for _, row in self.rows]
            numbers_rows = len(cells) > 2 and cells in ([str(n + start) for n in range(len(cells))] for start in (0, 1))
            is_index = self.header[column].lower() in INDEX_HEADINGS if self.header else numbers_rows
            is_note = self.header and words(self.header[column]) & NOTE_WORDS
            if any(cells) and not (is_index or is_note) and column not in (self.file_column, self.split_column):
                spare.append(column)
        return spare

    def declared_column(self, label_column: str | int | None) -> int | None:
        """The column that the user or the header names as the label."""
        if label_column is not None:
            return chosen_label(self.path, self.header, len(self.rows[0][1]), label_column)
        return named_label(self.header)

    def one_hot_labels(self) -> list[str] | None:
        """The heading above each row's 1, if there is a column of zeros and ones for each class."""
        columns = self.spare_columns()
        if not self.header or len(columns) < 2:
            return None
        labels = []
        for _, row in self.rows:
            marked = [column for column in columns if row[column].lower() not in UNTICKED]
            if len(marked) != 1 or row[marked[0]].lower() not in TICKED:
                return None
            labels.append(self.header[marked[0]])
        return labels


def read_label_table(path: Path, rows: list[Row], pictures: PictureIndex) -> LabelTable | None:
    """The table, or None if none of its columns names these pictures."""
    column = _file_column(path, rows, pictures)
    if column is None:
        return None
    rows = [(line, cells + [""] * (column + 1 - len(cells))) for line, cells in rows]
    start = next(n for n, (_, cells) in enumerate(rows) if _has_suffix(cells[column]) or pictures.find(cells[column]))
    above = [n for n in range(start) if rows[n][1][column] and sum(map(bool, rows[n][1])) > 1]
    headed = [n for n in above if named_label(rows[n][1]) is not None or words(rows[n][1][column]) & FILE_WORDS]
    header = None
    if above:
        at = (headed or above)[-1]
        header, start = rows[at][1], at + 1
    body = []
    for line, cells in rows[start:]:
        is_comment = cells[0].startswith("#") and not pictures.find(cells[column])
        if cells != header and not is_comment:  # files joined end to end repeat their header
            body.append((line, cells))
    width = len(header) if header else Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    for line, cells in body:
        if len(cells) > width:
            raise DataError(f"the row has {len(cells)} cells, but the table has {width} columns", path, line)
        cells += [""] * (width - len(cells))
    return LabelTable(path, header, body, column)


def table_rows(path: Path) -> list[Row]:
    """The rows that are not empty, without the empty cells at their ends."""
    top = [text for _, text in islice(read_lines(path), 2 * MAX_LINES_ABOVE)]
    counts = {mark: [text.count(mark) for text in top] for mark in DELIMITERS}
    filled = sum(bool(text.strip()) for text in top)
    # The delimiter is in nearly every line. A space is one only if no other mark is, since names have spaces too.
    delimiter = max(DELIMITERS[:-1], key=lambda mark: sum(map(bool, counts[mark])))
    if 2 * sum(map(bool, counts[delimiter])) < filled:
        delimiter = " "
    last = top[-1].strip().split(delimiter) if top else []
    if (
        len(last) > WIDEST
        and all(NUMBER.fullmatch(cell.strip('" ')) for cell in last[1:-1])
        and not _has_suffix(last[0])
    ):
        return []
    return [(line, cells_of(text)) for line, text in read_rows(path, delimiter)]


def _file_column(path: Path, rows: list[Row], pictures: PictureIndex) -> int | None:
    """The column that names the most pictures. Full names count before bare ids, which any numbers resemble."""
    width = max((len(cells) for _, cells in rows), default=0)
    ranks, named = {}, {}
    for column in range(width):
        cells = [row[column] for _, row in rows if column < len(row)]
        found = [cell for cell in set(cells) if pictures.find(cell)]
        above = [cell for cell in cells[:MAX_LINES_ABOVE] if not pictures.find(cell)]
        heading = set().union(*map(words, above))
        headed = bool(heading & FILE_WORDS)
        by_full_name = any(map(_has_suffix, found))
        by_id = 2 * len(found) >= min(len(rows), pictures.count) and (headed or width <= 3)
        if found and (by_full_name or by_id):
            is_label = named_label(above) is not None
            ranks[column] = by_full_name, bool(heading & PICTURE_WORDS), headed, len(found), not is_label
            named[column] = [pictures.find(row[column]) if column < len(row) else [] for _, row in rows]
    best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
    for rival in best[1:]:
        if named[rival] != named[best[0]]:
            raise DataError(f"columns {best[0]} and {rival} could both name the pictures; head one 'file'", path)
    return best[0] if best else None


def _has_suffix(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def _path_parts(path: str) -> tuple[str, ...]:
    """A path's names, spelled alike whichever system wrote it."""
    return tuple(unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/"))
