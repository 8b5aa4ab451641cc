"""From pixels as a file holds them to float32 NCHW in [0, 1]."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autocnn.data.dataset import Rows
from autocnn.data.errors import DataError
from autocnn.data.storage import Stored, chunks_of, in_memory

Range = tuple[float, float]  # the values of black and white
USUAL_RANGES: list[Range] = [(0, 1), (0, 255), (-1, 1)]
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass
class Part:
    """One split as a reader found it."""

    source: Path
    pixels: Stored
    labels: np.ndarray | None  # whole numbers or text, as the file has them
    shape: tuple[int, ...]  # (channels, height, width)
    channels_last: bool = True
    range: Range | None = None  # given where the format fixes it
    files: list[str] | None = None
    names: list[str] | None = None  # what the labels 0, 1, ... stand for

    @classmethod
    def from_arrays(cls, source: Path, pixels: Stored, labels: Stored, size: tuple[int, int] | None) -> "Part":
        """A split from an array of images in any usual layout, and their labels."""
        sample = pixels.shape[1:]
        if pixels.dtype.kind not in "biuf":
            raise DataError(f"pixels must be numbers, not {pixels.dtype}", source)
        if labels.shape[0] != pixels.shape[0]:
            raise DataError(f"there are {pixels.shape[0]:,} images but {labels.shape[0]:,} labels", source)
        shape: tuple[int, ...] | None = None
        channels_last = True
        if len(sample) == 1:
            shape = flat_shape(sample[0], size)
        elif len(sample) == 2:
            shape = (1, *sample)
        elif len(sample) == 3:
            channels_last = sample[2] in (1, 3) or (sample[0] not in (1, 3) and sample[2] <= sample[0])
            shape = (sample[2], *sample[:2]) if channels_last else sample
        if shape is None:
            raise DataError(f"an array of shape {pixels.shape} is not images: give (N, H, W) or (N, H, W, C)", source)
        known = (0, 255) if pixels.dtype == np.uint8 else None
        return cls(source, pixels, _class_labels(in_memory(labels), source), shape, channels_last, known)


def flat_shape(values: int, size: tuple[int, int] | None) -> tuple[int, ...] | None:
    """The grey or colour image that has this many values: one of `size` if that fits, or else a square one."""
    if size and values in (math.prod(size), 3 * math.prod(size)):
        return values // math.prod(size), *size
    for channels in (1, 3):
        side = math.isqrt(max(values, 0) // channels)
        if side > 1 and channels * side * side == values:
            return channels, side, side
    return None


def usual_range(low: float, high: float, whole: bool) -> Range | None:
    """The first usual scale that holds these values, give or take rounding. `whole` says that none is a fraction."""
    found = next((scale for scale in USUAL_RANGES if scale[0] - 1e-3 <= low and high <= scale[1] + 1e-3), None)
    # Fractions that reach 1.2 overshot white; they are not a nearly black picture.
    return None if found == (0, 255) and not whole and high < 8 else found


def find_range(parts: list[Part], trained: Range | None = None) -> Range:
    """One scale for all of `parts`. `trained` is that of a model's training data, used here if it was unusual."""
    low, high, whole = math.inf, -math.inf, True
    for part in parts:
        done = 0
        for chunk in chunks_of(part.pixels):
            low, high = min(float(chunk.min()), low), max(float(chunk.max()), high)
            if not math.isfinite(high - low):
                row = done + np.isfinite(chunk).reshape(len(chunk), -1).all(axis=1).argmin()
                raise DataError(f"image {row} has a pixel that is not a finite number", part.source)
            whole = whole and (chunk.dtype.kind != "f" or bool((chunk == np.rint(chunk)).all()))
            done += len(chunk)
    usual = usual_range(low, high, whole)
    if trained and trained not in USUAL_RANGES and usual != (0, 1):
        return usual if usual and not min(trained) <= low <= high <= max(trained) else trained
    if usual is None and all(part.pixels.dtype.str[1:] == "u2" for part in parts):
        return 0, 65535
    return usual or (min(low, 0), max(high, 0))


class Pixels(Rows):
    """A part's images, scaled and brought to `shape` as each batch is read, so that bytes stay bytes until then."""

    def __init__(self, part: Part, scale: Range, shape: tuple[int, ...]) -> None:
        if part.shape[0] != shape[0] and {part.shape[0], shape[0]} != {1, 3}:
            raise DataError(f"these images have {part.shape[0]} channels, but {shape[0]} are needed", part.source)
        self.stored, self.stored_shape, self.channels_last = part.pixels, part.shape, part.channels_last
        self.scale, self.shape = scale, (part.pixels.shape[0], *shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        (channels, height, width), (black, white) = self.stored_shape, self.scale
        raw = self.stored.take(rows, axis=0) if isinstance(self.stored, np.ndarray) else self.stored[rows]
        if self.channels_last and channels > 1:
            raw = raw.reshape(len(raw), height, width, channels).transpose(0, 3, 1, 2)
        above_black = np.subtract(raw, black, dtype=np.float32) if black else raw
        images = np.divide(above_black, white - black, dtype=np.float32, order="C").reshape(-1, channels, height, width)
        if self.stored_shape != self.shape[1:]:
            images = _conform(images, *self.shape[1:])
        elif raw.dtype == np.uint8 and self.scale == (0, 255):
            return images
        return images.clip(0, 1, out=images)


def _conform(images: np.ndarray, channels: int, height: int, width: int) -> np.ndarray:
    from PIL import Image

    if images.shape[1] > channels:
        images = np.einsum("nchw,c->nhw", images, LUMA)[:, None]
    if images.shape[2:] != (height, width):
        planes = images.reshape(-1, *images.shape[2:])
        resized = [np.asarray(Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR)) for p in planes]
        images = np.array(resized, np.float32).reshape(*images.shape[:2], height, width)
    return images.repeat(channels // images.shape[1], axis=1)


def _class_labels(labels: np.ndarray, source: Path) -> np.ndarray:
    """One whole number or name a sample, from a vector, a column or one-hot rows."""
    if labels.size == len(labels):
        labels = labels.ravel()
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and ((labels != 0).sum(1) == 1).all() and labels.max() == 1:
        labels = labels.argmax(axis=1)
    else:
        raise DataError(f"labels of shape {labels.shape} are neither one class a sample nor one-hot rows", source)
    if labels.dtype.kind in "US":
        return labels if labels.dtype.kind == "U" else np.char.decode(labels, errors="replace")
    if labels.dtype.kind not in "biuf":
        raise DataError(f"labels must be whole numbers or text, not {labels.dtype}", source)
    if labels.dtype.kind == "f" and not (whole := np.isfinite(labels) & (labels == np.rint(labels))).all():
        raise DataError(f"the label {labels[whole.argmin()]} of image {whole.argmin()} is not a class", source)
    return labels.astype(np.int64)
