"""Pictures with more than the 256 levels of a byte. Their values are kept as they are until the set has a scale."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from autocnn.data import tiff
from autocnn.data.pixels import BYTE_WHITE, DEEP_WHITE, NEARLY_WHITE
from autocnn.data.scale import usual_range

# Pillow keeps only the high byte of 16-bit colour. Asking for the other byte order gives the low byte.
OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode[0] in "IF" or tiff.is_signed(image)


def is_deep_colour(image: Any) -> bool:
    if image.format == "PPM":
        codec, _, _, layout = image.tile[0]
        return codec == "ppm" and layout[0] == "RGB" and layout[1] > BYTE_WHITE
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return False
    return _layout(image.tile[0]).startswith(("RGB;16", "RGBX;16", "RGBA;16", "LA;16"))


def grey_values(image: Image.Image) -> np.ndarray:
    """The picture as float32 of shape (height, width, 1)."""
    stored = np.asarray(image)
    values = (tiff.true_values(image, stored) if image.format == "TIFF" else stored).astype(np.float32)[..., None]
    if not (finite := np.isfinite(values)).all():  # NaN marks a pixel that was not measured
        known = values[finite] if finite.any() else np.zeros(1)
        values = np.nan_to_num(values, nan=known.min(), neginf=known.min(), posinf=known.max())
    return _on_page(values, _opacity_by_key(image, values))


def colour_values(image: Any, twin: Any) -> np.ndarray:
    """The picture as float32 of shape (height, width, 1 or 3). `twin` is the same file, opened a second time."""
    white = DEEP_WHITE
    if image.format == "PPM":
        white = image.tile[0].args[1]
        image.tile = twin.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]
    layout = _layout(image.tile[0])
    if layout.startswith("LA"):  # its four bytes are those of a grey level and of an opacity
        image.tile = [_with_layout(tile, "RGBA") for tile in image.tile]
        values = np.asarray(image).view(">u2").astype(np.float32)
    else:
        twin.tile = [_with_layout(tile, layout[:-1] + OTHER_BYTE[layout[-1]]) for tile in twin.tile]
        values = np.asarray(image, np.float32) * 256 + np.asarray(twin)
    if image.mode == "RGBA":
        return _on_page(values[..., :-1], values[..., -1:] / DEEP_WHITE)
    return _on_page(values[..., :3] * (DEEP_WHITE / white), _opacity_by_key(image, values))


def resized(values: np.ndarray, size: tuple[int, int], turn: Image.Transpose | None) -> np.ndarray:
    """The picture turned upright and brought to `size`, (height, width)."""
    planes = []
    for plane in np.moveaxis(values, 2, 0):
        image = Image.fromarray(np.ascontiguousarray(plane, np.float32))
        upright = image if turn is None else image.transpose(turn)
        planes.append(np.asarray(upright.resize(size[::-1], Image.Resampling.BILINEAR)))
    return np.dstack(planes)


def as_first_runs_saw(image: Image.Image) -> Image.Image:
    """Eight bits on a scale of this picture alone, which is what a model without `range_from` was trained on."""
    values = np.asarray(image)
    black, white = 0.0, float(DEEP_WHITE)
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):  # these have no fixed white
        finite = values[np.isfinite(values)]
        low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
        otherwise = (black, white) if image.mode == "I" and low >= black and high <= white else (low, high)
        black, white = usual_range(low, high, whole=bool((finite == np.rint(finite)).all())) or otherwise
    scaled = np.nan_to_num((values.astype(np.float32) - black) * (255 / (white - black)))
    if "transparency" in image.info:
        scaled[values == image.info["transparency"]] = 255
    return Image.fromarray(np.rint(scaled.clip(0, 255)).astype(np.uint8))


def _opacity_by_key(image: Image.Image, values: np.ndarray) -> np.ndarray | None:
    """A PNG can name one colour as transparent."""
    key = image.info.get("transparency")
    return None if key is None else (values != key).any(axis=2, keepdims=True).astype(np.float32)


def _on_page(values: np.ndarray, opacity: np.ndarray | None) -> np.ndarray:
    """Blended onto white or, if that hides all that is drawn, onto black."""
    if opacity is None:
        return values
    on_black = values * opacity
    on_white = on_black + (1 - opacity) * DEEP_WHITE
    return on_black if opacity.any() and on_white.min() >= NEARLY_WHITE * DEEP_WHITE else on_white


def _layout(tile: Any) -> str:
    """Pillow's name for how the bytes of a pixel lie in the file."""
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _with_layout(tile: Any, layout: str) -> Any:
    return tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))
