"""`autocnn train --pretrained` on the first 100 training pictures of each class, timed from outside.

    python tests/benchmarks/fine_tuning.py FOLDER [--seeds 0 1 2] [--scored 200] [--held-out] [-- OPTIONS OF TRAIN]

FOLDER has train/CLASS/* and test/CLASS/*, as CIFAR-10 does. To compare recipes, give --held-out: it scores on further
training pictures, so that the test set has no part in the choice.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINED = 100


def copy_some(source, target, chosen):
    for group in source.iterdir():
        (target / group.name).mkdir(parents=True)
        for file in sorted(group.iterdir())[chosen]:
            shutil.copy(file, target / group.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--scored", type=int, default=200, help="pictures of each class to score on")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("options", nargs="*")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        split, first = ("train", TRAINED) if args.held_out else ("test", 0)
        copy_some(args.folder / "train", data / "train", slice(TRAINED))
        copy_some(args.folder / split, data / "test", slice(first, first + args.scored))
        for seed in args.seeds:
            words = [data, "--pretrained", "--json", "--seed", seed, "--out", Path(scratch, str(seed)), *args.options]
            began = time.perf_counter()
            result = json.loads(subprocess.check_output([sys.executable, "-m", "autocnn", "train", *map(str, words)]))
            seconds = time.perf_counter() - began
            print(f"seed {seed}: {result['test_accuracy']:.2%} of {result['test_samples']:,} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
