"""`autocnn train FOLDER --model convnet` on Fashion-MNIST, beside the same recipe in PyTorch.

    python tests/benchmarks/fashion.py [--seeds 0 1 2] [--torch-seeds 0]

Each run is a process of its own, timed from outside. Ours also saves checkpoints and draws its report. PyTorch gets
the faster of NCHW and channels_last, found first on a few steps, raised malloc thresholds, fused AdamW, and the whole
set as one float tensor in place of a DataLoader.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import mean

import autocnn as ac

RECIPE = ac.models.RECIPES["convnet"]
ROOMY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def train_in_pytorch(folder, seed, layout, trial):
    import torch
    from torch import nn

    torch.manual_seed(seed)
    splits, memory_format = ac.data.load(folder), getattr(torch, layout)
    (x, y), (test_x, test_y) = (map(torch.from_numpy, part.batch()) for part in (splits.train, splits.test))
    layers = []
    for inputs, maps in (1, 32), (32, 64), (64, 96):
        convolution = nn.Conv2d(inputs, maps, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(maps), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.25), nn.Linear(864, 10)).to(memory_format=memory_format)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=RECIPE.weight_decay, fused=True)
    steps = RECIPE.epochs * -(-len(x) // RECIPE.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RECIPE.lr, steps)
    batches = [rows for _ in range(RECIPE.epochs) for rows in torch.randperm(len(x)).split(RECIPE.batch_size)]
    times = []
    for rows in batches[:30] if trial else batches:
        times.append(time.perf_counter())
        optimizer.zero_grad()
        output = model(x[rows].to(memory_format=memory_format))
        nn.functional.cross_entropy(output, y[rows], label_smoothing=RECIPE.label_smoothing).backward()
        optimizer.step()
        schedule.step()
    if trial:
        return {"step": (times[-1] - times[9]) / 20}
    with torch.no_grad():
        chosen = torch.cat([model.eval()(part.to(memory_format=memory_format)).argmax(1) for part in test_x.split(128)])
    return {"test_accuracy": (chosen == test_y).float().mean().item()}


def timed(*words, **environment):
    began = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout) | {"seconds": time.perf_counter() - began}


def compare(folder, seeds, torch_seeds):
    def pytorch(seed, layout, trial):
        return timed(__file__, "--data", folder, "--worker", json.dumps([seed, layout, trial]), **ROOMY_MALLOC)

    layouts = ["contiguous_format", "channels_last"] if torch_seeds else []
    layout = min(layouts, key=lambda each: pytorch(0, each, True)["step"], default=None)
    times = {"autocnn": [], f"PyTorch, {layout}": []}
    print("| Library | Seed | Test accuracy | Seconds |\n| --- | --- | --- | --- |")
    for seed in dict.fromkeys([*seeds, *torch_seeds]):
        with tempfile.TemporaryDirectory() as run:
            words = "-m", "autocnn", "train", folder, "--model", "convnet", "--seed", seed, "--out", run
            ours = seed in seeds and timed(*words, "--json", "--quiet")
        for name, result in zip(times, [ours, seed in torch_seeds and pytorch(seed, layout, False)]):
            if result:
                times[name].append(result["seconds"])
                print(f"| {name} | {seed} | {result['test_accuracy']:.2%} | {result['seconds']:.1f} |", flush=True)
    if all(times.values()):
        ours, theirs = map(mean, times.values())
        print(f"\nautocnn is {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", help="default: Debian's folder")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--torch-seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(train_in_pytorch(args.data, *args.worker)))
    else:
        compare(args.data, args.seeds, args.torch_seeds)
