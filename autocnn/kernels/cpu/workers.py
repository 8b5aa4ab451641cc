"""The worker threads. They run native code only, so they never need the interpreter's lock."""

import ctypes
import os
import threading

import numpy as np

from .routines import driver
from .routines.jit import keep_forever

MOST_THREADS = 256
_python = ctypes.PyDLL(None)
_python.PyThread_allocate_lock.restype = ctypes.c_void_p
_boxes = np.zeros((MOST_THREADS, driver.BOX), np.int64)
keep_forever(_boxes)
POOL = _boxes.ctypes.data
_starting = threading.Lock()
running = 1  # threads, the caller among them


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value  # type: ignore[arg-type, return-value]


def start(threads: int) -> None:
    """Have at least this many threads."""
    global running
    with _starting:
        while running < threads:
            box, lock = _boxes[running], _python.PyThread_allocate_lock()
            _python.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)  # so that the worker's own attempt sleeps
            box[driver.STATE], box[driver.LOCK], box[driver.YIELD] = driver.IDLE, lock, _address(_python.sched_yield)
            box[driver.ACQUIRE] = _address(_python.PyThread_acquire_lock)
            box[driver.RELEASE] = _address(_python.PyThread_release_lock)
            _python.PyThread_start_new_thread(ctypes.c_void_p(driver.worker()), ctypes.c_void_p(box.ctypes.data))
            _boxes[0, driver.WORKERS] = running
            running += 1


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global running, _starting
    running, _starting = 1, threading.Lock()
    _boxes[0] = 0


os.register_at_fork(after_in_child=_forget)
