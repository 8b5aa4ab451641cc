"""The memory of a large step goes back to the system once only small ones follow."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
import psutil
import autocnn as ac
from autocnn import nn

def train(batch, steps):
    model = nn.Sequential(nn.Conv2d(1, 32, 1), *[nn.ReLU(), nn.MaxPool2d(1)] * 8)
    def step(x):
        model(x).sum().backward()
    x, step = ac.ones(batch, 1, 32, 32), ac.compile(step) if sys.argv[1] == "compiled" else step
    for _ in range(steps):
        step(x)
    return psutil.Process().memory_info().rss >> 20

start = train(1, 3)
print(train(230, 3) - start, train(1, 200) - start)
"""


@pytest.mark.parametrize("mode", ["plain", "compiled"])
def test_memory_is_given_back(mode):
    run = subprocess.run([sys.executable, "-c", PROGRAM, mode], capture_output=True, check=True, encoding="utf-8")
    at_the_peak, afterwards = map(int, run.stdout.split())
    assert at_the_peak > 250
    assert afterwards < 60
