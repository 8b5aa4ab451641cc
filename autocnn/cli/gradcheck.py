"""Check a model's gradients against finite differences, and print a table by layer.

The loss of a small random batch is checked for every parameter, in training mode.
Exits with 1 if a gradient is wrong, naming the op and, where it can, the mistake.
"""

import argparse
from dataclasses import asdict, replace
from math import isfinite
from typing import Any

from ..autograd import Tensor
from ..autograd.random import manual_seed
from ..checking import gradcheck, plot_step_sizes
from .common import add_subject_arguments, load_subject, one_line, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject_arguments(parser, optional=True)
    parser.add_argument("--order", type=int, choices=(1, 2), default=1, help="2 checks second derivatives too")
    parser.add_argument("--plot", metavar="FILE", help="draw the error against the step size, as .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: argparse.Namespace) -> int:
    manual_seed(0)  # the same untrained weights, and so the same report, each time
    subject = load_subject(args.target, args.model, args.shape, batch=3)
    model = subject.model.train()

    def loss(x: Tensor) -> Tensor:
        return subject.loss(model(x), subject.y)

    try:
        report = gradcheck(loss, subject.x, args.order, raise_exception=False)
    except NotImplementedError as error:  # an op without a second derivative
        raise ValueError(str(error)) from None
    if args.json:
        failures, tensors = (
            [asdict(row, dict_factory=_plain) for row in rows] for rows in (report.failures, report.tensors)
        )
        print_json({"ok": report.ok, "ops_passed": report.ops_passed, "tensors": tensors, "failures": failures})
    else:
        rows = [replace(row, name=one_line(row.name)) for row in report.tensors]
        print(f"{replace(report, tensors=rows).table()}\n\n{report}" if rows else report)
    if args.plot and report.tensors:
        plot_step_sizes(loss, subject.x).savefig(args.plot)
    return 0 if report.ok else 1


def _plain(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {key: None if isinstance(value, float) and not isfinite(value) else value for key, value in items}
