"""Time gradcheck on a network: to pass it, and to locate a fault in it. densenet121 needs torchvision's files.

python tests/benchmarks/gradcheck_speed.py [lenet | densenet121] [right | unrotated | unexplained]
"""

import sys
import time
from collections import Counter

import architectures
import numpy as np
import workloads

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn


def faulty(layer, rotate=True, noise=0.0):
    """The layer's convolution as a custom op, with a fault in the gradient of its input."""

    padding = layer.padding

    def forward(x, w, *b):
        return F.conv2d(x, w, *b, padding=padding).numpy()

    def backward(g, x, w, *b):
        dx = F.conv_transpose2d(g, w if rotate else w[:, :, ::-1, ::-1], padding=padding).numpy()
        dw = F.conv2d(x.swapaxes(0, 1), g.swapaxes(0, 1), padding=padding).numpy().swapaxes(0, 1)
        dx = dx * (1 + noise * np.sin(np.arange(dx.size)).reshape(dx.shape))
        return dx, dw, *[g.sum((0, 2, 3)) for _ in b]

    op = ac.custom_op(forward, backward, "conv")
    layer.forward = lambda x: op(x, *layer.parameters())


def network(name):
    """A model, a batch, its labels, and a convolution in the middle."""
    ac.manual_seed(0)
    if name == "lenet":
        model = workloads.model("lenet", nn)
        return model, *workloads.batch("lenet"), [m for m in model.modules() if isinstance(m, nn.Conv2d)][1]
    model = architectures.build(name, ac)
    return model, architectures.example(name, 2, (32, 32)), np.arange(2), model.features.denseblock2.denselayer7.conv2


FAULTS = {"right": None, "unrotated": {"rotate": False}, "unexplained": {"noise": 0.1}}
TARGETS = {"lenet": (2, 10), "densenet121": (30, 60)}  # seconds to pass it, and to locate a fault


def main(name="lenet", *cases):
    for case in cases or FAULTS:
        model, x, y, layer = network(name)
        if FAULTS[case]:
            faulty(layer, **FAULTS[case])
        start = time.perf_counter(), time.process_time()
        report = ac.gradcheck(lambda x: F.cross_entropy(model(x), y), x, raise_exception=False)  # noqa: B023
        times = f"{time.perf_counter() - start[0]:.1f} s ({time.process_time() - start[1]:.1f} s of CPU)"
        found = [(failure.op, failure.layer, failure.kind) for failure in report.failures]
        rows = dict(Counter(row.status for row in report.tensors))
        print(f"{case}: {times}, target {TARGETS[name][case != 'right']} s; {found or 'passed'}; tensors {rows}")


if __name__ == "__main__":
    main(*sys.argv[1:])
