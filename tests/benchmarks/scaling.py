"""How the compiled training steps would scale on more cores than this machine has, by simulation.

python tests/benchmarks/scaling.py [WORKLOAD ...] [--threads 8 16 ... | --every] [--stages]

A step is planned for N threads. Each of its tasks then runs alone on one core, and the slowest task of each stage is
added up. That sees uneven shares, repeated work and serial parts. It does not see the wait at the end of a stage,
or cores that compete for memory and slow their clocks. The step's Python, which no thread shares, is shown apart.
"""

import argparse
import ctypes
import time
from itertools import accumulate
from unittest import mock

import numpy as np
from harness import header, ms, row
from workloads import training_step

import autocnn as ac
from autocnn.kernels.cpu import program, workers
from autocnn.kernels.cpu.routines import driver

TARGETS = {8: 0.80, 16: 0.65}
native_run = program._driver()


def integers(address, count):
    return np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(address))


class Simulator:
    """Stands in for the driver, and runs the tasks of a program one after another."""

    def __init__(self):
        self.stages = []  # the seconds of each task of each stage since the last look
        self.seconds_inside = 0.0

    def __call__(self, entry, arrays):
        entered = time.thread_time()
        table = integers(entry.value, 2)
        address = int(table[0])
        header = integers(address, 3)
        stages, end = [], header[driver.FIRST_STAGE]
        for _ in range(header[driver.STAGES]):
            following, count = integers(address + 8 * int(end), 2)
            stages.append(integers(address + 8 * int(end + 2), count).tolist())
            end = following
        # A copy of the program ends with one more stage, of one task, and its header points there.
        code = np.concatenate([integers(address, end), [0, 1, 0]])
        code[driver.STAGES], code[driver.FIRST_STAGE], table[0] = 0, end, code.ctypes.data
        status = native_run(entry, arrays)  # with no stages, this only checks the arrays
        if status == driver.DONE:
            table_of_no_checks = np.array([*table, 0])
            unchecked = ctypes.c_void_p(table_of_no_checks.ctypes.data)
            overhead = min(self._time(unchecked, arrays) for _ in range(20))
            code[driver.STAGES] = 1
            for tasks in stages:
                self.stages.append([])
                for code[-1] in tasks:
                    self.stages[-1].append(self._time(unchecked, arrays) - overhead)
        table[0] = address
        self.seconds_inside += time.thread_time() - entered
        return status

    @staticmethod
    def _time(entry, arrays):
        start = time.thread_time()
        native_run(entry, arrays)
        return time.thread_time() - start


simulator = Simulator()


class Trial:
    """One workload planned for some threads, with the best time so far of each of its tasks."""

    def __init__(self, name, threads):
        self.threads, self.step = threads, training_step(name, "autocnn compile")
        self.tasks, self.python = None, np.inf
        self.planning = sum(self._run() for _ in range(4))

    def _run(self):
        """Gives the seconds that Python took."""
        ac.set_num_threads(self.threads)
        simulator.stages, simulator.seconds_inside, start = [], 0.0, time.thread_time()
        self.step()
        return time.thread_time() - start - simulator.seconds_inside

    def measure(self):
        self.python = min(self.python, self._run())
        self.tasks = list(map(np.minimum, simulator.stages, self.tasks or simulator.stages))

    @property
    def seconds(self):
        return sum(map(max, self.tasks))


def simulate(name, counts, rounds):
    trials = [Trial(name, threads) for threads in counts]
    for _ in range(rounds):  # in turns, so that all meet the same machine
        for trial in trials:
            trial.measure()
            trial.measure()
    return trials


def report(name, trials, with_stages):
    quickest_so_far = accumulate((trial.seconds for trial in trials), min)
    for trial, quickest in zip(trials, quickest_so_far):
        efficiency = f"{trials[0].seconds / trial.seconds / trial.threads:.0%}"
        if trial.threads in TARGETS:
            efficiency += f" ({TARGETS[trial.threads]:.0%})"
        cost = f"{trial.seconds / quickest - 1:.1%}"
        row(name, trial.threads, ms(trial.seconds), efficiency, cost, ms(trial.python), f"{trial.planning:.2f}")
        if with_stages:
            print(" ".join(f"{len(tasks)}x{max(tasks) * 1e6:.0f}us" for tasks in trial.tasks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["conv2", "vgg", "resnet8"])
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 4, 8, 16, 32, 64])
    parser.add_argument("--every", action="store_true", help="every count from 2 to 64")
    parser.add_argument("--stages", action="store_true", help="also print each stage's tasks and slowest time")
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    counts = [1, *(range(2, 65) if args.every else args.threads)]
    header("Workload", "Threads", "Simulated ms", "Efficiency (target)", "Above fewer", "Python, ms", "Planning, s")
    with mock.patch.object(program, "_driver", lambda: simulator), mock.patch.object(workers, "start"):
        for name in args.workloads:
            report(name, simulate(name, counts, args.rounds), args.stages)
