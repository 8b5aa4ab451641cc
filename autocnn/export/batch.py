"""Freeing the batch size n.

Python sees shapes as plain integers, so a trace has n baked into its constants: a reshape's sizes, a mean's divisor,
`ac.zeros(len(x))`. Traces at two sizes have the same nodes. Each constant that differs between them is replaced by
nodes that compute it from n. A formula is drawn through two traces, and is used only if every other trace confirms it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels.types import Array
from .graph import ExportError, Graph, Node, Value
from .translation import Translation


class BatchBound(ExportError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"cannot export this model to ONNX with a free batch size: {reason}")


def _agree(a: Array, b: Array) -> bool:
    return np.allclose(a, b, 2e-6, 0, equal_nan=True) if b.dtype.kind == "f" else np.array_equal(a, b)


def _coefficients(batches: Sequence[int], values: Array) -> tuple[Array, int]:
    """The line in n that gives `values ** power`, highest coefficient first, and that power.

    A size such as n * n needs a parabola. That goes through three traces, so it is tried only if there is a fourth.
    """
    whole = values.dtype.kind != "f"
    order = np.argsort(batches)
    for anchors in (order[[0, -1]], order[[0, 1, -1]])[: len(batches) - 2]:
        terms = np.vander(np.array(batches, np.float64), len(anchors))
        for power in (1,) if whole else (1, -1, 2, -2):  # for n / 2, 1 / n, sqrt(n) and 1 / sqrt(n)
            with np.errstate(all="ignore"):
                targets = values.reshape(len(values), -1).astype(np.float64) ** power
                found = np.linalg.solve(terms[anchors], targets[anchors])
                found = np.rint(found) if whole else found
                if _agree((terms @ found).reshape(values.shape) ** (1 / power), values):
                    return found.reshape(len(anchors), *values.shape[1:]), power
    raise BatchBound(
        f"one of its sizes or constants changes by no simple formula, from a batch of {min(batches)} "
        f"to a batch of {max(batches)}"
    )


def require_same_nodes(traces: Sequence[Translation]) -> None:
    def outline(trace: Translation) -> Any:
        constants = [(array.ndim, array.dtype) for array in trace.graph.constants.values()]
        outputs = {name: (value.name, len(value.shape)) for name, value in trace.outputs.items()}
        return trace.graph.nodes, constants, outputs

    first, *others = traces
    for other in others:
        if outline(other) != outline(first):
            raise BatchBound(
                f"it runs other ops on a batch of {other.batch} than on one of {first.batch}; "
                "work on the whole batch, with no loop over it or test of its size"
            )


def free_batch(traces: Sequence[Translation]) -> Graph:
    """One graph that agrees with all the traces."""
    require_same_nodes(traces)
    g, first = Graph("/batch/"), traces[0]
    batches = [trace.batch for trace in traces]
    n = g.add("Squeeze", g.add("Shape", next(iter(first.inputs.values())), dtype=np.int64, end=1))
    reshapes = {node.inputs[1] for node in first.graph.nodes if node.kind == "Reshape"}
    for name in first.graph.constants:
        arrays = [trace.graph.constants[name] for trace in traces]
        if all(array is arrays[0] or np.array_equal(array, arrays[0], equal_nan=True) for array in arrays):
            g.constants[name] = arrays[0]
        elif name in reshapes and np.min(arrays) > 0 and (free := np.ptp(arrays, axis=0) > 0).sum() == 1:
            g.constants[name] = np.where(free, -1, arrays[0])  # the form that other tools know best
        else:
            value = g.cast(_growing(g, n, batches, arrays), arrays[0].dtype)
            g.nodes.append(Node("Identity", (value.name,), name, {}))
    g.nodes += first.graph.nodes
    return g


def _formula(g: Graph, n: Value, batches: Sequence[int], values: Array) -> Value:
    """An array of one shape, whose entries may depend on n."""
    dtype = np.float64 if values.dtype.kind == "f" else np.int64
    if (values == values[0]).all():
        return g.constant(values[0], dtype)
    coefficients, power = _coefficients(batches, values)
    n, result = g.cast(n, dtype), g.constant(coefficients[0], dtype)
    for coefficient in coefficients[1:]:
        result = g.add("Add", g.add("Mul", result, n), g.constant(coefficient, dtype))
    return result if power == 1 else g.add("Pow", result, 1 / power)


def _growing(g: Graph, n: Value, batches: Sequence[int], arrays: Sequence[Array]) -> Value:
    """An array that may also grow with n, if along each such axis it repeats or counts in equal strides."""
    shapes = np.array([array.shape for array in arrays], np.int64)
    axes = np.flatnonzero(np.ptp(shapes, axis=0)).tolist()
    if not axes:
        return _formula(g, n, batches, np.stack(arrays))
    longest = max(arrays, key=np.size)
    corner = tuple(slice(1 if axis in axes else None) for axis in range(longest.ndim))
    unruly = BatchBound(f"it makes an array that grows with the batch, to {longest.shape}, and by no simple rule")
    if not shapes.all():
        raise unruly
    result = _formula(g, n, batches, np.stack([array[corner] for array in arrays]))
    rebuilt = [array[corner] for array in arrays]
    for axis in axes:
        start, second = (longest.take([place], axis)[corner].astype(result.dtype) for place in (0, 1))
        stride = np.subtract(second, start, out=np.zeros_like(start), where=second != start)  # infinities may repeat
        along = [-1 if other == axis else 1 for other in range(longest.ndim)]
        rebuilt = [part + stride * np.arange(size).reshape(along) for part, size in zip(rebuilt, shapes[:, axis])]
        count = g.add("Range", 0, _formula(g, n, batches, shapes[:, axis]), 1)
        offsets = g.add("Mul", g.cast(g.add("Reshape", count, along), result.dtype), g.constant(stride))
        result = g.add("Add", result, offsets)
    if not all(map(_agree, rebuilt, arrays)):
        raise unruly
    return result
