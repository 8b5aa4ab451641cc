"""When and where `fit` saves its state, and how a request to stop waits for that."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from ..data.errors import PathLike
from .serialization import load, locked, save


class Checkpoint:
    """One file with all that a training needs to go on: saved after epochs, and every `seconds` within them."""

    def __init__(self, path: PathLike, seconds: float = 30) -> None:
        self.path, self.seconds = Path(path).expanduser(), seconds
        self._saved_at, self._cost = monotonic(), 0.0

    def claimed(self) -> AbstractContextManager[Any]:
        """Keep other trainings from this file, such as those of ranks that were not told to work together."""
        return locked(self.path.with_name(f".{self.path.name}.lock"), self.path)

    def due(self, epoch_ended: bool) -> bool:
        """Very short epochs are not all saved, so that saving takes at most a twentieth of the time."""
        return monotonic() - self._saved_at >= (min(20 * self._cost, self.seconds) if epoch_ended else self.seconds)

    def save(self, state: dict[str, Any]) -> None:
        began = monotonic()
        self.write(state)
        self._saved_at = monotonic()
        self._cost = self._saved_at - began

    def write(self, state: dict[str, Any]) -> None:
        save(state, self.path)

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        state = load(self.path)
        if not (isinstance(state, dict) and {"model", "optimizer", "position", "job"} <= state.keys()):
            raise ValueError(f"{self.path}: not a checkpoint of a training")
        return state


@contextmanager
def deferring_signals(wanted: bool) -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in the list, for the caller to act on. A second signal acts at once."""
    received: list[int] = []
    possible = wanted and threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if possible}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        restore()

    for number in before:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
