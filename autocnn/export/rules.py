"""Each built-in op as ONNX nodes, in opset 18.

A rule is `rule(graph, op, *inputs)`; its result is then cast to the op's dtype. It need not know about the batch,
provided that every size reaches a node as an input and never as an attribute (see batch.py).
An op with no rule is exported as its NumPy definition, where that is made of ops which have one (see recording.py).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..autograd import Op
from ..ops import activation, angles, conv, elementwise, indexing, loss, matmul, norm, pool, reduce, resample, shape
from . import windows
from .graph import Graph, Value
from .indexing import index_add_rule, index_rule, put_rule

Rule = Callable[..., Any]  # gives a Value, or a tuple of them


def _same(kind: str, dtype: Any = None) -> Rule:
    """The rule of an op that ONNX has under this name."""
    return lambda g, op, *inputs: g.add(kind, *map(g.wide, inputs), dtype=dtype)


def _logical(kind: str) -> Rule:
    return lambda g, op, *inputs: g.add(kind, *(g.cast(x, bool) for x in inputs))


def _of_floats(kind: str, dtype: Any = None) -> Rule:
    return lambda g, op, x: g.add(kind, g.cast(x, np.promote_types(x.dtype, np.float32)), dtype=dtype)


def _log1p(g: Graph, x: Value) -> Value:
    """log(u) for u = 1 + x, less what rounding added to u."""
    u = g.add("Add", x, 1)
    excess = g.add("Div", g.add("Sub", g.add("Sub", u, 1), x), u)
    return g.add("Sub", g.add("Log", u), g.where(g.test("IsNaN", excess), 0, excess))


def _expm1(g: Graph, op: Op, x: Value) -> Value:
    """Near 0, exp(x) - 1 loses its digits, and 2t / (1 - t) with t = tanh(x / 2) does not."""
    x = g.wide(x)
    t = g.add("Tanh", g.add("Mul", x, 0.5))
    near_zero = g.add("Div", g.add("Mul", t, 2), g.add("Sub", 1, t))
    return g.where(g.test("Less", g.add("Abs", x), 1), near_zero, g.add("Sub", g.add("Exp", x), 1))


def _arctan2(g: Graph, op: Op, a: Value, b: Value) -> Value:
    """arctan(a / b), turned by half a circle where b is negative."""

    def is_negative(x: Value) -> Value:
        return g.test("Less", g.add("Add", x, g.add("Reciprocal", x)), 0)  # the reciprocal shows the sign of -0.0

    a, b = g.single(a, b)
    angle = g.add("Atan", g.where(g.test("Equal", a, 0), a, g.add("Div", a, b)))
    half_turn = g.where(is_negative(a), -np.pi, g.constant(np.pi, np.float32))
    return g.where(is_negative(b), g.add("Add", angle, half_turn), angle)


def _remainder(g: Graph, op: Op, a: Value, b: Value) -> Value:
    a, b = g.wide(a), g.wide(b)
    if a.dtype.kind != "f":
        return g.add("Mod", a, b)
    left = g.add("Mod", a, b, fmod=1)  # with the sign of a, where NumPy's has that of b
    return g.where(g.test("Less", g.add("Mul", left, g.add("Sign", b)), 0), g.add("Add", left, b), left)


def _floor_divide(g: Graph, op: Op, a: Value, b: Value) -> Value:
    """floor(a / b) would make 1 // 0.1 ten, where NumPy has nine."""
    a, b = g.wide(a), g.wide(b)
    quotient = g.add("Div", g.add("Sub", a, _remainder(g, op, a, b)), b)
    return g.add("Round", quotient) if a.dtype.kind == "f" else quotient


def _ranking(g: Graph, op: reduce.Ranking, x: Value) -> Value:
    keys = g.cast(x, np.float64)
    keys = g.where(g.test("IsNaN", keys), np.inf, g.add("Min", keys, np.finfo(np.float64).max))  # NaN sorts last
    return g.add("TopK", keys, [op.count], dtype=np.int64, axis=int(op.axis), largest=int(op.descending))


def _position(g: Graph, op: reduce.ExtremePosition, x: Value) -> Value:
    kind, values = "ArgMax" if op.largest else "ArgMin", g.cast(x, np.float64)
    if op.axis is not None:
        return g.add(kind, values, dtype=np.int64, axis=int(op.axis), keepdims=int(op.keepdims))
    found = g.add(kind, g.add("Reshape", values, [-1]), dtype=np.int64)
    return g.add("Reshape", found, [1] * len(x.shape) * int(op.keepdims))


def _reduce(g: Graph, kind: str, x: Value, axes: Any, keepdims: bool) -> Value:
    return g.add(kind, g.wide(x), axes, keepdims=int(keepdims), noop_with_empty_axes=1)


def _any(g: Graph, op: elementwise.Plain, x: Value) -> Value:
    options = dict(op.options)
    axes = range(len(x.shape)) if options["axis"] is None else np.ravel(options["axis"]) % len(x.shape)
    return g.cast(_reduce(g, "ReduceSum", g.cast(x, bool), axes, options["keepdims"]), bool)


def _matmul(g: Graph, op: matmul.MatMul, a: Value, b: Value) -> Value:
    def factor(x: Value, transposed: bool) -> Value:
        *stack, rows, columns = range(len(x.shape))
        return g.wide(g.add("Transpose", x, perm=[*stack, columns, rows]) if transposed else x)

    return g.add("MatMul", factor(a, op.transpose_a), factor(b, op.transpose_b))


def _pad(g: Graph, op: shape.Pad, x: Value) -> Value:
    return g.add("Pad", g.wide(x), np.transpose(op.widths).ravel(), op.value) if op.widths else x


def _batch_norm(g: Graph, op: norm.BatchNorm, *inputs: Value) -> Value:
    x, weight, bias = map(g.wide, inputs)
    centred = g.add("Sub", x, g.add("ReduceMean", x, [0, 2, 3]))
    var = g.add("ReduceMean", g.add("Mul", centred, centred), [0, 2, 3])
    scale = g.add("Div", g.add("Unsqueeze", weight, [1, 2]), g.add("Sqrt", g.add("Add", var, op.eps)))
    return g.add("Add", g.add("Mul", centred, scale), g.add("Unsqueeze", bias, [1, 2]))


def _class_targets(g: Graph, op: loss.ClassTargets, labels: Value, *others: Value) -> Value:
    classes = np.arange(op.classes)
    hits = g.test("Equal", g.add("Unsqueeze", g.cast(labels, np.int64), [1]), classes)
    hits = g.wide(g.cast(g.add("And", hits, g.constant(classes != op.ignore_index)), op.dtype))
    targets = hits
    for smoothing in map(g.wide, others[1:]):
        spread = g.add("Div", g.add("ReduceSum", hits, [1]), op.classes)
        targets = g.add("Add", hits, g.add("Mul", g.add("Sub", spread, hits), smoothing))
    for w in map(g.wide, others[:1]):
        targets, hits = g.add("Mul", targets, w), g.add("Mul", hits, w)
    return g.add("Div", targets, g.add("ReduceSum", hits)) if op.mean else targets


def _cross_entropy(g: Graph, op: loss.CrossEntropy, logits: Value, targets: Value) -> Value:
    targets = g.wide(targets)
    log_p = g.where(g.test("Equal", targets, 0), 0, g.add("LogSoftmax", g.wide(logits), axis=1))
    return g.add("Neg", _reduce(g, "ReduceSum", g.add("Mul", targets, log_p), [0, 1] if op.summed else [1], False))


def _binary_cross_entropy(g: Graph, op: Op, p: Value, t: Value) -> Value:
    p, t = g.wide(p), g.wide(t)
    log_p, log_q = (g.add("Max", log, -100) for log in (g.add("Log", p), _log1p(g, g.add("Neg", p))))
    return g.add("Sub", g.add("Mul", g.add("Sub", t, 1), log_q), g.add("Mul", t, log_p))


# By the op's class or, for an op that wraps a NumPy function, by that function.
RULES: dict[Any, Rule] = {
    elementwise.Add: _same("Add"),
    elementwise.Subtract: _same("Sub"),
    elementwise.Multiply: _same("Mul"),
    elementwise.Divide: _same("Div"),
    elementwise.Power: _same("Pow"),
    elementwise.Remainder: _remainder,
    elementwise.Negative: _same("Neg"),
    elementwise.Maximum: _same("Max"),
    elementwise.Minimum: _same("Min"),
    elementwise.Clip: lambda g, op, x, low, high: g.add("Min", g.add("Max", g.wide(x), g.wide(low)), g.wide(high)),
    elementwise.Where: lambda g, op, condition, a, b: g.where(condition, g.wide(a), g.wide(b)),
    elementwise.Exp: _same("Exp"),
    elementwise.Expm1: _expm1,
    elementwise.Erf: lambda g, op, x: g.add("Erf", *g.single(x)),
    elementwise.Log: _same("Log"),
    elementwise.Log1p: lambda g, op, x: _log1p(g, g.wide(x)),
    elementwise.Sqrt: _same("Sqrt"),
    elementwise.Abs: _same("Abs"),
    elementwise.Sin: _same("Sin"),
    elementwise.Cos: _same("Cos"),
    angles.ArcTan2: _arctan2,
    np.sign: _same("Sign"),
    np.floor: _of_floats("Floor"),
    np.ceil: _of_floats("Ceil"),
    np.rint: _of_floats("Round"),
    np.floor_divide: _floor_divide,
    np.isnan: _of_floats("IsNaN", bool),
    np.isinf: lambda g, op, x: g.test("Equal", g.add("Abs", g.cast(x, np.float64)), np.inf),
    np.isfinite: lambda g, op, x: g.test("Less", g.add("Abs", g.cast(x, np.float64)), np.inf),
    np.equal: _same("Equal", bool),
    np.not_equal: lambda g, op, a, b: g.add("Not", g.test("Equal", g.wide(a), g.wide(b))),
    np.less: _same("Less", bool),
    np.less_equal: _same("LessOrEqual", bool),
    np.greater: _same("Greater", bool),
    np.greater_equal: _same("GreaterOrEqual", bool),
    np.logical_not: _logical("Not"),
    np.logical_and: _logical("And"),
    np.logical_or: _logical("Or"),
    np.invert: lambda g, op, x: g.add("Not" if x.dtype == bool else "BitwiseNot", x),
    np.bitwise_and: lambda g, op, a, b: g.add("And" if a.dtype == bool else "BitwiseAnd", a, b),
    np.bitwise_or: lambda g, op, a, b: g.add("Or" if a.dtype == bool else "BitwiseOr", a, b),
    np.bitwise_xor: lambda g, op, a, b: g.add("Xor" if a.dtype == bool else "BitwiseXor", a, b),
    reduce.ExtremePosition: _position,
    reduce.Ranking: _ranking,
    np.any: _any,
    np.all: lambda g, op, x: g.add("Not", _any(g, op, g.add("Not", g.cast(x, bool))._replace(shape=x.shape))),
    activation.Tanh: _same("Tanh"),
    activation.Sigmoid: _same("Sigmoid"),
    activation.ReLU: _same("Relu"),
    activation.SiLU: lambda g, op, x: g.add("Mul", g.wide(x), g.add("Sigmoid", g.wide(x))),
    activation.Hardtanh: lambda g, op, x: g.add("Clip", g.wide(x), op.low, op.high),
    activation.Softmax: lambda g, op, x: g.add("Softmax", g.wide(x), axis=op.axis),
    activation.LogSoftmax: lambda g, op, x: g.add("LogSoftmax", g.wide(x), axis=op.axis),
    shape.Reshape: lambda g, op, x: g.add("Reshape", x, op.after, allowzero=int(0 in op.after)),
    shape.Transpose: lambda g, op, x: g.add("Transpose", x, perm=op.axes) if op.axes else x,
    shape.Broadcast: lambda g, op, x: g.add("Expand", x, op.shape),
    shape.Cast: lambda g, op, x: x,
    shape.Detach: lambda g, op, x: x,
    shape.Concatenate: lambda g, op, *parts: g.add("Concat", *parts, axis=op.axis),
    shape.Pad: _pad,
    indexing.Index: index_rule,
    indexing.IndexAdd: index_add_rule,
    indexing.Put: put_rule,
    indexing.Scatter: put_rule,
    reduce.Sum: lambda g, op, x: _reduce(g, "ReduceSum", x, op.axes, op.keepdims),
    reduce.CumulativeSum: lambda g, op, x: g.add("CumSum", g.wide(x), g.constant(op.axis, np.int64)),
    reduce.Extreme: lambda g, op, x: _reduce(g, "ReduceMax" if op.largest else "ReduceMin", x, op.axes, op.keepdims),
    matmul.MatMul: _matmul,
    matmul.Linear: lambda g, op, *inputs: g.add("Gemm", *map(g.wide, inputs), transB=1),
    conv.Conv2d: windows.conv_rule,
    conv.ConvTranspose2d: windows.conv_transpose_rule,
    pool.MaxPool2d: windows.max_pool_rule,
    pool.MaxPoolGather: windows.at_winners_rule,
    pool.MaxUnpool: put_rule,
    pool.AvgPool2d: windows.avg_pool_rule,
    resample.Resample: windows.resample_rule,
    norm.Normalize: lambda g, op, *inputs: g.add("BatchNormalization", *map(g.wide, inputs), epsilon=float(op.eps)),
    norm.BatchNorm: _batch_norm,
    loss.ClassTargets: _class_targets,
    loss.CrossEntropy: _cross_entropy,
    loss.BinaryCrossEntropy: _binary_cross_entropy,
}


def kind_of(op: Op) -> Any:
    """The op's key in RULES. A user's subclass may compute anything, so it inherits no rule."""
    if type(op) is elementwise.Plain or type(op) is elementwise.Step:
        return op.function.func if isinstance(op.function, partial) else op.function
    return type(op)
