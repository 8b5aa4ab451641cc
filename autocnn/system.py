"""Everything that differs between Linux, macOS and Windows, and between the programs that start a job."""

import ctypes
import math
import os
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

# The variables in which MPICH, Open MPI and Slurm tell a process the size of its job and its own rank.
_LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
_ROOT = Path("/")
_WINDOWS_CACHE = 2  # RelationCache
_seeking = threading.Lock()


def cores() -> set[int]:
    """The numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many threads can work at full speed at the same time."""
    if sys.platform == "darwin":
        # Threads get equal shares of the work, so one on an efficiency core would make all the others wait.
        return _apple_setting("hw.perflevel0.logicalcpu") or len(cores())
    return min([len(cores()), *_quotas()])


def _quotas() -> Iterator[int]:
    """The CPU time, in cores, that Linux allows this process's control group and each group above it."""
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text("utf-8", "replace").splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1, or 2
            own = Path(group.lstrip("/"))
            for level in own, *own.parents:
                folder = _ROOT / "sys/fs/cgroup" / controllers / level
                with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                    quota, period = (int(word) for name in names for word in (folder / name).read_bytes().split())
                    if quota > 0:
                        yield math.ceil(quota / period)


def _apple_setting(name: str) -> int:
    """A number that macOS reports, or 0 where it has none."""
    value = ctypes.c_int64(0)
    size = ctypes.c_size_t(ctypes.sizeof(value))
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value


def second_level_cache() -> int | None:
    """The bytes of second-level cache that one core has, where the system tells."""
    if sys.platform == "darwin":
        size = _apple_setting("hw.perflevel0.l2cachesize") or _apple_setting("hw.l2cachesize")
        return size // max(1, _apple_setting("hw.perflevel0.cpusperl2")) or None
    if sys.platform == "win32":
        records, length = ctypes.create_string_buffer(1 << 16), ctypes.c_ulong(1 << 16)
        ctypes.WinDLL("kernel32").GetLogicalProcessorInformation(records, ctypes.byref(length))
        described = struct.iter_unpack("<8xI4xB3xI8x", records.raw)  # a record's kind, level and size
        return next((size for kind, level, size in described if (kind, level) == (_WINDOWS_CACHE, 2)), None)
    with suppress(OSError, ValueError):
        kilobytes = (_ROOT / "sys/devices/system/cpu/cpu0/cache/index2/size").read_text("ascii")
        return int(kilobytes.strip().removesuffix("K")) << 10 or None
    return None


def yield_function() -> Any:
    """The C function with which a thread offers its core to another."""
    if sys.platform == "win32":
        return ctypes.WinDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield


def after_fork(function: Callable[[], None]) -> None:
    """Call `function` in each forked child. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def read_at(file: IO[bytes], size: int, offset: int) -> bytes:
    """Up to `size` bytes from `offset` on, even while other threads or forked processes read the same open file."""
    if hasattr(os, "pread"):
        return os.pread(file.fileno(), size, offset)
    with _seeking:
        file.seek(offset)
        return file.read(size)


def launched_as() -> tuple[int, int]:
    """This process's rank, and how many copies of the program a launcher started. It does not start MPI."""
    for size, rank in _LAUNCHERS.items():
        if os.environ.get(size):
            return int(os.environ.get(rank) or 0), int(os.environ[size])
    return 0, 1
