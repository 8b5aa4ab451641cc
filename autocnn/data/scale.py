"""The values of black and white. They are fixed once, from the training data, and all later data is held to them."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autocnn.data.errors import DataError
from autocnn.data.part import Part, Range
from autocnn.data.pixels import BYTE_WHITE, DEEP_WHITE
from autocnn.data.storage import chunks_of

BYTE_RANGE: Range = (0, BYTE_WHITE)
USUAL_RANGES: list[Range] = [(0, 1), BYTE_RANGE, (-1, 1)]
SENSOR_BITS = (8, 10, 12, 14, 16)
ROUNDING = 1e-3
GIVEN, ARRAYS, BYTE_PICTURES, DEEP_PICTURES = ORIGINS = ("option", "arrays", "8-bit pictures", "deep pictures")
MEND = "give the values of black and white with --pixel-range (pixel_range= in Python)"


@dataclass(frozen=True)
class Scale:
    range: Range
    origin: str | None  # one of ORIGINS. The first runs did not record it.


class _Extremes(NamedTuple):
    """Of the samples that need a scale, which are all but 8-bit picture files."""

    rows: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    whole: bool  # no value is a fraction


def fix_scale(train: Part, given: Range | None) -> Scale:
    """The scale of a whole set, from its training split."""
    if _only_byte_pictures(train):
        if given:
            raise DataError("8-bit picture files state their own pixel range; leave it out", train.source)
        return Scale(BYTE_RANGE, BYTE_PICTURES)
    if given:
        return Scale(given, GIVEN)
    if train.range:
        return Scale(train.range, ARRAYS)
    if _is_byte_array(train):
        is_mask = all(chunk.max() <= 1 for chunk in chunks_of(train.pixels))
        is_mask = is_mask and any(chunk.any() for chunk in chunks_of(train.pixels))
        return Scale((0, 1) if is_mask else BYTE_RANGE, ARRAYS)
    found = _extremes(train)
    _refuse_strays(train, found)
    return Scale(_range_that_holds(train, found), ARRAYS if train.whites is None else DEEP_PICTURES)


def range_for(part: Part, scale: Scale) -> Range | np.ndarray:
    """Black and white for this part or, as an array, for each of its samples. Data on another scale is refused."""
    if _only_byte_pictures(part) or (_is_byte_array(part) and scale.range == BYTE_RANGE):
        return BYTE_RANGE
    if part.range and scale.origin != GIVEN:
        return part.range
    if _is_byte_array(part) and scale.origin is None:
        return BYTE_RANGE
    found = _extremes(part)
    if part.whites is not None:
        return _ranges_of_pictures(part, part.whites, found, scale)
    misfit = None if scale.origin == GIVEN else _misfit(part, found, scale.range)
    if misfit is None:
        return scale.range
    if _is_byte_array(part) and found.highs.max() > 1:
        return BYTE_RANGE
    if scale.origin is None:  # such a model was promised data on any usual scale
        return usual_range(found.lows.min(), found.highs.max(), found.whole) or scale.range
    raise misfit


def usual_range(low: float, high: float, whole: bool) -> Range | None:
    """The first usual scale that holds these values. `whole` says that none is a fraction."""
    holding = (scale for scale in USUAL_RANGES if scale[0] - ROUNDING <= low and high <= scale[1] + ROUNDING)
    found = next(holding, None)
    # Fractions that reach 1.2 overshot white; they are not a nearly black picture.
    return None if found == BYTE_RANGE and not whole and high < 8 else found


def _only_byte_pictures(part: Part) -> bool:
    return part.whites is not None and bool((part.whites == BYTE_WHITE).all())


def _is_byte_array(part: Part) -> bool:
    """Whether the file itself says that the values are bytes. A CSV cannot say so."""
    return part.pixels.dtype == np.uint8 and part.lines is None and part.whites is None and part.range is None


def _extremes(part: Part) -> _Extremes:
    lows, highs, whole = [], [], True
    for chunk in chunks_of(part.pixels):
        flat = chunk.reshape(len(chunk), -1)
        lows.append(flat.min(axis=1))
        highs.append(flat.max(axis=1))
        whole = whole and (flat.dtype.kind != "f" or bool((flat == np.rint(flat)).all()))
    rows = np.arange(part.pixels.shape[0]) if part.whites is None else np.flatnonzero(part.whites != BYTE_WHITE)
    low, high = (np.concatenate(runs, dtype=np.float64)[rows] for runs in (lows, highs))
    if not (finite := np.isfinite(low) & np.isfinite(high)).all():
        raise DataError(f"image {finite.argmin()} has a pixel that is not a finite number", part.source)
    return _Extremes(rows, low, high, whole)


def _range_that_holds(part: Part, found: _Extremes) -> Range:
    low, high = float(found.lows.min()), float(found.highs.max())
    counts = part.pixels.dtype.str[1:] == "u2" or (part.whites is not None and DEEP_WHITE in part.whites)
    if 0 < max(-low, high) < 1 / 64:  # tiny numbers, which would be black on any usual scale
        return min(low, 0), max(high, 0)
    if usual := usual_range(low, high, found.whole or counts):
        return usual
    if part.lines is not None and (low < -1 - ROUNDING or high > BYTE_WHITE or (low < -ROUNDING and high > 1)):
        lowest = high <= BYTE_WHITE
        outside = found.lows < -ROUNDING if lowest else found.highs > BYTE_WHITE
        problem = f"is out of range: pixels run from 0 to 255, 0 to 1 or -1 to 1. For another scale, {MEND}"
        raise part.error_at(int(outside.argmax()), lowest, problem)
    if 0.9 * high < low < high:  # a narrow band far from zero, such as temperatures in kelvin
        return low, high
    if counts and low >= 0 and high <= DEEP_WHITE:
        return 0, next(2**bits - 1 for bits in SENSOR_BITS if high < 2**bits)
    return min(low, 0), max(high, 0)


def _refuse_strays(part: Part, found: _Extremes) -> None:
    """A typing mistake or a batch on another scale would set the scale, and dim all the other samples."""
    peaks = np.maximum(found.highs, -found.lows)
    few = max(1, len(peaks) // 100)
    strays = np.zeros(len(peaks), bool)
    above_one = peaks > 1 + ROUNDING
    if above_one.any() and peaks[~above_one].max(initial=0) > 0.5:
        gap = peaks[above_one].min()
        rare = len(peaks) > 2 and above_one.sum() <= max(1, len(peaks) // 10)
        if (rare and gap >= 2) or (above_one.mean() <= 0.9 and gap >= 16):
            strays = above_one
    if not strays.any() and len(peaks) >= 10:
        ordinary = np.sort(peaks)[-few - 1]
        negative = found.lows < -ordinary / 4
        low = found.lows.min()
        usual = usual_range(low, peaks.max(), found.whole)
        # One bright picture among dark ones is no mistake if they all are on the same usual scale.
        is_harmless = usual is not None and usual == usual_range(low, ordinary, found.whole)
        if 0 < ordinary < peaks.max() / 8 and not is_harmless:
            strays = peaks > 8 * ordinary
        elif negative.sum() <= few and found.lows[~negative].min() >= 0:
            strays = negative
    if strays.any():
        first, others = int(strays.argmax()), f"{found.lows[~strays].min():g} to {found.highs[~strays].max():g}"
        lowest = -found.lows[first] >= found.highs[first] or found.highs[first] <= found.highs[~strays].max()
        problem = (
            f"is far outside the range of {np.count_nonzero(~strays):,} other samples, {others}. Mend it, or {MEND}"
        )
        raise part.error_at(int(found.rows[first]), lowest, problem)


def _ranges_of_pictures(part: Part, whites: np.ndarray, found: _Extremes, scale: Scale) -> np.ndarray:
    """Each picture's range follows from its format and from the model, never from the pictures beside it."""
    ranges = np.column_stack([np.zeros(len(whites)), whites])
    if scale.origin in (GIVEN, DEEP_PICTURES) or scale.range not in USUAL_RANGES:
        ranges[found.rows] = scale.range
    if scale.origin == GIVEN:
        return ranges
    for black, white in np.unique(ranges[found.rows], axis=0).tolist():
        same = (ranges[found.rows] == (black, white)).all(axis=1)
        group = _Extremes(found.rows[same], found.lows[same], found.highs[same], found.whole)
        if (black, white) != scale.range and 0 < group.highs.max() < white / 16:
            problem = f"is the brightest here, and nearly black where white is {white:g}; {MEND}"
            raise part.error_at(int(group.rows[group.highs.argmax()]), False, problem)
        if misfit := _misfit(part, group, (black, white)):
            raise misfit
    return ranges


def _misfit(part: Part, found: _Extremes, scale: Range) -> DataError | None:
    """The error for data that is on another scale. Values that are only somewhat beyond it get a warning."""
    black, white = sorted(scale)
    span, low, high = white - black, found.lows.min(), found.highs.max()
    expected = f"the training data's range, {black:g} to {white:g}"
    mend = f"Bring all the data to one scale, or {MEND}"
    beyond = np.maximum(found.highs - white, black - found.lows) / span
    worst = int(beyond.argmax())
    # One glaring picture among many is a picture. One such number in a table is a mistake.
    telling = beyond[worst] if part.whites is None else np.quantile(beyond, 0.5, method="lower")
    if telling > (0.5 if scale in USUAL_RANGES else 2):
        lowest = black - found.lows[worst] > found.highs[worst] - white
        return part.error_at(int(found.rows[worst]), lowest, f"is far outside {expected}. {mend}")
    # A sample to predict may be as dark as it likes, but a whole labelled split is not all black.
    labelled = part.labels is not None
    on_unit_scale = 0 < max(high, -low) <= 1 + ROUNDING and span >= 8 and (labelled or not found.whole)
    too_dark = labelled and black == 0 and 0 < high < span / 64
    spans_zero_to_one = 0 <= low < 0.02 and high > 0.98
    never_dark = labelled and scale == (-1, 1) and spans_zero_to_one and len(found.rows) >= 10
    if on_unit_scale or too_dark or never_dark:
        return DataError(f"its pixels run from {low:g} to {high:g}, far from {expected}. {mend}", part.source)
    if count := np.count_nonzero(beyond > 0.1):
        example = part.files[found.rows[worst]] if part.files else part.source
        warnings.warn(f"{example}: values beyond {expected}, are clipped in {count:,} samples", stacklevel=2)
    return None
