"""Tries all that the native code takes for granted, before any result depends on it.

Each process checks the layout of Python's objects and runs one small program, in a few milliseconds. A failure
inside LLVM or in machine code cannot be caught, so the very first try on a machine is made in a child process.
"""

from __future__ import annotations

import ctypes
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import binding

from .. import memory, workers
from . import driver, jit, vectors
from .jit import Floats, routine
from .vectors import LANES, load, store

_TASKS, _ENTRIES = 2, 37  # the entries of a task end in a part of a vector
_NUMBERS = range(1, 17)  # with them, `probe` takes as many arguments as a routine may
# The parent meets an ordinary error again, and reports it. The child is there for what would kill the parent.
_CHILD = f"import contextlib\nwith contextlib.suppress(Exception): import {__name__} as proof; proof.try_on_workers()"


def prove() -> None:
    """Raise an error that says why, unless the tuned kernels can be trusted in this process."""
    if vectors.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    if vectors.config.OPT == 0:
        raise RuntimeError("NUMBA_OPT is 0")
    binding.check_jit_execution()
    _check_layouts()
    _check_memory_pool()
    # The settings may name another CPU than this one, and machines may share a cache.
    host = binding.get_host_cpu_name(), vectors.get_host_cpu_features()
    record = jit.cache_file("proved", __file__, host)
    is_first = jit.read(record) is None
    if is_first:
        _try_in_child()
    driver.worker()  # workers start in the middle of a kernel, where it is too late to fall back
    _run_program()
    if is_first:
        jit.write(record, b"")


def _check_layouts() -> None:
    """Read a tuple and an array as the driver does, but follow no pointer that is not known to be right."""
    array = np.zeros((3, 5), np.float32)[1:, ::2]
    holder = (None, array)
    fields = _words(id(array), type(array).__basicsize__)
    if not (
        _words(id(holder), holder.__sizeof__())[driver.TUPLE_ITEMS :][:2] == [id(None), id(array)]
        and len(fields) > driver.DTYPE
        and fields[driver.DATA] == array.ctypes.data
        and fields[driver.RANK] & 0xFFFFFFFF == array.ndim
        and fields[driver.DTYPE] == id(array.dtype)
        and fields[driver.STRIDES] == fields[driver.SHAPE] + 16  # NumPy keeps both in one block
        and _words(fields[driver.SHAPE], 32) == [*array.shape, *array.strides]
    ):
        raise RuntimeError(f"Python {sys.version.split()[0]} with NumPy {np.__version__} has an unknown memory layout")


def _words(address: int, size: int) -> list[int]:
    return list((ctypes.c_int64 * (size // 8)).from_address(address))


def _check_memory_pool() -> None:
    """The pool tells free memory by its reference count, and Python's way of counting changes between versions."""
    make = memory.maker((1 << 14,), np.dtype(np.float32), (4,))
    view = make()[1:]
    if np.may_share_memory(view, make()):
        raise RuntimeError(f"Python {sys.version.split()[0]} counts references in an unknown way")


def _try_in_child() -> None:
    if getattr(sys, "frozen", False) or not sys.executable:  # a bundled program has no Python to start
        return
    with suppress(OSError):  # where no process may start, this one takes the risk
        child = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
            start_new_session=True,  # Ctrl-C is not a failure of the kernels
        )
        if child.returncode:
            raise RuntimeError(f"a trial of the compiled code crashed, with exit status {child.returncode}")


def try_on_workers() -> None:
    """Run the program while a worker starts, and after it has gone to sleep."""
    workers.start(_TASKS)
    for _ in range(5):
        _run_program()
        time.sleep(0.01)


@routine
def probe() -> Any:
    """It uses vectors, masks, constants, the C library, and arguments on the stack."""

    def loop(y: Floats, x: Floats, count: int, a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int,
             i: int, j: int, k: int, m: int, n: int, p: int, q: int, r: int) -> None:  # fmt: skip
        squares = a * a + b * b + c * c + d * d + e * e + f * f + g * g + h * h
        squares += i * i + j * j + k * k + m * m + n * n + p * p + q * q + r * r
        scale = math.pow(squares, 1 / r) + math.log(x[0])
        for at in range(0, count, LANES):
            store(y, at, (load(x, at, count - at) + 1.0) * scale, count - at)

    return loop


def _run_program() -> None:
    """One stage, with a task for each row of `x`. driver.py describes the format."""
    x = np.linspace(1, 2, _TASKS * _ENTRIES, dtype=np.float32).reshape(_TASKS, _ENTRIES)
    y = np.zeros_like(x)
    arrays = np.empty(0, np.uint8), x, y
    code = [1, 3, len(arrays), 0, _TASKS] + [0] * _TASKS
    for row in range(_TASKS):
        arguments = [(driver.WORKSPACE + 2, row * y.strides[0]), (driver.WORKSPACE + 1, row * x.strides[0])]
        arguments += [(driver.ABSOLUTE, number) for number in (_ENTRIES, *_NUMBERS)]
        code[5 + row] = len(code)
        code += [1, probe(), len(arguments), *(word for argument in arguments for word in argument)]
    program = np.array(code, np.int64)
    entry = np.array([program.ctypes.data, workers.POOL, 1, id(x.dtype), x.ndim, *x.shape, *x.strides], np.int64)
    run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object)(driver.run())
    status = run(entry.ctypes.data, arrays)
    scale = sum(number**2 for number in _NUMBERS) ** (1 / _NUMBERS[-1]) + np.log(x[:, :1])
    if status != driver.DONE or not np.allclose(y, (x + 1) * scale, rtol=1e-5):
        raise RuntimeError("a trial of the compiled code gave wrong numbers")
