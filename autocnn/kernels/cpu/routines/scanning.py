"""Cumulative sums down the rows of blocks."""

from __future__ import annotations

from typing import Any

from .jit import Floats, routine
from .vectors import LANES, load, store


@routine
def cumulative_sum() -> Any:
    def loop(y: Floats, x: Floats, blocks: int, rows: int, width: int, columns: int) -> None:
        whole = columns - columns % LANES
        for block in range(blocks):
            first = block * rows * width
            for row in range(rows):
                at = first + row * width
                for j in range(0, whole, LANES):
                    value = load(x, at + j, LANES)
                    store(y, at + j, value + load(y, at + j - width, LANES) if row else value, LANES)
            for j in range(whole, columns):
                total = y[first + j] = x[first + j]
                for row in range(1, rows):
                    total += x[first + row * width + j]
                    y[first + row * width + j] = total

    return loop
