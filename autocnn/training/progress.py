"""What `fit` shows on standard error: a line for each epoch and, on a terminal, a bar within it."""

import sys
from collections.abc import Mapping
from time import monotonic
from typing import Any

_LABELS = {"val_loss": "validation loss", "val_accuracy": "validation accuracy"}


class Progress:
    def __init__(self, shown: bool, epochs: int, steps: int) -> None:
        self._shown, self._epochs, self._steps = shown, epochs, steps
        self._bar: Any = None
        self._began = self._line_at = monotonic()

    def say(self, text: str) -> None:
        self.close()
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def within(self, epoch: int, step: int) -> None:
        if self._bar is None and self._shown and monotonic() - self._began > 0.5 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=f"epoch {epoch}/{self._epochs}", total=self._steps, initial=step, leave=False)
        if self._bar is not None:
            self._bar.update(step - self._bar.n)

    def after(self, epoch: int, metrics: Mapping[str, float]) -> None:
        """Hundreds of quick epochs get a line a second, or one for each twentieth of them."""
        now = monotonic()
        if self._shown and (
            epoch % max(1, self._epochs // 20) == 0 or epoch == self._epochs or now - self._line_at > 1
        ):
            values = [
                f"{_LABELS.get(name, name)} {value:{'.2%' if name.endswith('accuracy') else '.4g'}}"
                for name, value in metrics.items()
            ]
            self.say(f"epoch {epoch}/{self._epochs}  {'  '.join(values)}  {now - self._began:.2f} s")
            self._line_at = now
        self.close()
        self._began = now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
