"""Each row of a block as a weighted sum of a few rows of another."""

from __future__ import annotations

from typing import Any

from .jit import Floats, Ints, routine
from .vectors import LANES, load, splat, store


@routine
def resample() -> Any:
    """The rows of y are numbered through all its blocks, and this call writes those from `first` to `last`."""

    def loop(y: Floats, x: Floats, sources: Ints, weights: Floats, taps: int, inputs: int, outputs: int,
             columns: int, first: int, last: int) -> None:  # fmt: skip
        block, row = first // outputs, first % outputs
        for line in range(first, last):
            for column in range(0, columns, LANES):
                total, count = splat(0.0), columns - column
                for tap in range(row * taps, (row + 1) * taps):
                    if sources[tap] < inputs:
                        total += load(x, (block * inputs + sources[tap]) * columns + column, count) * weights[tap]
                store(y, line * columns + column, total, count)
            row += 1
            if row == outputs:
                block, row = block + 1, 0

    return loop
