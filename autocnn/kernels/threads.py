"""How many threads the tuned kernels use."""

import os
from operator import index

from .. import system


def _default() -> int:
    """One for each usable core, and no more than a job script asks for with OMP_NUM_THREADS."""
    cores = system.usable_cores()
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # a list is for nested loops
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


count = _default()


def get_num_threads() -> int:
    return count


def set_num_threads(n: int) -> None:
    """Use `n` threads from now on. Results repeat bit for bit at the same count."""
    global count
    if index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    count = index(n)
