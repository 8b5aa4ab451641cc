"""IDX files, the format of MNIST: a type code, the sizes, then the values, all big-endian."""

import gzip
import re
import struct
from pathlib import Path
from typing import IO, cast

import numpy as np

from autocnn.data import storage
from autocnn.data.errors import DataError, reading
from autocnn.data.names import by_split, entries
from autocnn.data.part import Part

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
IDX_NAME = re.compile(r"(?:^|[-._])(?:idx\d?(?:[-._]\w+)?|ubyte)(?:\.gz)?$", re.IGNORECASE)
ROLE = re.compile(r"image|label", re.IGNORECASE)


def read_idx(path: Path) -> storage.Stored:
    """The array in one IDX file, gzipped or not, whatever its name says."""
    with reading(path), open(path, "rb") as file:
        zipped, size = file.peek(2)[:2] == b"\x1f\x8b", path.stat().st_size
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file) if zipped else file)
        magic = stream.read(4)
        if len(magic) < 4:
            raise EOFError
        if magic[:2] != b"\0\0" or magic[2] not in DTYPES or not 1 <= magic[3] <= 4:
            page = (magic + stream.read(200)).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
            raise DataError("a web page, not IDX data; download it again" if page else "not an IDX file", path)
        if len(sizes := stream.read(4 * magic[3])) < 4 * magic[3]:
            raise EOFError
        shape, dtype, start = struct.unpack(f">{magic[3]}I", sizes), np.dtype(DTYPES[magic[2]]), 4 + len(sizes)
        needed = storage.check_claim(shape, dtype, size * storage.MAX_DEFLATE_RATIO if zipped else size - start, path)
        if not zipped and storage.MEMORY_LIMIT < needed == size - start:
            return storage.DiskRows(open(path, "rb"), shape, dtype, path, start)  # noqa: SIM115
        return storage.read_rows(stream, shape, dtype, path)


def idx_files(folder: Path) -> dict[str, Path]:
    """A folder's IDX files by a spelling-free name. Of a file and its gzipped twin, the one that is ready to read."""
    found = [Path(entry) for entry in entries(folder) if IDX_NAME.search(entry.name) and entry.is_file()]
    return {plain_name(path): path for path in sorted(found, key=lambda path: path.suffix.lower() != ".gz")}


def find_idx_pairs(path: Path) -> dict[str, tuple[Path, Path]]:
    """The images and labels of each split in a folder, or of the one split that a file belongs to."""
    files = idx_files(path) if path.is_dir() else idx_files(path.parent) | {plain_name(path): path}
    pairs = {}
    for name, file in files.items():
        if not ROLE.search(name) or not (path.is_dir() or file == path):
            continue
        images, labels = (ROLE.sub(role, name) for role in ("image", "label"))
        if images not in files or labels not in files:
            raise DataError(f"no IDX file of {'labels' if images in files else 'images'} is beside it", file)
        pairs[files[images].name] = files[images], files[labels]
    if not pairs:
        raise DataError("IDX files come in pairs, with 'images' in one name and 'labels' in the other", path)
    return {split: pairs[name] for split, name in by_split(list(pairs), path).items()}


def read_idx_pair(images: Path, labels: Path, size: tuple[int, int] | None) -> Part:
    pixels, values = read_idx(images), read_idx(labels)
    if pixels.shape[0] != values.shape[0]:
        raise DataError(f"holds {values.shape[0]:,} labels, but {images.name} holds {pixels.shape[0]:,} images", labels)
    return Part.from_arrays(images, pixels, values, size)


def plain_name(path: Path) -> str:
    return IDX_NAME.sub("", path.name).lower()
