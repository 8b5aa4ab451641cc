"""One picture file, read as a viewer shows it."""

import functools
import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from autocnn.data.errors import DataError, reading
from autocnn.data.pixels import usual_range
from autocnn.data.storage import MAX_DEFLATE_RATIO

# Pillow knows more, but some of those (PostScript) are programs that it would run.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "ICO", "TGA", "PCX", "QOI", "PSD")
UNREADABLE = frozenset(".heic .heif .jxl .svg .dcm .dng .cr2 .cr3 .nef .arw .raf .orf".split())  # noqa: SIM905
SUFFIXES = UNREADABLE | frozenset(
    ".png .apng .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .pbm .pgm .ppm .pnm .pfm .avif .jp2 .j2k .ico .tga "  # noqa: SIM905
    ".pcx .qoi .psd".split()
)
GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
ORIENTATION_TAG = 0x0112
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SMALL_FILE = 1 << 17
PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
# By a PNG's bits a value, colour type and interlacing: Pillow's name for its layout.
PNG_LAYOUTS = {(8, kind, 0): mode for kind, mode in {0: "L", 2: "RGB", 3: "P", 4: "LA", 6: "RGBA"}.items()}
PNG_LAYOUTS |= {(1, 0, 0): "1"} | {(bits, 3, 0): f"P;{bits}" for bits in (1, 2, 4)}
PNG_NOTES = (b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"bKGD", b"tIME", b"sBIT", b"IEND")


def read_picture(path: str, size: tuple[int, int]) -> np.ndarray:
    """The upright picture on white, as uint8 of shape (height, width, 1 or 3)."""
    image = _plain_png(path)
    if image is None:
        with _opened(path) as file:
            pixels = _as_shown(file, *size).tobytes()
    else:
        ready = image.size == size[::-1] and image.mode in ("L", "RGB")
        pixels = (image if ready else _as_shown(image, *size)).tobytes()
    return np.frombuffer(pixels, np.uint8).reshape(*size, -1)


def picture_size(path: str) -> tuple[int, int]:
    """The height and width of the upright picture."""
    with _opened(path) as image:
        return image.size if _orientation(image) > 4 else image.size[::-1]


def is_picture(path: str) -> bool:
    """By its name or, failing that, by its contents. A broken picture counts, so that it is reported."""
    if os.path.splitext(path)[1].lower() in SUFFIXES:
        return True
    try:
        with _opened(path):
            return True
    except DataError:
        return False


def _plain_png(path: str) -> Image.Image | None:
    """A small PNG that has no metadata of consequence. `Image.open` costs more than its decoding."""
    if not path.endswith((".png", ".PNG")):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read(SMALL_FILE)
        layout, size = PNG_LAYOUTS.get(struct.unpack_from("BBxxB", data, 24)), struct.unpack_from(">II", data, 16)
        if layout is None or not data.startswith(PNG_START) or not 0 < size[0] * size[1] < 8 * SMALL_FILE:
            return None
        start, kind, compressed, palette = 8, b"", [], b""
        while kind != b"IEND":
            length, kind = struct.unpack_from(">I4s", data, start)
            end = start + 8 + length
            if zlib.crc32(data[start + 4 : end]) != struct.unpack_from(">I", data, end)[0]:
                raise DataError("the picture is damaged (a checksum is wrong)", path)
            if kind == b"IDAT":
                compressed.append(data[start + 8 : end])
            elif kind == b"PLTE":
                palette = data[start + 8 : end]
            elif kind == b"tEXt" and not data.startswith((b"Raw profile", b"exif"), start + 8):
                pass  # a caption, or the name of the program that wrote the file
            elif start > 8 and kind not in PNG_NOTES:
                return None
            start = end + 4
        image = Image.frombytes(layout.partition(";")[0], size, b"".join(compressed), "zip", layout)
        if image.mode == "P":
            image.putpalette(palette)
        return image
    except DataError:
        raise
    except (OSError, ValueError, struct.error):  # the general reader says what is wrong
        return None


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    with reading(path), open(path, "rb") as file:
        try:
            with Image.open(file, formats=_formats()) as image:
                _check_claim(image, os.fstat(file.fileno()).st_size)
                yield image
        except UnidentifiedImageError:
            if (suffix := os.path.splitext(path)[1].lower()) in UNREADABLE:
                raise DataError(f"{suffix} pictures cannot be read; save it as JPEG or PNG", path) from None
            problem = "not a picture in a format that can be read" if os.path.getsize(path) else "the file is empty"
            raise DataError(problem, path) from None
        except Image.DecompressionBombError as error:
            raise DataError(f"the picture is too large. {error}", path) from None
        except Exception as error:  # on broken files, Pillow's decoders raise nearly every kind
            raise DataError(f"the picture is damaged or cut short ({error})", path) from None


def _check_claim(image: ImageFile.ImageFile, file_size: int) -> None:
    """Refuse a header that claims more pixels than the file could hold, where the format bounds its compression."""
    bands = len(image.getbands())
    least = image.width * image.height * (bands if bands > 1 else 1 / 8)
    unpacked = image.format in ("BMP", "PPM", "TIFF") and image.tile[0][0] == "raw"
    # Twice the size, since a BMP can pack three colours into two bytes.
    if (unpacked and least > 2 * file_size) or (image.format == "PNG" and least > MAX_DEFLATE_RATIO * file_size):
        raise ValueError(f"its header claims {image.width}x{image.height} pixels in {file_size:,} bytes")


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    if image.format in (None, "TIFF"):  # a plain PNG has no orientation, and Pillow turns a TIFF itself
        return 1
    try:
        orientation = image.getexif().get(ORIENTATION_TAG)
    except (SyntaxError, struct.error):  # viewers ignore metadata that they cannot parse
        return 1
    return orientation if orientation in TURNS else 1


def _as_shown(image: Image.Image, height: int, width: int) -> Image.Image:
    longest = max(height, width)
    image.draft(None, (2 * longest, 2 * longest))  # a large JPEG decodes straight to a half, a quarter or an eighth
    image.load()
    orientation, profile = _orientation(image), image.info.get("icc_profile")
    grey = image.mode in GREY_MODES or (image.mode in ("P", "PA") and _has_grey_palette(image))
    mode = "L" if grey else "RGB"
    if image.mode[0] in "IF":
        image = _to_eight_bits(image)
    if image.mode != "CMYK":
        image = _in_mode(image, "RGBA" if image.has_transparency_data else mode)
    # The remaining steps run on the small picture. Resizing weights colours by alpha, so blending can wait.
    if image.size != (size := (height, width) if orientation > 4 else (width, height)):
        image = image.resize(size, Image.Resampling.BILINEAR)
    if profile and not grey and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode == "RGBA":
        page = Image.new("RGB", size, (255, 255, 255))
        page.paste(image, (0, 0), image)
        image = page
    return _in_mode(image.transpose(TURNS[orientation]) if orientation in TURNS else image, mode)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _has_grey_palette(image: Image.Image) -> bool:
    palette = image.getpalette() or []
    return palette[0::3] == palette[1::3] == palette[2::3]


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    black, white = 0.0, 65535.0
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):  # these have no fixed white
        finite = values[np.isfinite(values)]
        low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
        otherwise = (black, white) if image.mode == "I" and low >= black and high <= white else (low, high)
        black, white = usual_range(low, high, whole=bool((finite == np.rint(finite)).all())) or otherwise
    scaled = np.nan_to_num((values.astype(np.float32) - black) * (255 / (white - black)))
    if "transparency" in image.info:
        scaled[values == image.info["transparency"]] = 255
    return Image.fromarray(np.rint(scaled.clip(0, 255)).astype(np.uint8))


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """The conversion that an embedded colour profile asks for. Like a viewer, None if the profile is unusable."""
    from PIL import ImageCms

    try:
        target = "RGBA" if mode == "RGBA" else "RGB"
        flags = ImageCms.Flags.NOCACHE  # threads share the transform
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, target, flags=flags)
    except ImageCms.PyCMSError:
        return None
