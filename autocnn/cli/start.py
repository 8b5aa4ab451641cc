"""The weights that a training starts from: ImageNet's, an earlier run's or a file's."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Dataset
from ..models import DEFAULT
from ..models.hub import REPOSITORIES, download
from ..models.imagenet import preparation
from ..models.recipes import quicknet_maps
from ..nn import Module
from ..training import load
from ..training.statistics import SETTLING_STEPS
from . import folder, replacing, settings
from .common import check_weights, load_weights, model_of

EXAMPLE_VALUES = 1 << 22
NAMES = " or ".join(REPOSITORIES)


@dataclass(frozen=True)
class Start:
    source: Path
    weights: Any
    run: dict[str, Any] | None  # the description, if the source is a run


def add_arguments(add: Callable[..., Any]) -> None:
    about = f"fine-tune ImageNet weights from Hugging Face: {NAMES} (default: resnet18), or a copy of their file"
    add("--pretrained", nargs="?", const="", metavar="NAME", help=about)
    about = "start from a run's weights, or a safetensors file such as PyTorch saves; other classes get a new head"
    add("--weights", metavar="FILE", help=about)


def settle_pretrained(args: argparse.Namespace, stored_model: str | None) -> None:
    """However it was asked for, leave the network's name in `pretrained` and `model`, and any file in `weights`."""
    if (asked := args.pretrained) is None:
        return
    if asked.endswith(".safetensors") and not args.weights:
        args.weights, asked = asked, ""
    by_repository = {repository: name for name, repository in REPOSITORIES.items()}
    name = by_repository.get(asked, asked) or args.model or stored_model or "resnet18"
    if name not in REPOSITORIES:
        hint = "; if that is the data, put it before --pretrained" if asked and not args.data else ""
        raise ValueError(f"--pretrained takes {NAMES}, not {name!r}{hint}")
    if args.model not in (None, name):
        raise ValueError(f"--pretrained {name} and --model {args.model} name two networks; leave one out")
    args.pretrained = args.model = name


def read(weights: str | None, pretrained: str | None) -> Start | None:
    if not (weights or pretrained):
        return None
    source = Path(weights or download(str(pretrained)))
    if not os.path.isdir(source):
        return Start(source, check_weights(load(source), source), None)
    current = replacing.current(source)
    run = folder.read_description(current) if (current / folder.DESCRIPTION).exists() else None
    return Start(source, check_weights(load(current / folder.WEIGHTS), source), run)


def inherit(start: Start | None, model: str | None, asked: settings.Settings) -> tuple[str, settings.Settings]:
    """A new run's model and settings. Weights suit the network and the pictures of the run that they come from."""
    if not (start and start.run):
        return model or DEFAULT, asked
    pretrained = start.run["settings"].get("pretrained")
    if asked.get("pretrained") and not pretrained:
        raise ValueError(f"{start.source} was not trained with --pretrained, so leave that out")
    channels, *size = start.run["preprocessing"]["shape"]
    known = {"size": size, "channels": channels if channels in (1, 3) else None, "pretrained": pretrained}
    name = model_of(start.source, start.run, model) if pretrained or not model else model
    return name, known | asked


def model_arguments(name: str, train: Dataset, chosen: settings.Settings, start: Start | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {"classes": len(train.classes or ()), "shape": list(train.shape)}
    if chosen["pretrained"]:
        arguments |= preparation(train.shape)
        if start and start.run and start.run["arguments"]["shape"][1:] == arguments["shape"][1:]:
            arguments["enlarge"] = start.run["arguments"]["enlarge"]
        elif chosen["size"]:  # the user has said what the network shall see
            arguments["enlarge"] = 1
    elif name == "quicknet":
        earlier = start.run["arguments"] if start and start.run and start.run["model"] == name else {}
        maps = earlier.get("maps") or list(quicknet_maps(train.shape, chosen["effort"] == "high"))
        arguments |= {"maps": maps, "mirror": chosen["flip"]}
    elif name == DEFAULT and start:
        arguments["batch_norm"] = "1.running_mean" in start.weights
    elif name == DEFAULT:  # batch norm needs real batches, and enough of them for its running statistics to settle
        steps = chosen["epochs"] * settings.steps_per_epoch(chosen, len(train))
        arguments["batch_norm"] = min(chosen["batch_size"], len(train)) >= 8 and steps >= SETTLING_STEPS
    return arguments


def examples(name: str, train: Dataset) -> dict[str, Any]:
    """A further argument for a model that draws its first weights from the pictures. A run need not store it."""
    if name != "quicknet":
        return {}
    count = min(len(train), max(16, EXAMPLE_VALUES // prod(train.shape)))
    return {"examples": train.batch(np.linspace(0, len(train) - 1, count).astype(np.int64))[0]}


def give_weights(model: Module, start: Start, classes: list[str], pretrained: bool) -> bool:
    """Load the weights, but for a head that was made for other classes. Return whether the head is new."""
    layers = [(name, layer) for name, layer in model.named_modules() if list(layer.parameters(recurse=False))]
    head = layers[-1][1].state_dict(prefix=f"{layers[-1][0]}.") if len(layers) > 1 else {}
    if start.run:
        is_new = start.run["classes"] != classes
    else:  # a file does not name its classes, so only their number can tell
        is_new = pretrained or any(start.weights.get(key, t).shape[:1] != t.shape[:1] for key, t in head.items())
    try:
        load_weights(model, start.weights | head if is_new else start.weights, start.source)
    except ValueError as error:
        advice = "leave out --model, --size and --channels" if start.run else "name theirs by --model or --pretrained"
        raise ValueError(f"{error}; {advice}") from None
    return is_new and bool(head)
