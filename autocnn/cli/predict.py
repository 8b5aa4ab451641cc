"""Classify pictures with a run.

They are prepared as the run's training data was. Each gets a line of its file, label and probability, split by tabs.
"""

import argparse
from pathlib import Path

from ..data import load_for_prediction
from . import options, settings
from .common import OWN_MODEL_HELP, load_run, one_line, print_json
from .scores import CHOSEN, probabilities


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder made by `autocnn train`")
    parser.add_argument("files", nargs="+", metavar="FILE", help="pictures, folders, archives, or CSVs of pixels")
    parser.add_argument("--model", metavar="FILE.py:NAME", help=OWN_MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print the predictions as one JSON object")
    options.add_pixel_arguments(parser.add_argument)


def run(args: argparse.Namespace) -> None:
    model, description = load_run(args.run, args.model)
    data = load_for_prediction(args.files, description["preprocessing"], **settings.reading_options(vars(args)))
    chosen, likelihoods = probabilities(model, data, description)
    predictions = [
        {"file": file, "label": description["classes"][label], "probability": probability}
        for file, label, probability in zip(data.files or (), chosen, likelihoods[:, CHOSEN].tolist(), strict=True)
    ]
    if args.json:
        print_json({"predictions": predictions})
        return
    for each in predictions:
        print(f"{one_line(each['file'])}\t{one_line(each['label'])}\t{each['probability']:.4f}")
