"""Time gradcheck on the lenet workload: to pass it, and to locate a fault in it.

python tests/benchmarks/gradcheck_speed.py
"""

import time

import numpy as np
import workloads

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn


def faulty(layer, rotate=True, noise=0.0):
    """The layer's convolution as a custom op, with a fault in the gradient of its input."""

    def forward(x, w, b):
        return F.conv2d(x, w, b).numpy()

    def backward(g, x, w, b):
        dx = F.conv_transpose2d(g, w if rotate else w[:, :, ::-1, ::-1]).numpy()
        dw = F.conv2d(x.swapaxes(0, 1), g.swapaxes(0, 1)).numpy().swapaxes(0, 1)
        return dx * (1 + noise * np.sin(np.arange(dx.size)).reshape(dx.shape)), dw, g.sum((0, 2, 3))

    op = ac.custom_op(forward, backward, "conv")
    layer.forward = lambda x: op(x, layer.weight, layer.bias)


def main():
    x, y = workloads.batch("lenet")
    cases = {
        "right (target 2 s)": None,
        "kernel not rotated (target 10 s)": {"rotate": False},
        "a fault that no explanation fits (target 10 s)": {"noise": 0.1},
    }
    for name, fault in cases.items():
        ac.manual_seed(0)
        model = workloads.model("lenet", nn)
        if fault:
            faulty([layer for layer in model.modules() if isinstance(layer, nn.Conv2d)][1], **fault)
        times = []
        for _ in range(2):  # the first call may wait for the tuned kernels to load or compile
            start = time.perf_counter(), time.process_time()
            report = ac.gradcheck(lambda x, model=model: F.cross_entropy(model(x), y), x, raise_exception=False)
            times.append(f"{time.perf_counter() - start[0]:.2f} s ({time.process_time() - start[1]:.2f} s of CPU)")
        found = [(failure.op, failure.kind) for failure in report.failures]
        print(f"{name}: first {times[0]}, then {times[1]}; {found or 'passed'}")


if __name__ == "__main__":
    main()
