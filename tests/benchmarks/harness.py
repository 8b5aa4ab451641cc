"""Times libraries side by side: each in a process of its own, taking turns, so that all meet the same machine."""

import multiprocessing
import os
import re
import time
from pathlib import Path
from statistics import median

# A peer is at its best when glibc keeps freed memory, and NumPy when OpenBLAS picks its own kernel.
PEER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(1 << 32), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(name, None)


def times(run, seconds):
    found, end = [], time.perf_counter() + seconds
    while len(found) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return found


def _serve(connection, make, library):
    for command, argument in iter(connection.recv, None):
        if command == "make":
            run = make(argument, library)
            times(run, 0.1), times(run, 0.1)
            connection.send(None)
        elif command == "time":
            connection.send(median(times(run, argument)))
        else:
            connection.send(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024)


class Contestant:
    """A process in which `make(case, library)` gives the function to time."""

    def __init__(self, make, library, tuned=True):
        context, before = multiprocessing.get_context("spawn"), dict(os.environ)
        os.environ.update(PEER_ENVIRONMENT if tuned and not library.startswith("autocnn") else {})
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, make, library))
        self.process.start()
        other_end.close()
        os.environ.clear()
        os.environ.update(before)

    def ask(self, command, argument=None):
        self.connection.send((command, argument))
        answer = self.connection.recv()
        time.sleep(0.12 if command == "time" else 0)  # its threads stop spinning
        return answer

    def close(self):
        if self.process.is_alive():  # if it has failed, the others must still be closed
            self.connection.send(None)
        self.process.join()


def compare(make, cases, libraries, rounds=5, seconds=0.3):
    """Yields each case with {library: seconds}, the median over the rounds of each round's median."""
    contestants = {library: Contestant(make, library) for library in libraries}
    try:
        for case in cases:
            for contestant in contestants.values():
                contestant.ask("make", case)
            turns = [[c.ask("time", seconds) for c in contestants.values()] for _ in range(rounds)]
            yield case, dict(zip(libraries, map(median, zip(*turns))))
    finally:
        for contestant in contestants.values():
            contestant.close()


def best(result, *prefixes):
    return min(seconds for library, seconds in result.items() if library.startswith(prefixes))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def ms(seconds):
    return f"{seconds * 1000:.3g}"
