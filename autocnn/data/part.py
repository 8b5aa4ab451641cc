"""One split as a reader found it, before its pixels have a scale and its labels have ids."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from autocnn.data.errors import DataError
from autocnn.data.labels import labels_of_array
from autocnn.data.storage import Stored, in_memory

Range = tuple[float, float]  # the values of black and white


@dataclass
class Part:
    source: Path
    pixels: Stored
    labels: np.ndarray | None  # whole numbers or text, as the file has them
    shape: tuple[int, ...]  # (channels, height, width)
    channels_last: bool = True
    range: Range | None = None  # that of a built-in set
    names: list[str] | None = None  # what the labels 0, 1, ... stand for
    files: list[str] | None = None
    # Of picture files:
    whites: np.ndarray | None = None  # the value that each one's format calls white
    broken: list[DataError] = field(default_factory=list)  # about those that could not be read
    # Of a CSV:
    lines: np.ndarray | None = None  # where each sample is
    columns: list[int] | None = None  # where each pixel is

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
        return cls(source, pixels, labels_of_array(in_memory(labels), source), shape, channels_last)

    def error_at(self, row: int, lowest: bool, problem: str) -> DataError:
        """An error that names the highest or the lowest pixel of a sample. `problem` follows its value."""
        sample = self.pixels[np.array([row])][0]
        place = int(sample.argmin() if lowest else sample.argmax())
        value = f"{float(sample.flat[place]):g}"
        if self.lines is not None and self.columns:
            cell = f"the pixel {value} in column {self.columns[place] + 1}"
            return DataError(f"{cell} {problem}", self.source, int(self.lines[row]))
        if self.files:
            return DataError(f"its pixel value {value} {problem}", self.files[row])
        index = [int(each) for each in np.unravel_index(place, sample.shape)]
        return DataError(f"in image {row}, the pixel {value} at {index} {problem}", self.source)


def flat_shape(values: int, size: tuple[int, int] | None) -> tuple[int, ...] | None:
    """The grey or colour image that has this many values: one of `size` if that fits, or else a square one."""
    if size and values in (math.prod(size), 3 * math.prod(size)):
        return values // math.prod(size), *size
    for channels in (1, 3):
        side = math.isqrt(max(values, 0) // channels)
        if side > 1 and channels * side * side == values:
            return channels, side, side
    return None
