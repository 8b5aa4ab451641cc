"""Write a convolution's backward pass in plain NumPy, and let the checker find its three mistakes.

Each attempt is the one before with the reported mistake mended. Nothing here is a Tensor.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autocnn as ac
from autocnn.testing import SweepError, check_conv2d


def pad(x, width):
    return np.pad(x, [(0, 0), (0, 0), (width, width), (width, width)])


def correlate(x, w):
    """Slide kernels (F, C, k, k) over maps (N, C, H, W), without padding."""
    return np.einsum("ncijhw,fchw->nfij", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def conv_forward(x, w, b, stride, padding):
    out = correlate(pad(x, padding), w)[:, :, ::stride, ::stride] + b[:, None, None]
    return out, (x, w, stride, padding)


def conv_backward(dout, cache, rotate, average_db, crop_from):
    """The last three arguments stand for the edits that we make from one attempt to the next."""
    x, w, stride, padding = cache
    padded, k = pad(x, padding), w.shape[2]

    # A stride keeps only some windows. Those that it skips send back zero.
    spread = np.zeros((*dout.shape[:2], padded.shape[2] - k + 1, padded.shape[3] - k + 1))
    spread[:, :, ::stride, ::stride] = dout

    # dw slides dout over the input, with the samples in the place of the channels.
    dw = correlate(padded.swapaxes(0, 1), spread.swapaxes(0, 1)).swapaxes(0, 1)
    db = dout.sum((0, 2, 3)) / (len(x) if average_db else 1)

    # dx slides the kernel, rotated by 180°, over dout, running past its edge; then the padding is cropped off.
    kernel = w[:, :, ::-1, ::-1] if rotate else w
    dpadded = correlate(pad(spread, k - 1), kernel.swapaxes(0, 1))
    start = crop_from(padding)
    return dpadded[:, :, start : start + x.shape[2], start : start + x.shape[3]], dw, db


def attempt(title, **edits):
    print(f"\n--- {title}")
    return ac.custom_op(conv_forward, partial(conv_backward, **edits), name="conv", cache=True)


rng = np.random.default_rng(0)
inputs = rng.normal(size=(3, 2, 5, 5)), rng.normal(size=(4, 2, 3, 3)), rng.normal(size=4), 1, 1

conv = attempt("1. A first try", rotate=False, average_db=True, crop_from=lambda padding: 1)
print(ac.gradcheck(conv, inputs, raise_exception=False))

conv = attempt("2. Rotate the kernel, and sum db", rotate=True, average_db=False, crop_from=lambda padding: 1)
print(ac.gradcheck(conv, inputs))

print("\n--- 3. That was one shape, one stride and one padding. Sweep them")
try:
    check_conv2d(conv)
except SweepError as error:
    print(error)

conv = attempt("4. Crop by the padding, not by 1", rotate=True, average_db=False, crop_from=lambda padding: padding)
print(f"all {check_conv2d(conv)} cases pass")
