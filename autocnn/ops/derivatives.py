"""Forward-mode products and whole Jacobians, both from `grad`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import Tensor, enable_grad, grad, tensor
from .base import floating
from .creation import zeros, zeros_like
from .shape import stack


def _call(function: Callable[..., Tensor], inputs: Any, create_graph: bool) -> tuple[Tensor, list[Tensor]]:
    given = map(floating, inputs if isinstance(inputs, tuple) else (inputs,))
    own = [x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_() for x in given]
    output = function(*own)
    if not isinstance(output, Tensor):
        raise TypeError(f"the function must return one Tensor, not a {type(output).__name__}; ac.stack joins several")
    return output, own


def _pull_back(output: Tensor, inputs: list[Tensor], dy: Any, create_graph: bool) -> list[Tensor]:
    found = grad(output, inputs, dy, create_graph, allow_unused=True) if output.requires_grad else [None] * len(inputs)
    return [zeros_like(x) if dx is None else dx for x, dx in zip(inputs, found)]


@enable_grad()
def jvp(function: Callable[..., Tensor], inputs: Any, v: Any, create_graph: bool = False) -> tuple[Tensor, Tensor]:
    """`function(*inputs)` and its derivative along `v`. Several inputs, and their directions, come as tuples."""
    output, own = _call(function, inputs, create_graph)
    probe = zeros_like(output, requires_grad=True)  # a vjp is linear in this, and its own vjp is the jvp
    product = zeros_like(output)
    directions = v if isinstance(v, tuple) else (v,)
    for dx, direction in zip(_pull_back(output, own, probe, True), directions, strict=True):
        product = product + _pull_back(dx, [probe], direction, create_graph)[0]
    return (output, product) if create_graph else (output.detach(), product)


@enable_grad()
def jacobian(function: Callable[..., Tensor], inputs: Any, create_graph: bool = False) -> Any:
    """The derivative of every output entry by every input entry; a tuple of inputs gives a tuple of them."""
    output, own = _call(function, inputs, create_graph)
    entries = np.arange(output.size).reshape(output.shape)
    rows = [_pull_back(output, own, tensor(entries == entry), create_graph) for entry in range(output.size)]
    blocks = [stack([row[i] for row in rows]) if rows else zeros(0, dtype=x.dtype) for i, x in enumerate(own)]
    result = tuple(block.reshape(output.shape + x.shape) for x, block in zip(own, blocks))
    return result if isinstance(inputs, tuple) else result[0]
