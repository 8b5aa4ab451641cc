"""Train a classifier, and leave its weights and a report in a run folder.

With no arguments it trains a small network on the built-in digits. Ctrl-C saves first, and --resume goes on.

  autocnn train photos/ --flip --shift 4 --out runs/pets
  autocnn train photos/ --flip --effort high
  autocnn train photos/ --pretrained
  autocnn train fashion-mnist --model convnet
  autocnn train data.csv --model net.py:Net --optimizer lbfgs
"""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from .. import data as datasets
from ..autograd.random import manual_seed
from ..autograd.tensor import check_device
from ..kernels.threads import set_num_threads
from ..models.imagenet import MOST_SIDE
from ..training import Checkpoint, fit, save
from ..training.criterion import Criterion
from ..training.fit import split_off_validation
from ..training.statistics import SETTLING_STEPS, measure_statistics, running_norms
from ..training.tuning import fit_head, freeze
from ..training.world import World, launched_ranks, mpi_world
from . import folder, options, replacing, settings
from . import start as starting
from .common import MODEL_HELP, build, find_maker, model_of, print_json
from .explosion import refuse_explosion
from .outcome import finish
from .trial import refuse_probabilities, try_out


class _Folders(NamedTuple):
    run: Path  # as the user knows it
    origin: Path  # has the checkpoint to resume from
    target: Path  # gets the new files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = (
        f"a folder of pictures, IDX files, an .npz, a CSV, an archive of those, or one of {', '.join(datasets.NAMES)}"
    )
    add("data", metavar="DATA", nargs="?", help=f"{about} (default: digits)")
    add("--model", metavar="NAME", help=f"{MODEL_HELP} (default: quicknet or cnn, as suits the data)")
    starting.add_arguments(add)
    add("--out", type=Path, metavar="RUN", help="the run folder (default: a new one under runs/)")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="continue the run exactly, with the settings that it stores")
    existing("--overwrite", action="store_true", help="replace the run that --out holds, once the new one has finished")
    add("--json", action="store_true", help="print the results as one JSON object")
    add("--quiet", action="store_true", help="show no progress")
    options.add_training_arguments(parser)
    options.add_reading_arguments(parser, training=True)
    add = parser.add_argument_group("the machine").add_argument
    add("--device", choices=("cpu", "cuda"), default="cpu", help="where to compute (default: cpu)")
    add("--threads", type=options.number(int, 1), metavar="N", help="the default is all cores")
    add("--distributed", action="store_true", help="train one model on all ranks of mpiexec or srun")
    about = "record the step once and replay it (the default)"
    add("--compile", action=argparse.BooleanOptionalAction, help=about)
    add("--chunk-size", type=options.number(int, 1), metavar="N", help="the most samples to run at once")
    about = "the longest time between checkpoints (default: 30)"
    add("--checkpoint-seconds", type=options.number(float, 0), default=30, metavar="X", help=about)


def run(args: argparse.Namespace) -> None:
    began = perf_counter()
    check_device(args.device)
    if launched_ranks() > 1 and not args.distributed:
        raise ValueError(f"this is one of {launched_ranks()} ranks, which would all train alike; add --distributed")
    world = mpi_world() if args.distributed else World()
    if args.threads:
        set_num_threads(args.threads)

    def say(text: str) -> None:
        if world.rank == 0 and not args.quiet:
            print(text, file=sys.stderr, flush=True)

    with ExitStack() as held:
        path = places = stored = None
        if world.rank == 0:
            path = args.out or folder.default_folder(args.data or "digits", args.resume)
            made = [new for new in (path, *path.parents) if not new.exists()] if args.out else [path, path.parent]
            folder.refuse_among_data(path, args.data or "digits")
            held.enter_context(folder.claimed(path, args.resume or args.overwrite, made))
            places = replacing.places(path, args.resume)
            stored = _stored_description(places[0]) if args.resume else None
        path, (origin, target), stored = world.broadcast((path, places, stored))
        if args.resume and origin != path:
            say(f"resuming the unfinished replacement of {path}; to drop it, remove {origin}")
        elif args.resume:
            say(f"resuming {path}" if stored else f"{path} holds no run yet, so this starts one")
        replaces = target != path and world.rank == 0
        try:
            results, verdict = _train(args, _Folders(path, origin, target), stored, world, say)
        except FloatingPointError as error:
            if not replaces:
                raise
            replacing.discard(path)
            cause = str(error).partition(" The model is back")[0]
            raise FloatingPointError(f"{cause} The run in {path} stays as it was") from error
        if replaces:
            replacing.install(path)
    if world.rank == 0 and args.json:
        print_json(results | {"seconds": perf_counter() - began, "run": str(path)})
    elif world.rank == 0:
        print(f"{verdict} in {perf_counter() - began:.1f} s\n{results['diagnosis']}")
        print(f"the run is in {path}; open {path / folder.REPORT}")


def _stored_description(path: Path) -> dict[str, Any] | None:
    if not any((path / name).exists() for name in folder.FILES):
        return None
    description = folder.read_description(path)
    if (path / folder.WEIGHTS).exists() and not (path / folder.CHECKPOINT).exists():
        raise ValueError(f"{path} has no {folder.CHECKPOINT} to resume from; start a new run from it with --weights")
    return description


def _train(
    args: argparse.Namespace, folders: _Folders, stored: dict[str, Any] | None, world: World, say: Callable[[str], None]
) -> tuple[dict[str, Any], str]:
    path = folders.run
    starting.settle_pretrained(args, stored["model"] if stored else None)
    weights = os.path.abspath(args.weights) if args.weights else stored and stored.get("weights")
    if stored:
        name, chosen = model_of(path, stored, args.model), _continued(path, stored["settings"], settings.given(args))
        has_checkpoint = (folders.origin / folder.CHECKPOINT).exists()
        start = None if has_checkpoint else starting.read(weights or None, chosen["pretrained"])
    else:
        start = starting.read(args.weights, args.pretrained)
        name, chosen = starting.inherit(start, args.model, settings.given(args))
    manual_seed(chosen.get("seed", 0))  # a user's file may draw weights as it is run
    make = find_maker(name)
    source = args.data or (stored["data"] if stored else "digits")
    reading: dict[str, Any] = settings.reading_options(chosen) | (
        {"max_side": MOST_SIDE} if chosen.get("pretrained") else {}
    )
    splits = datasets.load(source, **reading, like=stored["preprocessing"] if stored else None)
    if len(splits.classes) < 2:
        raise ValueError(f"{source}: a classifier needs two classes or more, and there is only {splits.classes[0]!r}")
    if stored and (stored["classes"], stored["preprocessing"]) != (splits.classes, splits.preprocessing):
        raise ValueError(f"{source} has other classes or other pictures than those that {path} was trained on")
    samples = sum(len(part or ()) for part in (splits.train, splits.validation, splits.test))
    if stored and splits.validation and stored.get("samples", samples) != samples:  # its history would be mixed
        raise ValueError(f"{source} has {samples:,} samples, but had {stored['samples']:,} when {path} was started")
    choosing = chosen.get("restarts", 1) > 1 or chosen.get("patience") is not None
    train, validation = split_off_validation(splits, chosen.get("validation") or None, needed=choosing)
    asked = chosen
    if not (stored or start or args.model):
        name = settings.default_model(asked, train)
        make = find_maker(name)
    if not stored:
        chosen = settings.complete(name, asked, train)
    if chosen["shift"] >= max(train.shape[1:]) > 1:
        raise ValueError(f"--shift {chosen['shift']} would move pictures of {train.shape[1:]} pixels out of sight")
    if start and chosen["restarts"] > 1:
        raise ValueError("--restarts draws new weights for each start, so it cannot go with --weights or --pretrained")

    arguments = stored["arguments"] if stored else starting.model_arguments(name, train, chosen, start)
    with_examples = arguments | starting.examples(name, train)
    model = build(make, name, with_examples)
    class_weights = settings.class_weights(chosen, train)
    if start and starting.give_weights(model, start, splits.classes, bool(chosen["pretrained"])):
        say(f"starting from {weights or 'the ImageNet weights'}, under a new head")
        if chosen["pretrained"]:
            mistakes = fit_head(model, train, class_weights)
            chosen = settings.complete(name, asked, train, mistakes)
    if chosen["pretrained"]:
        freeze(model)
    loss = settings.make_loss(chosen, class_weights)
    criterion = Criterion(loss, train.labels)
    output, first_loss = try_out(model, name, train, criterion, chosen["batch_size"])
    if not stored:
        refuse_probabilities(output, name, chosen["loss"])
    description = {
        "model": name,
        "arguments": arguments,
        "classes": splits.classes,
        "preprocessing": splits.preprocessing,
        "targets": criterion.levels,
        "data": os.path.abspath(source) if os.path.exists(source) else source,
        "samples": samples,
        "weights": weights,
        "settings": chosen,
    }
    for layer in running_norms(model) if not chosen["batch_size"] else ():
        layer.momentum = 1.0  # the whole set's statistics need no averaging
    optimizer = settings.make_optimizer(chosen, model)
    scheduler = settings.make_scheduler(chosen, optimizer, len(train))
    checkpoint = _RunCheckpoint(folders, args.checkpoint_seconds, description, bool(stored), scheduler)
    say(
        f"{name} ({sum(p.size for p in model.parameters()):,} parameters) on {len(train):,} pictures of "
        f"{'x'.join(map(str, train.shape))} in {len(splits.classes):,} classes, with {chosen['optimizer']}"
        + (f" on {world.size} ranks" if world.size > 1 else "")
    )
    try:
        history = fit(
            model,
            train,
            optimizer,
            loss,
            chosen["epochs"],
            chosen["batch_size"] or None,
            validation,
            scheduler=scheduler,
            targets=criterion.levels,
            augment=settings.make_augment(chosen, name),
            clip_grad_norm=chosen["clip"],
            chunk_size=args.chunk_size,
            patience=chosen["patience"],
            restarts=chosen["restarts"],
            initialize=lambda _: model.load_state_dict(build(find_maker(name), name, with_examples).state_dict()),
            checkpoint=checkpoint,
            resume=True,
            compile=args.compile,
            distributed=args.distributed,
            on_epoch=partial(
                refuse_explosion, start=first_loss, epochs=chosen["epochs"], keeps_best=bool(chosen["patience"])
            ),
            progress=not args.quiet,
        )
    except (KeyboardInterrupt, SystemExit):
        if checkpoint.written:
            print(f"stopped; to go on from the checkpoint in {path}, run this again with --resume", file=sys.stderr)
        raise
    if world.rank:
        return {}, ""
    if history.best_epoch * settings.steps_per_epoch(chosen, len(train)) < SETTLING_STEPS:
        measure_statistics(model, train, chosen["batch_size"] or len(train))
    parts = {"training": train, "validation": validation, "test": splits.test}
    return finish(folders.target, model, description, parts, history, criterion)


def _continued(path: Path, stored: settings.Settings, asked: settings.Settings) -> settings.Settings:
    """The stored settings. Only the epochs may change, and only upwards."""
    stored = settings.ADDED_LATER | stored
    if missing := [name for name in settings.NAMES if name not in stored]:
        raise ValueError(f"{path / folder.DESCRIPTION}: damaged (its settings lack {missing[0]!r})")
    for name, value in asked.items():
        longer = name == "epochs" and value > stored[name] and stored["restarts"] == 1
        if value != stored[name] and not longer:
            option = f"--{name.replace('_', '-')}"
            was = f"without {option}" if stored[name] is None else f"with {option} {stored[name]}"
            raise ValueError(f"{path} was started {was}, so it cannot resume with {value}; leave it out")
    return stored | asked


class _RunCheckpoint(Checkpoint):
    """Keeps the description and the weights beside the checkpoint. Nothing is written before the first save."""

    def __init__(
        self, folders: _Folders, seconds: float, description: dict[str, Any], resuming: bool, scheduler: Any
    ) -> None:
        super().__init__(folders.origin / folder.CHECKPOINT, seconds)
        self._run, self._description, self._resuming, self._scheduler = folders.target, description, resuming, scheduler
        self.written = False

    def claimed(self) -> AbstractContextManager[Any]:
        return nullcontext()  # the whole folder is held already

    def read(self) -> dict[str, Any] | None:
        state = super().read() if self._resuming else None
        if state and state["scheduler"] and state["scheduler"]["total_steps"] != self._scheduler.total_steps:
            # More epochs were asked for: go on along the longer cycle, from the step that was reached.
            self._scheduler.last_epoch = state["scheduler"]["last_epoch"] - 1
            self._scheduler.step()
            state["scheduler"] = self._scheduler.state_dict()
            state["optimizer"]["param_groups"] = self._scheduler.optimizer.state_dict()["param_groups"]
        return state

    def write(self, state: dict[str, Any]) -> None:
        if not self.written:
            self._run.mkdir(exist_ok=True)
            self.path = self._run / folder.CHECKPOINT
            folder.remove(self._run, folder.OUTCOMES if self._resuming else folder.FILES)
            folder.write_json(self._run / folder.DESCRIPTION, self._description)
        super().write(state)
        self.written = True
        save(state["model"], self._run / folder.WEIGHTS)
