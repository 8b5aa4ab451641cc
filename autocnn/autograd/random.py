"""The one source of random numbers."""

from __future__ import annotations

from functools import cache

import numpy as np


@cache
def generator() -> np.random.Generator:
    """The generator behind initialisers, dropout and shuffling. Its state is `generator().bit_generator.state`."""
    return np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Make every later random draw repeatable."""
    generator().bit_generator.state = np.random.default_rng(seed).bit_generator.state
