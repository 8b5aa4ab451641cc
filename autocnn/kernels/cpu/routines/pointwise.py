"""Loops that work entry by entry."""

from __future__ import annotations

from typing import Any

from .jit import Floats, Ints, Real, routine
from .vectors import LANES, exp, exp_parts, helper, load, real, select, store


def _tanh(x: Any, b: Any) -> Any:
    scale, rest = exp_parts(x + x, -20.0, 20.0)
    grown = scale * rest + (scale - 1.0)  # exp(2x) - 1, with all its digits near 0
    return grown / (grown + 2.0)


_FUNCTIONS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "relu": lambda x, b: select(x < 0.0, 0.0, x),
    "relu_grad": lambda dy, y: select(y <= 0.0, 0.0, dy),
    "tanh": _tanh,
    "tanh_grad": lambda dy, y: dy * (1.0 - y * y),
    "sigmoid": lambda x, b: 1.0 / (1.0 + exp(0.0 - x)),
    "sigmoid_grad": lambda dy, y: dy * y * (1.0 - y),
}


@routine
def pointwise(name: str) -> Any:
    """Over rows of columns. An operand's steps are 0 along an axis that it is repeated over."""
    function = helper(_FUNCTIONS[name])

    def loop(y: Floats, rows: int, columns: int, a: Floats, a_row: int, a_column: int,
             b: Floats, b_row: int, b_column: int) -> None:  # fmt: skip
        whole = columns - columns % LANES
        for row in range(rows):
            for j in range(0, whole, LANES):
                value = function(load(a, row * a_row + j * a_column, LANES), load(b, row * b_row + j * b_column, LANES))
                store(y, row * columns + j, value, LANES)
            if whole < columns:
                lanes = columns - whole
                left, right = (
                    load(a, row * a_row + whole * a_column, lanes),
                    load(b, row * b_row + whole * b_column, lanes),
                )
                store(y, row * columns + whole, function(left, right), lanes)

    return loop


@routine
def blend() -> Any:
    def loop(y: Floats, count: int, a: Floats, a_factor: Real, b: Floats, b_factor: Real) -> None:
        for j in range(0, count, LANES):
            store(y, j, load(a, j, count - j) * real(a_factor) + load(b, j, count - j) * real(b_factor), count - j)

    return loop


@routine
def add_counts() -> Any:
    def loop(y: Ints, a: Ints, b: Ints) -> None:
        y[0] = a[0] + b[0]

    return loop
