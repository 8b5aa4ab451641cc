"""The one source of random numbers."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import cache

import numpy as np

from ..kernels.backend import backend_of


@cache
def generator() -> np.random.Generator:
    """The generator behind initialisers, dropout and shuffling. Its state is `generator().bit_generator.state`."""
    return backend_of().new_generator()


def manual_seed(seed: int) -> None:
    """Make every later random draw repeatable."""
    generator().bit_generator.state = backend_of().new_generator(seed).bit_generator.state


def rewinder() -> Callable[[], None]:
    """A function that sets our generator, NumPy's and Python's back to their present states."""
    bits = generator().bit_generator
    own, numpys, pythons = bits.state, np.random.get_state(), random.getstate()

    def rewind() -> None:
        bits.state = own
        np.random.set_state(numpys)
        random.setstate(pythons)

    return rewind
