"""Random changes to a batch of NCHW images. All randomness comes from the generator given, so runs repeat exactly."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def random_flip(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A new batch in which each image is mirrored left to right with probability one half."""
    return mirrored(images, generator.random(len(images)) < 0.5)


def mirrored(images: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    flipped = _checked(images).copy()
    flipped[chosen] = images[chosen, :, :, ::-1]
    return flipped


def random_shift(images: np.ndarray, generator: np.random.Generator, pixels: int = 2) -> np.ndarray:
    """A new batch in which each image is moved by up to `pixels` along each axis. Zeros fill the gap."""
    count, channels, height, width = _checked(images).shape
    if pixels < 0:
        raise ValueError(f"the largest shift must be 0 or more pixels, not {pixels}")
    padded = np.zeros((count, channels, height + 2 * pixels, width + 2 * pixels), images.dtype)
    padded[:, :, pixels : pixels + height, pixels : pixels + width] = images
    top, left = generator.integers(0, 2 * pixels + 1, (2, count))
    windows = sliding_window_view(padded, (height, width), axis=(2, 3))
    return np.ascontiguousarray(windows[np.arange(count), :, top, left])


@dataclass(frozen=True)
class Augment:
    """Flips, then shifts of up to `shift` pixels: `Augment(flip=True, shift=2)(images, generator)`."""

    flip: bool = False
    shift: int = 0

    def __call__(self, images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if self.flip:
            images = random_flip(images, generator)
        return random_shift(images, generator, self.shift) if self.shift else images


@dataclass(frozen=True)
class AlternatingFlips:
    """For `fit`: every sample is mirrored in every second epoch, and then shifted by up to `shift` pixels.

    Random flips show a picture the same way twice in a row half the time, so a short training learns less from them.
    """

    shift: int = 0

    def __call__(self, images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Only `fit` on a data set knows the sample and the epoch. Elsewhere the flips are random."""
        return Augment(True, self.shift)(images, generator)


def _checked(images: np.ndarray) -> np.ndarray:
    if images.ndim != 4:
        raise ValueError(f"flips and shifts need a batch of shape (N, C, H, W), not {images.shape}")
    return images
