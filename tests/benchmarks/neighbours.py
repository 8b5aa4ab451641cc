"""How a step fares beside other work, how long recording takes, and whether memory stays flat.

python tests/benchmarks/neighbours.py
"""

import time
from pathlib import Path

import numpy as np
from harness import Contestant, header, ms, row
from workloads import WORKLOADS, training_step

MATRIX = np.ones((256, 256), np.float32)


def make(case, library):
    """Ten steps a call, so that a median cannot hide the occasional stall."""
    name, step_it, multiply = case
    step = training_step(name, library)

    def run():
        for _ in range(10):
            step_it and step()
            multiply and MATRIX @ MATRIX

    return run


def slowdowns(name, library):
    first, second = Contestant(make, library), Contestant(make, library)

    def timed(*case):
        first.ask("make", (name, *case))
        return first.ask("time", 2)

    matmul, mixed, alone = timed(False, True), timed(True, True), timed(True, False)
    second.ask("make", (name, True, False))
    second.connection.send(("time", 5))
    crowded = first.ask("time", 4)
    second.connection.recv()
    first.close(), second.close()
    return ms(alone / 10), f"{mixed / (alone + matmul):.2f}x", f"{crowded / alone:.2f}x"


def resident_mebibytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


if __name__ == "__main__":
    header("Workload", "Library", "Alone, ms", "With a NumPy matmul between steps", "Beside a second training")
    for name in "lenet", "conv2":
        for library in "autocnn", "autocnn compile", "torch last":
            row(name, library, *slowdowns(name, library))
    print()
    header("Workload", "The first three calls of a compiled step, s")
    for name in WORKLOADS:
        for _ in range(2):  # the first may load or compile kernels
            step, start = training_step(name, "autocnn compile"), time.perf_counter()
            step(), step(), step()
        row(name, f"{time.perf_counter() - start:.3f}")
    print()
    header("lenet", "MiB after 100 steps", "After 10,000 more")
    for library in "autocnn", "autocnn compile":
        step, sizes = training_step("lenet", library), []
        for count in 100, 10_000:
            for _ in range(count):
                step()
            sizes.append(f"{resident_mebibytes():.1f}")
        row(library, *sizes)
