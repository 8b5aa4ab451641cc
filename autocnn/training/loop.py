"""The loop behind `fit`: starts, of epochs, of blocks of steps. Its whole state can be saved between any two blocks."""

import random
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, inf, isfinite, nan, sqrt
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.random import generator, manual_seed
from ..nn import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import ReduceLROnPlateau
from .batches import Batches, Block
from .checkpoint import Checkpoint, deferring_signals
from .criterion import Criterion
from .evaluation import measure
from .progress import Progress
from .statistics import SETTLING_STEPS, catch_up_statistics
from .step import Update

BLOCKS_PER_SNAPSHOT = 64
RATES_PER_EPOCH = 16  # that the history keeps, of a schedule that moves with each step
State = dict[str, Any]


class Diverged(FloatingPointError):
    """The loss or the weights stopped being finite."""


class History(dict[str, list[float]]):
    """Lists by epoch: "loss", "lr" and, where they apply, "accuracy", "val_loss" and "val_accuracy"."""

    best_epoch = 0  # the epoch, counted from 1, whose weights the model has
    starts: list[float]  # with restarts, the validation loss that each reached; the lists are of the lowest
    compiled = False
    gradient_norms: dict[str, list[float]]  # by parameter, at each epoch's first step
    rates: list[tuple[float, float]]  # (epochs done, rate) within the epochs, where a schedule moves with each step


@dataclass
class Position:
    """How far a training has come. Its values are replaced, never changed, so a shallow copy is a snapshot."""

    seed: int
    start: int = 0
    epoch: int = 0  # those finished in this start
    step: int = 0  # those finished in this epoch
    sums: tuple[float, ...] = (0.0, 0.0, 0.0)  # over this epoch: the loss, right predictions, all predictions
    lr: float | None = None  # at this epoch's first step
    history: dict[str, list[float]] = field(default_factory=dict)
    gradient_norms: list[list[float]] = field(default_factory=list)  # by epoch and parameter; NaN for no gradient
    rates: list[tuple[float, float]] = field(default_factory=list)
    best: State | None = None  # this start's best epoch, for early stopping
    kept: State | None = None  # the best of the earlier starts
    scores: tuple[float, ...] = ()  # of the earlier starts


@dataclass
class Loop:
    model: Module
    optimizer: Optimizer
    scheduler: Any
    per_step: bool  # whether the scheduler moves with each step rather than each epoch
    criterion: Criterion
    step: Update
    batches: Batches
    validation: Any  # a Dataset, a loader or None
    epochs: int
    patience: int | None
    restarts: int
    initialize: Callable[[Module], Any]
    checkpoint: Checkpoint | None
    on_epoch: Callable[[History], Any] | None
    progress: Progress
    job: State  # what must be the same for a checkpoint to be continued
    at: Position

    def __post_init__(self) -> None:
        self.world = self.batches.world
        self._parameters = dict(self.model.named_parameters())
        self._fresh = self.state()
        self._signals: list[int] = []

    def state(self) -> State:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "random": generator().bit_generator.state,
            "position": dict(vars(self.at)),
            "job": self.job,
        }

    def restore(self, state: State) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler:
            self.scheduler.load_state_dict(state["scheduler"])
        generator().bit_generator.state = state["random"]
        self.at = Position(**state["position"])

    def resume(self, saved: State) -> None:
        self.restore(saved)
        if "other random" in saved and self.world.size == 1:  # the file holds those of rank 0 alone
            np.random.set_state(saved["other random"][0])
            random.setstate(saved["other random"][1])

    def run(self) -> History:
        """Train to the end, and leave the model with the weights that the validation loss chose."""
        with deferring_signals(self.checkpoint is not None) as self._signals:
            try:
                self._safe = self.state()
                self._save()
                while (result := self._run_start()) and self.at.start + 1 < self.restarts:
                    self._restart(result)
                self._save()
                _obey(max(self.world.gather(max(self._signals, default=0))))
            finally:
                self.progress.close()
        chosen = self._better(result)
        self.model.load_state_dict(chosen["weights"])
        history = History(chosen["history"])
        history.best_epoch = chosen["epoch"]
        history.starts = [*self.at.scores, result["score"]] if self.restarts > 1 else []
        by_parameter = zip(self._parameters, zip(*chosen.get("gradient_norms", ())))
        history.gradient_norms = {name: list(norms) for name, norms in by_parameter if not np.isnan(norms).all()}
        history.rates = chosen.get("rates", [])
        return history

    def _run_start(self) -> State:
        try:
            while self.at.epoch < self.epochs and not self._out_of_patience():
                if self._run_epoch():
                    break
            if self.at.best and not isfinite(self.at.best["score"]):
                raise Diverged("the validation loss was not finite after any epoch, so no epoch can be called the best")
        except Diverged as error:
            self.restore(self._safe)
            if self.at.start + 1 == self.restarts and not isfinite(min(self.at.scores, default=inf)):
                self._save()
                raise
            self.progress.say(f"start {self.at.start + 1} is dropped: {error}")
            return self._candidate(inf) | self._records()
        best = self.at.best or self._candidate(self.at.history.get("val_loss", [inf])[-1])
        return best | self._records()

    def _records(self) -> State:
        return {"history": self.at.history, "gradient_norms": self.at.gradient_norms, "rates": self.at.rates}

    def _candidate(self, score: float) -> State:
        return {"weights": self.model.state_dict(), "score": score if isfinite(score) else inf, "epoch": self.at.epoch}

    def _better(self, result: State) -> State:
        return self.at.kept if self.at.kept and self.at.kept["score"] <= result["score"] else result

    def _out_of_patience(self) -> bool:
        best = self.at.best
        return best is not None and self.patience is not None and self.at.epoch - best["epoch"] >= self.patience

    def _restart(self, result: State) -> None:
        at = Position(
            self.at.seed, self.at.start + 1, kept=self._better(result), scores=(*self.at.scores, result["score"])
        )
        self.restore(self._fresh)
        self.at = at
        manual_seed(at.seed + at.start)
        self.initialize(self.model)
        self._safe = self.state()
        self.progress.say(f"start {at.start + 1} of {self.restarts}")

    def _run_epoch(self) -> bool:
        """Finish the current epoch, and say whether `on_epoch` asked to stop."""
        at = self.at
        if at.step == 0:
            at.lr = self.optimizer.param_groups[0].get("lr")
        for number, block in enumerate(self.batches.blocks((at.seed, at.start, at.epoch), at.step)):
            snapshot = self.state() if number % BLOCKS_PER_SNAPSHOT == 0 else None
            stop = self._run_block(block, snapshot)
            self.progress.within(at.epoch + 1, at.step)
            if stop or (self.checkpoint and self.checkpoint.due(epoch_ended=False)):
                self._save()
            _obey(stop)
        if not self._weights_are_finite():
            raise self._diverged("the weights are no longer finite")
        self._finish_epoch()
        if self.checkpoint and self.checkpoint.due(epoch_ended=True):
            self._save()
        return any(self.world.gather(self._asked_to_stop()))

    def _asked_to_stop(self) -> bool:
        if self.on_epoch is None:
            return False
        modes = {module: module.training for module in self.model.modules()}
        stop = self.on_epoch(History(self.at.history))
        if not self.model.training:  # it called model.eval() to look at the model, and the next epoch must still train
            for module, training in modes.items():
                module.training = training
        return bool(stop)

    def _run_block(self, block: Block, snapshot: State | None) -> int:
        """Make the block's steps, and return the number of a signal that any rank has received, or 0."""
        step, at, losses, outputs = self.step, self.at, [], []
        advance = self.scheduler.step if self.per_step else None
        rates, between_rates = [], max(1, ceil(len(self.batches) / RATES_PER_EPOCH))
        self.world.part_streams()
        with np.errstate(all="ignore"):  # an overflow is reported below, once
            for number, (x, y) in enumerate(zip(block.inputs, block.labels), at.step):
                loss, output = step(x, y)
                losses.append(loss._array)
                outputs.append(output._array)
                if number == 0:
                    at.gradient_norms = [*at.gradient_norms, [_norm(p.grad) for p in self._parameters.values()]]
                if advance:
                    if number % between_rates == 0:
                        rates.append((at.epoch + number / len(self.batches), self.optimizer.param_groups[0]["lr"]))
                    advance()
        self.world.join_streams()
        if rates:
            at.rates = [*at.rates, *rates]
        values = np.array(losses, np.float64)
        if snapshot and isfinite(values[0]):  # only its next loss shows that a state was sound
            self._safe = snapshot
        total = float(values.sum() if self.criterion.summed else values @ [len(y._array) for y in block.labels])
        if not isfinite(total):
            first = int(np.isfinite(values).argmin())
            at.step += first + 1
            raise self._diverged(
                f"the loss is no longer finite ({values[first]})", block.inputs[first], block.labels[first]
            )
        hits = self.criterion.rules.hits(np.concatenate(outputs)[block.counted], block.own_labels[block.counted])
        tally = np.array([*hits, signal.SIGINT in self._signals, signal.SIGTERM in self._signals], np.float64)
        self.world.sum(tally)
        right, counted, interrupted, terminated = tally.tolist()
        at.step += len(losses)
        at.sums = at.sums[0] + total, at.sums[1] + right, at.sums[2] + counted
        return signal.SIGINT if interrupted else signal.SIGTERM if terminated else 0

    def _finish_epoch(self) -> None:
        at = self.at
        total, right, counted = at.sums
        metrics = {"loss": total / self.batches.samples} | ({"accuracy": right / counted} if counted else {})
        if (at.epoch + 1) * len(self.batches) < SETTLING_STEPS:
            catch_up_statistics(self.model, self.criterion, self.batches, (at.seed, at.start, at.epoch))
        if self.validation is not None:
            measured = measure(self.model, self.validation, self.criterion, self.world, "the validation data")
            metrics |= {f"val_{name}": value for name, value in measured.items()}
        metrics |= {} if at.lr is None else {"lr": at.lr}
        at.epoch, at.step, at.sums = at.epoch + 1, 0, (0.0, 0.0, 0.0)
        at.history = {name: [*at.history.get(name, ()), value] for name, value in metrics.items()}
        if self.patience is not None and (at.best is None or metrics["val_loss"] < at.best["score"]):
            at.best = self._candidate(metrics["val_loss"])
        if isinstance(self.scheduler, ReduceLROnPlateau):
            name = "loss" if self.scheduler.mode == "min" else "accuracy"
            self.scheduler.step(metrics.get(f"val_{name}", metrics[name]))
        elif self.scheduler and not self.per_step:
            self.scheduler.step()
        self.progress.after(at.epoch, metrics)
        if at.best and self._out_of_patience() and isfinite(at.best["score"]):
            self.progress.say(f"stopping early: the validation loss was lowest after epoch {at.best['epoch']}")

    def _weights_are_finite(self) -> bool:
        """Values that were infinite from the start, such as a mask's, do not count."""
        fresh = self._fresh["model"]
        return all(
            np.isfinite(t._array).all() or np.array_equal(t._array, fresh[name]._array)
            for name, t in self.model.state_dict().items()
        )

    def _save(self) -> None:
        if self.checkpoint and self.world.rank == 0 and self._weights_are_finite():
            # A user's data set or model often draws from NumPy's or Python's own generator.
            self.checkpoint.save(self.state() | {"other random": (np.random.get_state(), random.getstate())})

    def _diverged(self, what: str, *batch: Any) -> Diverged:
        bad_data = any(isinstance(t, Tensor) and not np.isfinite(t._array).all() for t in batch)
        cause = "That batch holds a NaN or an infinity" if bad_data else "Lower the learning rate, or check the data"
        safe = self._safe["position"]
        return Diverged(
            f"{what} at step {self.at.step} of epoch {self.at.epoch + 1}. {cause}. "
            f"The model is back at its state before step {safe['step'] + 1} of epoch {safe['epoch'] + 1}"
        )


def _norm(grad: Tensor | None) -> float:
    return nan if grad is None else sqrt(np.square(grad._array, dtype=np.float64).sum())


def _obey(signal_number: int) -> None:
    if signal_number:
        raise KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + signal_number)
