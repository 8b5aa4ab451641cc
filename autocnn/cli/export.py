"""Write a run's model as an ONNX file.

The file takes "input", float32 of shape (batch, channels, height, width) with 0 for black and 1 for white, and gives
"output", the model's scores. Its metadata holds the class names and the preprocessing, as JSON.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from ..export import export_onnx
from .common import OWN_MODEL_HELP, load_run, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the folder that `autocnn train` made")
    parser.add_argument("-o", "--out", metavar="FILE.onnx", type=Path, required=True, help="the file to write")
    parser.add_argument("--model", metavar="FILE.py:NAME", help=OWN_MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print the file's name and metadata as one JSON object")


def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() != ".onnx":  # so that a slip cannot replace the run's weights
        raise ValueError(f"{args.out}: the file's name must end in .onnx")
    model, description = load_run(args.run, args.model)
    classes, shape = description["classes"], description["preprocessing"]["shape"]
    facts = {"classes": classes, "preprocessing": description["preprocessing"]}
    export_onnx(model, np.zeros((1, *shape), np.float32), args.out, {key: json.dumps(facts[key]) for key in facts})
    if args.json:
        print_json({"file": str(args.out), **facts})
    else:
        print(f"Wrote {args.out}: {len(classes)} classes, from {'x'.join(map(str, shape))} pixels in [0, 1]")
