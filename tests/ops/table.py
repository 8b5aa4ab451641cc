"""The table of ops. A built-in op that no row exercises fails the tests.

A row's `code` is an expression in `T` (autocnn or torch) and `F`. Its `sample` gives the names that the code reads:
floating-point arrays become inputs with gradients, other arrays plain tensors, and anything else stays a setting.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import autocnn as ac
from autocnn.ops.creation import Live
from autocnn.ops.update import AdamStep, SgdStep
from autocnn.training import collectives
from autocnn.training.world import World


class Draw:
    """Seeded choices. `large` ones are past the size at which the tuned kernels take over, and straddle a vector."""

    def __init__(self, seed, large=False):
        self.rng, self.large = np.random.default_rng(seed), large

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def pair(self, *choices):
        first = self.pick(*choices)
        return first, self.pick(first, self.pick(*choices))

    def size(self):
        return self.pick(33, 48, 64, 70, 129) if self.large else self.pick(1, 2, 3, 4)

    def channels(self):
        return self.pick(1, 3, 6, 16, 17, 32, 40, 64) if self.large else self.pick(1, 2, 3)

    def maps(self, channels=None, least=(1, 1)):
        channels = channels or self.channels()
        rows, columns = (n + (self.pick(3, 6, 7, 12, 15) if self.large else self.pick(0, 1, 2, 3)) for n in least)
        return self.pick(1, 2) + self.large * (1500 // (channels * rows * columns)), channels, rows, columns

    def shape(self):
        shapes = [(self.size(), self.size()), self.maps(), (self.size() ** 2,)]
        return self.pick(*shapes) if self.large else self.pick(*shapes, ())

    def array(self, *shape):
        return np.asarray(self.rng.standard_normal(shape))

    def positive(self, *shape):
        return np.asarray(self.rng.uniform(0.3, 2, shape))

    def probability(self, *shape):
        return np.asarray(self.rng.uniform(0.05, 0.95, shape))

    def broadcastable(self, shape):
        fewer = shape[self.rng.integers(len(shape) + 1) :]
        return self.pick(shape, tuple(self.pick(1, n) for n in fewer))


@dataclass
class Row:
    code: str
    sample: Callable
    torch: str | None = None  # where PyTorch spells it otherwise
    bad: dict = field(default_factory=dict)  # code in which z(*shape) gives ones -> a pattern in its error
    samples: int = 4
    order: int = 2  # how often it can be differentiated


def one(kind="array"):
    return lambda d: {"x": getattr(d, kind)(*d.shape())}


def two(first="array", second="array"):
    def sample(d):
        shape = d.shape()
        shapes = [shape, d.broadcastable(shape)][:: d.pick(1, -1)]
        return {"x": getattr(d, first)(*shapes[0]), "y": getattr(d, second)(*shapes[1])}

    return sample


def maps(d):
    return {"x": d.array(*d.maps(least=(3, 3)))}


def along(d):
    return maps(d) | {"axis": d.pick(0, 1, 2, -1), "keep": d.flag()}


def reduced(d):
    if d.pick(True, False, False):
        return {"x": d.array(d.size() + 1, d.size() + 1), "axes": d.pick(0, -1, (0, 1)), "keep": d.flag()}
    return maps(d) | {"axes": d.pick(2, (0, 2, 3), (0, 2, 3), (2, 3), (-1, 0), (0, 1, 2, 3)), "keep": d.flag()}


def product(d):
    n, k, m = d.size(), d.size(), d.size()
    a, b = d.pick(*[((n, k), (k, m))] * 3, ((k,), (k, m)), ((n, k), (k,)), ((k,), (k,)), ((2, 1, n, k), (3, k, m)))
    return {"x": d.array(*a), "y": d.array(*b)}


def dense(d):
    batch, k, m = d.pick((d.size(),), (d.size(),), (1,), (), (2, d.size())), d.size() * 3, d.pick(d.size(), 10)
    return {"x": d.array(*batch, k), "w": d.array(m, k), "b": d.pick(d.array(m), None)}


def convolution(d):
    kernel, stride, dilation, groups = d.pair(1, 2, 3, 3, 5), d.pair(1, 1, 2, 3), d.pair(1, 1, 1, 2), d.pick(1, 1, 2)
    padding = d.pick(d.pair(0, 1, 2, 3), d.pair(0, 1), "same" if stride == (1, 1) else "valid")
    ins, outs, span = d.channels(), d.channels() * groups, [(k - 1) * step + 1 for k, step in zip(kernel, dilation)]
    arrays = {"x": d.array(*d.maps(ins * groups, span)), "w": d.array(outs, ins, *kernel)}
    return arrays | {"b": d.pick(d.array(outs), None), "s": stride, "p": padding, "dilation": dilation, "g": groups}


def three_by_three(d):
    """The commonest convolution, with enough channels for Winograd's algorithm."""
    ins, outs = d.pair(16, 32, 48, 64) if d.large else d.pair(1, 2)
    x = d.array(d.pick(8, 13) if d.large else 1, ins, *d.maps(ins, (3, 3))[2:])
    return {"x": x, "w": d.array(outs, ins, 3, 3), "b": d.array(outs), "p": d.pick(0, 1, 1, 2)}


def transposed(d):
    kernel, stride, groups = d.pair(1, 2, 3, 4), d.pair(1, 2, 3), d.pick(1, 1, 2)
    ins, outs = d.channels() * groups, d.channels()
    arrays = {"x": d.array(*d.maps(ins, (3, 3))), "w": d.array(ins, outs, *kernel), "b": d.array(outs * groups)}
    extra = tuple(d.pick(*range(step)) for step in stride)
    return arrays | {"s": stride, "p": d.pair(0, 1), "extra": extra, "g": groups, "dilation": d.pair(1, 1, 2)}


def pool(d):
    kernel, dilation = d.pair(1, 2, 2, 3, 4), d.pair(1, 1, 2)
    x = d.array(*d.maps(least=[(k - 1) * step + 1 for k, step in zip(kernel, dilation)]))
    padding = tuple(d.pick(0, k // 2) for k in kernel)
    settings = {"k": kernel, "s": d.pick(None, d.pair(1, 2, 3)), "p": padding, "dilation": dilation, "ceil": d.flag()}
    return {"x": d.pick(x, x, x, x[0]), "count_pad": d.flag(), "divisor": d.pick(None, None, 3)} | settings


def normalised(d):
    shape = d.pick(d.maps(least=(2, 2)), d.maps(least=(2, 2)), (d.size() + 2, d.size()), (3, d.size(), d.size()))
    statistics = {"mean": d.array(shape[1]).tolist(), "var": d.positive(shape[1]).tolist()}
    return {"x": d.array(*shape) + 1, "w": d.array(shape[1]), "b": d.array(shape[1])} | statistics


def classified(d):
    batch, classes, *places = shape = d.size() + 1, d.size() + 1, *d.pick((), (), (2, 3))
    labels = d.rng.integers(classes, size=(batch, *places))
    ignored = d.pick(-100, 1)
    labels.flat[0], labels.flat[1] = 0, d.pick(0, ignored)
    settings = {"weight": d.pick(None, d.positive(classes).tolist()), "smoothing": d.pick(0, 0, 0.1)}
    return {"x": d.array(*shape), "labels": labels, "ignored": ignored, "how": d.pick("mean", "sum", "none")} | settings


def soft(d):
    names = {name: value for name, value in classified(d).items() if name not in ("labels", "ignored")}
    return names | {"y": d.probability(*names["x"].shape)}


def compared(first):
    def sample(d):
        shape = d.size(), d.size()
        settings = {"how": d.pick("mean", "sum", "none"), "weight": d.pick(None, d.positive(shape[1]).tolist())}
        return {"x": getattr(d, first)(*shape), "y": d.probability(*shape)} | settings

    return sample


def indexed(d):
    rows, columns = d.size() + 1, d.size() + 1
    indices = {"i": d.rng.integers(-rows, rows, 5), "j": d.rng.integers(columns, size=(rows, 3))}
    return {"x": d.array(rows, columns), "mask": d.array(rows, columns) > -0.5} | indices


def updated(d):
    shape = d.shape()
    return {"w": d.array(*shape), "g": d.array(*shape), "m": d.array(*shape), "v": d.positive(*shape)}


def sgd_step(*tensors):
    return ac.stack(SgdStep(True)(Live(lambda: (0.1, 0.9, 0.5, 1))(), *tensors))


def adam_step(*tensors):
    return ac.stack(AdamStep()(np.array([0.1, 0.5, 0.75, 0.01, 0, 0.2]), *tensors, 1)[:3])


def all_gather(x):
    return collectives.AllGather(World(), len(x))(x)


def all_reduce(*tensors):
    return ac.stack(collectives.AllReduce(World(), lambda labels: 0.25, 1)([0, 1], *tensors))


def mask_of(drop, x):
    """The factors that a dropout draws, which are the same at each call."""
    ac.manual_seed(0)
    return drop(ac.ones(x.shape, dtype=np.float64), 0.4).tolist()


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
    Row("F.leaky_relu(x, 0.2)", one(), bad={"F.leaky_relu(z(2), inplace=True)": "x = F.leaky_relu"}),
    Row("F.softmax(x, axis)", along, bad={"F.softmax(z(2, 2, 2))": "dim=1", "F.softmax(z(2), 1)": "axis 1"}),
    Row("F.log_softmax(x, axis)", along),
    Row("x.sum(axes, keep)", reduced, bad={"z(2).sum(1)": "axis 1", "z(2).sum((0, 0))": "repeated"}, samples=10),
    Row("x.mean(axes, keep)", reduced),
    Row("x.var(axes, True, keep)", reduced, bad={"z(2).var(0, float)": "by name"}),
    Row("x.std(axes, False, keep)", reduced),
    Row("x.amax(axes, keep)", reduced, bad={"z(0).max()": "zero-size", "z(2).max(0)": "axis=1"}),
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
    Row("custom_product(x, x.sin())", one(), "x * x.sin()", order=1),
    Row("all_gather(x)", maps, "x * 1"),
    Row("all_reduce(g, w, m)", updated, "T.stack([g / 4, m]).detach()", order=0),
]


def like(x, values):
    """A setting that both libraries want as a tensor."""
    return None if values is None else x.new_tensor(values)


def evaluate(code, library, names):
    return eval(code, globals() | {"T": library, "F": library.nn.functional, "ac_F": ac.nn.functional} | names)
