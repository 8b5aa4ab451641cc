"""How many threads the tuned kernels use."""

import os
from operator import index

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
count = _cores


def get_num_threads() -> int:
    return count


def set_num_threads(n: int) -> None:
    """Use `n` threads from now on. Results repeat bit for bit at the same count."""
    global count
    if index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    count = index(n)
