"""Aligned arrays on reused memory. Fresh memory costs a page fault per 4 KB, several times the work done on it."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from operator import call
from sys import getrefcount
from typing import Any

import numpy as np

from ..types import Array, Shape

ALIGNMENT = 64
_POOLED_FROM = 1 << 14  # bytes; NumPy is quicker for less
_blocks: defaultdict[int, list[tuple[Array, int]]] = defaultdict(list)  # by size: the memory, and its aligned start
_most_in_use = _abandoned = 0


def _new_block(size: int) -> tuple[Array, int]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory, -memory.ctypes.data % ALIGNMENT


def _references(block: tuple[Array, int]) -> int:
    """Every array on a block refers to it, views included, so this tells when the last has gone."""
    memory = block[0]
    return getrefcount(memory)


_FREE = _references(_new_block(0))


def size_class(size: int) -> int:
    """Rounded up by at most an eighth, so that similar shapes share blocks."""
    step = 1 << max(size.bit_length() - 4, 6)
    return -(-size // step) * step


def maker(shape: Shape, dtype: np.dtype, strides: Shape) -> Callable[[], Array]:
    """A function that gives a dense array on memory that no other array is using."""
    size = size_class(prod(shape) * dtype.itemsize)
    if size < _POOLED_FROM:
        return partial(np.ndarray, shape, dtype, None, 0, strides)  # type: ignore[arg-type]
    blocks = _blocks[size]

    def make() -> Array:
        for memory, start in blocks:
            if getrefcount(memory) == _FREE:  # `memory` already refers to it, so no other thread takes it too
                return np.ndarray(shape, dtype, memory, start, strides)
        _trim(size)
        memory, start = _new_block(size)
        blocks.append((memory, start))
        return np.ndarray(shape, dtype, memory, start, strides)

    return make


def reusing(makers: Sequence[Callable[[], Array]]) -> Callable[[], tuple[Array, ...]]:
    """A function that makes all these arrays, or gives an earlier set again if nothing refers to it any more.

    A training step's new weights and gradients then alternate between two sets.
    """
    earlier: deque[tuple[tuple[Array, ...], tuple[Any, ...], tuple[int, int]]] = deque(maxlen=2)

    def make_all() -> tuple[Array, ...]:
        if len(earlier) == 2:
            arrays, watched, unused = entry = earlier.popleft()
            if (sum(map(getrefcount, watched)), _abandoned) == unused:  # abandoning a block changes its count
                earlier.append(entry)
                return arrays
        arrays = tuple(map(call, makers))
        watched = (*arrays, *[x.base for x in arrays if x.base is not None])  # a view refers to the block instead
        earlier.append((arrays, watched, (sum(map(getrefcount, watched)), _abandoned)))
        return arrays

    return make_all


def _trim(needed: int) -> None:
    """Let go of blocks that would make the pool twice as large as it ever had to be."""
    global _most_in_use, _abandoned
    sizes = [(size, _references(block) > _FREE) for size, blocks in list(_blocks.items()) for block in blocks]
    _most_in_use = max(_most_in_use, needed + sum(size for size, used in sizes if used))
    excess = needed + sum(size for size, _ in sizes) - 2 * _most_in_use
    for size, blocks in list(_blocks.items()):
        if len(blocks) > 64:  # held by a long graph or a list of results; looking through them all would be slow
            del blocks[:32]
            _abandoned += 1
        elif excess > 0:
            kept = [block for block in blocks if _references(block) > _FREE]
            excess -= size * (len(blocks) - len(kept))
            blocks[:] = kept


class _Workspace(threading.local):
    """What a program uses only while it runs; each Python thread has its own."""

    array: Array = np.empty(0, np.uint8)

    def grow(self, size: int) -> Array:
        memory, start = _new_block(size_class(size))
        self.array = memory[start : start + size_class(size)]
        return self.array


workspace = _Workspace()
