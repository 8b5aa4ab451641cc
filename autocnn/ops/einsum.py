"""Einstein's summation as a chain of matrix products, so it needs no gradient of its own."""

from math import prod
from string import ascii_letters
from typing import Any

import numpy as np

from ..autograd import Tensor
from .base import promote
from .matmul import matmul
from .shape import transpose

Label = str | int  # a letter or, for an axis under the dots, its place counted from the right


def einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Tensor:
    """Sums of products, as in `einsum("bij,bjk->bik", a, b)`. The operands are joined from left to right."""
    if not isinstance(subscripts, str):
        raise TypeError('einsum needs its subscripts first, as a string such as "ij,jk->ik"')
    if len(operands) == 1 and isinstance(operands[0], list | tuple) and all(hasattr(x, "shape") for x in operands[0]):
        operands = tuple(operands[0])  # PyTorch also takes them in a list
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} operand(s), but {len(operands)} were given")
    tensors = promote(*operands)
    inputs = [_labels(term, t.shape) for term, t in zip(terms, tensors)]
    output = _output_labels(right if arrow else None, inputs)
    sizes = _sizes(tensors, inputs)
    factors = [_diagonal(t, labels) for t, labels in zip(tensors, inputs)]
    result, labels = factors[0]
    for done, factor in enumerate(factors[1:], 2):
        needed = {*output, *(label for later in inputs[done:] for label in later)}
        result, labels = _product(result, labels, *factor, needed, sizes)
    result, labels = _summed(result, labels, set(output))
    return transpose(result, [labels.index(label) for label in output]).astype(tensors[0].dtype, copy=False)


def _expanded(term: str, dotted: int) -> list[Label]:
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(ascii_letters):
        raise ValueError(f"einsum: {term!r} may hold only letters and one '...'")
    return [*before, *range(-dotted if dots else 0, 0), *after]


def _labels(term: str, shape: tuple[int, ...]) -> list[Label]:
    labels = _expanded(term, len(shape) - len(term.replace("...", "")))
    if len(labels) != len(shape):
        raise ValueError(f"einsum: {term!r} does not give one letter to each axis of shape {shape}")
    return labels


def _output_labels(term: str | None, inputs: list[list[Label]]) -> list[Label]:
    used = [label for labels in inputs for label in labels]
    if term is None:  # the dots, then the letters that appear once, in the order of the alphabet
        term = "..." + "".join(sorted(label for label in used if isinstance(label, str) and used.count(label) == 1))
    output = _expanded(term, len({label for label in used if isinstance(label, int)}))
    if len(set(output)) != len(output) or not set(output) <= set(used):
        raise ValueError(f"einsum: each letter of the result {term!r} must appear in an operand, and only once here")
    return output


def _sizes(tensors: list[Tensor], inputs: list[list[Label]]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for t, labels in zip(tensors, inputs):
        for label, size in zip(labels, t.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            if size not in (1, sizes[label]) or size != t.shape[labels.index(label)]:
                name = repr(label) if isinstance(label, str) else "an axis under '...'"
                raise ValueError(f"einsum: {name} has different lengths in the shapes {[x.shape for x in tensors]}")
    return sizes


def _diagonal(t: Tensor, labels: list[Label]) -> tuple[Tensor, list[Label]]:
    """A label that is repeated within one operand picks its diagonal."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return t, labels
    positions = np.indices([t.shape[labels.index(label)] for label in distinct], sparse=True)
    return t[tuple(positions[distinct.index(label)] for label in labels)], distinct


def _summed(t: Tensor, labels: list[Label], needed: set[Label]) -> tuple[Tensor, list[Label]]:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return t.sum(axis=axes) if axes else t, [label for label in labels if label in needed]


def _product(
    a: Tensor, in_a: list[Label], b: Tensor, in_b: list[Label], needed: set[Label], sizes: dict[Label, int]
) -> tuple[Tensor, list[Label]]:
    """Two operands as one stack of matrix products. Only the `needed` labels are left."""
    a, in_a = _summed(a, in_a, needed | set(in_b))
    b, in_b = _summed(b, in_b, needed | set(in_a))
    stacked = [label for label in in_a if label in in_b and label in needed]
    inner = [label for label in in_a if label in in_b and label not in needed]
    rows = [label for label in in_a if label not in in_b]
    columns = [label for label in in_b if label not in in_a]

    def matrices(t: Tensor, labels: list[Label], *groups: list[Label]) -> Tensor:
        t = t.broadcast_to([sizes[label] for label in labels])
        t = transpose(t, [labels.index(label) for group in groups for label in group])
        return t.reshape([prod(sizes[label] for label in group) for group in groups])

    result = matmul(matrices(a, in_a, stacked, rows, inner), matrices(b, in_b, stacked, inner, columns))
    labels = stacked + rows + columns
    return result.reshape([sizes[label] for label in labels]), labels
