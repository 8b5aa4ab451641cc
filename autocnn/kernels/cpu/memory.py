"""Aligned arrays on reused memory. Fresh memory costs a page fault per 4 KB, several times the work done on it."""

import mmap
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf, prod
from operator import call
from sys import getrefcount
from typing import Any

import numpy as np

from ..geometry import ceil_div
from ..types import Array, Shape

ALIGNMENT = 64
_POOLED_FROM = 1 << 14  # bytes; NumPy is quicker for less
_MAPPED_FROM = 1 << 21  # such blocks come straight from the system, since malloc may not give them back
_TOLERATED = 128 << 20  # idle bytes that are never given back
_blocks: defaultdict[int, list[tuple[Array, int]]] = defaultdict(list)  # by size: the memory, and its aligned start
_most_in_use = 0  # bytes
_abandoned = 0  # how often the pool has forgotten blocks that were still in use


@dataclass(slots=True)
class _Period:
    """What the programs have asked for since the last look for idle memory."""

    is_watching: bool = False  # only a pool that may hold more than is tolerated is worth watching
    runs: int = 0
    blocks: set[int] = field(default_factory=set)  # by size
    workspace: int = 0
    length: int = 32  # in runs
    owed: float = inf  # after giving memory back: how many new bytes would show that it was a mistake


_period = _Period()


def _new_block(size: int) -> tuple[Array, int]:
    _period.owed -= size
    _period.is_watching = True
    if size < _MAPPED_FROM:
        memory = np.empty(size + ALIGNMENT, np.uint8)
        return memory, -memory.ctypes.data % ALIGNMENT
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # a forked child gets a copy of its own
    except (OSError, OverflowError) as error:
        raise MemoryError(f"there is no room for an array of {size >> 20:,} MiB") from error
    with suppress(AttributeError, OSError):  # only Linux takes this advice
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8), 0


def _references(block: tuple[Array, int]) -> int:
    """Every array on a block refers to it, views included, so this tells when the last has gone."""
    memory = block[0]
    return getrefcount(memory)


_FREE = _references(_new_block(0))


def size_class(size: int) -> int:
    """Rounded up by at most an eighth, so that similar shapes share blocks."""
    step = 1 << max(size.bit_length() - 4, 6)
    return ceil_div(size, step) * step


def maker(shape: Shape, dtype: np.dtype, strides: Shape) -> Callable[[], Array]:
    """A function that gives a dense array on memory that no other array is using."""
    size = size_class(prod(shape) * dtype.itemsize)
    if size < _POOLED_FROM:
        return partial(np.ndarray, shape, dtype, None, 0, strides)  # type: ignore[arg-type]
    blocks, note_size = _blocks[size], _period.blocks.add

    def make() -> Array:
        note_size(size)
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
    # Each entry has the arrays, the objects whose references are counted, and that count when nothing else has them.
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


def _drop_free(blocks: list[tuple[Array, int]]) -> int:
    """Give back those that no array is using, and count them."""
    before = len(blocks)
    blocks[:] = [block for block in blocks if _references(block) > _FREE]
    return before - len(blocks)


def _trim(needed: int) -> None:
    """Let go of blocks that would make the pool twice as large as it ever had to be."""
    global _most_in_use, _abandoned
    sizes = [(size, _references(block) > _FREE) for size, blocks in list(_blocks.items()) for block in blocks]
    _most_in_use = max(_most_in_use, needed + sum(size for size, used in sizes if used))
    excess = needed + sum(size for size, _ in sizes) - 2 * _most_in_use
    for size, blocks in list(_blocks.items()):
        if len(blocks) > 512:  # held by a long graph or a list of results; looking through them all would be slow
            del blocks[:256]
            _abandoned += 1
        elif excess > 0:
            excess -= size * _drop_free(blocks)


class _Workspace(threading.local):
    array: Array = np.empty(0, np.uint8)


_workspace = _Workspace()


def workspace(size: int) -> Array:
    """Memory that a program uses only while it runs. Each Python thread has its own, and each run asks for it once."""
    array, period = _workspace.array, _period
    if not period.is_watching and len(array) >= size:
        return array
    del array  # it may be about to be given back
    period.runs += 1
    if size > period.workspace:
        period.workspace = size
    if period.runs >= period.length:
        _give_back_idle_memory()
    if len(_workspace.array) < size:
        _workspace.array = _Workspace.array  # first, so that the old and the new one are never both held
        if size > _TOLERATED // 2:  # a compiled step's workspace takes the place of the arrays that its ops made
            for blocks in list(_blocks.values()):
                _drop_free(blocks)
        memory, start = _new_block(size_class(size))
        _workspace.array = memory[start : start + size_class(size)]
    return _workspace.array


def _give_back_idle_memory() -> None:
    """If most of the pool has lain idle for a whole period, the large job that it served has probably ended."""
    global _most_in_use
    if _period.owed < 0:  # the memory was needed again, so wait longer from now on
        _period.length, _period.owed = min(2 * _period.length, 4096), inf
    pool = list(_blocks.items())
    held = len(_workspace.array) + sum(size * len(blocks) for size, blocks in pool)
    _period.is_watching = held > _TOLERATED
    unasked = [(size, blocks) for size, blocks in pool if size not in _period.blocks]
    spare, enough = max(0, len(_workspace.array) - _period.workspace), max(_TOLERATED, 2 * held / 3)
    if spare + sum(size * len(blocks) for size, blocks in unasked) > enough:  # only then is each block worth a look
        idle = spare + sum(size for size, blocks in unasked for block in blocks if _references(block) == _FREE)
        if idle > enough:
            for _, blocks in unasked:
                _drop_free(blocks)
            _workspace.array, _most_in_use, _period.owed = _Workspace.array, 0, idle / 2
    _period.runs = _period.workspace = 0
    _period.blocks.clear()
