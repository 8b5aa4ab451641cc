"""The worker threads. They run native code only, so they never need the interpreter's lock."""

import ctypes
import threading
from typing import Any

import numpy as np

from ... import system
from .routines import driver
from .routines.jit import keep_forever


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    """Python's C API has threads and locks that work alike on every system."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_lock = _python_function("PyThread_allocate_lock", ctypes.c_void_p)
_acquire = _python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_release = _python_function("PyThread_release_lock", None, ctypes.c_void_p)
_new_thread = _python_function("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_NO_THREAD = -1
_FUNCTIONS = {driver.ACQUIRE: _acquire, driver.RELEASE: _release, driver.YIELD: system.yield_function()}

MOST_THREADS = 256
_boxes = np.zeros((MOST_THREADS, driver.BOX), np.int64)
keep_forever(_boxes)
POOL = _boxes.ctypes.data
_starting = threading.Lock()
running = 1  # the most threads asked for so far, the caller among them


def start(threads: int) -> None:
    """Have this many threads, or as many as the system allows. The caller runs the tasks of any that are missing."""
    global running
    with _starting:
        for number in range(_boxes[0, driver.WORKERS] + 1, threads):
            box, lock = _boxes[number], _new_lock()
            _acquire(lock, 1)  # so that the worker's own attempt sleeps
            box[driver.STATE], box[driver.LOCK] = driver.IDLE, lock
            for field, function in _FUNCTIONS.items():
                box[field] = ctypes.cast(function, ctypes.c_void_p).value
            if _new_thread(driver.worker(), box.ctypes.data) == _NO_THREAD:
                break
            _boxes[0, driver.WORKERS] = number
        running = max(running, threads)


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global running, _starting
    running, _starting = 1, threading.Lock()
    _boxes[0] = 0


system.after_fork(_forget)
