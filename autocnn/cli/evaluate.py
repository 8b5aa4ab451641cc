"""Measure a run's accuracy on labelled data.

It uses DATA's test split, or else its validation split, or else all of it. Classes are matched by name.
"""

import argparse
import os
import warnings
from pathlib import Path

from ..data import load_for_evaluation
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
    options = {name: description["settings"].get(name) for name in ("pixel_range", "label_column") if same_source}
    options |= settings.reading_options(vars(args))
    data = load_for_evaluation(args.data, description["classes"], description["preprocessing"], **options)
    if same_source and len(data) == description.get("samples"):
        warnings.warn("this includes the samples that the run was trained on, so it flatters the model", stacklevel=1)
    chosen, _ = probabilities(model, data, description)
    right, by_class = int((chosen == data.labels).sum()), class_accuracies(data.labels, chosen, description["classes"])
    if args.json:
        print_json({"accuracy": right / len(data), "samples": len(data), "by_class": by_class})
        return
    print(f"accuracy {right / len(data):.2%} ({right:,} of {len(data):,})")
    for name, figures in sorted(by_class.items(), key=lambda item: item[1]["accuracy"])[:MOST_LISTED]:
        print(f"{figures['accuracy']:9.2%} of {figures['samples']:<7,} {one_line(name)}")
    if len(by_class) > MOST_LISTED:
        print(f"and {len(by_class) - MOST_LISTED:,} classes that do at least as well")
