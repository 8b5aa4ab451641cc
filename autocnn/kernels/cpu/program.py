"""A plan made runnable: its memory laid out once, and its calls written as the array that the driver reads."""

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..types import Array
from . import memory as pool
from . import workers
from .buffers import Buffer, Memory, Unsupported
from .layout import copied
from .plan import Plan, Stage
from .routines import driver

FAILURE = Buffer.new((1,), dtype=np.int64)  # a routine sets it to stop the program
_POOLED_FROM = 1 << 14  # bytes; NumPy is quicker for less


class Refused(Exception):
    """A routine found bad values. The reference kernel says which."""


@cache
def _driver() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)(driver.run())


class Program:
    """Call it with arrays laid out like `inputs`; it returns a tuple of arrays that nothing else is using."""

    def __init__(self, plan: Plan, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        bases = {FAILURE.memory: driver.FAILURE} | {b.memory: n for n, b in enumerate(inputs, driver.WORKSPACE + 1)}
        self._outputs = []
        for buffer in outputs:
            whole = buffer.is_dense(buffer.order) and buffer.size * buffer.dtype.itemsize == buffer.memory.size
            if not whole or buffer.memory in bases or buffer.memory.constant is not None:
                buffer = copied(plan, buffer, buffer.order)
            bases[buffer.memory] = driver.WORKSPACE + 1 + len(inputs) + len(self._outputs)
            size, strides = buffer.memory.size, tuple(stride * buffer.dtype.itemsize for stride in buffer.strides)
            self._outputs.append((pool.size_class(size) * (size >= _POOLED_FROM), buffer.shape, buffer.dtype, strides))
        arrays = 1 + len(inputs) + len(outputs)
        if arrays > driver.MOST_ARRAYS:
            raise Unsupported
        stages = [stage for stage in plan.stages(set(bases)) if any(stage.tasks)]
        offsets, self._workspace = _lay_out(stages, set(bases))
        self._constants: set[Memory] = set()  # kept alive, since the code holds their addresses
        self._code = self._assemble(stages, arrays, bases, offsets)
        self._address, self._run = ctypes.c_void_p(self._code.ctypes.data), _driver()
        self._threads = max((len(stage.tasks) for stage in stages), default=1)
        self._earlier: list[tuple[Array, ...]] = []
        self._unused = 0
        self.size = self._code.nbytes + sum(memory.size for memory in self._constants)

    def _assemble(
        self, stages: list[Stage], arrays: int, bases: dict[Memory, int], offsets: dict[Memory, int]
    ) -> Array:
        places = {memory: (base, 0) for memory, base in bases.items()}
        places |= {memory: (driver.WORKSPACE, offset) for memory, offset in offsets.items()}
        code = [len(stages), 3, arrays]
        for stage in stages:
            start = len(code)
            code += [0, len(stage.tasks), *[0] * len(stage.tasks)]
            for number, calls in enumerate(stage.tasks):
                code[start + 2 + number] = len(code)
                code.append(len(calls))
                for address, arguments in calls:
                    code += address, len(arguments)
                    for argument in arguments:
                        if type(argument) is Buffer:
                            if argument.memory not in places:
                                self._constants.add(argument.memory)
                                places[argument.memory] = driver.ABSOLUTE, argument.memory.constant.ctypes.data  # type: ignore[union-attr]
                            base, offset = places[argument.memory]
                            code += base, offset + argument.offset * argument.dtype.itemsize
                        elif isinstance(argument, float):
                            code += driver.ABSOLUTE, *struct.unpack("q", struct.pack("d", argument))
                        else:
                            code += driver.ABSOLUTE, argument or 0
            code[start] = len(code)
        return np.array(code, np.int64)

    def _allocate(self) -> tuple[Array, ...]:
        return tuple([
            np.ndarray(shape, dtype, *pool.take(size), strides) if size else np.ndarray(shape, dtype, None, 0, strides)
            for size, shape, dtype, strides in self._outputs
        ])  # fmt: skip

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        outputs = self._allocate()
        workspace = pool.workspace.array
        if len(workspace) < self._workspace:
            workspace = pool.workspace.grow(self._workspace)
        if workers.running < self._threads:
            workers.start(self._threads)
        if self._run(self._address, workers.POOL, (workspace, *arrays, *outputs)):
            raise Refused
        return outputs


def _lay_out(stages: list[Stage], given: set[Memory]) -> tuple[dict[Memory, int], int]:
    """An offset in the workspace for each temporary memory, and the workspace's size."""
    offsets: dict[Memory, int] = {}
    local_sizes = [0] * max((len(stage.tasks) for stage in stages), default=0)
    for stage in stages:
        for task, local in enumerate(stage.local):
            packed, size = _pack(local)
            offsets |= packed
            local_sizes[task] = max(local_sizes[task], size)
    starts = np.cumsum([0, *local_sizes]).tolist()  # a task keeps to its own stretch, which stays in its core's cache
    lifetimes: dict[Memory, tuple[int, int]] = {}
    for number, stage in enumerate(stages):
        for start, local, calls in zip(starts, stage.local, stage.tasks):
            offsets |= {memory: start + offsets[memory] for memory in local}
            for memory in dict.fromkeys(a.memory for _, arguments in calls for a in arguments if type(a) is Buffer):
                if memory.constant is None and memory not in given and memory not in local:
                    lifetimes[memory] = lifetimes.get(memory, (number,))[0], number
    packed, size = _pack(lifetimes)
    return offsets | {memory: starts[-1] + offset for memory, offset in packed.items()}, starts[-1] + size


def _pack(lifetimes: dict[Memory, tuple[int, int]]) -> tuple[dict[Memory, int], int]:
    """First fit, in order of birth: memories that are never alive together may overlap."""
    offsets, size = {}, 0
    alive: list[tuple[int, int, int]] = []  # start, end, last use
    for memory, (born, dies) in sorted(lifetimes.items(), key=lambda item: item[1][0]):
        alive, at = sorted(entry for entry in alive if entry[2] >= born), 0
        needed = -(-memory.size // pool.ALIGNMENT) * pool.ALIGNMENT
        for start, end, _ in alive:
            if at + needed <= start:
                break
            at = end
        offsets[memory], size = at, max(size, at + needed)
        alive.append((at, at + needed, dies))
    return offsets, size
