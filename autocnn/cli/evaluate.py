"""Measure a run's accuracy on labelled data.

It uses DATA's test split, or else its validation split, or else all of it. Classes are matched by name.
"""

import argparse
import os
import warnings
from pathlib import Path
from typing import Any

from ..data import Dataset, load_for_evaluation
from ..data.holdout import TEST_FRACTION, hold_out
from ..kernels.types import Array
from . import settings
from .common import OWN_MODEL_HELP, load_run, one_line, print_json
from .scores import class_accuracies, probabilities

MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by `autocnn train`")
    parser.add_argument("data", metavar="DATA", help="anything that `autocnn train` takes")
    parser.add_argument("--model", metavar="FILE.py:NAME", help=OWN_MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")
    settings.add_reading_arguments(parser, training=False)


def run(args: argparse.Namespace) -> None:
    model, description = load_run(args.run, args.model)
    same_source = os.path.abspath(args.data) == description.get("data")
    options = settings.stored_reading_options(description) if same_source else {}
    options |= settings.reading_options(vars(args))
    data = load_for_evaluation(args.data, description["classes"], description["preprocessing"], **options)
    chosen, _ = probabilities(model, data, description)
    is_right, by_class = chosen == data.labels, class_accuracies(data.labels, chosen, description["classes"])
    held_out = None
    if same_source and len(data) == description.get("samples"):
        held_out = _held_out(data, is_right, description)
        warnings.warn("the accuracy on all samples includes those that the run was trained on", stacklevel=1)
    if args.json:
        overall = {"accuracy": is_right.mean(), "samples": len(data), "by_class": by_class}
        unseen = None if held_out is None else {"accuracy": held_out.mean(), "samples": len(held_out)}
        print_json(overall | {"held_out": unseen})
        return
    print(f"accuracy {_share(is_right)}")
    if held_out is not None:
        print(f"on the samples held out of training: {_share(held_out)}")
    for name, figures in sorted(by_class.items(), key=lambda item: item[1]["accuracy"])[:MOST_LISTED]:
        print(f"{figures['accuracy']:9.2%} of {figures['samples']:<7,} {one_line(name)}")
    if len(by_class) > MOST_LISTED:
        print(f"and {len(by_class) - MOST_LISTED:,} classes that do at least as well")


def _held_out(data: Dataset, is_right: Array, description: dict[str, Any]) -> Array | None:
    """The entries of `is_right` for the samples that `load` held out of this same data when the run was trained."""
    fraction = description["settings"].get("test_fraction")
    if fraction == 0 or "range_from" not in description["preprocessing"]:  # the first runs held out other samples
        return None
    held = hold_out(data, TEST_FRACTION if fraction is None else fraction, seed=0)
    return is_right[held] if held.any() else None


def _share(is_right: Array) -> str:
    return f"{is_right.mean():.2%} ({is_right.sum():,} of {len(is_right):,})"
