"""What a TIFF's tags say about its samples. Pillow opens more kinds than it decodes as the specification asks."""

import struct
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from PIL import TiffImagePlugin

SUBFILE_TYPE, BITS, COMPRESSION, PHOTOMETRIC, FILL_ORDER = 254, 258, 259, 262, 266
SAMPLES, PLANAR, INK_SET, EXTRA_SAMPLES, SAMPLE_FORMAT = 277, 284, 332, 338, 339
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 1, 2, 3, 5, 6
UNSIGNED, SIGNED, FLOAT = 1, 2, 3
UNCOMPRESSED = 1
ALWAYS_DECODED = {1, 2, 3, 4, 5, 7, 8, 32773, 32946}  # the other codecs are optional parts of libtiff
CODECS = {6: "old JPEG", 34712: "JPEG 2000", 34887: "LERC", 34925: "LZMA", 50000: "Zstandard", 50001: "WebP"}
CODECS |= {33003: "JPEG 2000", 33005: "JPEG 2000", 34933: "PNG", 50002: "JPEG XL", 52546: "JPEG XL"}
COLOURS = {0: "WhiteIsZero", 1: "BlackIsZero", 2: "RGB", 3: "palette", 5: "separated", 6: "YCbCr", 8: "CIELab"}
FORMATS = {UNSIGNED: "unsigned", SIGNED: "signed", FLOAT: "float", 4: "undefined", 5: "complex", 6: "complex"}
# libtiff gives numbers in this machine's byte order, but Pillow unpacks these kinds in the order of the file.
NATIVE_ORDER = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}

Tags = Mapping[int, Any]


class Unsupported(Exception):
    """A sound picture file of a kind that cannot be read."""


def prepare(image: Any) -> None:
    """Go to the first full picture, and make sure that Pillow will decode it correctly."""
    if _first(image.tag_v2, SUBFILE_TYPE, 0) & 1:  # a thumbnail
        for page in range(1, image.n_frames):
            image.seek(page)
            if not _first(image.tag_v2, SUBFILE_TYPE, 0) & 1:
                break
    if not _decoded_correctly(image.tag_v2):
        raise Unsupported(_refusal(image.tag_v2))
    codec, _, _, (layout, *rest) = image.tile[0]
    if codec == "libtiff" and layout in NATIVE_ORDER:
        image.tile = [image.tile[0]._replace(args=(NATIVE_ORDER[layout], *rest))]


def is_signed(image: Any) -> bool:
    return image.format == "TIFF" and _first(image.tag_v2, SAMPLE_FORMAT, UNSIGNED) == SIGNED


def true_values(image: Any, values: np.ndarray) -> np.ndarray:
    """The grey levels that Pillow's `values` stand for: with the right sign, and rising towards white."""
    tags = image.tag_v2
    bits, kind = _first(tags, BITS, 1), _first(tags, SAMPLE_FORMAT, UNSIGNED)
    if (bits, kind) == (8, SIGNED):
        return values.view(np.int8)
    if (bits, kind) == (32, UNSIGNED):
        values = values.view(np.uint32)
    return (2**bits - 1) - values if tags[PHOTOMETRIC] == WHITE_IS_ZERO else values


def has_more(image: Any) -> bool:
    """Whether the file has further pages or bands beside those that are read. Thumbnails do not count."""
    if 0 in image.tag_v2.get(EXTRA_SAMPLES, ()):
        return True
    for page in range(image.tell() + 1, image.n_frames):
        image.seek(page)
        if not _first(image.tag_v2, SUBFILE_TYPE, 0) & 1:
            return True
    return False


def why_unreadable(file: IO[bytes], opened: bool) -> str | None:
    """The cause, if this is a TIFF whose tags explain why Pillow could not open it or, once `opened`, decode it."""
    file.seek(0)
    header = file.read(16)
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(header if header[2:3] == b"+" else header[:8])
        file.seek(tags.next)
        tags.load(file)
    except (SyntaxError, OSError, ValueError, OverflowError, struct.error):
        return None
    if (codec := _first(tags, COMPRESSION, UNCOMPRESSED)) not in ALWAYS_DECODED:
        return (
            f"Pillow cannot decode this TIFF's compression, {CODECS.get(codec, 'an unusual codec')} ({codec}); "
            "save it with Deflate, LZW or no compression"
        )
    complete = TiffImagePlugin.STRIPOFFSETS in tags or TiffImagePlugin.TILEOFFSETS in tags
    return _refusal(tags) if complete and not opened else None


def _decoded_correctly(tags: Tags) -> bool:
    bits, colours, extras = _first(tags, BITS, 1), tags.get(PHOTOMETRIC), tags.get(EXTRA_SAMPLES, ())
    uncompressed = _first(tags, COMPRESSION, UNCOMPRESSED) == UNCOMPRESSED
    if colours is None:
        return bits == 1  # fax machines leave it out
    if colours == WHITE_IS_ZERO and _first(tags, SAMPLE_FORMAT, UNSIGNED) != UNSIGNED:
        return False
    if (colours == YCBCR and uncompressed) or (colours == CMYK and _first(tags, INK_SET, 1) != 1):
        return False
    if _first(tags, PLANAR, 1) == 1 or (_first(tags, SAMPLES, 1) == 1 and not uncompressed):
        return True
    # What remains keeps each band in a plane of its own.
    if bits != 8 or _first(tags, FILL_ORDER, 1) != 1 or colours not in (BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR):
        return False
    return not extras or (colours == RGB and (extras == (2,) or not uncompressed))


def _refusal(tags: Tags) -> str:
    kind = FORMATS.get(_first(tags, SAMPLE_FORMAT, UNSIGNED), "unknown")
    colours = COLOURS.get(tags.get(PHOTOMETRIC, -1), f"PhotometricInterpretation {tags.get(PHOTOMETRIC, 'missing')}")
    planes = ", in separate planes" if _first(tags, PLANAR, 1) == 2 else ""
    return (
        f"this kind of TIFF cannot be read ({colours}, {_first(tags, BITS, 1)}-bit {kind} samples, "
        f"{_first(tags, SAMPLES, 1)} a pixel{planes}); save it as a PNG, or put the arrays in an .npz"
    )


def _first(tags: Tags, tag: int, default: int) -> int:
    """A tag's value. Some tags have one for each band."""
    value = tags.get(tag, default)
    return value[0] if isinstance(value, tuple) else value
