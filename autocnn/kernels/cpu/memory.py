"""Aligned arrays on reused memory. Fresh memory costs a page fault per 4 KB, several times the work done on it."""

import threading
from collections import defaultdict
from sys import getrefcount

import numpy as np

from ..types import Array

ALIGNMENT = 64
_blocks: defaultdict[int, list[tuple[Array, int]]] = defaultdict(list)  # by size: the memory, and its aligned start
_most_in_use = 0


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


def take(size: int) -> tuple[Array, int]:
    """Memory of a size class that no array is using, and where it is aligned."""
    for memory, start in _blocks[size]:
        if getrefcount(memory) == _FREE:  # `memory` already refers to it, so no other thread takes it too
            return memory, start
    _trim(size)
    memory, start = _new_block(size)
    _blocks[size].append((memory, start))
    return memory, start


def _trim(needed: int) -> None:
    """Let go of blocks that would make the pool twice as large as it ever had to be."""
    global _most_in_use
    sizes = [(size, _references(block) > _FREE) for size, blocks in list(_blocks.items()) for block in blocks]
    _most_in_use = max(_most_in_use, needed + sum(size for size, used in sizes if used))
    excess = needed + sum(size for size, _ in sizes) - 2 * _most_in_use
    for size, blocks in list(_blocks.items()):
        if len(blocks) > 64:  # held by a long graph or a list of results; looking through them all would be slow
            del blocks[:32]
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
