"""A training can diverge and still have a finite loss: one huge step can switch off every ReLU for good."""

from ..training import Diverged, History

HOPELESS, WORRYING = 1e6, 100  # times the loss before training


def refuse_explosion(history: History, start: float, epochs: int, keeps_best: bool) -> None:
    """Raise if the loss has exploded beyond hope, or has exploded and is no better than the `start` at the end."""
    losses, usual = history["loss"], max(start, 1)
    kept = min(losses) if keeps_best else losses[-1]
    never_recovered = len(losses) == epochs and max(losses) > WORRYING * usual and kept > start / 2
    if kept > HOPELESS * usual or never_recovered:
        raise Diverged(
            f"the training diverged: its loss rose from {start:.3g} to {max(losses):.3g}. Lower the learning rate."
        )
