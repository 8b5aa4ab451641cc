"""Every op's ONNX form, against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import autocnn as ac
import autocnn.nn.functional as F
from autocnn.autograd import Observer, observe
from autocnn.export.rules import RULES, kind_of
from autocnn.kernels.geometry import slide
from autocnn.ops import activation
from autocnn.ops.indexing import ARRAY, IndexAdd, getitem, put
from autocnn.ops.matmul import MatMul
from autocnn.ops.pool import MaxPool2d, MaxPoolGather

WINDOW = slide((4, 5), (2, 3), 2, 1, 1)
SHAPE = (3, 4, 5)
quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def weights(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def labels(x):
    return x[:, :, ::-1].argmax(axis=1)


def added_at(x, places):
    return IndexAdd((slice(None), ARRAY), (len(x), 4, *x.shape[2:]))(x, places)


ANY_DTYPE = {
    "arithmetic": lambda x: (x + x[:, :1], x * x[::-1], x / 3, abs(x), ac.square(x), x + 1, (x + 2) ** 2),
    "extremes": lambda x: (ac.maximum(x, x[:, ::-1]), ac.minimum(x, x[:, ::-1]), x.clip(1, 2)),
    "comparisons": lambda x: (x == 1, x != 1, x < 1, x <= 1, x > 1, x >= 1, x.isnan(), x.isinf(), x.isfinite()),
    "logic": lambda x: (np.logical_and(x, x > 1), np.logical_or(x, x > 1), np.logical_not(x), ~(x > 0)),
    "masks": lambda x: ((x > 0) & (x < 2), (x > 1) | (x < 0), (x > 0) ^ (x > 1), ac.where(x > 1, x, x[:, :1])),
    "sums": lambda x: (x.sum(axis=(1, 3)), x.sum(axis=()), x.mean(axis=-1), x.max(axis=1), x.min(keepdims=True)),
    "positions": lambda x: (x.argmax(axis=1), x.argmin(axis=-1, keepdims=True), x.argmax(), x.argmin(keepdims=True)),
    "order": lambda x: (x.argsort(), x.argsort(0), *x.topk(2, dim=1), x.cumsum(2), x.cumsum(), x.roll(2, -1)),
    "tests": lambda x: (x.any(axis=1), x.all(axis=(-1, 1), keepdims=True), (x > 9).any(), x.all(), x[:, :0].all(1)),
    "shapes": lambda x: (x.reshape(-1, 5), x.T, x.moveaxis(1, -1), x[:, :1].expand(-1, 6, -1, -1), x[0, 0, 0, 0].T),
    "joins": lambda x: (ac.concatenate([x, x[:, :1]], 1), ac.stack([x, x], -1), *ac.split(x, [1, 3], axis=3)),
    "copies": lambda x: (ac.tile(x, (2, 1, 2)), ac.repeat(x, 2, axis=2), x.flip((0, 2)), x.clone(), x.detach()),
    "padding": lambda x: [F.pad(x, (1, 2, 0, -1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "casts": lambda x: (x.float(), x.double(), x.long(), x.int(), x.bool(), ac.tensor(x, np.float64)),
    "writes": lambda x: (
        put(x, (..., slice(1, 3)), 1),
        put(x, (slice(None), [2, 0]), x[:, :2]),
        added_at(x, [1, 1, 3]),
    ),
    "products": lambda x: (x @ x.mT, x @ weights(5), weights(4) @ x, MatMul(True, True)(x, x.mT)),
}
NUMBERS = {
    "signs": lambda x: (-x, x - 1, x.sign(), x.floor(), x.ceil(), x.round(), x.clip(min=1), x.clip(max=1)),
    "rounding": lambda x: (np.rint(x), x.round(1), (x * 9).round(-1), (x.log() + 1 / x.relu()).argsort()),
    "division": lambda x: (x // 2, x // -3, x % 2, x % -3, (x * 0 + 1) // 0.1),
    "bits": lambda x: (x.long() & 5, x.int() | 3, x.long() ^ 6, ~x.long()),
}
FLOATS = {
    "functions": lambda x: (x.exp(), abs(x).log(), abs(x).sqrt(), x.sin(), x.cos(), 2**x, abs(x) ** -0.5),
    "log1p": lambda x: (abs(x).log1p(), (x * 1e-12).log1p(), (x * 0 - 1).log1p(), (x * 0 + np.inf).log1p()),
    "non-finite": lambda x: (x.log().isnan(), (1 / x.relu()).isinf(), (x.log() + 1 / x.relu()).isfinite()),
    "activations": lambda x: (x.tanh(), x.sigmoid(), x.relu(), F.leaky_relu(x, 0.2), x.softmax(1), x.log_softmax(-1)),
    "smooth": lambda x: [getattr(activation, name)(x * 9) for name in ("silu", "mish", "gelu", "elu", "softplus")],
    "hard": lambda x: (activation.hardswish(x * 2), activation.relu6(x * 9), activation.gelu(x, "tanh")),
    "small arguments": lambda x: (ac.expm1(x * 1e-9), ac.expm1(x * 9), ac.erf(x), ac.rsqrt(abs(x))),
    "angles": lambda x: (ac.arctan2(x, x.flip(1)), ac.arctan2(x.relu(), x.round()), ac.arccos(x.clip(-1, 1))),
    "winners": lambda x: MaxPoolGather(WINDOW)(x * x, MaxPool2d(WINDOW)(x)[1]),
    "statistics": lambda x: (x.var(axis=1), x.std(axis=(2, 3)), x.norm(axis=1), x.norm(3), x.logsumexp(axis=2)),
    "gather": lambda x: (x.gather(1, labels(x)[:, None]), ac.take_along_axis(x, x.argmin(-1, True), -1)),
    "linear": lambda x: (F.linear(x, weights(2, 5), weights(2)), F.linear(x.flatten(1), weights(2, 60))),
    "convolution": lambda x: (
        F.conv2d(x, weights(2, 3, 2, 4), weights(2), padding="same"),
        F.conv_transpose2d(x, weights(3, 2, 3, 3), weights(2), stride=2),
        F.conv2d(F.pad(x, (1, 1, 1, 1), value=2), weights(2, 3, 3, 3)),
    ),
    "pools": lambda x: (F.max_pool2d(x, 2), F.adaptive_avg_pool2d(x, (3, 2)), F.avg_pool2d(x, 2, divisor_override=3)),
    "resizing": lambda x: [F.interpolate(x, (7, 3), mode=mode) for mode in ("nearest", "bilinear", "bicubic", "area")],
    "signals": lambda x: (F.conv1d(x[:, 0], weights(2, 4, 3)), F.max_pool1d(x[:, 0], 2), F.avg_pool1d(x[:, 0], 2)),
    "volumes": lambda x: (
        F.conv3d(x[:, None], weights(2, 1, 2, 3, 3), padding=1),
        F.conv_transpose3d(x[:, None], weights(1, 2, 2, 3, 3), stride=2),
        *F.max_pool3d(x[:, None], 2, return_indices=True),
        F.adaptive_avg_pool3d(x[:, None], 2),
    ),
    "unpooling": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(4, 5)),
    "patches": lambda x: (F.unfold(x, 2, padding=1), F.fold(x.flatten(2), (4, 5), 1), F.adaptive_max_pool2d(x, 3)),
    "warping": lambda x: F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], x.shape, False), align_corners=False),
    "norms": lambda x: (F.layer_norm(x, [5]), F.group_norm(x, 1), F.instance_norm(x), F.local_response_norm(x, 2)),
    "attention": lambda x: (F.scaled_dot_product_attention(x, x, x, is_causal=True), ac.einsum("nchw,nchv->nwv", x, x)),
    "scatter": lambda x: (x.scatter(3, x.argmax(3, True), 0), *x.sort(dim=2), x.tril(), ac.prod(x, axis=1)),
    "pool after zeros": lambda x: F.max_pool2d(F.pad(-abs(x), (1, 1, 1, 1)), 2),
    "mean after zeros": lambda x: F.avg_pool2d(F.pad(x, (2, 2, 2, 2)), 2),
    "batch norm": lambda x: (
        F.batch_norm(x, weights(3), abs(weights(3)), weights(3), weights(3), eps=0.1),
        F.batch_norm(x, None, None, weights(3).astype(x.dtype), weights(3), training=True),
        F.batch_norm(x.flatten(1), weights(60).astype(x.dtype), abs(weights(60))),
    ),
    "class losses": lambda x: (
        F.cross_entropy(x, labels(x)),
        F.cross_entropy(x, labels(x), [1, 2, 3], ignore_index=1, label_smoothing=0.2),
        F.cross_entropy(x, x.softmax(1), reduction="none"),
        F.nll_loss(x, labels(x), reduction="sum"),
        F.one_hot(labels(x), 3),
    ),
    "other losses": lambda x: (
        F.binary_cross_entropy(x.clip(0, 1), x.sigmoid(), reduction="none"),
        F.binary_cross_entropy_with_logits(x * 50, x.sigmoid()),
        F.mse_loss(x, x.tanh()),
        F.l1_loss(x, x.tanh()),
    ),
}
CASES = [
    pytest.param(function, dtype, id=f"{name}-{dtype}")
    for table, dtypes in [
        (ANY_DTYPE, ("float32", "float64", "int64", "int8", "bool")),
        (NUMBERS, ("float32", "float64", "int32")),
        (FLOATS, ("float32", "float64")),
    ]
    for name, function in table.items()
    for dtype in dtypes
]


@pytest.mark.parametrize(("function", "dtype"), CASES)
def test_onnx_runtime_agrees(reproduces, function, dtype):
    with np.errstate(all="ignore"):
        reproduces(function, SHAPE, dtype=dtype)


def test_half_precision(reproduces):
    reproduces(lambda x: (x * 2 + 1).tanh().sum(axis=1), SHAPE, dtype=np.float16, tolerance=2e-3)


def test_every_rule_has_a_case():
    seen = set()

    class Collector(Observer):
        def applied(self, op, inputs, outputs):
            seen.add(kind_of(op))

    with observe(Collector()), np.errstate(all="ignore"):
        for case in CASES:
            function, dtype = case.values
            function(ac.tensor(weights(2, *SHAPE), dtype))
    assert RULES.keys() - seen == set()


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@quick
@given(pairs(0, 6), pairs(1, 4), pairs(1, 3), pairs(0, 4), pairs(1, 3), st.sampled_from([1, 2, 4]))
def test_convolutions(reproduces, spare, size, stride, padding, dilation, groups):
    extent = [max(1, d * (k - 1) + 1 - 2 * p) + more for k, p, d, more in zip(size, padding, dilation, spare)]
    w = weights(4, 4 // groups, *size)
    reproduces(lambda x: F.conv2d(x, w, weights(4), stride, padding, dilation, groups), (4, *extent), batches=[6])


@quick
@given(pairs(1, 8), pairs(1, 4), pairs(1, 3), pairs(0, 4), pairs(1, 3), st.sampled_from([1, 2, 4]), pairs(0, 2))
def test_transposed_convolutions(reproduces, extent, size, stride, padding, dilation, groups, extra):
    w = weights(4, 4 // groups, *size)
    extra = [e % max(s, d) for e, s, d in zip(extra, stride, dilation)]
    reaches = [(n - 1) * s + d * (k - 1) + e for n, s, d, k, e in zip(extent, stride, dilation, size, extra)]
    padding = [min(p, reach // 2) for p, reach in zip(padding, reaches)]  # so that an output is left
    settings = stride, padding, extra, groups, dilation
    reproduces(lambda x: F.conv_transpose2d(x, w, None, *settings), (4, *extent), batches=[6])


@quick
@given(pairs(0, 6), pairs(1, 4), pairs(1, 4), pairs(0, 2), pairs(1, 3), st.booleans(), st.booleans())
def test_pools(reproduces, spare, size, stride, padding, dilation, ceil_mode, count_padding):
    padding = tuple(min(p, k // 2) for p, k in zip(padding, size))
    extent = [max(1, d * (k - 1) + 1 - 2 * p) + more for k, p, d, more in zip(size, padding, dilation, spare)]

    def pools(x):
        largest = F.max_pool2d(x, size, stride, padding, dilation, ceil_mode).clip(-99)
        return largest, F.avg_pool2d(x, size, stride, padding, ceil_mode, count_padding)

    reproduces(pools, (2, *extent), batches=[6])


ends = st.none() | st.integers(-7, 7)
key_parts = st.one_of(
    st.integers(-3, 2),
    st.builds(slice, ends, ends, st.sampled_from([None, 1, 2, -1, -2])),
    st.sampled_from([None, ..., [2, 0], [[-1], [1], [0]], [1], [], [True, False, True], np.eye(3, 4, dtype=bool)]),
)


@settings(quick, max_examples=150)
@given(st.sampled_from([slice(None), slice(None, None, -1), 0, -1]), st.lists(key_parts, max_size=4))
def test_indexing(reproduces, rows, parts):
    key = rows, *parts
    try:
        np.zeros((2, *SHAPE))[key]
    except IndexError:  # NumPy decides which keys are valid
        reject()

    def function(x):
        picked = getitem(x, key)
        return picked, put(x, key, -picked)

    reproduces(function, SHAPE, batches=[6], tolerance=0)
