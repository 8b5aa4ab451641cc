"""Two ranks of one thread against one, and against PyTorch's DistributedDataParallel (gloo) with the same ranks.

    python tests/benchmarks/distributed.py [WORKLOAD...]

The ranks share each workload's batch. Ours is timed through `ac.fit`, reading included; PyTorch's is its bare step in
the faster of NCHW and channels_last. Each figure is the fastest stretch of steps over all rounds.
The last table estimates larger jobs from the step and all-reduce measured here.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np
import workloads

STEPS = {"lenet": 100, "conv2": 20, "vgg": 8}  # in one timed stretch
STRETCHES = 10
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
NETWORKS = {"10 Gbit/s, 30 us": (1.25e9, 30e-6), "100 Gbit/s, 2 us": (12.5e9, 2e-6)}  # assumed, not measured


def ours(name, world):
    import autocnn as ac

    batch, ends = workloads.WORKLOADS[name][0][0], []
    model = workloads.model(name, ac.nn)
    optimizer, data = ac.optim.SGD(model.parameters(), workloads.RATE), workloads.batch(name, batch * STEPS[name])
    options = {"distributed": True, "progress": False, "on_epoch": lambda _: ends.append(time.perf_counter())}
    ac.fit(model, data, optimizer, epochs=STRETCHES + 1, batch_size=batch, **options)
    flat, sums = np.zeros(sum(p.size for p in model.parameters()), np.float32), []
    for _ in range(50):
        began = time.perf_counter()
        world.sum(flat)
        sums.append(time.perf_counter() - began)
    return {"step": min(np.diff(ends)) / STEPS[name], "all-reduce": median(sums), "bytes": flat.nbytes}


def pytorch(name, world, meeting):
    import torch

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting}", world_size=world.size, rank=world.rank)
    x, y = (torch.from_numpy(part[world.share(len(part))]) for part in workloads.batch(name))
    times = []
    for layout in torch.contiguous_format, torch.channels_last:
        model, x = workloads.model(name, torch.nn).to(memory_format=layout), x.to(memory_format=layout)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        optimizer, ends = torch.optim.SGD(model.parameters(), lr=workloads.RATE), []
        for _ in range(STEPS[name] * STRETCHES // 2 + 1):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            ends.append(time.perf_counter())
        times.append(min(np.diff(ends[:: STEPS[name]])) / STEPS[name])
    torch.distributed.barrier()
    time.sleep(0.5)  # gloo's threads abort the process if they still hold tensors when Python ends
    torch.distributed.destroy_process_group()
    return {"step": min(times)}


def work(library, name, meeting):
    import autocnn as ac
    from autocnn.training.world import mpi_world

    ac.set_num_threads(1)
    world = mpi_world()
    result = ours(name, world) if library == "autocnn" else pytorch(name, world, meeting)
    if world.rank == 0:
        print(json.dumps(result))


def launch(ranks, library, name):
    with tempfile.TemporaryDirectory() as folder:
        worker = [sys.executable, __file__, "--worker", library, name, f"{folder}/meet"]
        command = ["mpiexec", "-bind-to", "core", "-n", str(ranks), *worker]
        environment = os.environ | ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def estimate(one, two, machines, bandwidth, latency):
    """The speed-up when every machine takes the whole workload batch, and the sum is by halving and doubling."""
    sent = 2 * (machines - 1) / machines  # times the gradient's size; for two ranks, once
    all_reduce = sent * (two["bytes"] / bandwidth + two["all-reduce"]) + 2 * math.log2(machines) * latency
    return machines * one["step"] / (one["step"] + all_reduce)


def compare(names, rounds):
    print("| Workload | 1 rank, ms | 2 ranks, ms | Speed-up | PyTorch DDP, ms | Against it | All-reduce |")
    print("| --- " * 7 + "|")
    measured = {}
    for name in names:
        runs = [[launch(*job, name) for job in [(1, "autocnn"), (2, "autocnn"), (2, "torch")]] for _ in range(rounds)]
        one, two, peer = (min(each, key=lambda run: run["step"]) for each in zip(*runs))
        a, b, c = (1e3 * run["step"] for run in (one, two, peer))
        summing = f"{1e3 * two['all-reduce']:.3f} ms for {two['bytes'] / 1e6:.2f} MB"
        print(f"| {name} | {a:.2f} | {b:.2f} | {a / b:.2f}x | {c:.2f} | {c / b:.2f}x | {summing} |", flush=True)
        measured[name] = one, two
    print("\n| Workload | Assumed network | 8 machines (estimate) | 64 machines (estimate) |\n" + "| --- " * 4 + "|")
    for name, runs in measured.items():
        for network, costs in NETWORKS.items():
            print(f"| {name} | {network} | {estimate(*runs, 8, *costs):.1f}x | {estimate(*runs, 64, *costs):.0f}x |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STEPS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    work(*args.worker) if args.worker else compare(args.names, args.rounds)
