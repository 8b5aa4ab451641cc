"""What an epoch through `ac.fit` costs beyond its bare compiled steps. The target is at most 15%.

    python tests/benchmarks/epoch.py [WORKLOAD...]

A bare step is the same compiled update on one batch that is already a Tensor. The epoch also shuffles, reads and
scales bytes from an .npz as the command line does, and keeps the metrics. The two alternate, and the medians count.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import workloads

import autocnn as ac

STEPS = {"online": 10_000, "lenet": 900, "conv2": 100, "vgg": 15, "resnet8": 30, "dense": 900}


def data_set(name, folder):
    batch, *shape = workloads.WORKLOADS[name][0]
    random, count = np.random.default_rng(0), batch * STEPS[name]
    pixels = random.integers(256, size=(count, *(shape if len(shape) == 3 else (1, 28, 28))), dtype=np.uint8)
    np.savez(Path(folder, "set.npz"), x_train=pixels.transpose(0, 2, 3, 1), y_train=random.integers(10, size=count))
    return ac.data.load(Path(folder, "set.npz"), test_fraction=0).train, batch


def measure(name, rounds, clock):
    with tempfile.TemporaryDirectory() as folder:
        data, batch = data_set(name, folder)
    bare, epochs, resumed = [], [], [0.0]
    step = workloads.training_step(name, "autocnn compile")

    def between_epochs(history):
        began = clock()
        epochs.append(began - resumed[0])
        for _ in range(STEPS[name]):
            step()
        resumed[0] = clock()
        bare.append(resumed[0] - began)

    model = workloads.model(name, ac.nn)
    model = ac.nn.Sequential(ac.nn.Flatten(), model) if name == "dense" else model
    optimizer = ac.optim.SGD(model.parameters(), lr=workloads.RATE)
    ac.fit(
        model,
        data,
        optimizer,
        epochs=rounds + 1,
        batch_size=batch,
        on_epoch=between_epochs,
        progress=False,
        compile=True,
    )
    return (median(times[1:]) / STEPS[name] for times in (bare, epochs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STEPS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cpu-time", action="store_true", help="one thread and its CPU time, for a busy machine")
    args = parser.parse_args()
    if args.cpu_time:
        ac.set_num_threads(1)
    print("| Workload | Bare step, ms | In an epoch, ms | More |\n| --- | --- | --- | --- |")
    for name in args.names:
        bare, whole = measure(name, args.rounds, time.process_time if args.cpu_time else time.perf_counter)
        print(f"| {name} | {1e3 * bare:.3f} | {1e3 * whole:.3f} | {whole / bare - 1:.1%} |", flush=True)
