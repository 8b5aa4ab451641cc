"""Which reader a name or a path needs, and which splits it holds."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from autocnn.data import builtin, csv_rows, csv_text, folders, idx, npz
from autocnn.data.errors import DataError, PathLike, reading
from autocnn.data.names import by_split, is_run, is_submission
from autocnn.data.part import Part
from autocnn.data.tree import Folder, report_unused, scan

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_SIDE = 128  # larger pictures are shrunk to this, unless a size is given
FOLDERS = "folders"  # as `labels`: the folders are the classes, whatever else is there

# Under "train", "validation", "test" or "all". A split is read only when it is needed.
Readers = dict[str, Callable[[], Part]]


@dataclass(frozen=True)
class Options:
    size: tuple[int, int] | None = None
    label_column: str | int | None = None
    labels: PathLike | None = None
    classes: Sequence[str] = ()  # of the trained model, if there is one
    first_format: bool = False  # the model is from before its description recorded `range_from`
    pad: bool = True  # pictures keep their proportions
    max_side: int = MAX_SIDE


@contextmanager
def find_splits(source: PathLike, options: Options) -> Iterator[Readers]:
    """Readers that work within the block. A file or folder comes before a built-in set of the same name."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise DataError(f"give the name or the path of a data set, not {source!r:.40}")
    path = Path(os.path.expanduser(source))
    with reading(path):
        is_folder, is_file, exists = path.is_dir(), path.is_file(), path.exists()
    if is_file and path.name.lower().endswith(ARCHIVES):
        from autocnn.data.archives import unpacked

        with unpacked(path) as folder:
            readers = _in_folder(scan(folder), options)
            yield {split: partial(_read_unpacked, read, folder, path) for split, read in readers.items()}
    elif is_folder:
        yield _in_folder(scan(path), options)
    elif options.labels is not None and (is_file or source in builtin.NAMES):
        raise DataError("--labels goes with a folder or an archive of pictures", path)
    elif is_file:
        yield _in_file(path, options)
    elif exists:
        raise DataError("is a pipe or a device; save the data to a file first", path)
    else:
        yield _by_name(source, options)


def read_unlabelled(paths: list[PathLike], size: tuple[int, int], keep_levels: bool, pad: bool) -> list[Part]:
    """Pictures, folders or archives of pictures, and CSVs, in the order given."""
    from autocnn.data.decoding import read_pictures

    if not paths:
        raise DataError("no pictures were given")
    runs: list[Part | list[str]] = []
    for path in map(os.path.expanduser, paths):
        if path.lower().endswith(csv_text.SUFFIXES):
            runs.append(csv_rows.Table(Path(path), size, None).read(labelled=False))
            continue
        if path.lower().endswith(ARCHIVES) and os.path.isfile(path):
            from autocnn.data.archives import unpacked

            with unpacked(Path(path)) as inside:
                (part,) = read_unlabelled([inside], size, keep_levels, pad)
            runs.append(_named_in_archive(part, inside, Path(path)))
            continue
        files = [path]
        if os.path.isdir(path):
            if not (files := (folder := scan(Path(path))).pictures):
                raise DataError("holds no pictures", path)
            report_unused(folder, set(files), "only pictures are read from a folder")
        if runs and isinstance(runs[-1], list):
            runs[-1].extend(files)
        else:
            runs.append(files)
    return [run if isinstance(run, Part) else read_pictures(Path(run[0]), run, size, keep_levels, pad) for run in runs]


def _by_name(source: PathLike, options: Options) -> Readers:
    name = source.lower().replace("_", "-") if isinstance(source, str) else None
    if name == "digits":
        return {split: partial(builtin.read_digits, split) for split in ("train", "test")}
    if name in builtin.DOWNLOADS:
        readers, names = _idx_readers(builtin.fetch(name), options), builtin.DOWNLOADS[name].names
        return {split: partial(lambda read: replace(read(), names=names), read) for split, read in readers.items()}
    raise DataError(f"no such file or folder, nor one of the names {', '.join(builtin.NAMES)}", source)


def _read_unpacked(read: Callable[[], Part], folder: Path, archive: Path) -> Part:
    return _named_in_archive(read(), folder, archive)


def _named_in_archive(part: Part, folder: Path, archive: Path) -> Part:
    return replace(part, files=part.files and [file.replace(str(folder), str(archive), 1) for file in part.files])


def _in_file(path: Path, options: Options) -> Readers:
    name = path.name.lower()
    if name.endswith(".npz"):
        pairs = npz.find_npz_pairs(path)
        return {split: partial(npz.read_npz_pair, path, *pair, options.size) for split, pair in pairs.items()}
    if name.endswith((*csv_text.SUFFIXES, ".txt")):
        return {"all": _table(path, options).read}
    if idx.IDX_NAME.search(name):
        return _idx_readers(path, options)
    raise DataError(
        "not a kind of data that can be read: give a folder of pictures, IDX files, an .npz, a CSV, or a zip or tar "
        "archive of those; save a spreadsheet as CSV",
        path,
    )


def _in_folder(root: Folder, options: Options) -> Readers:
    if not root.folders and is_run(root.path):
        raise DataError("this is a run, not data; to continue it, give it as --out with --resume", root.path)
    readers, used, why = _find_data(root, options)
    report_unused(root, used, why)
    return readers


def _find_data(root: Folder, options: Options) -> tuple[Readers, set[str], str]:
    """The readers, the files that they use, and the reason why no other file is used."""
    trust_folders = options.labels == FOLDERS or (options.labels is None and _trained_on_folders(root, options))
    tables: list[Path] = []
    if options.labels is not None and not root.pictures:
        raise DataError("--labels goes with pictures, and there are none here", root.path)
    if root.pictures and not trust_folders:
        from autocnn.data.listed import list_from_tables  # loads Pillow

        given = None if options.labels is None else Path(options.labels).expanduser()
        listings, tables = list_from_tables(root, given, options.label_column)
        if listings:
            return _from_pictures(root, listings, tables, options, f"not labelled in {tables[0].name}")
    if not trust_folders and (arrays := _from_arrays(root, options, tables)):
        return arrays
    if len(root.folders) == 1 and folders.is_wrapper(root.folders[0], options.classes):
        return _find_data(root.folders[0], options)
    listings = folders.list_splits(root, options.classes, trust_folders)
    why = "not in class folders of a training, validation or test split, or not pictures"
    return _from_pictures(root, listings, tables, options, why)


def _trained_on_folders(root: Folder, options: Options) -> bool:
    """The first runs took their classes from folders and knew no tables, and they still read their data that way."""
    if not options.first_format or not root.with_pictures:
        return False
    names = {folders.class_name(folder) for folder in root.with_pictures}
    resuming = not options.classes
    return resuming or names <= set(options.classes) or any(_trained_on_folders(f, options) for f in root.folders)


def _from_pictures(
    root: Folder, listings: dict[str, folders.Listing], tables: list[Path], options: Options, why: str
) -> tuple[Readers, set[str], str]:
    from autocnn.data.decoding import common_size, read_classes

    if not any(listings.values()):
        raise DataError("holds no pictures", root.path)
    size = options.size or common_size(listings.get("train") or next(iter(listings.values())), options.max_side)
    read = partial(read_classes, root.path, size=size, keep_levels=not options.first_format, pad=options.pad)
    used = {file for listing in listings.values() for files in listing.values() for file in files}
    return {split: partial(read, listing) for split, listing in listings.items()}, used | set(map(str, tables)), why


def _from_arrays(root: Folder, options: Options, label_tables: list[Path]) -> tuple[Readers, set[str], str] | None:
    """What `_find_data` gives, if the data is in IDX, .npz or CSV files."""
    has_classes = len(root.with_pictures) > 1 or any(folder.with_pictures for folder in root.folders)
    files = [file for file in root.other_files if file.name.lower().endswith((*csv_text.SUFFIXES, ".npz"))]
    files = [file for file in files if file not in label_tables]
    files = [file for file in files if not is_submission(file.name)] or files
    if root.with_pictures:
        files = [file for file in files if _holds_samples(file, options)]
    idx_files = [file for file in root.other_files if idx.IDX_NAME.search(file.name)]
    if has_classes and (rivals := idx_files or files):
        raise DataError(
            f"is the data in {rivals[0].name}, or in the folders of pictures, such as {root.with_pictures[0].name}? "
            f"Give that file itself, or {folders.BY_FOLDERS}",
            root.path,
        )
    if idx_files:
        paired = {idx.plain_name(file) for pair in idx.find_idx_pairs(root.path).values() for file in pair}
        used = {str(file) for file in idx_files if idx.plain_name(file) in paired}  # with their gzipped twins
        return _idx_readers(root.path, options), used, "the data is read from the IDX files of the splits"
    if not files:
        return None
    chosen = by_split([file.name for file in files], root.path)
    readers = _in_file(files[0], options) if len(files) == 1 else _in_tables(root.path, chosen, options)
    return readers, {str(root.path / name) for name in chosen.values()}, f"the data is in {', '.join(chosen.values())}"


def _holds_samples(path: Path, options: Options) -> bool:
    """Whether a file beside pictures is a data set of its own, and not notes about them."""
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() == ".npz":
            return bool(npz.find_npz_pairs(path))
        layout = _table(path, options).layout
        return layout.label is not None and len(layout.pixels) >= 16
    return False


def _in_tables(root: Path, names: dict[str, str], options: Options) -> Readers:
    """A file for each split, such as train.csv and test.csv."""
    readers: Readers = {}
    for split, name in names.items():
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
