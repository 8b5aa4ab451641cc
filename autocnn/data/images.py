"""One picture file, read as a viewer shows it."""

import functools
import io
import itertools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from autocnn.data import deep, tiff
from autocnn.data.errors import DataError, reading
from autocnn.data.pixels import BYTE_WHITE, DEEP_WHITE, FLOAT_WHITE, NEARLY_WHITE
from autocnn.data.storage import CHUNK, MAX_DEFLATE_RATIO

# Pillow knows more, but some of those (PostScript) are programs that it would run.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "ICO", "TGA", "PCX", "QOI", "PSD")
HEIF_SUFFIXES = frozenset((".heic", ".heif", ".hif"))
UNREADABLE = frozenset(".jxl .svg .dcm .dng .cr2 .cr3 .nef .arw .raf .orf".split())  # noqa: SIM905
READABLE = HEIF_SUFFIXES | frozenset(
    ".png .apng .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .pbm .pgm .ppm .pnm .pfm .avif .jp2 .j2k .ico .tga "  # noqa: SIM905
    ".pcx .qoi .psd".split()
)
SUFFIXES = READABLE | UNREADABLE
GREY_MODES = ("1", "L", "LA", "La", "I", "F", "I;16", "I;16B", "I;16L")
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


class Picture(NamedTuple):
    pixels: np.ndarray  # (height, width, 1 or 3): bytes, or the file's own values as float32 if it is deep
    white: int  # the value that its format calls white
    has_more: bool  # the file has further frames, pages or bands


def read_picture(path: str, size: tuple[int, int], keep_levels: bool, pad: bool) -> Picture:
    """The upright picture at this size. Without `keep_levels` it is what the first runs were trained on.

    With `pad` it keeps its proportions, and a margin fills the rest. Otherwise it is stretched.
    """
    with _opened(path) as image:
        if _is_plain(image, size):
            return Picture(_bytes_of(image), BYTE_WHITE, has_more=False)
        values = _deep_values(image, path) if keep_levels else None
        inner = _fitted(_upright_size(image), size) if pad else size
        if values is not None:
            pixels = deep.resized(values, inner, TURNS.get(_orientation(image)))
            white = FLOAT_WHITE if image.mode == "F" else DEEP_WHITE
        else:
            pixels, white = _bytes_of(_as_shown(image, *inner, show_white_drawings=keep_levels)), BYTE_WHITE
        return Picture(_padded(pixels, size), white, _has_more(image))


def picture_size(path: str) -> tuple[int, int]:
    """The height and width of the upright picture."""
    with _opened(path) as image:
        return _upright_size(image)


def is_picture(path: str) -> bool:
    """By its name or, failing that, by its contents. A broken picture counts, so that it is reported."""
    if os.path.splitext(path)[1].lower() in SUFFIXES:
        return True
    try:
        with _opened(path):
            return True
    except DataError:
        return False


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    with reading(path), open(path, "rb", buffering=0) as raw:
        file_size = os.fstat(raw.fileno()).st_size
        # Pillow seeks often, and for a small file those calls to the system take longer than the decoding.
        file = io.BytesIO(raw.read(file_size)) if file_size <= CHUNK else io.BufferedReader(raw)
        try:
            with Image.open(file, formats=_formats()) as image:
                _check_claim(image, file_size)
                if image.format == "TIFF":
                    tiff.prepare(image)
                yield image
        except DataError:
            raise
        except Exception as error:  # on broken files, Pillow's decoders raise nearly every kind
            # Pillow's decoders report a lack of memory as an OSError with one of these texts.
            if isinstance(error, MemoryError) or str(error).startswith(("out of memory", "decoder error -9")):
                raise MemoryError(f"{path}: there is not enough memory to decode this picture") from None
            raise DataError(_cause(error, file, path), path) from None


def _cause(error: Exception, file: IO[bytes], path: str) -> str:
    opened = not isinstance(error, UnidentifiedImageError)
    suffix = os.path.splitext(path)[1].lower()
    if isinstance(error, tiff.Unsupported):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return f"the picture is too large. {error}"
    if not opened and suffix in HEIF_SUFFIXES and "HEIF" not in _formats():
        return f"{suffix} pictures need pillow-heif: pip install 'autocnn[heic]'"
    if not opened and suffix in UNREADABLE:
        return f"{suffix} pictures cannot be read; save it as JPEG or PNG"
    if cause := tiff.why_unreadable(file, opened):
        return cause
    if not opened:
        return "not a picture in a format that can be read" if os.path.getsize(path) else "the file is empty"
    if "not available" in str(error):
        return f"the installed Pillow lacks a codec for this picture ({error})"
    return f"the picture is damaged or cut short ({str(error).strip()})"


def _is_plain(image: Image.Image, size: tuple[int, int]) -> bool:
    """Whether the picture is ready as it is, like most in a large set of small PNGs."""
    if image.format != "PNG" or image.mode not in ("L", "RGB") or image.size != size[::-1]:
        return False
    if deep.is_deep_colour(image):
        return False
    image.load()  # a PNG may keep its metadata behind its pixels
    return not image.info


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return image.size if _orientation(image) > 4 else image.size[::-1]


def _fitted(own: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int]:
    """The largest size with a picture's own proportions that fits the frame."""
    scale = min(frame[0] / own[0], frame[1] / own[1])
    return max(1, round(own[0] * scale)), max(1, round(own[1] * scale))


def _padded(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture in the middle of a margin of its median colour, which for a drawing is that of the paper."""
    height, width, channels = pixels.shape
    if (height, width) == size:
        return pixels
    frame = np.full((*size, channels), np.quantile(pixels, 0.5, axis=(0, 1), method="lower"), pixels.dtype)
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    frame[top : top + height, left : left + width] = pixels
    return frame


def _bytes_of(image: Image.Image) -> np.ndarray:
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)


def _deep_values(image: Image.Image, path: str) -> np.ndarray | None:
    if deep.is_deep_grey(image):
        return deep.grey_values(image)
    # Pillow applies a colour profile in 8 bits only. Most profiles are sRGB already, and need not be applied.
    if deep.is_deep_colour(image) and not _changes_colours(image.info.get("icc_profile")):
        with _opened(path) as twin:
            return deep.colour_values(image, twin)
    return None


def _has_more(image: Image.Image) -> bool:
    if image.format == "TIFF":
        return tiff.has_more(image)
    # The further frames of a camera's JPEG are previews, and those of a PSD are its layers.
    return image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False)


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
    with suppress(ImportError):  # it comes with the extra "heic"
        from pillow_heif import register_heif_opener

        register_heif_opener()
    return [name for name in (*FORMATS, "HEIF") if name in Image.OPEN]


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns a TIFF itself
        return 1
    try:
        orientation = image.getexif().get(ORIENTATION_TAG)
    except (SyntaxError, struct.error):  # viewers ignore metadata that they cannot parse
        return 1
    return orientation if orientation in TURNS else 1


def _as_shown(image: Image.Image, height: int, width: int, show_white_drawings: bool) -> Image.Image:
    longest = max(height, width)
    image.draft(None, (2 * longest, 2 * longest))  # a large JPEG decodes straight to a half, a quarter or an eighth
    image.load()
    orientation, profile = _orientation(image), image.info.get("icc_profile")
    grey = image.mode in GREY_MODES or (image.mode in ("P", "PA") and _has_grey_palette(image))
    mode = "L" if grey else "RGB"
    if image.mode[0] in "IF":
        image = deep.as_first_runs_saw(image)
    elif image.mode == "La":
        image = image.convert("LA")
    if image.mode != "CMYK":
        image = _in_mode(image, "RGBA" if image.has_transparency_data else mode)
    # The remaining steps run on the small picture. Resizing weights colours by alpha, so blending can wait.
    if image.size != (size := (height, width) if orientation > 4 else (width, height)):
        image = image.resize(size, Image.Resampling.BILINEAR)
    if profile and not grey and (transform := _to_srgb(profile, image.mode)):
        image = transform.apply(image)
    if image.mode == "RGBA":
        page = _on_page(image, "white")
        is_hidden = np.asarray(page).min() >= NEARLY_WHITE * BYTE_WHITE and image.getchannel("A").getbbox()
        image = _on_page(image, "black") if is_hidden and show_white_drawings else page
    return _in_mode(image.transpose(TURNS[orientation]) if orientation in TURNS else image, mode)


def _on_page(image: Image.Image, colour: str) -> Image.Image:
    page = Image.new("RGB", image.size, colour)
    page.paste(image, (0, 0), image)
    return page


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _has_grey_palette(image: Image.Image) -> bool:
    palette = image.getpalette() or []
    return palette[0::3] == palette[1::3] == palette[2::3]


def _changes_colours(profile: bytes | None) -> bool:
    if not profile or not (transform := _to_srgb(profile, "RGB")):
        return False
    colours = np.array([list(itertools.product(range(0, 256, 51), repeat=3))], np.uint8)
    converted = np.asarray(transform.apply(Image.fromarray(colours)), int)
    return bool(np.abs(converted - colours).max() > 2)  # two profiles for sRGB differ by rounding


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
