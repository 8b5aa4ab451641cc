"""Rows for the functions on signals and volumes, and for normalising, resampling and attending."""

import numpy as np

from tests.ops.samples import along, compared, maps, one
from tests.ops.table import Row


def batch(d, axes, channels=None, least=(1, 1, 1)):
    """A small batch, or one just large enough for the tuned kernels."""
    extent = [n + (d.pick(3, 4, 6) if d.large else d.pick(0, 1, 2)) for n in least[:axes]]
    channels = channels or d.channels()
    return d.array(d.pick(1, 2) + d.large * (600 // (channels * int(np.prod(extent)))), channels, *extent)


def each(d, axes, *choices):
    return tuple(d.pick(*choices) for _ in range(axes))


def convolved(axes, transposed=False):
    def sample(d):
        kernel, stride, dilation = each(d, axes, 1, 2, 3), each(d, axes, 1, 1, 2), each(d, axes, 1, 1, 2)
        groups, ins, outs = d.pick(1, 1, 2), *((d.pick(3, 16), d.pick(5, 16)) if d.large else d.pair(1, 2))
        span = (3, 3, 3) if transposed else [(k - 1) * gap + 1 for k, gap in zip(kernel, dilation)]
        w = d.array(ins * groups, outs, *kernel) if transposed else d.array(outs * groups, ins, *kernel)
        x = batch(d, axes, ins * groups, span)
        padding = "same" if max(stride) == 1 and not transposed else each(d, axes, 0, 1)
        arrays = {"x": x if d.large else d.pick(x, x, x[0]), "w": w, "b": d.array(outs * groups)}
        extra = tuple(d.pick(*range(step)) for step in stride)
        return arrays | {"s": stride, "p": padding, "dilation": dilation, "g": groups, "extra": extra}

    return sample


def pooled(axes):
    def sample(d):
        kernel = (2,) * axes if d.large else each(d, axes, 1, 2, 3)  # Each size would compile a routine of its own.
        x, padding = batch(d, axes, least=kernel), tuple(d.pick(0, k // 2) for k in kernel)
        settings = {"k": kernel, "s": each(d, axes, 1, 2, 3), "p": padding, "ceil": d.flag(), "count_pad": d.flag()}
        return {"x": d.pick(x, x, x[0]), "size": d.pick(1, each(d, axes, 1, 2, 3, 4))} | settings

    return sample


def resized(axes, *modes):
    def sample(d):
        mode = d.pick(*modes)
        options = d.pick({"size": each(d, axes, 2, 3, 5, 8)}, {"scale_factor": d.pick(2, 1.7, 0.6)})
        if mode.endswith(("linear", "cubic")):
            options |= {"align_corners": d.flag(), "antialias": axes == 2 and d.flag()}
        return {"x": batch(d, axes, least=(4, 4, 4)), "mode": mode, "options": options}

    return sample


def sampled(axes, *modes):
    def sample(d):
        x = batch(d, axes, least=(2, 2, 2))
        settings = {"mode": d.pick(*modes), "outside": d.pick("zeros", "border", "reflection"), "corners": d.flag()}
        return {"x": x, "grid": d.array(len(x), *each(d, axes, 1, 2, 3), axes)} | settings

    return sample


def affine(d):
    axes = d.pick(2, 3)
    return {"theta": d.array(2, axes, axes + 1), "size": (2, 1, *each(d, axes, 2, 3, 9)), "corners": d.flag()}


def normalised(d):
    groups = d.pick(1, 2, 3)
    x = batch(d, d.pick(1, 2, 3), groups * d.pick(1, 2, 16 if d.large else 1), (4, 2, 1))
    return {"x": x + 1, "w": d.array(x.shape[1]), "b": d.array(x.shape[1]), "groups": groups}


def last_axes(d):
    x = batch(d, 2, least=(2, 3))
    last = x.shape[d.pick(1, 2, 3) :]
    return {"x": x + 1, "last": last, "w": d.pick(d.array(*last), None), "b": d.pick(d.array(*last), None)}


def blocks(d):
    return {"x": d.array(2, 4 * d.pick(1, 2), 2 * d.size(), 2 * d.pick(2, 3))}


def columns(d):
    return {"x": d.array(*d.pick((), (2,)), 6 * d.channels(), 12)}


def vectors(d):
    shape = d.size(), d.size() + 1
    return {name: d.array(*shape) for name in "xyz"} | {"how": d.pick("mean", "sum", "none"), "swap": d.flag()}


def table(d):
    return {"w": d.array(5, d.size()), "i": d.rng.integers(5, size=(d.size(), 3))}


def attended(d):
    queries, keys, features = d.size(), d.size() + 1, d.size()
    allowed = d.array(queries, keys) > 0
    arrays = {"q": d.array(2, queries, features), "k": d.array(2, keys, features), "v": d.array(2, keys, 3)}
    mask = d.pick(None, allowed, d.array(queries, keys))
    return arrays | {"mask": mask, "causal": mask is None and d.flag(), "scale": d.pick(None, 0.3)}


ROWS = [
    Row(
        "F.conv1d(x, w, b, s, p, dilation, g)",
        convolved(1),
        bad={
            "F.conv1d(z(1, 9, 3), z(4, 3, 3))": r"NLC.*transpose\(0, 2, 1\)",
            "F.conv1d(z(1, 3, 5, 5), z(4, 3, 3))": r"\(N, C, L\)",
            "F.conv1d(z(1, 3, 5), z(4, 3, 3), stride=(1, 1))": "stride must be an integer,",
        },
    ),
    Row(
        "F.conv3d(x, w, b, s, p, dilation, g)",
        convolved(3),
        bad={"F.conv3d(z(1, 1, 2, 5, 5), z(1, 1, 3, 3, 3))": "smaller"},
    ),
    *(Row(f"F.conv_transpose{n}d(x, w, b, s, p, extra, g, dilation)", convolved(n, True)) for n in (1, 3)),
    *(
        Row(f"F.max_pool{n}d(x, k, s, p, 1, ceil)", pooled(n), bad={f"F.max_pool{n}d(z(4), 2)": "without N"})
        for n in (1, 3)
    ),
    *(Row(f"F.avg_pool{n}d(x, k, s, p, ceil, count_pad)", pooled(n)) for n in (1, 3)),
    *(Row(f"F.adaptive_avg_pool{n}d(x, size)", pooled(n)) for n in (1, 3)),
    *(Row(f"T.mul(*F.adaptive_max_pool{n}d(x, size, True))", pooled(n), samples=3) for n in (1, 2, 3)),
    *(Row(f"T.mul(*F.max_pool{n}d(x, k, s, p, 1, ceil, True))", pooled(n), samples=3) for n in (1, 2, 3)),
    *(
        Row(f"F.max_unpool{n}d(*F.max_pool{n}d(x, k, return_indices=True), k, None, 0, x.shape[-{n}:])", pooled(n))
        for n in (1, 3)
    ),
    Row(
        "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)",
        blocks,
        bad={
            "F.max_unpool2d(z(1, 2, 2), z(1, 2, 2), 2)": "return_indices",
            "F.max_unpool2d(z(1, 1, 1), [[[4]]], 2)": "output_size",
        },
    ),
    Row("F.unfold(x, (2, 3), (2, 1), 1, (1, 2))", maps, bad={"F.unfold(z(1, 1, 2, 2), 3)": "larger"}),
    Row("F.fold(x, (4, 5), (2, 3), (2, 1), 1, (1, 2))", columns, bad={"F.fold(z(4, 5), 3, 2)": r"C \* 4, 4"}),
    Row("F.pixel_shuffle(x, 2)", blocks, bad={"F.pixel_shuffle(z(3, 2, 2), 2)": "multiple of 4"}),
    Row("F.pixel_unshuffle(x, 2)", blocks, bad={"F.pixel_unshuffle(z(1, 3, 2), 2)": "multiples of 2"}),
    Row("F.channel_shuffle(x, 2)", blocks, bad={"F.channel_shuffle(z(1, 3, 2), 2)": "multiple of 2"}),
    Row("F.interpolate(x, **options, mode=mode)", resized(1, "nearest", "linear", "area")),
    Row(
        "F.interpolate(x, mode=mode, **options)",
        resized(2, "nearest", "nearest-exact", "bilinear", "bicubic", "area"),
        bad={
            "F.interpolate(z(1, 1, 2, 2))": "size or scale_factor",
            "F.interpolate(z(2, 2), 4)": r"x\[None\]",
            "F.interpolate(z(1, 2, 2), 4, mode='bilinear')": "choose from.* linear",
            "F.interpolate(z(1, 1, 2, 2), (1, 2, 3))": "2 integers",
            "F.interpolate(z(1, 1, 2, 2), scale_factor=0.1)": "at least 1",
            "F.interpolate(z(1, 1, 2, 2), 4, align_corners=True)": "leave it out",
        },
        samples=10,
    ),
    Row("F.interpolate(input=x, mode=mode, **options)", resized(3, "nearest", "trilinear", "area")),
    Row("F.affine_grid(theta, size, corners)", affine, bad={"F.affine_grid(z(2, 3), (1, 1, 2, 2))": r"\(N, 2, 3\)"}),
    Row(
        "F.grid_sample(x, grid, mode, outside, corners)",
        sampled(2, "bilinear", "bilinear", "nearest", "bicubic"),
        bad={
            "F.grid_sample(z(1, 1, 2, 2), z(1, 2, 3, 3))": r"\(N, rows, columns, 2\)",
            "F.grid_sample(z(1, 1, 2, 2), z(1, 3, 3, 2), padding_mode='reflect')": "reflection",
        },
        samples=6,
    ),
    Row("F.grid_sample(x, grid, mode, outside, align_corners=corners)", sampled(3, "bilinear", "nearest"), samples=2),
    Row("F.layer_norm(x, last, w, b)", last_axes, bad={"F.layer_norm(z(2, 3, 4), 3)": "permute"}),
    Row(
        "F.group_norm(x, groups, w, b, 0.1)",
        normalised,
        bad={
            "F.group_norm(z(2, 3, 4), 2)": "multiple of 2",
            "F.group_norm(z(2, 4), 2, z(2))": r"weight of shape \(4,\)",
        },
    ),
    Row("F.instance_norm(x, weight=w, bias=b)", normalised, bad={"F.instance_norm(z(2, 3, 1))": "more than one"}),
    Row(
        "F.local_response_norm(x * w[0] + b[0], groups + 1, 0.5)",
        normalised,
        bad={"F.local_response_norm(z(2, 3), 2)": "three"},
    ),
    Row("F.normalize(x + 3, 3 if keep else 2, axis) * x", along),
    Row("F.cosine_similarity(x, y[:1] + z[:1])", vectors),
    Row("F.pairwise_distance(x, y * z, keepdim=swap)", vectors),
    Row("F.triplet_margin_loss(x, y, z, 2.0, swap=swap, reduction=how)", vectors),
    *(Row(f"F.{name}(x)", one()) for name in ["selu", "logsigmoid", "softsign"]),
    Row("F.celu(x, 0.5)", one(), bad={"F.celu(z(2), 0)": "alpha"}),
    Row("F.threshold(x, 0.3, -2.0)", one()),
    Row("F.glu(x, 1)", blocks, bad={"F.glu(z(3))": "even"}),
    Row("F.prelu(x - 1, w) + F.prelu(x, b[:1])", normalised, bad={"F.prelu(z(2, 3), z(2))": "1 or 3 slopes"}),
    Row(
        "F.smooth_l1_loss(x, y, reduction=how, beta=0.7)",
        compared("array"),
        bad={"F.smooth_l1_loss(1, 1, beta=-1)": "beta"},
    ),
    Row(
        "F.huber_loss(x, y, reduction=how, delta=0.7)", compared("array"), bad={"F.huber_loss(1, 1, delta=0)": "delta"}
    ),
    Row("F.kl_div(x, y, reduction='batchmean') + F.kl_div(x, y, reduction='none', log_target=True)", compared("array")),
    Row(
        "F.embedding(i, w)",
        table,
        bad={"F.embedding([-1], z(2, 2))": "outside 0 to 1", "F.embedding(z(2), z(2, 2))": "integer"},
    ),
    Row(
        "F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale)",
        attended,
        bad={"F.scaled_dot_product_attention(z(2, 3), z(2, 4), z(2, 3))": "a key"},
    ),
    Row("seeded(F.dropout1d, x[:, :, 0], 0.4)", maps, "x[:, :, 0] * like(x, mask_of(ac_F.dropout1d, x[:, :, 0]))"),
    Row("seeded(F.dropout3d, x, 0.4)", maps, "x * like(x, mask_of(ac_F.dropout3d, x))"),
]
