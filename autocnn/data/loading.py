"""Data for training, for evaluating a trained model, and for asking it about new pictures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autocnn.data.dataset import Dataset, Rows, Splits
from autocnn.data.errors import DataError, PathLike
from autocnn.data.holdout import stratified_split
from autocnn.data.pixels import Part, Pixels, Range, find_range
from autocnn.data.sources import Options, find_splits, read_unlabelled
from autocnn.data.storage import MAX_SAMPLE_VALUES


def load(
    name_or_path: PathLike = "digits",
    *,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    test_fraction: float = 0.2,
    seed: int = 0,
    pixel_range: Range | None = None,
    label_column: str | int | None = None,
) -> Splits:
    """Read a data set: a name, a folder of pictures by class, IDX files, an .npz or a CSV.

    Batches are float32 NCHW in [0, 1], and labels are int64 positions in `classes`. Where there is no test split,
    `test_fraction` of each class is held out by `seed`. `size` (height, width) and `channels` (1 or 3) override the
    images' own. `pixel_range` gives the values of black and white in an array or a CSV, and `label_column` a CSV's
    column of labels by name or position.
    """
    if not 0 <= test_fraction < 1:
        raise DataError(f"test_fraction must be at least 0 and below 1, not {test_fraction}")
    if channels not in (None, 1, 3):
        raise DataError(f"channels must be 1 or 3, not {channels!r}")
    options = Options(_checked_size(size), _checked_range(pixel_range), label_column)
    readers = find_splits(name_or_path, options)
    if len(readers) == 1:  # a lone split is the whole set, whatever its name
        readers = {"train": readers.popitem()[1]}
    if "train" not in readers:
        raise DataError(f"has {' and '.join(readers)} splits but no training split", name_or_path)
    parts = {split: read() for split, read in readers.items()}

    first = parts["train"]
    for part in parts.values():
        if options.size is None and part.shape[1:] != first.shape[1:]:
            sizes = (*part.shape[1:], *first.shape[1:])
            raise DataError("its images are {}x{}, but those for training are {}x{}".format(*sizes), part.source)
    shape = (channels or max(part.shape[0] for part in parts.values()), *(options.size or first.shape[1:]))
    classes = first.names or _class_names(list(parts.values()))
    scales = _scales(list(parts.values()), options)
    sets = {split: _dataset(part, scale, shape, classes) for (split, part), scale in zip(parts.items(), scales)}
    train, test = sets["train"], sets.get("test")
    if test is None and test_fraction:
        train, test = stratified_split(train, test_fraction, seed)
    preprocessing = {"shape": list(shape), "pixel_range": list(scales[list(parts).index("train")])}
    return Splits(train, sets.get("validation"), test or None, classes, preprocessing)


def load_for_evaluation(
    name_or_path: PathLike,
    classes: Sequence[str],
    preprocessing: Mapping[str, Any],
    *,
    pixel_range: Range | None = None,
    label_column: str | int | None = None,
) -> Dataset:
    """The test split (else the validation split, else everything), as the model with these classes saw its data."""
    options = _trained_options(preprocessing, pixel_range, label_column)
    readers = find_splits(name_or_path, options)
    part = next(readers[split] for split in ("test", "validation", "train", "all") if split in readers)()
    return _dataset(part, _scales([part], options)[0], tuple(preprocessing["shape"]), list(classes))


def load_for_prediction(paths: PathLike | Iterable[PathLike], preprocessing: Mapping[str, Any]) -> Dataset:
    """Pictures, folders of them or CSVs of pixels, without labels, as the model saw its data. See `files` for names."""
    options = _trained_options(preprocessing)
    parts = read_unlabelled(
        [paths] if not isinstance(paths, Iterable) or isinstance(paths, str) else list(paths), options
    )
    pixels = [Pixels(part, _scales([part], options)[0], tuple(preprocessing["shape"])) for part in parts]
    return Dataset(_Joined(pixels), files=[file for part in parts for file in part.files or ()])


class _Joined(Rows):
    """Several runs of samples, one after another."""

    def __init__(self, runs: Sequence[Rows]) -> None:
        self.runs, self.starts = runs, np.cumsum([0] + [run.shape[0] for run in runs])
        self.shape = (int(self.starts[-1]), *runs[0].shape[1:])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.where(rows < 0, rows + self.shape[0], rows)
        if ((rows < 0) | (rows >= self.shape[0])).any():
            raise IndexError(f"an index is out of bounds for {self.shape[0]} samples")
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        batch = np.empty((len(rows), *self.shape[1:]), np.float32)
        for owner in np.unique(owners):
            batch[owners == owner] = self.runs[owner][rows[owners == owner] - self.starts[owner]]
        return batch


def _scales(parts: list[Part], options: Options) -> list[Range]:
    """The values of black and white in each part. Parts whose format leaves them open share one answer."""
    if options.pixel_range and parts[0].files:  # else training would see them otherwise than prediction does
        raise DataError("a pixel range is for arrays and CSVs; picture files state their own", parts[0].source)
    if options.pixel_range:
        return [options.pixel_range] * len(parts)
    unknown = [part for part in parts if part.range is None]
    shared = find_range(unknown, options.trained_range) if unknown else (0, 255)
    return [part.range or shared for part in parts]


def _distinct(part: Part) -> tuple[list[str], np.ndarray]:
    """The part's labels as text, and the position among them of each sample's."""
    values, positions = np.unique(np.asarray(part.labels), return_inverse=True)
    return [str(value) for value in values], positions


def _is_number(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _class_names(parts: list[Part]) -> list[str]:
    names = sorted({name for part in parts for name in _distinct(part)[0]})
    return sorted(names, key=int) if all(map(_is_number, names)) else names


def _dataset(part: Part, scale: Range, shape: tuple[int, ...], classes: list[str]) -> Dataset:
    found, positions = _distinct(part)
    ids = {name: position for position, name in enumerate(classes)}
    if part.names and set(part.names) <= set(ids):
        found = [part.names[int(number)] for number in found]
    elif part.files is None and not any(map(_is_number, classes)):  # bare numbers can only be the classes' ids
        ids |= {str(position): position for position in range(len(classes))}
    if unknown := [name for name in found if name not in ids]:
        known = ", ".join(classes[:20]) + ", ..." * (len(classes) > 20)
        raise DataError(f"the class {unknown[0]!r} is not one that the model knows ({known})", part.source)
    labels = np.array([ids[name] for name in found], np.int64)[positions]
    return Dataset(Pixels(part, scale, shape), labels, classes, part.files)


def _trained_options(
    preprocessing: Mapping[str, Any], pixel_range: Range | None = None, label_column: str | int | None = None
) -> Options:
    try:
        _, height, width = preprocessing["shape"]
        size, scale = _checked_size((height, width)), _checked_range(preprocessing["pixel_range"])
    except (KeyError, TypeError, ValueError):
        raise DataError(f"{preprocessing!r} is not a preprocessing description from autocnn.data.load") from None
    return Options(size, _checked_range(pixel_range), label_column, scale)


def _checked_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.asarray([size, size] if np.ndim(size) == 0 else size)
    if sides.shape != (2,) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise DataError(f"size must be a side or (height, width) in whole pixels, not {size!r}")
    height, width = sides.tolist()
    if height * width > MAX_SAMPLE_VALUES:
        raise DataError(f"size {size!r} is past the limit of {MAX_SAMPLE_VALUES:,} values a sample")
    return height, width


def _checked_range(scale: Any) -> Range | None:
    if scale is None:
        return None
    if np.shape(scale) != (2,) or not np.isfinite(scale).all() or scale[0] == scale[1]:
        raise DataError(f"pixel_range must be two different numbers, (black, white), not {scale!r}")
    return float(scale[0]), float(scale[1])
