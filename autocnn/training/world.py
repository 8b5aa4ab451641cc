"""The processes that train one model together: by default this one alone, or else the ranks of an MPI job."""

import os
import signal
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from .. import system
from ..autograd.random import generator
from ..kernels import threads
from ..kernels.types import Array

_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # 2**128 over the golden ratio, which spreads streams evenly


class World:
    """One process. It is rank 0 of 1, so the same code serves with and without MPI."""

    rank, size = 0, 1

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        return [value]

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value, on every rank."""
        return value

    def sum(self, array: Array) -> None:
        """Replace `array` by its sum over the ranks."""

    def share(self, count: int) -> slice:
        """This rank's part of `count` samples. Batch norm needs two, so a tiny batch leaves the last ranks none."""
        busy = max(1, min(self.size, count // 2))
        return slice(min(count, count * self.rank // busy), min(count, count * (self.rank + 1) // busy))

    def rows(self, count: int) -> slice:
        """What this rank runs the model on: its share or, without one, the first samples, whose results it drops."""
        share = self.share(count)
        return share if share.stop > share.start else slice(0, min(count, 2))

    def part_streams(self) -> int:
        """Give each rank random numbers of its own, such as for dropout, until `join_streams`."""
        if self.size > 1:
            bits = generator().bit_generator
            self._shared = bits.state
            self._parted = bits.advance(self.rank * _JUMP).state  # type: ignore[attr-defined]
        return 0

    def join_streams(self) -> int:
        """Return to one stream for all ranks, so that they shuffle alike and one saved state serves any number."""
        if self.size > 1:
            bits = generator().bit_generator
            drew, bits.state = bits.state != self._parted, self._shared
            if drew:
                bits.advance(self.size * _JUMP)  # type: ignore[attr-defined]
        return 0


class MpiWorld(World):
    """The ranks that `mpiexec` or `srun` started."""

    def __init__(self) -> None:
        if int(os.environ.get("MPI_LOCALNRANKS", 1)) > len(system.cores()) > 1:
            # With more ranks than cores, an MPICH rank that waits must make room for the one that it waits for.
            os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
        try:
            from mpi4py import MPI
            from threadpoolctl import threadpool_limits
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                f'distributed training needs MPI ({str(error).splitlines()[0]}): pip install "autocnn[mpi]", '
                "and also mpich if the machine has no MPI of its own"
            ) from None
        self._mpi, self._comm = MPI, MPI.COMM_WORLD
        self.rank, self.size = self._comm.rank, self._comm.size
        if self.size == 1 < launched_ranks():
            raise ValueError(f"{launched_ranks()} ranks were launched, but by another MPI than the one mpi4py loaded")
        host, cores = MPI.Get_processor_name(), system.cores()
        sharing = sum(name == host and not cores.isdisjoint(theirs) for name, theirs in self.gather((host, cores)))
        threads.set_num_threads(min(threads.get_num_threads(), max(1, system.usable_cores() // sharing)))
        threadpool_limits(threads.get_num_threads(), "blas")
        if self.size > 1:
            end_job_on_errors()

    def gather(self, value: Any) -> list[Any]:
        return self._comm.allgather(value)

    def broadcast(self, value: Any) -> Any:
        return self._comm.bcast(value)

    def sum(self, array: Array) -> None:
        self._comm.Allreduce(self._mpi.IN_PLACE, array)

    def abort(self, status: int) -> None:
        """End every rank."""
        self._comm.Abort(status)
        os._exit(status)  # MPICH returns, and leaves the ending to the launcher


@cache
def mpi_world() -> MpiWorld:
    return MpiWorld()


def joined_world() -> MpiWorld | None:
    """The job that this process shares with other ranks, once it has started MPI."""
    return mpi_world() if mpi_world.cache_info().currsize and mpi_world().size > 1 else None


@cache
def end_job_on_errors() -> None:
    """Let an uncaught error end every rank. A rank that just exited would leave the others waiting for it."""
    show = sys.excepthook

    def fail(*exception: Any) -> None:
        def report(rank: int, size: int) -> None:
            print(f"rank {rank} of {size} failed:", file=sys.stderr)
            show(*exception)

        end_job(report, 1)

    sys.excepthook = fail


def end_job(report: Callable[[int, int], Any], status: int) -> None:
    """Call `report(rank, size)` and end every rank. The rest wait for rank 0, so that a shared error is shown once."""
    world = joined_world()
    rank, size = (world.rank, world.size) if world else system.launched_as()
    time.sleep(2 * (rank > 0))
    report(rank, size)
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(0.2)  # the launcher drops output that it has not yet passed on
    if world:
        world.abort(status)
    # Before MPI has started, MPICH's launcher overlooks an exit status, but not a death by signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


def launched_ranks() -> int:
    """How many copies of this program a launcher started, found without starting MPI."""
    return system.launched_as()[1]
