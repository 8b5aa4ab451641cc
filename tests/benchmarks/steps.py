"""The six training workloads beside PyTorch and JAX at their best.

python tests/benchmarks/steps.py [WORKLOAD ...] [--chart FILE.png]
"""

import argparse
import os

import numpy as np
from harness import Contestant, best, compare, header, ms, row, times
from workloads import WORKLOADS, direct_flops, training_step

LIBRARIES = [
    "autocnn",
    "autocnn compile",
    "autocnn compile by hand",
    "torch",
    "torch last",
    "torch compile last",
    "jax",
]
TARGETS = {  # define-by-run, compiled, and compiled with a hand-written forward
    "online": (2.5, 4, 2),
    "lenet": (2, 5, 5),
    "conv2": (2, 5, 5),
    "vgg": (2, 2.8, 2.8),
    "resnet8": (1.5, 2.3, 2.3),
    "dense": (1.5, 1.8, 1.8),
}


def peak_flops():
    """The micro-kernel on operands that stay in the first-level cache, times the cores."""
    from autocnn import get_num_threads
    from autocnn.kernels import cpu
    from autocnn.kernels.cpu.products import contract

    def compute(plan, a):
        b, c = cpu.Buffer.new((1, 96, 32)), cpu.Buffer.new((1, 48, 32))
        cpu.layout.assign(plan, b, cpu.layout.ZERO)
        plan.job(1, (a, b), (c,))(lambda task: [contract(task, a, b, c) for _ in range(1000)])
        return c

    a = np.ones((1, 48, 96), np.float32)
    plan, given = cpu.Plan(1), cpu.Buffer.like(a)
    run = cpu.Program(plan, [given], [compute(plan, given)]).function(False, None, False)
    return 2 * 48 * 96 * 32 * 1000 / min(times(lambda: run(a), 0.5)) * get_num_threads()


def peak_memory(name, library):
    contestant = Contestant(training_step, library, tuned=False)
    contestant.ask("make", name)
    megabytes = contestant.ask("memory")
    contestant.close()
    return megabytes


def chart(results, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 3.4), layout="constrained")
    axes, positions = figure.subplots(), np.arange(len(results))
    series = ("Define-by-run against PyTorch eager", "#7aa6d8"), ("Compiled against the fastest peer", "#1f4e8c")
    for n, (label, colour) in enumerate(series):
        bars = axes.bar(
            positions + 0.4 * n - 0.2, [ratios[n] for ratios in results.values()], 0.38, label=label, color=colour
        )
        axes.bar_label(bars, fmt="%.1fx", padding=2)
    axes.axhline(1, color="#c44", linewidth=1)
    axes.set(xticks=positions, xticklabels=list(results), ylabel="Speed of a training step (peer = 1)")
    axes.margins(y=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--chart")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    peak, results = peak_flops(), {}
    print(f"{os.cpu_count()} cores, peak {peak / 1e9:.0f} GFLOP/s; milliseconds a step\n")
    own = [title for name in ("autocnn", "Compiled", "Hand-written") for title in (name, "Ratio (target)")]
    header("Workload", "PyTorch", "torch.compile", "JAX", *own, "Of peak")
    for name, result in compare(training_step, args.workloads, LIBRARIES, args.rounds):
        eager, fastest = min(result["torch"], result["torch last"]), best(result, "torch", "jax")
        cells, results[name] = [ms(eager), ms(result["torch compile last"]), ms(result["jax"])], []
        for library, peer, target in zip(LIBRARIES, (eager, fastest, fastest), TARGETS[name]):
            results[name].append(peer / result[library])
            cells += ms(result[library]), f"{peer / result[library]:.2f}x ({target})"
        row(name, *cells, f"{direct_flops(name) / result['autocnn compile'] / peak:.0%}")
    print()
    header("Peak memory of the process, MiB", "PyTorch", "autocnn", "Compiled")
    for name in args.workloads:
        row(name, *(f"{peak_memory(name, library):.0f}" for library in ("torch last", "autocnn", "autocnn compile")))
    if args.chart:
        chart(results, args.chart)
