"""Time the viewer against its targets: `python tests/benchmarks/viewing.py`.

Each case runs in a new process, so its time includes loading `autocnn.viz` and Graphviz, but not the forward pass.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn


class Block(nn.Module):
    def __init__(self):
        self.conv1, self.norm1 = nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)
        self.conv2, self.norm2 = nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)

    def forward(self, x):
        return F.relu(x + self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x))))))


def classified(model, shape):
    x, y = ac.rand(64, *shape), np.arange(64) % 10
    F.cross_entropy(model(x), y).backward()  # loads the kernels
    return F.cross_entropy(model(x), y), model


def lenet():
    return classified(ac.models.lenet5(), (1, 28, 28))


def residual():
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    return classified(nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), *(Block() for _ in range(10)), *head), (3, 32, 32))


def chain():
    y = x = ac.tensor(1.0, requires_grad=True)
    for _ in range(100_000):
        y = y + x
    return y, None


CASES = {
    "LeNet-5 page, batch 64 (2 s, 3 MB)": (lenet, "page.html"),
    "graph of 21 residual convolutions, batch 64 (5 s)": (residual, "graph.svg"),
    "graph of a 100,000-op chain (10 s)": (chain, "graph.svg"),
}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        for case in CASES:
            subprocess.run([sys.executable, __file__, case], check=True)
    else:
        build, name = CASES[sys.argv[1]]
        loss, model = build()
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu = time.perf_counter(), time.process_time()
            size = ac.viz.trace(loss, model).save(Path(folder, name)).stat().st_size
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{sys.argv[1]}: {wall:.2f} s ({cpu:.2f} s of CPU), {size / 1e6:.2f} MB")
