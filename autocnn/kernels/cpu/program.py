"""A plan made runnable: its memory laid out once, and its calls written as the array that the driver reads."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache
from operator import call
from typing import Any

import numpy as np

from ..backend import Runnable
from ..types import Array
from . import memory as pool
from . import schedule, workers
from .buffers import Buffer, Memory, Unsupported
from .layout import copied
from .plan import Plan, round_up
from .routines import driver
from .schedule import Stage

FAILURE = Buffer.new((1,), dtype=np.int64)  # a routine sets it to stop the program


@cache
def _driver() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object)(driver.run())


class Program:
    """Code that computes `outputs` from arrays laid out like `inputs`."""

    def __init__(self, plan: Plan, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        bases = {FAILURE.memory: driver.FAILURE} | {b.memory: n for n, b in enumerate(inputs, driver.WORKSPACE + 1)}
        self._inputs = inputs
        self._outputs: list[Callable[[], Array]] = []
        for buffer in outputs:
            whole = buffer.is_dense(buffer.order) and buffer.size * buffer.dtype.itemsize == buffer.memory.size
            if not whole or buffer.memory in bases or buffer.memory.constant is not None:
                buffer = copied(plan, buffer, buffer.order)
            bases[buffer.memory] = driver.WORKSPACE + 1 + len(inputs) + len(self._outputs)
            strides = tuple(stride * buffer.dtype.itemsize for stride in buffer.strides)
            self._outputs.append(pool.maker(buffer.shape, buffer.dtype, strides))
        arrays = 1 + len(inputs) + len(outputs)
        if arrays > driver.MOST_ARRAYS:
            raise Unsupported
        stages = schedule.stages(plan, set(bases))
        offsets, self._workspace = _lay_out(stages, set(bases))
        self._constants: set[Memory] = set()  # kept alive, since the code holds their addresses
        self._code = self._assemble(stages, arrays, bases, offsets)
        self._threads = max((len(stage.tasks) for stage in stages), default=1)

    def _assemble(
        self, stages: list[Stage], arrays: int, bases: dict[Memory, int], offsets: dict[Memory, int]
    ) -> Array:
        places = {memory: (base, 0) for memory, base in bases.items()}
        places |= {memory: (driver.WORKSPACE, offset) for memory, offset in offsets.items()}

        def encoded(argument: Buffer | int | float | None) -> tuple[int, int]:
            """A base, and an offset from it."""
            if isinstance(argument, float):
                return driver.ABSOLUTE, struct.unpack("q", struct.pack("d", argument))[0]
            if not isinstance(argument, Buffer):
                return driver.ABSOLUTE, argument or 0
            memory = argument.memory
            if memory not in places and memory.constant is not None:
                self._constants.add(memory)
                places[memory] = driver.ABSOLUTE, memory.constant.ctypes.data
            base, offset = places[memory]
            return base, offset + argument.offset * argument.dtype.itemsize

        code = [len(stages), 3, arrays]  # routines/driver.py describes the format
        for stage in stages:
            start = len(code)
            code += [0, len(stage.tasks), *[0] * len(stage.tasks)]
            for number, calls in enumerate(stage.tasks):
                code[start + 2 + number] = len(code)
                code.append(len(calls))
                for address, arguments in calls:
                    code += address, len(arguments)
                    for argument in arguments:
                        code += encoded(argument)
            code[start] = len(code)
        return np.array(code, np.int64)

    def function(self, several: bool, on_refusal: Callable[..., Any], reuse: bool) -> Runnable:
        """A function from the input arrays to the output, or to a tuple of `several`, which nothing else is using.

        A routine that finds bad values leaves it to `on_refusal` to say which. `reuse` keeps earlier outputs.
        """
        run, needed, makers = _driver(), self._workspace, self._outputs
        make: Callable[[], Any] = makers[0] if not several else lambda: tuple(map(call, makers))
        if several and reuse and len(makers) > 1:
            make = pool.reusing(makers)

        def checking(layouts: list[int]) -> Callable[..., Any]:
            """The function gives None for inputs that are not laid out as listed."""
            table = np.array([self._code.ctypes.data, workers.POOL, *layouts], np.int64)
            entry = table.ctypes.data_as(ctypes.c_void_p)  # which keeps the table alive

            def function(*arrays: Array) -> Any:
                result: Any = make()
                memory = pool.workspace(needed)
                if workers.running < self._threads:  # `self` also keeps the code and its constants alive
                    workers.start(self._threads)
                status = run(entry, (memory,) + arrays + (result if several else (result,)))
                if status == driver.DONE:
                    return result
                return on_refusal(*arrays) if status == driver.REFUSED else None

            return function

        layouts = [len(self._inputs)]
        for x in self._inputs:
            layouts += id(x.dtype), x.ndim, *x.shape, *(stride * x.dtype.itemsize for stride in x.strides)
        return Runnable(checking([0]), checking(layouts), self._code.nbytes + sum(m.size for m in self._constants))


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
        needed = round_up(memory.size, pool.ALIGNMENT)
        for start, end, _ in alive:
            if at + needed <= start:
                break
            at = end
        offsets[memory], size = at, max(size, at + needed)
        alive.append((at, at + needed, dies))
    return offsets, size
