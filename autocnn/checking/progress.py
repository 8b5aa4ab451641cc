"""A sign of life from a long check."""

import sys
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 3.0


class Progress:
    """Writes a line to standard error every few seconds, so a quick check writes nothing."""

    def __init__(self) -> None:
        self._latest = monotonic()

    def through(self, items: Sequence[T], what: str) -> Iterator[T]:
        for done, item in enumerate(items):
            if monotonic() - self._latest >= SECONDS_BETWEEN_LINES:
                print(f"gradcheck: {done} of {len(items)} {what}", file=sys.stderr, flush=True)
                self._latest = monotonic()
            yield item
