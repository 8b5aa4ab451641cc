"""Every row of the op table, forward and backward, beside PyTorch: small and large, in both layouts.

    python tests/benchmarks/ops.py [PATTERN] [--sizes large small] [--rounds 3] [--alone]

PATTERN is a regular expression that picks rows. Each library runs in a process of its own, in alternation, and a
figure is the median time in the best round. Rows that PyTorch spells otherwise are left out. `--alone` times only
the single ops listed here, on maps of one shape.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from harness import PEER_ENVIRONMENT, header, row, times

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.ops.samples import Draw
from tests.ops.table import Row, all_rows, evaluate

MAPS = {"large": (32, 64, 16, 16), "small": (2, 4, 6, 6)}
HALF_A_MILLION = 400_000  # entries, at least, for a row to count in the summary of large ones
# x and y are normal, p lies between 0 and 1, and c has one value for each channel.
ALONE = """x + y; x * y; x / p; x * c[:, None, None]; x ** 2; p ** 1.5; -x; x.abs(); x.exp(); p.log(); p.sqrt()
p.rsqrt(); x.sin(); x.erf(); x.clamp(-1, 1); T.maximum(x, y); T.where(x > 0, x, y); x.tanh(); x.sigmoid()
F.relu(x); F.relu6(x); F.hardtanh(x); F.hardsigmoid(x)
F.leaky_relu(x, 0.2); F.elu(x); F.gelu(x); F.silu(x); F.mish(x); F.hardswish(x); F.softplus(x); F.prelu(x, c)
F.softmax(x, 1); F.softmax(x, -1); F.log_softmax(x, 1); F.dropout(x, 0.3); F.dropout2d(x, 0.3)
x.sum(); x.sum(1); x.mean((2, 3)); x.var((0, 2, 3), True); x.amax(1); x.amax((2, 3)); x.logsumexp(1); x.cumsum(1)
T.cat([x, y], 1); F.pad(x, (1, 1, 1, 1)); F.pad(x, (1, 1, 1, 1), 'reflect'); x.repeat_interleave(2, 2); x.roll(1, 3)
x.flip(3) + y; x[:, :2] * 2; x.flatten(1) * 2; F.pixel_shuffle(x, 2); F.channel_shuffle(x, 2)
F.interpolate(x, scale_factor=2); F.interpolate(x, scale_factor=2, mode='bilinear'); F.adaptive_avg_pool2d(x, 5)
F.batch_norm(x, None, None, c, c, True); F.group_norm(x, 4, c, c); F.instance_norm(x); F.layer_norm(x, x.shape[1:])
F.layer_norm(x.permute(0, 2, 3, 1), c.shape, c, c); F.mse_loss(x, y); F.l1_loss(x, y); F.smooth_l1_loss(x, y)
F.binary_cross_entropy(p, target); F.binary_cross_entropy_with_logits(x, target); F.cross_entropy(x, labels)"""


class Sized(Draw):
    """The table's draws, with maps of one shape and matrices of as many entries."""

    def __init__(self, size):
        super().__init__(0, size == "large")
        self.whole = MAPS[size]

    def size(self):
        return 724 if self.large else 8

    def channels(self):
        return self.whole[1]

    def maps(self, channels=None, least=(1, 1)):
        return self.whole[0], channels or self.whole[1], *map(max, self.whole[2:], least)

    def shape(self):
        return self.whole


def alone(d):
    shape = d.shape()
    names = {"x": d.array(*shape), "y": d.array(*shape), "p": d.probability(*shape), "c": d.array(shape[1])}
    return names | {"target": d.probability(*shape), "labels": d.rng.integers(shape[1], size=(shape[0], *shape[2:]))}


def prepared(row, size, layout, library):
    """The function to time and its largest input's entries, or None if the row has nothing to lay out this way."""
    names, inputs, entries = row.sample(Sized(size)), [], 0
    arrays = {name: x for name, x in names.items() if isinstance(x, np.ndarray) and re.search(rf"\b{name}\b", row.code)}
    if layout == "last" and all(x.ndim != 4 for x in arrays.values()):
        return None
    for name, x in arrays.items():
        names[name] = laid_out(x.astype(np.float32) if x.dtype.kind == "f" else x, layout, library)
        entries = max(entries, x.size)
        if x.dtype.kind == "f" and name != "target":
            inputs.append(names[name].requires_grad_())
    forward = evaluate(f"lambda: {row.code}", library, row.helpers | names)
    y = forward()
    if not y.requires_grad:
        return forward, entries
    dy = laid_out(Draw(1).array(*y.shape).astype(y.detach().numpy().dtype), layout, library)
    return lambda: library.autograd.grad(forward(), inputs, dy, allow_unused=True, retain_graph=False), entries


def laid_out(x, layout, library):
    if layout == "last" and x.ndim == 4:
        return library.tensor(np.ascontiguousarray(x.transpose(0, 2, 3, 1))).permute(0, 3, 1, 2).detach()
    return library.tensor(x)


def measure(args):
    library, results = __import__(args.library), {}
    rows = [Row(code.strip(), alone) for code in re.split("[;\n]", ALONE)]
    rows += [] if args.alone else [each for each in all_rows() if each.torch is None]
    for each in filter(lambda each: re.search(args.pattern, each.code), rows):
        for size in args.sizes:
            for layout in "first", "last":
                try:
                    if found := prepared(each, size, layout, library):
                        times(found[0], 0.005)
                        results[f"{each.code}\t{size} {layout}"] = median(times(found[0], 0.02)), found[1]
                except RuntimeError as error:
                    if args.library != "torch":
                        raise
                    print(f"PyTorch refuses {each.code}, channels {layout}: {error}", file=sys.stderr)
    print(json.dumps(results))


def main(args):
    best = {"autocnn": {}, "torch": {}}
    for library in list(best) * args.rounds:
        environment = os.environ | (PEER_ENVIRONMENT if library == "torch" else {})
        output = subprocess.check_output([sys.executable, *sys.argv, "--library", library], env=environment)
        for case, found in json.loads(output).items():
            best[library][case] = min(found, best[library].get(case, found))
    ratios = {case: seconds / best["autocnn"][case][0] for case, (seconds, _) in best["torch"].items()}
    columns = [f"{size} {layout}" for size in args.sizes for layout in ("first", "last")]
    header("Op", *(f"{column.replace(' ', ', channels ')}: us, speed" for column in columns))
    for code in dict.fromkeys(case.partition("\t")[0] for case in ratios):
        cases = (f"{code}\t{column}" for column in columns)
        row(
            f"`{code}`", *(f"{best['autocnn'][c][0] * 1e6:.0f}, {ratios[c]:.2f}x" if c in ratios else "" for c in cases)
        )
    large = [ratio for case, ratio in ratios.items() if best["autocnn"][case][1] >= HALF_A_MILLION]
    for name, found in ("Large", large), ("Small", [ratio for case, ratio in ratios.items() if "\tsmall" in case]):
        if found:
            print(f"\n{name}: geometric mean {geometric_mean(found):.2f}x, worst {min(found):.2f}x,", end=" ")
            print(f"{sum(ratio < 0.9 for ratio in found)} of {len(found)} below 0.9x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--sizes", nargs="+", choices=list(MAPS), default=list(MAPS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--library", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (measure if arguments.library else main)(arguments)
