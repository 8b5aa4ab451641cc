"""Which reader a name or a path needs, and which splits it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from autocnn.data import builtin, idx
from autocnn.data.errors import DataError, PathLike
from autocnn.data.pixels import Part, Range

Readers = dict[str, Callable[[], Part]]


@dataclass(frozen=True)
class Options:
    size: tuple[int, int] | None = None
    pixel_range: Range | None = None
    label_column: str | int | None = None
    trained_shape: tuple[int, ...] | None = None
    trained_range: Range | None = None


def find_splits(source: PathLike, options: Options) -> Readers:
    path = Path(source).expanduser()
    if source == "digits":
        return {split: partial(builtin.read_digits, split) for split in ("train", "test")}
    if not path.exists():
        raise DataError("no such file or folder", path)
    return {split: partial(idx.read_idx_pair, *pair) for split, pair in idx.find_idx_pairs(path).items()}


def read_unlabelled(paths: list[PathLike], options: Options) -> list[Part]:
    raise DataError("pictures cannot be read yet")
