"""Where decoded samples are kept: in memory while they are few, and on disk beyond that."""

import itertools
import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from autocnn import system
from autocnn.data.dataset import Rows
from autocnn.data.errors import DataError, PathLike

MEMORY_LIMIT = 64 << 20  # bytes of one split that stay in memory
CHUNK = 1 << 20  # bytes that a reader handles at a time
MAX_SAMPLE_VALUES = 1 << 24
MAX_DEFLATE_RATIO = 1032  # gzip and PNG can do no better


class DiskRows(Rows):
    """Rows of an array in an open file, which this object closes. Unlike a memory map, it keeps none resident."""

    def __init__(
        self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, source: PathLike, offset: int = 0
    ) -> None:
        self.file, self.shape, self.dtype, self.source, self.offset = file, shape, dtype, source, offset
        weakref.finalize(self, file.close)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        count, size = self.shape[0], math.prod(self.shape[1:]) * self.dtype.itemsize
        if len(rows) and not -count <= rows.min() <= rows.max() < count:
            raise IndexError(f"an index is out of bounds for {count} samples")
        starts = [self.offset + row % count * size for row in rows.tolist()]
        data = bytearray().join([system.read_at(self.file, size, start) for start in starts])
        if len(data) != len(rows) * size:
            raise DataError("the file was cut short while it was in use", self.source)
        return np.frombuffer(data, self.dtype).reshape(len(rows), *self.shape[1:])


Stored = np.ndarray | DiskRows


def cache_folder() -> Path:
    """Where downloads and the decoded copies of large sets go."""
    import platformdirs

    return Path(os.environ.get("AUTOCNN_DATA") or platformdirs.user_cache_path("autocnn") / "data").expanduser()


def collect(chunks: Iterable[np.ndarray], source: PathLike) -> Stored:
    """Join runs of samples. A later run may be wider (floats after bytes, colour after grey): all are then widened."""
    chunks = iter(chunks)
    first = next(chunks, None)
    if first is None:
        raise DataError("holds no samples", source)
    spool = _Spool(first.shape[1:], first.dtype, source)
    for chunk in itertools.chain([first], chunks):
        wide = np.broadcast_shapes(spool.shape, chunk.shape[1:]), np.promote_types(spool.dtype, chunk.dtype)
        if spool.count and wide != (spool.shape, spool.dtype.newbyteorder("=")):
            narrow, spool = spool.finish(), _Spool(*wide, source)
            for earlier in chunks_of(narrow):
                spool.add(earlier)
        spool.add(chunk)
    return spool.finish()


def chunks_of(stored: Stored) -> Iterator[np.ndarray]:
    """All of the samples, a few at a time."""
    count, step = stored.shape[0], rows_per_chunk(stored.shape[1:], stored.dtype)
    return (stored[np.arange(start, min(start + step, count))] for start in range(0, count, step))


def in_memory(stored: Stored) -> np.ndarray:
    return stored if isinstance(stored, np.ndarray) else np.concatenate(list(chunks_of(stored)))


def rows_per_chunk(sample_shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, CHUNK // max(1, math.prod(sample_shape) * dtype.itemsize))


def check_claim(shape: tuple[int, ...], dtype: np.dtype, available: int, source: PathLike) -> int:
    """The bytes that a header asks for, refused if its file cannot hold them or the samples are past the limit."""
    needed = math.prod(shape) * dtype.itemsize
    if needed > available:
        raise DataError(
            f"the file is cut short or its header is wrong: shape {shape} needs {needed:,} bytes, "
            f"but it holds at most {available:,}",
            source,
        )
    if not shape or min(shape) < 1 or not needed:
        raise DataError(f"holds no samples (its shape is {shape})", source)
    if math.prod(shape[1:]) > MAX_SAMPLE_VALUES:
        raise DataError(f"a sample of shape {shape[1:]} is past the limit of {MAX_SAMPLE_VALUES:,} values", source)
    return needed


def read_rows(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, source: PathLike) -> Stored:
    """The array that fills the rest of `stream`. Room is taken only as its bytes arrive."""

    def chunks() -> Iterator[np.ndarray]:
        step = rows_per_chunk(shape[1:], dtype)
        for start in range(0, shape[0], step):
            size = min(step, shape[0] - start) * math.prod(shape[1:]) * dtype.itemsize
            if len(data := stream.read(size)) < size:
                raise EOFError
            yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])
        if stream.read(1):  # reaching the end also makes gzip and zip verify their checksums
            raise DataError(f"holds more data than the shape {shape} in its header", source)

    return collect(chunks(), source)


class _Spool:
    """Samples appended to memory, and moved to a nameless file when they pass MEMORY_LIMIT."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, source: PathLike) -> None:
        self.shape, self.dtype, self.source = shape, dtype, source
        self.count = 0
        self.buffer = bytearray()
        self.file: IO[bytes] | None = None

    def add(self, chunk: np.ndarray) -> None:
        self.count += len(chunk)
        self.buffer += np.broadcast_to(chunk, (len(chunk), *self.shape)).astype(self.dtype, copy=False).tobytes()
        if self.file is None and len(self.buffer) <= MEMORY_LIMIT:
            return
        try:
            self.file = self.file or in_cache(tempfile.TemporaryFile)
            self.file.write(self.buffer)
            self.file.flush()
        except OSError as error:
            if self.file:
                with suppress(OSError):  # closing tries the failed write again
                    self.file.close()
            raise DataError(
                f"too large for memory, and its decoded copy cannot be written ({error.strerror}); "
                "set AUTOCNN_DATA to a folder with more room",
                self.source,
            ) from None
        self.buffer = bytearray()

    def finish(self) -> Stored:
        shape = (self.count, *self.shape)
        if self.file is None:
            return np.frombuffer(self.buffer, self.dtype).reshape(shape)
        return DiskRows(self.file, shape, self.dtype, self.source)


def in_cache(make: Callable[..., Any]) -> Any:
    """A temporary file or folder, from one of the functions of `tempfile`."""
    # The cache comes first because the system's temporary folder is often memory. It may be read-only.
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        return make(dir=cache_folder())
    return make()
