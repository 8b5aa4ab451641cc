"""Draw a model's backward pass: the graph, or a page that steps through it.

autocnn graph lenet5 -o lenet5.svg
autocnn graph runs/digits -o backprop.html
"""

import argparse
from pathlib import Path

from .. import viz
from ..viz.tracing import FORMATS, check_format
from .common import add_subject_arguments, load_subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=", ".join(FORMATS))


def run(args: argparse.Namespace) -> None:
    check_format(args.output)
    subject = load_subject(args.target, args.model, args.shape, 8)
    loss = subject.loss(subject.model(subject.x), subject.y)
    print(viz.trace(loss, subject.model, title=subject.name).save(args.output))
