"""`autocnn train DATA --model lenet5`, each seed in a process of its own and timed from outside.

    python tests/benchmarks/lenet5.py MNIST_FOLDER [more options of autocnn train]

The targets are a test error under the paper's 0.95%, and under 45 s a run on two cores.
"""

import json
import subprocess
import sys
import tempfile
import time

if __name__ == "__main__":
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--model", "lenet5", "--seed", str(seed), "--out", f"{folder}/run", "--json", "--quiet"]
            began = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-m", "autocnn", "train", *sys.argv[1:], *options])
            seconds = time.perf_counter() - began
        print(f"seed {seed}: test error {1 - json.loads(printed)['test_accuracy']:.2%} in {seconds:.1f} s", flush=True)
