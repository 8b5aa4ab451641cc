"""The settings that decide what a training does: those that are given, and a model's recipe for the rest."""

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from .. import optim
from ..data import AlternatingFlips, Augment, Dataset
from ..kernels.types import Array
from ..models import DEFAULT, RECIPES
from ..models.quicknet import LEAST_SIDE
from ..models.recipes import Recipe, fine_tuning_recipe, quicknet_recipe, with_high_effort
from ..nn import Module
from ..training.criterion import BUILT_IN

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
