"""NumPy archives of images and labels, as Keras writes them: x_train, y_train, x_test, y_test."""

import tokenize
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from autocnn.data import storage
from autocnn.data.errors import DataError, reading
from autocnn.data.names import by_split, words
from autocnn.data.part import Part

IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "pixels", "inputs", "features"}
LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
NAME_WORDS = {"names", "classes"}
MAX_FORTRAN_BYTES = 1 << 30  # in that order a sample is scattered over the whole array, so it cannot stream


def find_npz_pairs(path: Path) -> dict[str, tuple[str, str]]:
    """The names of the images and of the labels of each split."""
    with _opened(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if keys == ["arr_0", "arr_1"]:
        return {"all": ("arr_0", "arr_1")}
    label_keys = [key for key in keys if words(key) & LABEL_WORDS and not words(key) & NAME_WORDS]
    image_keys = [key for key in keys if words(key) & IMAGE_WORDS and not words(key) & (LABEL_WORDS | NAME_WORDS)]
    images, labels = by_split(image_keys, path), by_split(label_keys, path)
    if "all" in labels and "train" in images:  # x and y beside an x_test that has no labels
        labels = {"train": labels["all"]}
    if not labels or not labels.keys() <= images.keys() or ("train" in images and "train" not in labels):
        raise DataError(
            "needs arrays x and y, or x_train and y_train (and perhaps x_test and y_test), "
            f"but holds {', '.join(keys[:20]) or 'no arrays'}",
            path,
        )
    pairs = {split: (images[split], labels[split]) for split in labels}
    used = [key for pair in pairs.values() for key in pair]
    if unused := [key for key in keys if key not in used and not words(key) & NAME_WORDS]:
        warnings.warn(f"{path}: {', '.join(unused)} left out: the data is in {', '.join(used)}", stacklevel=2)
    return pairs


def read_npz_pair(path: Path, images: str, labels: str, size: tuple[int, int] | None) -> Part:
    with _opened(path) as archive:
        pixels, values = (_read_array(archive, key, f"{path}, array {key}") for key in (images, labels))
    return Part.from_arrays(Path(f"{path}, array {images}"), pixels, values, size)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with reading(path), open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise DataError("not an .npz archive, or one that is cut short", path)
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (RuntimeError, UnicodeDecodeError) as error:  # encrypted, or packed in a way that Python lacks
            raise DataError(f"cannot be unpacked ({error})", path) from None


def _read_array(archive: zipfile.ZipFile, key: str, source: str) -> storage.Stored:
    with archive.open(f"{key}.npy") as stream:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
            raise DataError("its header is damaged", source) from None
        if dtype.kind not in "biufSU":
            advice = ", and unpickling them could run code" if dtype.hasobject else ""
            raise DataError(f"holds {dtype} values{advice}; save it as numbers or with astype(str)", source)
        needed = storage.check_claim(shape, dtype, archive.getinfo(f"{key}.npy").file_size - stream.tell(), source)
        if not fortran_order:
            return storage.read_rows(stream, shape, dtype, source)
        if needed > MAX_FORTRAN_BYTES:
            raise DataError("past the limit of 1 GiB for Fortran order; save np.ascontiguousarray of it", source)
        return np.ascontiguousarray(storage.in_memory(storage.read_rows(stream, shape[::-1], dtype, source)).T)
