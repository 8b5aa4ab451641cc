"""From pixels as a file holds them to float32 NCHW in [0, 1]."""

import numpy as np

from autocnn.data.dataset import Rows
from autocnn.data.errors import DataError
from autocnn.data.part import Part, Range

BYTE_WHITE, DEEP_WHITE, FLOAT_WHITE = 255, 65535, 1  # by the conventions of picture formats
NEARLY_WHITE = 0.88  # a drawing this light cannot be seen on a white page
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Pixels(Rows):
    """A part's images, scaled and brought to `shape` as each batch is read, so that bytes stay bytes until then."""

    def __init__(self, part: Part, scale: Range | np.ndarray, shape: tuple[int, ...]) -> None:
        """`scale` is black and white for all the images, or an array with a row of the two for each."""
        if part.shape[0] != shape[0] and {part.shape[0], shape[0]} != {1, 3}:
            raise DataError(f"these images have {part.shape[0]} channels, but {shape[0]} are needed", part.source)
        self.stored, self.stored_shape, self.channels_last = part.pixels, part.shape, part.channels_last
        self.scale, self.shape = scale, (part.pixels.shape[0], *shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        channels, height, width = self.stored_shape
        raw = self._stored(rows)
        if self.channels_last and channels > 1:
            raw = raw.reshape(len(raw), height, width, channels).transpose(0, 3, 1, 2)
        raw = raw.reshape(len(raw), *self.stored_shape)
        black, white = self.scale if isinstance(self.scale, tuple) else self.scale[rows].T.reshape(2, -1, 1, 1, 1)
        above_black = np.subtract(raw, black, dtype=np.float32) if np.any(black) else raw
        images = np.divide(above_black, white - black, dtype=np.float32, order="C")
        if self.stored_shape != self.shape[1:]:
            images = _conform(images, *self.shape[1:])
        elif self._holds_plain_bytes():
            return images
        return images.clip(0, 1, out=images)

    def compact(self, rows: np.ndarray) -> np.ndarray:
        """Bytes, so that a picture is the same whether its split was stored as grey or colour, bytes or floats."""
        in_order = self.channels_last or self.shape[1] == 1
        if self._holds_plain_bytes() and self.stored_shape == self.shape[1:] and in_order:
            return self._stored(rows)
        levels = self[rows].transpose(0, 2, 3, 1) * BYTE_WHITE
        nearest = np.rint(levels)
        # A sample with finer levels keeps them, so that two such samples never seem alike by rounding.
        is_bytes = (np.abs(levels - nearest) < 1e-4).all(axis=(1, 2, 3))
        samples = np.empty(len(rows), object)
        for row, fits in enumerate(is_bytes):
            samples[row] = nearest[row].astype(np.uint8) if fits else levels[row]
        return samples

    def _stored(self, rows: np.ndarray) -> np.ndarray:
        return self.stored.take(rows, axis=0) if isinstance(self.stored, np.ndarray) else self.stored[rows]

    def _holds_plain_bytes(self) -> bool:
        return self.stored.dtype == np.uint8 and isinstance(self.scale, tuple) and self.scale == (0, BYTE_WHITE)


def _conform(images: np.ndarray, channels: int, height: int, width: int) -> np.ndarray:
    from PIL import Image

    if images.shape[1] > channels:
        images = np.einsum("nchw,c->nhw", images, LUMA)[:, None]
    if images.shape[2:] != (height, width):
        planes = images.reshape(-1, *images.shape[2:])
        resized = [np.asarray(Image.fromarray(p).resize((width, height), Image.Resampling.BILINEAR)) for p in planes]
        images = np.array(resized, np.float32).reshape(*images.shape[:2], height, width)
    return images.repeat(channels // images.shape[1], axis=1)
