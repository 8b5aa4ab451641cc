"""Many picture files, decoded into one split."""

import statistics
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from os.path import getsize, isfile
from pathlib import Path

import numpy as np
from tqdm import tqdm

from autocnn import system
from autocnn.data.errors import DataError, all_together
from autocnn.data.folders import Listing
from autocnn.data.images import Picture, picture_size, read_picture
from autocnn.data.part import Part
from autocnn.data.storage import collect, rows_per_chunk

SURVEYED = 101  # pictures whose sizes decide the size of all
WORTH_THREADS = 10_000  # bytes a file; smaller ones spend their time holding the interpreter's lock


def common_size(listing: Listing, max_side: int) -> tuple[int, int]:
    """The median height and width, shrunk in proportion if either passes `max_side`."""
    files = [file for group in listing.values() for file in group]
    sizes = []
    with _pillow_quiet():
        for file in files[:: 1 + (len(files) - 1) // SURVEYED]:
            with suppress(DataError):  # it is reported later, with all the other broken files
                sizes.append(picture_size(file))
    height, width = (statistics.median_low(side) for side in zip(*sizes or [(max_side, max_side)]))
    shrink = min(1, max_side / max(height, width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def read_classes(source: Path, listing: Listing, size: tuple[int, int], keep_levels: bool, pad: bool) -> Part:
    labels = {file: name for name, files in listing.items() for file in files}
    part = read_pictures(source, list(labels), size, keep_levels, pad)
    part.labels = np.array([labels[file] for file in part.files or ()])
    return part


def read_pictures(source: Path, files: list[str], size: tuple[int, int], keep_levels: bool, pad: bool) -> Part:
    """Decode every picture once, now: broken ones are found before training, and epochs pay for no decoding."""
    cores = system.usable_cores()
    step = max(cores, rows_per_chunk((*size, 3), np.dtype(np.uint8)))
    sound: list[str] = []
    whites: list[int] = []
    partly_read: list[str] = []
    broken: list[DataError] = []

    def read(file: str) -> Picture | DataError:
        try:
            return read_picture(file, size, keep_levels, pad)
        except DataError as error:
            return DataError(error.problem, file)  # without its traceback, which would keep the picture in memory

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(files), step):
            run, pictures = files[start : start + step], []
            large = isfile(run[0]) and getsize(run[0]) > WORTH_THREADS
            for file, result in zip(run, pool.map(read, run) if large else map(read, run)):
                if isinstance(result, DataError):
                    broken.append(result)
                    continue
                sound.append(file)
                whites.append(result.white)
                pictures.append(result.pixels)
                if result.has_more:
                    partly_read.append(file)
            progress.update(len(run))
            if pictures:
                yield _stacked(pictures)
        if not sound:
            raise all_together(broken, "that leaves no picture to use")

    progress = tqdm(total=len(files), desc="Reading pictures", unit="", delay=2, leave=False, disable=None)
    with _pillow_quiet(), progress, ThreadPoolExecutor(min(cores, 8)) as pool:
        pixels = collect(chunks(), source)
    if partly_read:
        warnings.warn(
            f"a file is one picture, so further frames, pages or bands are left out of {len(partly_read):,} of them, "
            f"such as {partly_read[0]}",
            stacklevel=2,
        )
    return Part(source, pixels, None, (pixels.shape[3], *size), files=sound, whites=np.array(whites), broken=broken)


def _stacked(pictures: list[np.ndarray]) -> np.ndarray:
    """One array, in colour if any picture is, and of floats if any is deep."""
    shape, dtype = max(picture.shape for picture in pictures), np.result_type(*{picture.dtype for picture in pictures})
    chunk = np.empty((len(pictures), *shape), dtype)
    for row, picture in enumerate(pictures):
        chunk[row] = picture
    return chunk


@contextmanager
def _pillow_quiet() -> Iterator[None]:
    """Pillow warns of odd metadata and of pictures that are merely large, neither of which changes what is read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield
