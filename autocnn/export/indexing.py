"""NumPy's indexing as ONNX's slices, gathers and scatters."""

from operator import index
from typing import Any

import numpy as np

from ..kernels.reference.indexing import whole_key
from ..ops.indexing import Index, IndexAdd, Put
from .graph import ExportError, Graph, Value

FAR = np.iinfo(np.int64).max


def index_rule(g: Graph, op: Index | IndexAdd | Put, x: Value, *arrays: Any) -> Value:
    key = [column for part in whole_key(op.key, arrays) for column in _without_masks(g, part)]
    # NumPy leaves the index arrays' axes in place if they are neighbours in the key as written, else puts them first.
    written = [place for place, part in enumerate(key) if isinstance(part, Value)]
    in_place = not written or written[-1] - written[0] == len(written) - 1
    rest = [slice(None)] * (len(x.shape) - sum(part is not None and part is not ... for part in key))
    dots = next((place for place, part in enumerate(key) if part is ...), len(key))
    key[dots : dots + 1] = rest

    own = [part for part in key if part is not None]
    cuts = [
        (*_bounds(part, size), axis, index(part.step or 1))
        for axis, (part, size) in enumerate(zip(own, x.shape))
        if isinstance(part, slice) and part != slice(None)
    ]
    if cuts:
        x = g.add("Slice", x, *zip(*cuts))
    if new := [axis for axis, part in enumerate(key) if part is None]:
        x = g.add("Unsqueeze", x, new)

    picks = {axis: part for axis, part in enumerate(key) if isinstance(part, Value)}
    shape = np.broadcast_shapes(*(pick.shape for pick in picks.values()))
    if len(picks) == 1 or not shape:
        for axis in reversed(picks):
            x = g.add("Gather", x, picks[axis], axis=axis)
        return x
    others = [axis for axis in range(len(key)) if axis not in picks]
    columns = [g.add("Unsqueeze", g.add("Expand", pick, shape), [-1]) for pick in picks.values()]
    x = g.add("GatherND", g.add("Transpose", x, perm=[*picks, *others]), g.add("Concat", *columns, axis=-1))
    order = list(range(len(shape), len(shape) + len(others)))
    place = min(picks) if in_place else 0
    order[place:place] = range(len(shape))
    return g.add("Transpose", x, perm=order)


def put_rule(g: Graph, op: Put, x: Value, values: Value, *arrays: Value) -> Value:
    return _scatter(g, op, g.wide(x), values, arrays, "none")


def index_add_rule(g: Graph, op: IndexAdd, values: Value, *arrays: Value) -> Value:
    zeros = g.add("Expand", g.wide(g.constant(0, values.dtype)), op.shape)._replace(shape=op.shape)
    return _scatter(g, op, zeros, values, arrays, "add")


def _scatter(g: Graph, op: IndexAdd | Put, x: Value, values: Value, arrays: Any, reduction: str) -> Value:
    """Number the entries of x, and let the key choose from those numbers. They say where the values go."""
    shape = g.add("Shape", x, dtype=np.int64)
    numbers = g.add("Reshape", g.add("Range", 0, g.add("Size", x, dtype=np.int64), 1), shape)
    places = index_rule(g, op, numbers._replace(shape=x.shape), *arrays)
    values = g.add("Expand", g.cast(values, x.dtype), g.add("Shape", places))
    flat = [g.add("Reshape", part, [-1]) for part in (x, places, values)]
    return g.add("Reshape", g.add("ScatterElements", *flat, reduction=reduction), shape)


def _without_masks(g: Graph, part: Any) -> list[Any]:
    """One part of a key with every integer, array or mask as arrays of int64."""
    if part is None or part is ... or isinstance(part, slice):
        return [part]
    if not isinstance(part, Value):
        part = g.constant(part)
    if part.dtype != bool:
        return [g.cast(part, np.int64)]
    if part.fixed is None:
        raise ExportError("the shape of x[mask] depends on the input's values; write ac.where(mask, x, 0)")
    if not part.shape:
        raise ExportError("True or False is used as an index; write None for a new axis")
    return [g.constant(column, np.int64) for column in part.fixed.nonzero()]


def _bounds(part: slice, size: int) -> tuple[int, int]:
    """The ends as written, so that they hold for any batch."""
    start, stop = (0, FAR) if index(part.step or 1) > 0 else (FAR, -FAR)
    start, stop = (end if given is None else index(given) for given, end in ((part.start, start), (part.stop, stop)))
    starts_before_the_axis = part.indices(size)[0] < 0  # NumPy takes nothing, where ONNX would take the first entry
    return (0, 0) if starts_before_the_axis else (start, stop)
