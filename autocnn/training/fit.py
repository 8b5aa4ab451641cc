"""`fit`: from what the user gives to a loop that is ready to run."""

from collections.abc import Callable
from contextlib import nullcontext
from hashlib import sha256
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from ..autograd import enable_grad
from ..autograd.random import generator
from ..data import DataLoader, Dataset, Splits, as_dataset, stratified_split
from ..data.errors import PathLike
from ..nn import Module
from ..optim import Adam, Optimizer
from ..optim.lr_scheduler import OneCycleLR
from .batches import Batches
from .checkpoint import Checkpoint
from .criterion import Criterion
from .evaluation import default_chunk, in_mode
from .gradient import CHUNKED_BATCH_NORM, Gradient
from .loop import History, Loop, Position
from .parallel import synchronise
from .progress import Progress
from .step import make_step, safe_to_compile, uses_batch_statistics
from .world import World, mpi_world

VALIDATION_FRACTION = 0.1
UNCHUNKED_VALUES = 1 << 22  # the largest whole set that runs at once, unasked, for the sake of batch norm


def fit(
    model: Module,
    train: Any,
    optimizer: Optimizer | None = None,
    loss: Any = "cross_entropy",
    epochs: int = 10,
    batch_size: int | None = None,
    validation: Any = None,
    *,
    scheduler: Any = None,
    scheduler_interval: str | None = None,
    targets: tuple[float, float] | None = None,
    augment: Callable[..., Any] | None = None,
    clip_grad_norm: float | None = None,
    chunk_size: int | None = None,
    patience: int | None = None,
    restarts: int = 1,
    initialize: Callable[[Module], Any] | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    resume: bool = False,
    compile: bool | None = None,
    distributed: bool = False,
    on_epoch: Callable[[History], Any] | None = None,
    progress: bool = True,
) -> History:
    """Train `model` on `train`, a data set or `(x, y)`, and return the history by epoch.

    optimizer: Adam by default. It says how many samples a step takes, unless `batch_size` does.
    loss: a function of (output, targets), a loss layer or a built-in's name. Class labels suit every built-in.
    validation: data to measure after each epoch, or a fraction of `train` to hold out for that.
    scheduler: stepped after each epoch (OneCycleLR: each step), or as `scheduler_interval` says: "epoch" or "step".
    targets: what class labels become for a squared error: (-1, 1) after a tanh, and otherwise (0, 1).
    augment: a function of (images, generator) that changes each batch, such as `data.Augment`.
    clip_grad_norm: the largest norm of all gradients together.
    chunk_size: the most samples to run at once. By default only a whole-set gradient is taken in chunks.
    patience: stop after this many epochs without a lower validation loss, and keep the best epoch's weights.
    restarts: train this many times and keep the lowest validation loss. `initialize(model)` draws the later starts.
    checkpoint: a file to save the whole state in, also at Ctrl-C. If it exists, `resume=True` continues it exactly.
    compile: whether to replay the step with `ac.compile`. By default, where model, loss and optimiser are built in.
        Line searches and gradients in chunks always run define-by-run.
    distributed: share each batch among the ranks of an MPI job.
    on_epoch: called with the history after each epoch. It returns True to stop.
    """
    if not isinstance(model, Module):
        raise TypeError(f"fit needs an autocnn.nn.Module, not {type(model).__name__}")
    _check_counts(epochs=epochs, batch_size=batch_size, chunk_size=chunk_size, patience=patience, restarts=restarts)
    world = mpi_world() if distributed else World()
    optimizer = Adam(model.parameters()) if optimizer is None else optimizer
    _check_optimizer(optimizer, model, clip_grad_norm)
    sampling, drop_last = optimizer.sampling, False
    if isinstance(train, DataLoader):
        sampling, drop_last = "shuffle" if train.shuffle else "sequential", train.drop_last
        train, batch_size, augment = train.dataset, batch_size or train.batch_size, augment or train.augment
    train, validation = split_off_validation(train, validation, needed=restarts > 1 or patience is not None)
    if validation is not None and train.labels is not None:
        _check_alike(train, validation)
    criterion = Criterion(loss, train.labels, targets)
    gradient = Gradient(model, criterion, world, optimizer.parameters())
    synchronise(world, [*gradient.parameters, *model.buffers()])
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)

    with checkpoint.claimed() if checkpoint and world.rank == 0 else nullcontext(), in_mode(model, True), enable_grad():
        whole_set, batch_norm = (batch_size or optimizer.batch_size) is None, uses_batch_statistics(model)
        batch_size = min(batch_size or optimizer.batch_size or len(train), len(train))
        chunk_size = _chunk_size(chunk_size, train, batch_size, whole_set, batch_norm, world)
        avoid_single = batch_norm and batch_size > 1
        batches = Batches(train, batch_size, sampling, chunk_size, augment, world, avoid_single, drop_last)
        replayable = not getattr(optimizer, "needs_closure", False) and chunk_size is None
        compiled = replayable and (safe_to_compile(gradient, optimizer) if compile is None else compile)
        per_step = _steps_with_batches(scheduler, scheduler_interval, optimizer)
        job = {
            "data": _fingerprint(train),
            "batch size": batch_size,
            "sampling": sampling,
            "optimiser": type(optimizer).__name__,
            "schedule": scheduler and type(scheduler).__name__,
        }
        plan = job, epochs, patience, restarts, len(validation or ())
        if any(other != plan for other in world.gather(plan)):
            raise ValueError("the ranks differ in their data or settings; give every rank the same whole data set")
        saved = world.broadcast(_saved_state(checkpoint, resume, job) if world.rank == 0 else None)
        if saved is None and per_step and isinstance(scheduler, OneCycleLR):
            _check_cycle(scheduler, epochs, len(batches))
        loop = Loop(
            model=model,
            optimizer=optimizer,
            scheduler=scheduler,
            per_step=per_step,
            criterion=criterion,
            step=make_step(gradient, optimizer, chunk_size, clip_grad_norm, compiled),
            batches=batches,
            validation=validation,
            epochs=epochs,
            patience=patience,
            restarts=restarts,
            initialize=initialize or _redrawing(model, optimizer, needed=restarts > 1),
            checkpoint=checkpoint,
            on_epoch=on_epoch,
            progress=Progress(progress and world.rank == 0, epochs, len(batches)),
            job=job,
            at=Position(seed=int(generator().integers(1 << 62))),
        )
        if saved:
            try:
                loop.restore(saved)
            except RuntimeError as error:
                raise ValueError(f"{checkpoint and checkpoint.path}: a checkpoint of another model: {error}") from None
        elif world.size > 1:
            loop.restore(world.broadcast(loop.state()))
        history = loop.run()
    history.compiled = compiled
    return history


def split_off_validation(train: Any, validation: Any, needed: bool) -> tuple[Dataset, Dataset | None]:
    """The samples to train on and those to choose by. The latter never come from a test split."""
    if isinstance(validation, Real) and validation == 0:
        validation = None
    if validation is None and isinstance(train, Splits):
        validation = train.validation
    if isinstance(validation, Splits):
        raise TypeError("say which split to validate on, such as data.validation, or give a fraction to hold out")
    train = as_dataset(train)
    if validation is None and needed:
        validation = VALIDATION_FRACTION
    if isinstance(validation, Real):
        train, validation = stratified_split(train, float(validation))
        if len(train) and not len(validation):
            raise ValueError("there are no samples to validate on: holding one out needs two of a class to train on")
    elif validation is not None:
        validation = validation.as_dataset() if isinstance(validation, DataLoader) else as_dataset(validation)
    for name, data in ("train", train), ("validate", validation):
        if data is not None and not len(data):
            raise ValueError(f"there are no samples to {name} on")
    return train, validation


def _check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")


def _check_optimizer(optimizer: Any, model: Module, clip: float | None) -> None:
    if not isinstance(optimizer, Optimizer):
        found = "an array; give the data as one pair, (x, y)" if hasattr(optimizer, "shape") else repr(optimizer)
        raise TypeError(f"optimizer must be one such as optim.Adam(model.parameters()), not {found}")
    if set(optimizer.parameters()).isdisjoint(model.parameters()):
        raise ValueError("the optimiser holds none of this model's parameters, so nothing would be trained")
    if clip is not None and not clip > 0:
        raise ValueError(f"clip_grad_norm must be above 0, not {clip}")
    if clip is not None and getattr(optimizer, "needs_closure", False):
        raise ValueError(f"{type(optimizer).__name__} searches along true gradients, so they cannot be clipped")


def _check_alike(train: Dataset, validation: Dataset) -> None:
    """Found now, not after the first epoch."""
    if validation.labels is None or validation.labels.shape[1:] != train.labels.shape[1:]:
        raise ValueError("the validation data needs labels like those of the training data")
    if train.classes and validation.classes and train.classes != validation.classes:
        raise ValueError("the validation data has other classes than the training data")


def _chunk_size(
    asked: int | None, train: Dataset, batch_size: int, whole_set: bool, batch_norm: bool, world: World
) -> int | None:
    """The size of the pieces in which a rank takes its share of a batch, or None for all at once."""
    share = batch_size // world.size
    if asked is None and whole_set:
        at_once = batch_norm and share * prod(train.shape) <= UNCHUNKED_VALUES
        asked = None if at_once else default_chunk(train)
    if asked is None or share <= asked:
        return None
    if batch_norm:
        raise ValueError(CHUNKED_BATCH_NORM)
    return asked


def _steps_with_batches(scheduler: Any, interval: str | None, optimizer: Optimizer) -> bool:
    if interval not in (None, "epoch", "step"):
        raise ValueError(f'scheduler_interval must be "epoch" or "step", not {interval!r}')
    if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
        raise ValueError("scheduler must be a schedule of the optimiser that is given to fit")
    return scheduler is not None and (interval or scheduler.interval) == "step"


def _check_cycle(scheduler: OneCycleLR, epochs: int, steps: int) -> None:
    if (left := scheduler.total_steps - scheduler.last_epoch) < epochs * steps:
        raise ValueError(f"OneCycleLR has {left} steps left, but {epochs} epochs of {steps} take {epochs * steps}")


def _redrawing(model: Module, optimizer: Optimizer, needed: bool) -> Callable[[Module], None]:
    """A function that draws new values for what is trained, by each layer's `reset_parameters`."""
    trained = {p for p in optimizer.parameters() if p.requires_grad}
    layers = [m for m in model.modules() if hasattr(m, "reset_parameters") and trained & set(m.parameters())]
    if needed and not layers:
        raise ValueError("restarts need initialize=, a function that draws the model's weights anew")

    def redraw(model: Module) -> None:
        fixed = {p: p.detach() for p in model.parameters() if p not in trained}
        for layer in reversed(layers):  # inner layers first, so that a model's own scheme has the last word
            layer.reset_parameters()
        for p, value in fixed.items():
            p.assign(value)

    return redraw


def _fingerprint(data: Dataset) -> str:
    """Tells data sets apart by their labels and, where reading gives the same each time, some of their samples."""
    digest = sha256(np.ascontiguousarray(data.labels).tobytes())
    if not data.lazy:
        for row in range(0, len(data), -(-len(data) // 64)):
            digest.update(data.batch([row])[0].tobytes())
    return f"{len(data)} samples of shape {data.shape}, digest {digest.hexdigest()[:12]}"


def _saved_state(checkpoint: Checkpoint | None, resume: bool, job: dict[str, Any]) -> dict[str, Any] | None:
    if resume and checkpoint is None:
        raise ValueError("resume=True needs checkpoint=, the file to continue from")
    if checkpoint and checkpoint.path.exists() and not resume:
        raise FileExistsError(f"{checkpoint.path} exists; pass resume=True to continue it, or name another file")
    if checkpoint is None or (saved := checkpoint.read()) is None:
        return None
    for name, value in job.items():
        if saved["job"].get(name) != value:
            raise ValueError(f"{checkpoint.path}: its {name} was {saved['job'].get(name)}, and now is {value}")
    return saved
