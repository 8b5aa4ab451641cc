"""Measure a run's accuracy, and each class's precision, recall and F1, on labelled data.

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
from . import figures, options, settings
from .common import OWN_MODEL_HELP, load_run, one_line, print_json
from .scores import probabilities

MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by `autocnn train`")
    parser.add_argument("data", metavar="DATA", help="anything that `autocnn train` takes")
    parser.add_argument("--model", metavar="FILE.py:NAME", help=OWN_MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")
    options.add_reading_arguments(parser, training=False)


def run(args: argparse.Namespace) -> None:
    model, description = load_run(args.run, args.model)
    same_source = os.path.abspath(args.data) == description.get("data")
    reading = settings.stored_reading_options(description) if same_source else {}
    reading |= settings.reading_options(vars(args))
    data = load_for_evaluation(args.data, description["classes"], description["preprocessing"], **reading)
    chosen, _ = probabilities(model, data, description)
    overall, unseen = figures.measure(data.labels, chosen, description["classes"]), None
    if same_source and len(data) == description.get("samples"):
        if (held := _held_out(data, description)) is not None:
            unseen = figures.measure(data.labels[held], chosen[held], description["classes"])
        warnings.warn("the accuracy on all samples includes those that the run was trained on", stacklevel=1)
    if args.json:
        print_json(overall | {"held_out": unseen})
        return
    print(f"accuracy {figures.in_words(overall)}")
    if unseen:
        print(f"on the samples held out of training: {figures.in_words(unseen)}")
    by_class = overall["by_class"]
    print("precision   recall       F1  samples  class")
    for name, each in sorted(by_class.items(), key=lambda item: item[1]["f1"])[:MOST_LISTED]:
        print(f"{each['precision']:9.1%}{each['recall']:9.1%}{each['f1']:9.1%}{each['samples']:9,}  {one_line(name)}")
    if len(by_class) > MOST_LISTED:
        print(f"and {len(by_class) - MOST_LISTED:,} classes that do at least as well")


def _held_out(data: Dataset, description: dict[str, Any]) -> Array | None:
    """A mask of the samples that `load` held out of this same data when the run was trained."""
    fraction = description["settings"].get("test_fraction")
    if fraction == 0 or "range_from" not in description["preprocessing"]:  # the first runs held out other samples
        return None
    held = hold_out(data, TEST_FRACTION if fraction is None else fraction, seed=0)
    return held if held.any() else None
