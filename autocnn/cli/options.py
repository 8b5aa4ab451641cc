"""The options for training and for reading data, and how their values are parsed."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.sources import FOLDERS
from .common import sides
from .settings import LOSSES, OPTIMIZERS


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
