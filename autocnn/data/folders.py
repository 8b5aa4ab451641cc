"""Folders of pictures: one folder a class, perhaps inside one folder a split."""

import os
import statistics
import unicodedata
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from autocnn.data.errors import DataError, PathLike
from autocnn.data.images import SUFFIXES, is_picture, picture_size, read_picture
from autocnn.data.names import by_split, entries, split_named, subfolders
from autocnn.data.pixels import Part
from autocnn.data.storage import collect, rows_per_chunk

MAX_SIDE = 128  # larger pictures are shrunk to this, unless a size is given
SURVEYED = 101  # pictures whose sizes decide the size of all
WORTH_THREADS = 10_000  # bytes a file; smaller ones spend their time holding the interpreter's lock
LAYOUT = "put each class in a folder of its own, such as cats/1.jpg and dogs/1.jpg"

Listing = dict[str, list[str]]  # the files of each class


def pictures_under(folder: PathLike, visited: set[str] | None = None) -> Iterator[str]:
    """Every picture in a folder and below it, in order of name."""
    visited = set() if visited is None else visited
    if (real := os.path.realpath(folder)) in visited:  # a link back to a folder already read
        return
    visited.add(real)
    for entry in entries(folder):
        if entry.is_dir():
            yield from pictures_under(entry.path, visited)
        elif (entry.is_file() or not os.path.exists(entry.path)) and is_picture(entry.path):
            yield entry.path


def list_splits(root: Path, for_training: bool) -> dict[str, Listing]:
    """The pictures of each class in each split, or in "all" where the classes sit directly in `root`."""
    folders = subfolders(root)
    if not folders:
        if any(pictures_under(root)):
            raise DataError(f"its pictures have no classes; {LAYOUT}", root)
        raise DataError("holds no class folders, IDX files, .npz or CSV", root)
    named = [folder for folder in folders if split_named(folder.name)]
    others = [folder for folder in folders if folder not in named and any(pictures_under(folder))]
    # "train" is also a kind of vehicle: a folder is a split only if it has classes inside.
    splits = [folder.name for folder in named if subfolders(folder)]
    if not splits and others:
        return {"all": _list_classes(root, for_training)}
    if not splits:
        raise DataError(f"holds no class folders; {LAYOUT}", (named or [root])[0])
    if others and len(named) == 1:
        raise DataError(
            f"cannot tell whether {splits[0]} is a split or a class like {others[0].name}; if it is a split, give "
            f"{root / splits[0]} itself, and otherwise move its pictures out of their subfolders",
            root,
        )
    listings = {
        split: _list_classes(root / name, for_training and split == "train")
        for split, name in by_split(splits, root).items()
    }
    for folder in named:
        if folder.name not in splits and any(pictures_under(folder)):
            warnings.warn(f"{folder} is left out: its pictures are not in class folders", stacklevel=2)
    for listing in listings.values():
        for name, files in listing.items():
            if for_training and name not in listings.get("train", listing):
                raise DataError(f"the class {name!r} has no folder in the training split", Path(files[0]).parent)
    return {split: listing for split, listing in listings.items() if listing}


def common_size(listing: Listing) -> tuple[int, int]:
    """The median height and width, shrunk in proportion if either passes MAX_SIDE."""
    files = [file for group in listing.values() for file in group]
    with _pillow_quiet():
        sizes = [picture_size(file) for file in files[:: -(-len(files) // SURVEYED)]]
    height, width = (statistics.median_low(side) for side in zip(*sizes))
    shrink = min(1, MAX_SIDE / max(height, width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def read_classes(source: Path, listing: Listing, size: tuple[int, int]) -> Part:
    part = read_pictures(source, [file for files in listing.values() for file in files], size)
    part.labels = np.repeat(list(listing), [len(files) for files in listing.values()])
    return part


def read_pictures(source: Path, files: list[str], size: tuple[int, int]) -> Part:
    """Decode every picture once, now: a broken one is found before training, and epochs pay for no decoding."""
    from tqdm import tqdm

    read = partial(read_picture, size=size)
    cores = os.cpu_count() or 1
    step = max(cores, rows_per_chunk((*size, 3), np.dtype(np.uint8)))

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(files), step):
            run = files[start : start + step]
            large = os.path.isfile(run[0]) and os.path.getsize(run[0]) > WORTH_THREADS
            pictures = list(pool.map(read, run) if large else map(read, run))
            chunk = np.empty((len(run), *size, max(picture.shape[2] for picture in pictures)), np.uint8)
            for row, picture in enumerate(pictures):
                chunk[row] = picture
            progress.update(len(run))
            yield chunk

    progress = tqdm(total=len(files), desc="Reading pictures", unit="", delay=2, leave=False, disable=None)
    with _pillow_quiet(), progress, ThreadPoolExecutor(min(cores, 8)) as pool:
        pixels = collect(chunks(), source)
    return Part(source, pixels, None, (pixels.shape[3], *size), range=(0, 255), files=files)


def _list_classes(folder: Path, all_needed: bool) -> Listing:
    listing: Listing = {}
    if loose := [entry.name for entry in entries(folder) if os.path.splitext(entry.name)[1].lower() in SUFFIXES]:
        warnings.warn(f"{folder}: pictures in no class folder, such as {loose[0]}, are left out", stacklevel=2)
    for group in subfolders(folder):
        if files := list(pictures_under(group, {os.path.realpath(folder)})):
            # macOS and Linux spell the same accented name with different characters.
            listing.setdefault(unicodedata.normalize("NFC", group.name), []).extend(files)
        elif all_needed:
            raise DataError("this class has no pictures; add some or remove the folder", group)
    return listing


@contextmanager
def _pillow_quiet() -> Iterator[None]:
    """Pillow warns of odd metadata and of pictures that are merely large, neither of which changes what is read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield
