"""Pictures whose classes and splits are listed in tables beside them."""

import os
import unicodedata
import warnings
from pathlib import Path
from typing import NamedTuple

from autocnn.data import csv_text
from autocnn.data.csv_layout import Row
from autocnn.data.errors import DataError, reading
from autocnn.data.folders import BY_FOLDERS, Listing
from autocnn.data.label_table import LabelTable, PictureIndex, read_label_table, table_rows
from autocnn.data.labels import CellLabels, is_number
from autocnn.data.names import is_submission, split_named, words
from autocnn.data.tree import Folder

TABLE_WORDS = {"label", "labels", "annotation", "annotations", "classes", "truth"}
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


class Entry(NamedTuple):
    label: str
    split: str | None
    table: Path
    line: int


def list_from_tables(
    root: Folder, given: Path | None, label_column: str | int | None
) -> tuple[dict[str, Listing], list[Path]]:
    """Each split as the `given` table lists it, or else those in and just below `root`; and the tables that were used.

    Without any listing, the folders decide.
    """
    paths = [given] if given else _candidates(root)
    if not paths:
        return {}, []
    index = PictureIndex(root.pictures)
    entries: dict[str, Entry] = {}
    tables = []
    for path in paths:
        rows = table_rows(path)
        if not given and _lists_the_classes(rows, root):
            tables.append(path)
            continue
        table = read_label_table(path, rows, index)
        labels = _labels(table, root, label_column, is_given=bool(given)) if table else None
        if table and labels:
            _add_entries(entries, table, labels, index, root)
            tables.insert(0, path)
        elif given or (path.suffix != ".txt" and words(path.stem) == {"labels"}):
            problem = "has no column of labels" if table else f"names none of the pictures in {root.path}"
            raise DataError(f"{problem}; if the folders are the classes, give {BY_FOLDERS}", path)
    if not entries or (not given and _folders_say_it_all(root, entries)):
        if gone := [file for file in entries if not os.path.exists(file)]:
            table_path = entries[gone[0]].table
            warnings.warn(f"{table_path} lists {len(gone):,} files that do not exist, such as {gone[0]}", stacklevel=2)
        return {}, tables
    has_splits = any(entry.split for entry in entries.values())
    listings: dict[str, Listing] = {}
    for file, entry in sorted(entries.items(), key=lambda item: (item[1].label, Path(item[0]).parts)):
        split = entry.split or ("train" if has_splits else "all")
        listings.setdefault(split, {}).setdefault(entry.label, []).append(file)
    return listings, tables


def _candidates(root: Folder) -> list[Path]:
    files = [file for folder in (root, *root.folders) for file in folder.other_files if not is_submission(file.name)]
    about_labels = [file for file in files if words(file.name) & TABLE_WORDS or file.suffix == ".jsonl"]
    tables = [file for file in files if file.name.lower().endswith(csv_text.SUFFIXES)]
    tables += [file for file in about_labels if file.suffix.lower() == ".txt"]
    for file in about_labels if not tables else ():
        if file.suffix.lower() in SPREADSHEETS or _is_json_of_labels(file, root):
            problem = f"if this holds the labels, save it as CSV; if the folders are the classes, give {BY_FOLDERS}"
            raise DataError(problem, file)
    return tables


def _is_json_of_labels(file: Path, root: Folder) -> bool:
    """Whether it names a picture, but not that picture's folder as a class."""
    if file.suffix.lower() not in (".json", ".jsonl"):
        return False
    with reading(file):
        text, picture = file.read_text("utf-8", "replace"), Path(root.pictures[0])
    return picture.name in text and f'"{picture.parent.name}"' not in text


def _lists_the_classes(rows: list[Row], root: Folder) -> bool:
    """Whether the table has a row for each class folder, and not for each picture."""
    cells = {cell for _, row in rows for cell in row}
    for parent in root, *root.with_pictures:
        names = {folder.name for folder in parent.with_pictures}
        if len(names) > 1 and names <= cells and len(rows) <= len(names) + 1 < len(parent.pictures):
            return True
    return False


def _labels(table: LabelTable, root: Folder, label_column: str | int | None, is_given: bool) -> list[str] | None:
    """Each row's label as it is written. None if the table has no labels."""
    if (declared := table.declared_column(label_column)) is not None:
        cells = [row[declared] for _, row in table.rows]
        return cells if any(cells) else None
    if labels := table.one_hot_labels():
        return labels
    columns = {column: [row[column] for _, row in table.rows] for column in table.spare_columns()}
    if not columns:
        return None
    groups = [folder.name for folder in root.with_pictures if not split_named(folder.name)]
    classes = groups + [inner.name for folder in root.with_pictures for inner in folder.with_pictures]
    for cells in columns.values():
        if len(set(cells)) > 1 and set(cells) <= set(classes):
            return cells
    has_rival = len(classes) > 1 and not is_given and not words(table.path.name) & TABLE_WORDS
    if len(columns) == 1 and not has_rival:
        return columns.popitem()[1]
    headings = [repr(table.header[column]) if table.header else f"column {column}" for column in columns]
    folders = f", or are the folders {classes[0]}, {classes[1]}, ... the classes" if has_rival else ""
    mend = f"Give --label-column, or {BY_FOLDERS}" if has_rival else "Name its column 'label', or give --label-column"
    raise DataError(f"is the label {' or '.join(headings[:8])}{folders}? {mend}", table.path)


def _add_entries(
    entries: dict[str, Entry], table: LabelTable, labels: list[str], index: PictureIndex, root: Folder
) -> None:
    names, split_column = CellLabels(table.path), table.split_column
    # A column named "dataset" may say where each picture came from, and not what it is for.
    if split_column is not None and not any(split_named(row[split_column]) for _, row in table.rows):
        split_column = None
    for (line, row), label in zip(table.rows, labels):
        split = split_named(table.path.name)
        if split_column is not None and not (split := split_named(row[split_column])):
            raise DataError(f"the split {row[split_column]!r} is not train, validation or test", table.path, line)
        if not row[table.file_column]:
            raise DataError("the row names no file", table.path, line)
        if not label:  # the account of unused files names its picture
            continue
        file = _picture(row[table.file_column], index, table.path, line, split, root)
        entry = Entry(names.name(label, line), split or _split_of(file, root, label), table.path, line)
        earlier = entries.setdefault(file, entry)
        if earlier.label != entry.label or (earlier.split and entry.split and earlier.split != entry.split):
            problem = f"{file} has another label or split in {earlier.table.name}, line {earlier.line}"
            raise DataError(problem, table.path, line)
        if entry.split:
            entries[file] = entry


def _picture(cell: str, index: PictureIndex, table: Path, line: int, split: str | None, root: Folder) -> str:
    """The file that a cell means. One that is missing is reported later, with the broken ones."""
    beside = os.path.normpath(table.parent / cell)
    found = index.find(cell) or [beside]
    if len(found) > 1:
        found = [file for file in found if os.path.normpath(file) == beside] or found
        found = [file for file in found if Path(file).is_relative_to(table.parent)] or found
        found = [file for file in found if _split_of(file, root) == (split or "train")] or found
        found = [file for file in found if Path(cell).name in (Path(file).name, Path(file).stem)] or found
    if len(found) > 1:
        raise DataError(f"{cell!r} could be {found[0]} or {found[1]}; write its folder and ending", table, line)
    return found[0]


def _folders_of(file: str, root: Folder) -> list[str]:
    path = Path(file)
    parts = path.relative_to(root.path).parts[:-1] if path.is_relative_to(root.path) else ()
    return [unicodedata.normalize("NFC", part) for part in parts]


def _split_of(file: str, root: Folder, label: str | None = None) -> str | None:
    """The split that a picture's folders name. That of a class such as "test tube" names none."""
    splits = (split_named(folder) for folder in _folders_of(file, root) if folder != label)
    return next(filter(None, splits), None)


def _folders_say_it_all(root: Folder, entries: dict[str, Entry]) -> bool:
    """Whether the tables only repeat or number the class folders. Where they contradict them, neither is believed."""
    present = {file: entry for file, entry in entries.items() if os.path.exists(file)}
    labels = {entry.label for entry in present.values()}
    pairs, same_splits = set(), True
    for file, entry in present.items():
        folders = _folders_of(file, root)
        if entry.label not in folders and (rivals := labels.intersection(folders)):
            raise _contradiction(file, entry, rivals.pop())
        split_by_folder = _split_of(file, root, entry.label)
        class_folders = folders[1:] if split_by_folder else folders
        pairs.add((class_folders[0] if class_folders else "", entry.label))
        same_splits = same_splits and entry.split == split_by_folder
    groups = {group for group, _ in pairs}
    if len(labels) == 1 and labels < groups and "" not in groups:  # it calls all the classes by the name of one
        file = next(file for file in present if labels.isdisjoint(_folders_of(file, root)))
        raise _contradiction(file, present[file], _folders_of(file, root)[-1])
    repeats = all(group == label for group, label in pairs)
    one_to_one = len(pairs) == len(groups) == len(labels) and "" not in groups
    return bool(present) and same_splits and (repeats or (one_to_one and all(map(is_number, labels))))


def _contradiction(file: str, entry: Entry, folder: str) -> DataError:
    problem = f"{file} is a {entry.label!r} here, but a {folder!r} by its folder"
    return DataError(f"{problem}. Give --labels with this table, or {BY_FOLDERS}", entry.table, entry.line)
