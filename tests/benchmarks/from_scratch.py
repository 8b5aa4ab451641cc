"""`autocnn train FOLDER --flip`, timed from outside, beside the CIFAR-10 speed record's network in PyTorch.

    python tests/benchmarks/from_scratch.py FOLDER [--seeds 0 1 2] [--peer-batch 1000] [-- OPTIONS OF TRAIN]

FOLDER has train/CLASS/* and test/CLASS/*. The record (Keller Jordan, arXiv 2404.00498) takes 400 steps of 1,000
pictures. Their time is scaled up from a few steps on random pictures, which may be smaller by --peer-batch.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Contestant

RECORD_STEPS, RECORD_BATCH = 400, 1000


def record_step(batch, library):
    import torch
    from torch import nn

    layers = [nn.Conv2d(3, 24, 2).requires_grad_(False), nn.GELU()]
    for inputs, maps in (24, 64), (64, 256), (256, 256):
        layers += nn.Conv2d(inputs, maps, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(maps), nn.GELU()
        layers += nn.Conv2d(maps, maps, 3, padding=1, bias=False), nn.BatchNorm2d(maps), nn.GELU()
    model = nn.Sequential(*layers, nn.MaxPool2d(3), nn.Flatten(), nn.Linear(256, 10))
    model.to(memory_format=torch.channels_last)
    x, labels = torch.randn(batch, 3, 32, 32).to(memory_format=torch.channels_last), torch.randint(10, (batch,))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.85, nesterov=True)  # quicker than the record's Muon

    def step():
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in library):
            scores = model(x)
        nn.functional.cross_entropy(scores.float(), labels, label_smoothing=0.2).backward()
        optimizer.step()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--peer-batch", type=int, default=RECORD_BATCH, help="0 leaves PyTorch out")
    parser.add_argument("options", nargs="*")
    args = parser.parse_intermixed_args()
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as run:
            words = [args.folder, "--flip", "--json", "--quiet", "--seed", seed, "--out", run, *args.options]
            began = time.perf_counter()
            result = json.loads(subprocess.check_output([sys.executable, "-m", "autocnn", "train", *map(str, words)]))
            print(f"seed {seed}: {result['test_accuracy']:.2%} in {time.perf_counter() - began:.1f} s", flush=True)
    for library in ("torch float32", "torch bfloat16") if args.peer_batch else ():
        peer = Contestant(record_step, library)
        peer.ask("make", args.peer_batch)
        seconds = peer.ask("time", 5) * RECORD_STEPS * RECORD_BATCH / args.peer_batch
        peer.close()
        print(f"the record's steps would take {library} {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
