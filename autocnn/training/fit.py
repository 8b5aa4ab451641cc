"""`fit`: from what the user gives to a loop that is ready to run."""

from collections.abc import Callable
from contextlib import nullcontext
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from ..autograd import Tensor, enable_grad, reverse_order
from ..autograd.random import generator
from ..data import AlternatingFlips, Augment, DataLoader, Dataset, Splits, as_dataset, stratified_split
from ..data.errors import PathLike
from ..nn import Module
from ..nn.borrowing import borrowed
from ..optim import Adam, Optimizer
from ..optim.lr_scheduler import OneCycleLR
from .batches import Batches, DatasetBatches, LoaderBatches
from .checkpoint import Checkpoint
from .criterion import Criterion
from .gradient import CHUNKED_BATCH_NORM, Gradient
from .job import FIRST_SETTINGS, Job, describe, describe_loss, difference, fingerprint, first_settings
from .loop import History, Loop, Position
from .parallel import synchronise
from .progress import Progress
from .reading import Pair, default_chunk, first_pair, for_scoring, is_loader, labels_of, takes_each_sample_once
from .step import make_step, uses_batch_statistics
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
    """Train `model` on `train`, a data set, a loader or `(x, y)`, and return the history by epoch.

    optimizer: Adam by default. It says how many samples a step takes, unless `batch_size` does.
    loss: a function of (output, targets), a loss layer or a built-in's name. Class labels suit every built-in.
    validation: data to measure after each epoch, or a fraction of `train` to hold out for that.
    scheduler: stepped after each epoch (OneCycleLR: each step), or as `scheduler_interval` says: "epoch" or "step".
    targets: what class labels become for a squared error: (-1, 1) straight after a tanh, and otherwise (0, 1).
    augment: a function of (images, generator) that changes each batch, such as `data.Augment`.
    clip_grad_norm: the largest norm of all gradients together.
    chunk_size: the most samples to run at once. By default only a whole-set gradient is taken in chunks.
    patience: stop after this many epochs without a lower validation loss, and keep the best epoch's weights.
    restarts: train this many times and keep the lowest validation loss. `initialize(model)` draws the later starts.
    checkpoint: a file to save the whole state in, also at Ctrl-C. If it exists, `resume=True` continues it exactly.
    compile: False runs each step without `ac.compile`, as line searches and gradients in chunks always do.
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
    transform, holds_out = None, validation is None or isinstance(validation, Real)
    if takes_each_sample_once(train) and train.collate_fn is None:  # cutting its data set ourselves is quicker
        sampling, drop_last = "shuffle" if train.shuffle else "sequential", train.drop_last
        # It may normalise the pictures, and then samples that are held out need it too. An Augment only adds noise.
        transform = None if isinstance(train.augment, Augment | AlternatingFlips) else train.augment
        batch_size, augment = batch_size or train.batch_size, _one_after_another(train.augment, augment)
        train = train.as_dataset()
    elif is_loader(train) and batch_size is not None:
        raise ValueError("this loader makes its own batches, so leave out batch_size")
    train, validation = split_off_validation(train, validation, needed=restarts > 1 or patience is not None)
    if transform and holds_out and validation is not None:
        validation = DataLoader(validation, default_chunk(validation), augment=transform)
    inputs, labels = first_pair(train)

    def example() -> Pair:
        """A few samples as the model gets them, since `augment` may change their shape."""
        return inputs if augment is None else np.array(augment(inputs.copy(), np.random.default_rng(0))), labels

    criterion = Criterion(loss, labels_of(train), targets)
    criterion.learn_levels(model, example)
    _check_stray_parameters(optimizer, model, criterion, example)
    if validation is not None:
        _check_alike(train, validation, labels)
    gradient = Gradient(model, criterion, world, optimizer.parameters())
    synchronise(world, [*gradient.parameters, *model.buffers()])
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)

    claim = checkpoint.claimed() if checkpoint and world.rank == 0 else nullcontext()
    with claim, borrowed(model, training=True), enable_grad():
        batch_norm = uses_batch_statistics(model)
        batches: Batches
        if isinstance(train, Dataset):
            whole_set = (batch_size or optimizer.batch_size) is None
            batch_size = min(batch_size or optimizer.batch_size or len(train), len(train))
            chunk_size = _chunk_size(chunk_size, train, batch_size, whole_set, batch_norm, world)
            avoid_single = batch_norm and batch_size > 1
            batches = DatasetBatches(chunk_size, augment, world, train, batch_size, sampling, avoid_single, drop_last)
        else:
            batches = LoaderBatches(chunk_size, augment, world, train)
        replayable = not getattr(optimizer, "needs_closure", False) and chunk_size is None
        compiled = replayable and compile is not False
        per_step = _steps_with_batches(scheduler, scheduler_interval, optimizer)
        compared = checkpoint is not None or world.size > 1  # else no pass through the data is spent on its digest
        job = {
            "data": fingerprint(train) if compared else None,
            "validation data": fingerprint(validation) if compared and validation is not None else None,
            "batch size": batch_size,
            "sampling": sampling,
            "optimiser": type(optimizer).__name__,
            "schedule": scheduler and type(scheduler).__name__,
            "steps per epoch": len(batches),
            "scheduler_interval": "step" if per_step else "epoch",
            "loss": describe_loss(criterion),
            "targets": criterion.levels and [float(level) for level in criterion.levels],
            "augment": describe(augment),
            "clip_grad_norm": clip_grad_norm,
            FIRST_SETTINGS: first_settings(optimizer, scheduler),
        }
        plan = job, epochs, patience, restarts
        if any(other != plan for other in world.gather(plan)):
            raise ValueError("the ranks differ in their data or settings; give every rank the same whole data set")
        rate_may_move = scheduler is not None or on_epoch is not None
        saved = world.broadcast(_saved_state(checkpoint, resume, job, rate_may_move) if world.rank == 0 else None)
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
            job=saved["job"] if saved else job,
            at=Position(seed=int(generator().integers(1 << 62))),
        )
        if saved:
            try:
                loop.resume(saved)
            except RuntimeError as error:
                raise ValueError(f"{checkpoint and checkpoint.path}: a checkpoint of another model: {error}") from None
        elif world.size > 1:
            loop.restore(world.broadcast(loop.state()))
        history = loop.run()
    history.compiled = compiled
    return history


def split_off_validation(train: Any, validation: Any, needed: bool) -> tuple[Any, Any]:
    """The samples to train on and those to choose by, each a Dataset or a loader. A test split is never used."""
    if isinstance(validation, Real) and validation == 0:
        validation = None
    if validation is None and isinstance(train, Splits):
        validation = train.validation
    if isinstance(validation, Splits):
        raise TypeError("say which split to validate on, such as data.validation, or give a fraction to hold out")
    train = train if is_loader(train) else as_dataset(train)
    if validation is None and needed:
        validation = VALIDATION_FRACTION
    if isinstance(validation, Real):
        if is_loader(train):
            raise ValueError("no samples can be held out of this loader's batches; give data of its own as validation")
        train, validation = stratified_split(train, float(validation))
        if len(train) and not len(validation):
            raise ValueError("there are no samples to validate on: holding one out needs two of a class to train on")
    elif validation is not None:
        validation = for_scoring(validation)
    for name, data in ("train", train), ("validate", validation):
        if isinstance(data, Dataset) and not len(data):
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


def _check_stray_parameters(
    optimizer: Optimizer, model: Module, criterion: Criterion, example: Callable[[], Pair]
) -> None:
    """Refuse an optimiser that was made before a layer was replaced. It would leave the new layer untrained."""
    held, own = set(optimizer.parameters()), set(model.parameters())
    untrained = [name for name, p in model.named_parameters() if p.requires_grad and p not in held]
    if not untrained or held <= own:
        return
    x, y = map(Tensor, example())
    with borrowed(model, undo=True), enable_grad():
        loss = criterion(model(x), y)
    used = {source for node in reverse_order([loss._node]) for source in node.sources}  # a loss may have parameters
    if strays := [p for p in optimizer.parameters() if p not in own and p not in used]:
        raise ValueError(
            f"the optimiser holds parameters that the model does not, such as {strays[0].describe()}, and it lacks "
            f"the model's {untrained[0]}; make the optimiser after the model's layers have been replaced"
        )


def _check_alike(train: Any, validation: Any, train_labels: Any) -> None:
    """Found now, not after the first epoch."""
    _, labels = first_pair(validation)
    if labels is None or labels.ndim != train_labels.ndim:
        raise ValueError("the validation data needs labels like those of the training data")
    classes = [data.classes for data in (train, validation) if isinstance(data, Dataset) and data.classes]
    if len(classes) == 2 and classes[0] != classes[1]:
        raise ValueError("the validation data has other classes than the training data")


def _one_after_another(first: Any, second: Any) -> Any:
    """The loader's `augment` and then `fit`'s, of which either may be None."""
    if first is None or second is None or first is second:
        return first or second
    return lambda images, random: second(first(images, random), random)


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
        fixed = {p: p.numpy() for p in model.parameters() if p not in trained}
        for layer in reversed(layers):  # inner layers first, so that a model's own scheme has the last word
            layer.reset_parameters()
        for p, value in fixed.items():
            p.assign(value)

    return redraw


def _saved_state(checkpoint: Checkpoint | None, resume: bool, job: Job, rate_may_move: bool) -> dict[str, Any] | None:
    if resume and checkpoint is None:
        raise ValueError("resume=True needs checkpoint=, the file to continue from")
    if checkpoint and checkpoint.path.exists() and not resume:
        raise FileExistsError(f"{checkpoint.path} exists; pass resume=True to continue it, or name another file")
    if checkpoint is None or (saved := checkpoint.read()) is None:
        return None
    if changed := difference(job, saved, rate_may_move):
        raise ValueError(
            f"{checkpoint.path}: {changed}; resume with the same settings, or load its weights and start a new training"
        )
    return saved
