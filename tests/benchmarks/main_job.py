"""`autocnn train` on the digits: accuracy and wall time by seed, and the time of the run that compiles the kernels.

    python tests/benchmarks/main_job.py [SEEDS]

The targets are 98% on every seed, 4 s, and 40 s for the first run.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median


def train(folder, seed):
    command = [sys.executable, "-m", "autocnn", "train", "--seed", str(seed), "--json", "--quiet"]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    result = json.loads(done.stdout)
    return result["test_accuracy"], time.perf_counter() - began, Path(folder, result["run"], "model.safetensors")


with tempfile.TemporaryDirectory() as folder:
    environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache", "MPLCONFIGDIR": f"{folder}/matplotlib"}
    _, first, weights = train(folder, 0)
    accuracies, times, files = zip(*(train(folder, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10)))
    print(f"first run {first:.1f} s; later runs: median {median(times):.2f} s, slowest {max(times):.2f} s")
    print(f"test accuracy over {len(times)} seeds: lowest {min(accuracies):.2%}, mean {mean(accuracies):.2%}")
    print("the same seed gave", "the same" if weights.read_bytes() == files[0].read_bytes() else "OTHER", "weights")
