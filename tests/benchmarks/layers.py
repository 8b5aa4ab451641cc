"""Single layers, forward and backward, beside PyTorch in its faster layout.

python tests/benchmarks/layers.py [--seed N]     # a seed draws 30 new shapes instead of the list
"""

import argparse
import random
from statistics import geometric_mean

import numpy as np
from harness import best, compare, header, ms, row


def conv(batch, inputs, side, outputs, size, kind="Conv2d", **options):
    return (batch, inputs, side, side), kind, (inputs, outputs, size), options


def pool(batch, maps, side, kind, *arguments):
    return (batch, maps, side, side), kind, arguments, {}


LAYERS = [
    conv(32, 64, 28, 128, 1),
    conv(8, 256, 14, 512, 1),
    conv(1, 512, 7, 512, 1),
    conv(64, 32, 16, 64, 1, stride=2),
    conv(512, 3, 15, 16, 3),
    conv(1, 3, 224, 32, 3, padding=1),
    conv(1, 64, 56, 64, 3, padding=1),
    conv(16, 48, 19, 80, 3, padding=1),
    conv(4, 256, 14, 256, 3, padding=1),
    conv(1, 512, 7, 512, 3, padding=1),
    conv(32, 512, 4, 512, 3, padding=1),
    conv(256, 8, 12, 8, 3, padding=1),
    conv(3, 20, 37, 50, 3),
    conv(16, 64, 33, 3, 3, padding=1),
    conv(32, 64, 28, 128, 3, stride=2, padding=1),
    conv(2, 128, 27, 256, 3, stride=2),
    conv(128, 3, 32, 20, 5),
    conv(32, 32, 14, 64, 5, padding=2),
    conv(16, 24, 31, 48, 5, stride=2, padding=2),
    conv(8, 3, 128, 64, 7, stride=2, padding=3),
    conv(16, 16, 21, 32, 7, padding=3),
    conv(16, 32, 32, 32, 3, dilation=2, padding=2),
    conv(4, 128, 29, 128, 3, dilation=4, padding=4),
    conv(32, 64, 28, 64, 3, groups=64, padding=1),
    conv(8, 144, 29, 144, 3, groups=144, stride=2, padding=1),
    conv(1, 512, 14, 512, 5, groups=512, padding=2),
    conv(16, 96, 14, 96, 7, groups=96, padding=3),
    conv(16, 64, 16, 128, 3, groups=4, padding=1),
    conv(8, 128, 14, 128, 3, groups=32, padding=1),
    conv(32, 64, 8, 32, 4, "ConvTranspose2d", stride=2, padding=1),
    conv(8, 128, 16, 64, 2, "ConvTranspose2d", stride=2),
    conv(64, 16, 14, 3, 3, "ConvTranspose2d", stride=2),
    pool(64, 32, 28, "AvgPool2d", 2),
    pool(16, 96, 17, "AvgPool2d", 3, 1, 1),
    pool(32, 512, 7, "AdaptiveAvgPool2d", 1),
    pool(8, 64, 57, "MaxPool2d", 3, 2, 1),
    pool(32, 48, 15, "BatchNorm2d", 48),
    ((512, 1024), "Linear", (1024, 1000), {}),
    ((1, 2048), "Linear", (2048, 512), {}),
]


def drawn(seed):
    pick = random.Random(seed).choice
    while True:
        batch, side, size = (
            pick([1, 2, 7, 16, 64, 200, 512]),
            pick([5, 7, 13, 16, 27, 32, 55, 96]),
            pick([1, 3, 3, 5, 7]),
        )
        inputs, outputs = (pick([3, 8, 16, 24, 40, 64, 100, 128, 256, 512]) for _ in range(2))
        options = pick([{}, {}, {}, {"stride": 2}, {"dilation": 2}, {"groups": inputs}])
        outputs = inputs if "groups" in options else outputs
        work = batch * side**2 * outputs * (size**2 * inputs // options.get("groups", 1) + 200)
        if 1e6 < work < 2e9:
            yield conv(
                batch,
                inputs,
                side,
                outputs,
                size,
                pick(["Conv2d"] * 5 + ["ConvTranspose2d"]),
                padding=size // 2,
                **options,
            )


def make(case, library):
    shape, kind, arguments, options = case
    lib = __import__(library.split()[0])
    layer, rng = getattr(lib.nn, kind)(*arguments, **options), np.random.default_rng(0)

    def random_tensor(shape):
        values = rng.standard_normal(shape, np.float32)
        if "last" in library and len(shape) == 4:
            values = np.ascontiguousarray(values.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        return lib.tensor(values)

    if library == "torch last" and len(shape) == 4:
        layer = layer.to(memory_format=lib.channels_last)
    x = random_tensor(shape).requires_grad_()
    dy, leaves = random_tensor(tuple(layer(x).shape)), [x, *layer.parameters()]

    def run():
        for leaf in leaves:
            leaf.grad = None
        layer(x).backward(dy)

    return run


def name(case):
    shape, kind, arguments, options = case
    return f"{kind}({', '.join([*map(str, arguments), *(f'{k}={v}' for k, v in options.items())])})", "x".join(
        map(str, shape)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    cases = LAYERS if args.seed is None else [case for case, _ in zip(drawn(args.seed), range(30))]
    header("Layer", "Input", "PyTorch, ms", "autocnn, ms", "Ratio", "From plain NCHW arrays")
    ratios = []
    for case, result in compare(make, cases, ["autocnn last", "autocnn", "torch", "torch last"], args.rounds, 0.1):
        peer = best(result, "torch")
        ratios.append((peer / result["autocnn last"], peer / result["autocnn"]))
        row(*name(case), ms(peer), ms(result["autocnn last"]), *(f"{ratio:.2f}" for ratio in ratios[-1]))
    for title, summary in ("Geometric mean", geometric_mean), ("Worst", min):
        row(title, "", "", "", *(f"{summary(column):.2f}" for column in zip(*ratios)))
