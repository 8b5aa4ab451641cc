"""The options that decide what a training does, and how a model's recipe fills in those that are not given."""

import argparse
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import optim
from ..data import AlternatingFlips, Augment, Dataset
from ..data.sources import FOLDERS
from ..kernels.types import Array
from ..models import DEFAULT, RECIPES
from ..models.quicknet import LEAST_SIDE
from ..models.recipes import Recipe, fine_tuning_recipe, quicknet_recipe, with_high_effort
from ..nn import Module
from ..training.criterion import BUILT_IN
from .common import sides

Settings = dict[str, Any]

# What replaces a recipe's values when another optimiser than its own is asked for. A batch size of 0 is the whole set.
_SEARCH = {"lr": 1.0, "batch_size": 0, "weight_decay": 1e-4, "schedule": "constant", "epochs": 8, "min_steps": 0}
OPTIMIZERS: dict[str, tuple[Any, Settings]] = {
    "sgd": (optim.SGD, {"lr": 0.01, "batch_size": 1, "momentum": 0.0, "weight_decay": 0.0}),
    "minibatch": (optim.MiniBatchGD, {"lr": 0.05, "batch_size": 64, "momentum": 0.9, "weight_decay": 2e-4}),
    "batch": (optim.BatchGD, {"lr": 0.1, "batch_size": 0, "momentum": 0.9, "weight_decay": 2e-4, "min_steps": 100}),
    "adam": (optim.Adam, {"lr": 0.005, "batch_size": 64, "weight_decay": 0.0}),
    "adamw": (optim.AdamW, {"lr": 0.005, "batch_size": 64, "weight_decay": 0.05}),
    "muon": (optim.MuonAdam, {"lr": 0.05, "batch_size": 64, "momentum": 0.8, "weight_decay": 0.0}),
    "cg": (optim.ConjugateGradient, _SEARCH),
    "lbfgs": (optim.LBFGS, _SEARCH),
}
_WITH_MOMENTUM = optim.SGD, optim.MuonAdam
LOSSES = ("cross_entropy", "binary_cross_entropy_with_logits", "mse_loss", "sum_squared_error")
# Older runs lack these.
ADDED_LATER = {"effort": "normal"} | dict.fromkeys(("labels", "class_names", "skip_broken", "pretrained", "balance"))
LEAST_FOR_QUICKNET = 1000  # training samples
READING_AGAIN = ("pixel_range", "label_column", "labels", "skip_broken")  # for `data.load_for_evaluation`
READING = ("size", "channels", "test_fraction", "class_names", *READING_AGAIN)  # for `data.load`
UNSET = {"seed": 0, "restarts": 1} | dict.fromkeys(("patience", "validation", "clip", "sampling", *READING))
UNSET |= ADDED_LATER
NAMES = (*UNSET, *(name for name in asdict(RECIPES[DEFAULT]) if name not in ("build", "min_steps")))


def number(kind: type, least: float, below: float = math.inf) -> Callable[[str], Any]:
    """An argument type for a number in a range."""

    def parse(text: str) -> Any:
        try:
            if least <= (value := kind(text)) < below:
                return value
        except ValueError:
            pass
        limit = f" and below {below}" * (below < math.inf)
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a {'whole ' * (kind is int)}number of at least {least}{limit}"
        )

    return parse


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    count, amount, fraction = number(int, 1), number(float, 0), number(float, 0, 1)
    add = parser.add_argument_group("training (the defaults are the model's recipe)").add_argument
    add("--effort", choices=("normal", "high"), help="high buys accuracy with more epochs and, in quicknet, more maps")
    add("--optimizer", choices=OPTIMIZERS, help="sgd takes one sample a step; batch, cg and lbfgs take the whole set")
    add("--epochs", type=count, metavar="N", help="passes over the data; for cg and lbfgs, runs of 20 line searches")
    add("--batch-size", type=count, metavar="N", help="samples a step, over all ranks")
    add("--lr", type=amount, metavar="X", help="the learning rate; under a schedule, its peak")
    add("--schedule", choices=("onecycle", "linear", "constant"), help="how the learning rate changes")
    add("--momentum", type=fraction, metavar="X", help="for sgd, minibatch, batch and muon")
    add("--sampling", choices=("shuffle", "sequential", "replacement"), help="the order of samples (default: shuffle)")
    add("--weight-decay", type=amount, metavar="X", help="how strongly the weights are pulled towards zero")
    add("--loss", choices=LOSSES, metavar="NAME", help=f"one of {', '.join(LOSSES)}")
    add("--label-smoothing", type=fraction, metavar="X", help="for cross_entropy")
    add("--balance", action="store_true", default=None, help="weight rare classes up, so that each class counts alike")
    add("--clip", type=amount, metavar="X", help="the largest norm of the gradient")
    add("--flip", action=argparse.BooleanOptionalAction, help="mirror half of the pictures left to right")
    add("--shift", type=number(int, 0), metavar="N", help="move each picture by up to N pixels")
    add("--seed", type=number(int, 0), metavar="N", help="the same seed and threads give the same weights (default: 0)")
    add = parser.add_argument_group("choosing by validation loss (never by the test split)").add_argument
    add("--restarts", type=count, metavar="N", help="train from N random starts and keep the best")
    add("--patience", type=count, metavar="N", help="stop after N epochs without improving, and keep the best epoch")
    add("--validation", type=fraction, metavar="X", help="the share of the training set to hold out (0.1 if needed)")


def add_reading_arguments(parser: argparse.ArgumentParser, training: bool) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    if training:
        about = "resize the pictures (default: their median size, up to 128, or 256 with --pretrained)"
        add("--size", type=_size, metavar="HxW", help=about)
        add("--channels", type=int, choices=(1, 3), help="make the pictures grey or colour")
        about = "the share to hold out of data that has no test split (default: 0.2)"
        add("--test-fraction", type=number(float, 0, 1), metavar="X", help=about)
        about = "what the labels 0, 1, ... stand for: names joined by commas, or a file with one on each line"
        add("--class-names", type=_class_names, metavar="NAMES", help=about)
    about = f"a table of the pictures' names and labels (default: one beside them), or '{FOLDERS}' to use no table"
    add("--labels", type=_labels, metavar="FILE.csv", help=about)
    add("--label-column", type=_column, metavar="NAME", help="a CSV's column of labels, by name or by position from 0")
    add_pixel_arguments(add)


def add_pixel_arguments(add: Callable[..., Any]) -> None:
    about = "the scale of a CSV, an array, or pictures of more than 8 bits"
    add("--pixel-range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help=about)
    add("--skip-broken", action="store_true", default=None, help="go on without the pictures that cannot be read")


def _labels(text: str) -> str:
    """An absolute path, so that the run can be resumed from any folder."""
    return text if text == FOLDERS else os.path.abspath(os.path.expanduser(text))


def _class_names(text: str) -> list[str]:
    try:
        names = text.split(",") if "," in text else Path(text).expanduser().read_text("utf-8-sig").strip().splitlines()
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither names joined by commas nor a UTF-8 file ({error})"
        ) from None
    if not names or not all(map(str.strip, names)):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty name")
    return [name.strip() for name in names]


def _size(text: str) -> list[int]:
    return list(sides(text)) * (2 if text.isdecimal() else 1)


def _column(text: str) -> str | int:
    return int(text) if text.removeprefix("-").isdecimal() else text


def given(args: argparse.Namespace) -> Settings:
    return {name: value for name in NAMES if (value := getattr(args, name, None)) is not None}


def reading_options(settings: Mapping[str, Any]) -> Settings:
    return {name: settings[name] for name in READING if settings.get(name) is not None}


def stored_reading_options(description: Mapping[str, Any]) -> Settings:
    """The options with which a run's own data is read again."""
    return reading_options({name: description["settings"].get(name) for name in READING_AGAIN})


def default_model(asked: Settings, train: Dataset) -> str:
    """quicknet, unless the data is too small for it or an option is meant for another way of training."""
    is_enough = len(train) >= LEAST_FOR_QUICKNET or asked.get("effort") == "high"
    has_pictures = len(train.shape) == 3 and min(train.shape[1:]) >= LEAST_SIDE
    is_steered = not asked.keys().isdisjoint(("optimizer", "lr", "momentum", "weight_decay", "schedule", "loss"))
    has_batches = asked.get("batch_size", 8) >= 8
    return "quicknet" if is_enough and has_pictures and has_batches and not is_steered else DEFAULT


def _recipe(model: str, asked: Settings, train: Dataset, mistakes: int | None) -> Recipe:
    if asked.get("pretrained"):
        recipe = fine_tuning_recipe(train.shape, len(train), mistakes)
    elif model == "quicknet":
        recipe = quicknet_recipe(train.shape, len(train))
    else:
        recipe = RECIPES.get(model, RECIPES[DEFAULT])
    return with_high_effort(recipe) if asked.get("effort") == "high" else recipe


def complete(model: str, asked: Settings, train: Dataset, mistakes: int | None = None) -> Settings:
    """Every setting, for this training set. `mistakes` are those of a pretrained network's new head."""
    samples, recipe = len(train), asdict(_recipe(model, asked, train, mistakes))
    if model not in RECIPES:  # a net without batch norm may not bear the default model's rate
        recipe |= OPTIMIZERS["adamw"][1]
    if asked.get("optimizer", recipe["optimizer"]) != recipe["optimizer"]:
        usual = OPTIMIZERS[asked["optimizer"]][1]
        gentleness = recipe["lr"] / OPTIMIZERS["adamw"][1]["lr"]
        recipe |= usual
        if asked.get("pretrained") and usual is not _SEARCH:  # the usual rates are for random weights
            recipe["lr"] *= gentleness
    if recipe["batch_size"] > 8:  # a small set still gets several steps an epoch
        recipe["batch_size"] = min(recipe["batch_size"], max(8, samples // 8))
    if asked.get("balance"):  # weights would multiply the share that smoothing gives to the rare classes
        recipe["label_smoothing"] = 0.0
    settings: Settings = UNSET | recipe | asked
    if (
        settings["loss"] == "sum_squared_error"
        and "lr" not in asked
        and settings["optimizer"] in ("sgd", "minibatch", "batch")
    ):
        settings["lr"] /= min(samples, settings["batch_size"] or samples)  # a summed gradient grows with the batch
    _refuse_unused(asked, settings)
    if "epochs" not in asked:
        settings["epochs"] = max(recipe["epochs"], math.ceil(recipe["min_steps"] / steps_per_epoch(settings, samples)))
    return {name: settings[name] for name in NAMES}


def _refuse_unused(asked: Settings, settings: Settings) -> None:
    kind = OPTIMIZERS[settings["optimizer"]][0]
    if asked.get("momentum") and not issubclass(kind, _WITH_MOMENTUM):
        raise ValueError(f"--momentum is for --optimizer sgd, minibatch, batch or muon, not {settings['optimizer']}")
    for name in "label_smoothing", "balance", "pretrained":
        if asked.get(name) and settings["loss"] != "cross_entropy":
            raise ValueError(f"--{name.replace('_', '-')} is for --loss cross_entropy, not {settings['loss']}")


def steps_per_epoch(settings: Settings, samples: int) -> int:
    return math.ceil(samples / (settings["batch_size"] or samples))


def make_optimizer(settings: Settings, model: Module) -> optim.Optimizer:
    kind = OPTIMIZERS[settings["optimizer"]][0]
    momentum = {"momentum": settings["momentum"]} if issubclass(kind, _WITH_MOMENTUM) else {}
    optimizer = kind(model.parameters(), lr=settings["lr"], weight_decay=settings["weight_decay"], **momentum)
    optimizer.sampling = settings["sampling"] or optimizer.sampling
    return optimizer


def make_scheduler(settings: Settings, optimizer: optim.Optimizer, samples: int) -> Any:
    if settings["schedule"] == "constant":
        return None
    steps = max(4, settings["epochs"] * steps_per_epoch(settings, samples))  # fewer would start at the end
    if settings["schedule"] == "linear":  # one cycle whose rise takes a single step
        line = {"pct_start": 2 / steps, "anneal_strategy": "linear", "cycle_momentum": False}
        return optim.lr_scheduler.OneCycleLR(optimizer, settings["lr"], steps, **line)  # type: ignore[arg-type]
    momentum = optimizer.defaults.get("momentum", 0.9 if "betas" in optimizer.defaults else 0)
    swing = min(0.05, momentum / 2, (1 - momentum) / 2)
    return optim.lr_scheduler.OneCycleLR(
        optimizer,
        settings["lr"],
        total_steps=steps,
        cycle_momentum=momentum > 0,
        base_momentum=momentum - swing,
        max_momentum=momentum + swing,
    )


def make_augment(settings: Settings, model: str) -> Callable[..., Any] | None:
    if settings["flip"] and model == "quicknet":
        return AlternatingFlips(settings["shift"])
    return Augment(settings["flip"], settings["shift"]) if settings["flip"] or settings["shift"] else None


def class_weights(settings: Settings, train: Dataset) -> Array | None:
    """With --balance, the weights that give every class the same total. Their mean over the samples is 1."""
    if not settings["balance"]:
        return None
    counts = np.bincount(train.labels, minlength=len(train.classes or ()))
    return (len(train) / np.count_nonzero(counts) / counts.clip(1)).astype(np.float32)


def make_loss(settings: Settings, weights: Array | None) -> Callable[..., Any]:
    function = BUILT_IN[settings["loss"]]
    if settings["loss"] == "cross_entropy":
        return partial(function, weight=weights, label_smoothing=settings["label_smoothing"])
    return function
