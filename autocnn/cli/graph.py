"""Draw a model's backward pass: the graph, or a page that steps through it.

  autocnn graph runs/digits -o backprop.html
  autocnn graph lenet5 --data digits -o lenet5.svg

A run is shown on its own data while that is at hand, and an untrained model on random pixels, unless --data is given.
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import data, viz
from ..autograd.random import manual_seed
from ..viz.tracing import FORMATS, check_format
from . import options, settings
from .common import Subject, add_subject_arguments, build, find_maker, load_subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=f"ending in one of {', '.join(FORMATS)}")
    add("--data", metavar="DATA", help="where the batch comes from: anything that `autocnn train` takes")
    add("--batch-size", type=options.number(int, 1), default=8, metavar="N", help="default: 8")
    add("--depth", type=options.number(int, 1), metavar="N", help="fold a drawing to the modules N levels down")
    options.add_reading_arguments(parser, training=False)


def run(args: argparse.Namespace) -> None:
    check_format(args.output)
    manual_seed(0)  # the same weights and dropout masks each time
    subject = _with_data(load_subject(args.target, args.model, args.shape, args.batch_size), args)
    loss = subject.loss(subject.model.train()(subject.x), subject.y)
    print(viz.trace(loss, subject.model, title=subject.name).save(args.output, depth=args.depth))


def _with_data(subject: Subject, args: argparse.Namespace) -> Subject:
    """The subject with a batch of real samples in place of its random one, where there are any."""
    run, source, reading = subject.description, args.data, settings.reading_options(vars(args))
    own = str(run.get("data")) if run else ""
    if run and source is None and (own == "digits" or os.path.exists(own)):  # a download is never started unasked
        source = own
        reading = settings.stored_reading_options(run) | reading
    if source is None:
        print("The batch is random pixels; --data gives it real ones.", file=sys.stderr)
        return subject
    if run:
        samples = data.load_for_evaluation(source, run["classes"], run["preprocessing"], **reading)
    else:
        sizes = {"channels": args.shape[0], "size": args.shape[1:]} if args.shape else {}
        splits = data.load(source, **sizes, **reading)
        samples, fitted = splits.train, {"shape": splits.train.shape, "classes": len(splits.classes)}
        subject = replace(subject, model=build(find_maker(subject.name), subject.name, fitted))
    x, y = samples.batch(np.random.default_rng(0).permutation(len(samples))[: args.batch_size])
    return replace(subject, x=x, y=y)
