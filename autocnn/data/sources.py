"""Which reader a name or a path needs, and which splits it holds."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from autocnn.data import builtin, csv_rows, idx, npz
from autocnn.data.errors import DataError, PathLike, reading
from autocnn.data.names import by_split, entries, is_run, subfolders
from autocnn.data.pixels import USUAL_RANGES, Part, Range

# Under "train", "validation", "test" or "all". A split is read only when it is needed.
Readers = dict[str, Callable[[], Part]]


@dataclass(frozen=True)
class Options:
    size: tuple[int, int] | None = None
    pixel_range: Range | None = None
    label_column: str | int | None = None
    trained_range: Range | None = None

    @property
    def any_range(self) -> bool:
        return self.pixel_range is not None or self.trained_range not in (None, *USUAL_RANGES)


def find_splits(source: PathLike, options: Options) -> Readers:
    """A file or folder that exists comes before a built-in set of the same name."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise DataError(f"give the name or the path of a data set, not {source!r:.40}")
    path = Path(os.path.expanduser(source))
    with reading(path):
        if path.is_dir():
            return _in_folder(path, options)
        if path.is_file():
            return _in_file(path, options)
        if path.exists():
            raise DataError("is a pipe or a device; save the data to a file first", path)
    name = source.lower().replace("_", "-") if isinstance(source, str) else None
    if name == "digits":
        return {split: partial(builtin.read_digits, split) for split in ("train", "test")}
    if name in builtin.DOWNLOADS:
        readers, names = _in_folder(builtin.fetch(name), options), builtin.DOWNLOADS[name].names
        return {split: partial(lambda read: replace(read(), names=names), read) for split, read in readers.items()}
    raise DataError(f"no such file or folder, nor one of the names {', '.join(builtin.NAMES)}", path)


def read_unlabelled(paths: list[PathLike], options: Options) -> list[Part]:
    """Pictures, folders of pictures and CSVs, in the order given."""
    from autocnn.data import folders

    if not paths or options.size is None:
        raise DataError("no pictures were given")
    runs: list[Part | list[str]] = []
    for path in map(os.path.expanduser, paths):
        if path.lower().endswith(csv_rows.SUFFIXES):
            runs.append(csv_rows.Table(Path(path), options.size, None).read(False, options.any_range))
            continue
        if not (files := list(folders.pictures_under(path)) if os.path.isdir(path) else [path]):
            raise DataError("holds no pictures", path)
        if runs and isinstance(runs[-1], list):
            runs[-1].extend(files)
        else:
            runs.append(files)
    return [run if isinstance(run, Part) else folders.read_pictures(Path(run[0]), run, options.size) for run in runs]


def _in_file(path: Path, options: Options) -> Readers:
    name = path.name.lower()
    if name.endswith(".npz"):
        pairs = npz.find_npz_pairs(path)
        return {split: partial(npz.read_npz_pair, path, *pair, options.size) for split, pair in pairs.items()}
    if name.endswith((*csv_rows.SUFFIXES, ".txt")):
        return {"all": partial(_table(path, options).read, any_range=options.any_range)}
    if idx.IDX_NAME.search(name):
        return _idx_readers(path, options)
    raise DataError(
        "not a kind of data that can be read: give a folder of pictures by class, IDX files, an .npz or a CSV. "
        "Unpack an archive, and save a spreadsheet as CSV",
        path,
    )


def _in_folder(root: Path, options: Options) -> Readers:
    if idx.idx_files(root):
        return _idx_readers(root, options)
    from autocnn.data import folders  # loads Pillow

    inner = subfolders(root)
    files = [entry.name for entry in entries(root) if entry.is_file()]
    tables = [name for name in files if name.lower().endswith((*csv_rows.SUFFIXES, ".npz"))]
    if tables and not any(any(folders.pictures_under(folder)) for folder in inner):
        return _in_tables(root, tables, options)
    if not inner and is_run(root):
        raise DataError("this is a run, not data; to continue it, give it as --out with --resume", root)
    if len(inner) == 1 and not root.resolve().is_relative_to(inner[0].resolve()) and _only_wraps(inner[0]):
        return _in_folder(inner[0], options)
    listings = folders.list_splits(root, for_training=options.trained_range is None)
    if not any(listings.values()):
        raise DataError("holds no pictures", root)
    size = options.size or folders.common_size(listings.get("train") or next(iter(listings.values())))
    return {split: partial(folders.read_classes, root, listing, size) for split, listing in listings.items()}


def _only_wraps(folder: Path) -> bool:
    """Whether a lone folder is the extra level that unpacking an archive leaves, rather than a class."""
    from autocnn.data import folders

    return bool(subfolders(folder)) or not any(folders.pictures_under(folder))


def _in_tables(root: Path, names: list[str], options: Options) -> Readers:
    """A file for each split, such as train.csv and test.csv."""
    if len(names) == 1:
        return _in_file(root / names[0], options)
    readers: Readers = {}
    for split, name in by_split(names, root).items():
        path = root / name
        if split != "train" and path.suffix.lower() != ".npz" and _table(path, options).layout.label is None:
            warnings.warn(f"{path} is left out: it has no labels", stacklevel=2)
            continue
        first, *more = _in_file(path, options).values()
        if more:
            raise DataError("has splits of its own; give this file rather than its folder", path)
        readers[split] = first
    if not readers:
        raise DataError("none of its files has labels", root)
    return readers


def _table(path: Path, options: Options) -> csv_rows.Table:
    return csv_rows.Table(path, options.size, options.label_column)


def _idx_readers(path: Path, options: Options) -> Readers:
    return {split: partial(idx.read_idx_pair, *pair, options.size) for split, pair in idx.find_idx_pairs(path).items()}
