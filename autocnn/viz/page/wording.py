"""An op's rule in the user's own names, for the forward pass and for the backward one."""

import re
from itertools import chain, count
from typing import NamedTuple

from ...ops.conv import Conv2d, ConvTranspose2d
from ...ops.pool import MaxPool2d
from ..record import Step, Value
from ..rules import symbols
from .views import is_broadcast

_LONGEST_LABEL = 12
_FORWARD = {  # for the ops whose docstring does not begin with what they compute
    Conv2d: "The kernel w slides over the padded x. Each cell of y sums the products in one window, and any bias.",
    ConvTranspose2d: "The kernel w, rotated by 180°, slides over x, whose cells are spread apart by the stride.",
    MaxPool2d: "Each cell of y is the largest in its window of x. The op remembers which cell won.",
}
# A word of a rule. An "a" before another word is English, unless that word is "and".
_WORD = re.compile(r"\b(?!a (?!and\b)[a-z]{2})\w+")


class Wording(NamedTuple):
    output: str  # the label of the output
    inputs: list[str]
    forward: str
    backward: str
    broadcasts: list[str]  # a sentence for each input that was broadcast


def label_of(value: Value) -> str | None:
    """The user's name for a value, if it can stand in a formula."""
    return value.name if value.is_named and value.name.isidentifier() and len(value.name) <= _LONGEST_LABEL else None


def word(step: Step, taken: set[str]) -> Wording:
    """A value without a name keeps the rule's symbol, unless that is `taken` by another value of the graph."""
    own = ["y", *symbols(step.node)]
    fresh = chain("uvzpq", (f"u{number}" for number in count(1)))
    spare = (name for name in fresh if name not in taken and name not in own)
    labels: list[str] = []
    for symbol, value in zip(own, [step.result, *(use.value for use in step.uses)]):
        labels.append(label_of(value) or (next(spare) if symbol in taken or symbol in labels else symbol))
    renamed = {symbol: label for symbol, label in zip(own, labels) if symbol != label}
    renamed |= {f"d{symbol}": _gradient_label(label) for symbol, label in renamed.items()}

    computes, so, _ = step.rule.partition(", so ")
    forward = _FORWARD.get(type(step.node.op), f"{computes}." if so else "The op computes y from its inputs.")
    forward, backward = (_WORD.sub(lambda w: renamed.get(w[0], w[0]), text) for text in (forward, step.rule))
    broadcasts = [
        f"Broadcasting used each entry of {label} {step.dy.size // use.grad.size:,} times, "
        f"so {_gradient_label(label)} is the sum over those uses."
        for use, label in zip(step.uses, labels[1:])
        if is_broadcast(use)
    ]
    return Wording(labels[0], labels[1:], forward, backward, broadcasts)


def _gradient_label(label: str) -> str:
    """As `gradientLabel` in text.js."""
    return f"d_{label}" if len(label) > 2 else f"d{label}"
