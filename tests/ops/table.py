"""The table of ops. A built-in op that no row exercises fails the tests.

A row's `code` is an expression in `T` (autocnn or torch) and `F`. Its `sample` gives the names that the code reads:
floating-point arrays become inputs with gradients, other arrays plain tensors, and anything else stays a setting.
More rows are in the files rows_*.py beside this one, and their code may use whatever their own file defines.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np

import autocnn as ac
from autocnn.compiler.rewrite import PooledWeightGrad
from autocnn.kernels.geometry import slide
from autocnn.ops.pool import MaxPool2d
from autocnn.ops.update import AdamStep, SgdStep
from autocnn.optim.rule import RuleStep
from autocnn.training import collectives
from autocnn.training.world import World
from tests.ops.samples import (
    along,
    classified,
    compared,
    convolution,
    dense,
    indexed,
    maps,
    normalised,
    one,
    pool,
    product,
    reduced,
    soft,
    three_by_three,
    transposed,
    two,
    updated,
)


@dataclass
class Row:
    code: str
    sample: Callable
    torch: str | None = None  # where PyTorch spells it otherwise
    bad: dict = field(default_factory=dict)  # code in which z(*shape) gives ones -> a pattern in its error
    samples: int = 4
    order: int = 2  # how often it can be differentiated
    helpers: dict = field(default_factory=dict)  # the names of the file that holds the row


def sgd_step(*tensors):
    return ac.stack(SgdStep(True)(np.array([0.1, 0.9, 0.5, 1]), *tensors))


def adam_step(*tensors):
    return ac.stack(AdamStep()(np.array([0.1, 0.5, 0.75, 0.01, 0, 0.2]), *tensors, 1)[:3])


def momentum_rule(kernels, settings, w, grad, state):
    state["velocity"] = settings[1] * state["velocity"] + grad
    return w - settings[0] * state["velocity"]


def rule_step(*tensors):
    return ac.stack(RuleStep(momentum_rule, ("velocity",))(np.array([0.1, 0.9]), *tensors))


def all_gather(x):
    return collectives.AllGather(World(), len(x))(x)


def all_reduce(*tensors):
    return ac.stack(collectives.AllReduce(World(), lambda labels: 0.25, 1)([0, 1], *tensors))


def pooled_weight_grad(x, w, padding):
    """The gradient of w for half the sum of the squared maxima, whose dy is the maxima themselves."""
    window = slide(x.shape[2:], 3, 1, padding, 1)
    pooling = slide(window.output, 2, 2, 0, 1)
    return PooledWeightGrad(window, pooling)(x, *MaxPool2d(pooling)(ac.nn.functional.conv2d(x, w, padding=padding)))


def mask_of(drop, x):
    """The factors that a dropout draws, which are the same at each call."""
    ac.manual_seed(0)
    return drop(ac.ones(x.shape, dtype=np.float64), 0.4).tolist()


def large_dropout(x, p):
    """Dropout as it runs on large maps."""
    with mock.patch("autocnn.ops.activation.MOST_DIRECT_DRAWS", 0):
        return ac.nn.functional.dropout(x, p)


def put(x, key, values):
    x = x.clone()
    x[key] = values
    return x


def seeded(function, *arguments):
    ac.manual_seed(0)
    return function(*arguments)


custom_product = ac.custom_op(lambda a, b: a * b, lambda dy, a, b: (dy * b, dy * a))

UNBROADCASTABLE = r"\(2,\) \(3,\)"
ROWS = [
    *(Row(f"x {sign} y", two(), bad={f"z(2) {sign} z(3)": UNBROADCASTABLE}, samples=8) for sign in "+-*"),
    Row("x / y", two(second="positive"), bad={"z(2) / None": "None"}),
    Row("x % y", two(second="positive")),
    Row("x ** y", two("positive")),
    Row("-x ** 3 + 2**x", one()),
    Row("T.maximum(x, y)", two(), bad={"T.maximum(z(2), z(3))": UNBROADCASTABLE}),
    Row("T.minimum(x, y)", two()),
    Row("T.clip(x, y - 0.5, y + 0.5)", two()),
    Row("T.where(x > y, x * x, y)", two(), bad={"T.where(z(2) > 0, z(3), 0)": UNBROADCASTABLE}),
    *(Row(f"T.{name}(x)", one(), bad={f"T.{name}('1')": "real numbers"}) for name in ["exp", "sin", "cos", "abs"]),
    *(Row(f"T.{name}(x)", one("positive")) for name in ["log", "log1p", "log2", "log10", "sqrt"]),
    *(Row(f"x * T.{name}(x)", one()) for name in ["sign", "floor", "ceil", "round", "square"]),
    *(Row(f"F.{name}(x)", one(), samples=8) for name in ["tanh", "sigmoid", "relu"]),
    Row("F.leaky_relu(x, 0.2)", one()),
    Row("F.softmax(x, axis)", along, bad={"F.softmax(z(2, 2, 2))": "dim=1", "F.softmax(z(2), 1)": "axis 1"}),
    Row("F.log_softmax(x, axis)", along),
    Row("x.sum(axes, keep)", reduced, bad={"z(2).sum(1)": "axis 1", "z(2).sum((0, 0))": "repeated"}, samples=10),
    Row("x.mean(axes, keep)", reduced),
    Row("x.var(axes, True, keep)", reduced, bad={"z(2).var(0, float)": "by name"}),
    Row("x.std(axes, False, keep)", reduced),
    Row("x.amax(axes, keep)", reduced, bad={"z(0).max()": "zero-size", "z(2).max(0) + 1": "axis=1"}),
    Row("x.amin(axes, keep)", reduced),
    Row("x.logsumexp(axes, keep)", reduced),
    Row("x.norm(2, axis, keep) + x.norm(3, axis, keep)", along, bad={"z(2).norm(0)": "at least 1"}),
    Row("x.cumsum(axis)", along, bad={"z(2).cumsum(1)": "axis 1"}),
    Row("x.topk(1, axis, keep).values", along, bad={"z(2).topk(3)": "3 entries"}),
    Row("x.flatten(1)", maps, bad={"z(2, 2).flatten(1, 0)": "comes after"}, samples=8),
    Row("x.reshape(-1, x.shape[1], 1)", maps, bad={"z(6).reshape(4)": r"6 into shape \(4,\)"}),
    Row("x.permute(2, 0, 3, 1)", maps, bad={"z(2, 2).permute(0, 0)": "repeated", "z(2, 2).permute(0)": "axes"}),
    Row("x.unsqueeze(0).expand(2, *x.shape).clone()", one(), bad={"z(2).broadcast_to(3)": "broadcast"}),
    Row("x.double() * x.detach().sign()", one()),
    Row("T.cat([x, x * x, x], axis)", along, bad={"T.cat([])": "no tensors", "T.cat([z(), z()])": "ac.stack"}),
    Row("T.stack([x, x.exp()], axis)", along, bad={"T.stack([z(2), z(3)])": "size 2.*size 3"}),
    Row("x.flip(axis).roll(1, axis).chunk(2, axis)[-1]", along),
    Row("x.tile(2, 1).repeat_interleave(2, axis)", along),
    Row("x[..., 1::2, None, -1]", maps, bad={"z(2)[2]": "out of bounds", "z(2)[0.5]": "valid indices"}),
    Row("x[i, 1:]", indexed, bad={"z(2)[[0, 2]]": "out of bounds", "z(2)[z(1)]": "integer"}),
    Row("x[mask]", indexed, bad={"z(2)[z(3) > 0]": "boolean index"}),
    Row("put(x, (slice(1, None), 0), x[0, -1].exp())", indexed, bad={"put(z(2), 2, 0)": "out of bounds"}),
    Row("put(x, mask, x[mask].sin())", indexed, bad={"put(z(3), [0, 1], z(3))": "broadcast"}),
    Row("x.gather(1, j)", indexed, bad={"z(2, 2).gather(1, [0])": "as many axes"}),
    Row(
        "F.pad(x, (2, 1, -1, 2), mode)",
        lambda d: maps(d) | {"mode": d.pick("constant", "reflect", "replicate", "circular")},
        bad={"F.pad(z(2), (1,))": "pair", "F.pad(z(2), (1, 1), 'edge')": "replicate", "F.pad(z(2), (0, -3))": "crops"},
        samples=10,
    ),
    Row("x @ y", product, bad={"z(2, 3) @ z(2, 3)": r"\(2, 3\) and \(2, 3\)", "z() @ z(2)": "inner"}, samples=14),
    Row(
        "F.linear(x, w, b)",
        dense,
        bad={
            "F.linear(z(1, 3), z(2, 4))": r"\(1, 3\).*\(2, 4\).*in_features=3",
            "F.linear(z(1, 2, 2, 2), z(2, 8))": "flatten",
            "F.linear(z(1, 4), z(2, 4), z(1))": "bias",
        },
        samples=12,
    ),
    Row(
        "F.conv2d(x, w, b, s, p, dilation, g)",
        convolution,
        bad={
            "F.conv2d(z(1, 2, 5, 5), z(4, 3, 3, 3))": r"\(1, 2, 5, 5\).*\(4, 3, 3, 3\).*in_channels=2",
            "F.conv2d(z(1, 5, 5, 3), z(4, 3, 3, 3))": r"\(1, 5, 5, 3\).*\(4, 3, 3, 3\).*NHWC.*transpose",
            "F.conv2d(z(1, 3, 2, 5), z(4, 3, 3, 3))": r"\(1, 3, 2, 5\).*\(4, 3, 3, 3\).*smaller kernel",
            "F.conv2d(z(8, 5, 5), z(4, 1, 3, 3))": r"x\[:, None\]",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), z(3))": "bias",
            "F.conv2d(z(1, 3, 5, 5), z(4, 1, 3, 3), groups=3)": "groups=3",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), stride=0)": "stride must be at least 1",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), stride=1.5)": "stride must be an integer",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), padding=-1)": "padding must be at least 0",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), padding='full')": "valid",
            "F.conv2d(z(1, 1, 5, 5), z(4, 1, 3, 3), stride=2, padding='same')": "needs stride 1",
        },
        samples=40,
    ),
    Row("F.conv2d(x, w, b, padding=p)", three_by_three, samples=10),
    Row(
        "F.conv_transpose2d(x, w, b, s, p, extra, g, dilation)",
        transposed,
        bad={
            "F.conv_transpose2d(z(1, 2, 5, 5), z(3, 4, 3, 3))": "in_channels=2",
            "F.conv_transpose2d(z(1, 3, 5, 5), z(3, 4, 3, 3), output_padding=1)": "output_padding",
            "F.conv_transpose2d(z(1, 3, 1, 1), z(3, 4, 3, 3), padding=2)": "leaves nothing",
        },
        samples=16,
    ),
    Row(
        "F.max_pool2d(x, k, s, p, dilation, ceil_mode=ceil)",
        pool,
        bad={
            "F.max_pool2d(z(1, 1, 2, 2), 3)": r"\(1, 1, 2, 2\).*\(3, 3\)",
            "F.max_pool2d(z(1, 1, 4, 4), 2, padding=2)": "half the kernel",
            "F.max_pool2d(z(4, 4), 2)": r"\(N, C, H, W\)",
            "F.max_pool2d(z(1, 1, 4, 4), 0)": "kernel_size",
        },
        samples=24,
    ),
    Row("F.max_pool2d(x, 2)", maps),
    Row(
        "F.avg_pool2d(x, k, s, p, ceil, count_pad, divisor)",
        pool,
        bad={
            "F.mean_pool2d(z(1, 1, 2, 2), 3)": "larger",
            "F.avg_pool2d(z(1, 2, 2), 2, divisor_override=0)": "not be 0",
        },
        samples=24,
    ),
    Row(
        "F.adaptive_avg_pool2d(x, size)",
        lambda d: maps(d) | {"size": d.pick(1, d.pair(1, 2, 3, 7), (None, 2))},
        bad={"F.adaptive_avg_pool2d(z(1, 2, 2), 0)": "output_size", "F.adaptive_avg_pool2d(z(2, 2), 1)": "maps"},
        samples=8,
    ),
    Row(
        "F.batch_norm(x, like(x, mean), like(x, var), w, b, training=True)",
        normalised,
        bad={
            "F.batch_norm(z(1, 2), None, None, training=True)": "more than one value",
            "F.batch_norm(z(4, 2), z(3), z(3))": r"\(4, 2\).*\(3,\)",
            "F.batch_norm(z(4, 2), None, None)": "running_mean",
        },
        samples=10,
    ),
    Row("F.batch_norm(x, like(x, mean), like(x, var), w, b, eps=0.1)", normalised, samples=8),
    Row("seeded(F.dropout, x, 0.4)", maps, "x * like(x, mask_of(ac_F.dropout, x))", {"F.dropout(z(2), 2)": "0 and 1"}),
    Row("seeded(large_dropout, x, 0.4)", maps, "x * like(x, mask_of(large_dropout, x))"),
    Row("seeded(F.dropout2d, x, 0.4)", maps, "x * like(x, mask_of(ac_F.dropout2d, x))", {"F.dropout2d(z(2))": "maps"}),
    Row("x * seeded(T.randn, x.shape)", one(), "x * like(x, seeded(ac.randn, x.shape).tolist())"),
    Row(
        "F.cross_entropy(x, labels, like(x, weight), ignore_index=ignored, reduction=how, label_smoothing=smoothing)",
        classified,
        bad={
            "F.cross_entropy(z(2, 3), [[0], [1]])": r"labels of shape \(2,\)",
            "F.cross_entropy(z(2, 3), [0, 1], z(2))": "class weights",
            "F.cross_entropy(z(2, 3), [0, 1], reduction='avg')": "reduction",
            "F.cross_entropy(z(2, 3), [0, 1], label_smoothing=2)": "label_smoothing",
            "F.cross_entropy(z(), 0)": r"\(N, classes\)",
        },
        samples=16,
    ),
    Row("F.cross_entropy(x, y, like(x, weight), reduction=how, label_smoothing=smoothing)", soft, samples=10),
    Row(
        "F.nll_loss(x, labels, like(x, weight), ignore_index=ignored, reduction=how)",
        classified,
        bad={"F.nll_loss(z(2, 3), [0, 3])": "label 3", "F.one_hot([2], 2)": "label 2"},
        samples=8,
    ),
    Row(
        "F.binary_cross_entropy(x, y, like(x, weight), reduction=how)",
        compared("probability"),
        bad={"F.binary_cross_entropy(z(2) * 2, z(2))": "with_logits", "F.binary_cross_entropy(z(2), -z(2))": "target"},
    ),
    Row(
        "F.binary_cross_entropy_with_logits(x, y, like(x, weight), reduction=how, pos_weight=like(x, weight))",
        compared("array"),
        bad={"F.binary_cross_entropy_with_logits(z(2, 1), z(2))": "reshape"},
    ),
    Row("F.mse_loss(x, y, reduction=how)", compared("array"), bad={"F.mse_loss(z(4, 1), z(4))": r"\(4, 1\).*\(4,\)"}),
    Row("F.l1_loss(x, y, reduction=how)", compared("array")),
    Row("F.sum_squared_error(x, y)", compared("array"), "((x - y) ** 2).sum() / 2"),
    Row(
        "sgd_step(w, g, m)",
        updated,
        "T.stack([w - 0.1 * (1.9 * (g + w / 2) + 0.81 * m), 0.9 * m + g + w / 2]).detach()",
        order=0,
    ),
    Row(
        "adam_step(w, g, m, v)",
        updated,
        "T.stack([0.98 * w - (m + g) / 15 / (((3 * v + g * g) / 1.75).sqrt() + 0.01), (m + g) / 2, "
        "(3 * v + g * g) / 4]).detach()",
        order=0,
    ),
    Row("rule_step(w, g, m)", updated, "T.stack([w - 0.1 * (0.9 * m + g), 0.9 * m + g]).detach()", order=0),
    Row("custom_product(x, x.sin())", one(), "x * x.sin()", order=1),
    Row(
        "pooled_weight_grad(x, w, 1)",
        three_by_three,
        "T.autograd.grad(F.max_pool2d(F.conv2d(x, w, padding=1), 2).square().sum() / 2, w)[0]",
        samples=2,
        order=0,
    ),
    Row("all_gather(x)", maps, "x * 1"),
    Row("all_reduce(g, w, m)", updated, "T.stack([g / 4, m]).detach()", order=0),
]


def like(x, values):
    """A setting that both libraries want as a tensor."""
    return None if values is None else x.new_tensor(values)


def all_rows():
    rows = list(ROWS)
    for path in sorted(Path(__file__).parent.glob("rows_*.py")):
        module = import_module(f"tests.ops.{path.stem}")
        rows += [replace(row, helpers=vars(module)) for row in module.ROWS]
    return rows


def evaluate(code, library, names):
    return eval(code, globals() | {"T": library, "F": library.nn.functional, "ac_F": ac.nn.functional} | names)
