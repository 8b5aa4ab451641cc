"""Data for training, for evaluating a trained model, and for asking it about new pictures."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autocnn.data import labels as labelling
from autocnn.data.dataset import Dataset, JoinedRows, Splits
from autocnn.data.errors import DataError, PathLike, all_together
from autocnn.data.holdout import TEST_FRACTION, stratified_split
from autocnn.data.part import Part, Range
from autocnn.data.pixels import Pixels
from autocnn.data.scale import GIVEN, ORIGINS, Scale, fix_scale, range_for
from autocnn.data.sources import MAX_SIDE, Options, find_splits, read_unlabelled
from autocnn.data.storage import MAX_SAMPLE_VALUES, chunks_of


def load(
    name_or_path: PathLike = "digits",
    *,
    size: int | tuple[int, int] | None = None,
    max_side: int = MAX_SIDE,
    channels: int | None = None,
    test_fraction: float = TEST_FRACTION,
    seed: int = 0,
    pixel_range: Range | None = None,
    label_column: str | int | None = None,
    labels: PathLike | None = None,
    class_names: Sequence[str] | None = None,
    skip_broken: bool = False,
    like: Mapping[str, Any] | None = None,
) -> Splits:
    """Read a data set: a name, a folder of pictures, IDX files, an .npz, a CSV, or an archive of any of those.

    Batches are float32 NCHW in [0, 1], and labels are int64 positions in `classes`.

    size, channels: (height, width), and 1 or 3, in place of the images' own.
    max_side: without `size`, picture files are shrunk until neither side is longer than this.
    test_fraction, seed: where there is no test split, this share of each class is held out.
    pixel_range: the values of black and white in an array, a CSV or pictures of more than 8 bits.
    label_column: a CSV's column of labels, by name or position.
    labels: a table of the pictures' names and labels, or "folders" to say that the folders are the classes.
    class_names: what the labels 0, 1, ... stand for.
    skip_broken: go on without the pictures that cannot be read.
    like: the `preprocessing` of an earlier load, whose scale and way of resizing are used again.
    """
    if not 0 <= test_fraction < 1:
        raise DataError(f"test_fraction must be at least 0 and below 1, not {test_fraction}")
    if not max_side >= 1:
        raise DataError(f"max_side must be at least 1, not {max_side!r}")
    if channels not in (None, 1, 3):
        raise DataError(f"channels must be 1 or 3, not {channels!r}")
    if isinstance(class_names, str) or len(set(class_names or ())) < len(class_names or ()):
        raise DataError(f"class_names must be a list of different names, not {class_names!r}")
    given, earlier = _checked_range(pixel_range), None if like is None else _described(like)[1]
    first_format, pad = bool(earlier and not earlier.origin), like is None or _pads(like)
    options = Options(_checked_size(size), label_column, labels, (), first_format, pad, max_side)
    with find_splits(name_or_path, options) as readers:
        if len(readers) == 1:  # a lone split is the whole set, whatever its name
            readers = {"train": readers.popitem()[1]}
        if "train" not in readers:
            raise DataError(f"has {' and '.join(readers)} splits but no training split", name_or_path)
        parts = {split: read() for split, read in readers.items()}
        _report_broken(parts.values(), skip_broken)
        first, shape = parts["train"], _common_shape(parts, options.size, channels)
        for part in parts.values():
            part.names = list(map(str, class_names)) if class_names else part.names
            if options.first_format and part.lines is not None:  # such a run knows the label 007 as 7
                part.labels = _plain_numbers(part)
        classes = first.names or labelling.in_order(name for part in parts.values() for name in _distinct(part)[0])
        _refuse_blank(first, classes)
        scale = _unless_given(earlier, given) if earlier else fix_scale(first, given)
        sets = {
            split: _dataset(part, scale, shape, classes, part is first and not earlier) for split, part in parts.items()
        }
    _count_copies(sets)
    _report_untrained(sets, classes)
    train, test = sets["train"], sets.get("test")
    if test is None and test_fraction:
        train, test = stratified_split(train, test_fraction, seed)
    preprocessing: dict[str, Any] = {"shape": list(shape), "pixel_range": list(scale.range)}
    if not options.first_format:
        preprocessing["range_from"] = scale.origin
    if pad and first.whites is not None:  # only picture files are padded
        preprocessing["resize"] = "pad"
    if class_names:
        preprocessing["numbered_labels"] = True
    return Splits(train, sets.get("validation"), test or None, classes, preprocessing)


def load_for_evaluation(
    name_or_path: PathLike,
    classes: Sequence[str],
    preprocessing: Mapping[str, Any],
    *,
    pixel_range: Range | None = None,
    label_column: str | int | None = None,
    labels: PathLike | None = None,
    skip_broken: bool = False,
) -> Dataset:
    """The test split (else the validation split, else everything), as the model with these classes saw its data."""
    shape, trained = _described(preprocessing)
    options = Options((shape[1], shape[2]), label_column, labels, classes, not trained.origin, _pads(preprocessing))
    with find_splits(name_or_path, options) as readers:
        part = next(readers[split] for split in ("test", "validation", "train", "all") if split in readers)()
        _report_broken([part], skip_broken)
        found = _distinct(part)[0]
        if preprocessing.get("numbered_labels") and all(map(str.isdecimal, found)):
            part.names = list(classes)
        elif options.first_format and part.lines is not None:  # such a model knows the label 007 as 7
            part.labels = _plain_numbers(part)
        return _dataset(part, _unless_given(trained, pixel_range), shape, list(classes))


def load_for_prediction(
    paths: PathLike | Iterable[PathLike],
    preprocessing: Mapping[str, Any],
    *,
    pixel_range: Range | None = None,
    skip_broken: bool = False,
) -> Dataset:
    """Pictures, folders of them or CSVs of pixels, without labels, as the model saw its data. See `files` for names."""
    shape, trained = _described(preprocessing)
    listed = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    parts = read_unlabelled(listed, (shape[1], shape[2]), keep_levels=bool(trained.origin), pad=_pads(preprocessing))
    _report_broken(parts, skip_broken)
    pixels = [Pixels(part, range_for(part, _unless_given(trained, pixel_range)), shape) for part in parts]
    return Dataset(JoinedRows(pixels), files=[file for part in parts for file in part.files or ()])


def _report_broken(parts: Iterable[Part], skip: bool) -> None:
    broken = [error for part in parts for error in part.broken]
    if broken and not skip:
        raise all_together(broken, "to go on without broken files, give --skip-broken (skip_broken=True in Python)")
    for error in broken:
        warnings.warn(f"{error}; it is left out", stacklevel=3)


def _common_shape(parts: dict[str, Part], size: tuple[int, int] | None, channels: int | None) -> tuple[int, ...]:
    first = parts["train"]
    for part in parts.values():
        if size is None and part.shape[1:] != first.shape[1:]:
            sizes = (*part.shape[1:], *first.shape[1:])
            raise DataError("its images are {}x{}, but those for training are {}x{}".format(*sizes), part.source)
    return (channels or max(part.shape[0] for part in parts.values()), *(size or first.shape[1:]))


def _refuse_blank(train: Part, classes: list[str]) -> None:
    if train.files and len(classes) > 1:
        level = train.pixels[np.array([0])].flat[0]
        if all((chunk == level).all() for chunk in chunks_of(train.pixels)):
            raise DataError(f"every picture is blank: all their pixels have the value {level:g}", train.source)


def _count_copies(sets: dict[str, Dataset]) -> None:
    """The splits are the user's, so they stay as they are. But a score on copies of training samples is too good."""
    trained = sets["train"].digests() if len(sets) > 1 else ()
    for split, data in sets.items():
        if split != "train" and len(copies := np.flatnonzero(np.isin(data.digests(), trained))):
            example = data.files[copies[0]] if data.files else f"sample {copies[0]}"
            warnings.warn(
                f"{len(copies):,} of the {len(data):,} {split} samples are copies of training samples, "
                f"such as {example}; they make the {split} accuracy too high",
                stacklevel=3,
            )


def _report_untrained(sets: dict[str, Dataset], classes: list[str]) -> None:
    for split, data in sets.items():
        if names := [repr(classes[label]) for label in np.setdiff1d(data.labels, sets["train"].labels)[:10]]:
            warnings.warn(
                f"these classes of the {split} split have no training samples: {', '.join(names)}", stacklevel=3
            )


def _distinct(part: Part) -> tuple[list[str], np.ndarray]:
    """The part's labels as text, and the position among them of each sample's."""
    values, positions = np.unique(np.asarray(part.labels), return_inverse=True)
    return [str(value) for value in values], positions


def _plain_numbers(part: Part) -> np.ndarray:
    return np.array([labelling.as_first_runs_saw(str(name)) for name in np.asarray(part.labels)])


def _dataset(part: Part, scale: Scale, shape: tuple[int, ...], classes: list[str], fixed_it: bool = False) -> Dataset:
    """`fixed_it` says that the scale comes from this very part."""
    found, positions = _distinct(part)
    ids = {name: position for position, name in enumerate(classes)}
    if part.names and set(part.names) <= set(ids):
        found = labelling.named(found, part.names, part.source)
    elif part.files is None and not any(map(labelling.is_number, classes)):  # bare numbers can only be the ids
        ids |= {str(position): position for position in range(len(classes))}
    if unknown := [name for name in found if name not in ids]:
        known = ", ".join(classes[:20]) + (", ..." if len(classes) > 20 else "")
        raise DataError(f"the class {unknown[0]!r} is not one that the model knows ({known})", part.source)
    labels = np.array([ids[name] for name in found], np.int64)[positions]
    black_and_white = range_for(part, Scale(scale.range, GIVEN) if fixed_it else scale)
    return Dataset(Pixels(part, black_and_white, shape), labels, classes, part.files)


def _described(preprocessing: Mapping[str, Any]) -> tuple[tuple[int, ...], Scale]:
    """The shape and the scale of a trained model's inputs."""
    try:
        channels, height, width = preprocessing["shape"]
        size, trained = _checked_size((height, width)), _checked_range(preprocessing["pixel_range"])
        if size and trained and preprocessing.get("range_from") in (None, *ORIGINS):
            return (channels, *size), Scale(trained, preprocessing.get("range_from"))
    except (KeyError, TypeError, ValueError):
        pass
    raise DataError(f"{preprocessing!r} is not a preprocessing description from autocnn.data.load")


def _pads(preprocessing: Mapping[str, Any]) -> bool:
    return preprocessing.get("resize") == "pad"


def _unless_given(trained: Scale, pixel_range: Range | None) -> Scale:
    given = _checked_range(pixel_range)
    return Scale(given, GIVEN) if given else trained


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
