"""NumPy's indexing as ONNX's slices and gathers."""

from operator import index
from typing import Any

import numpy as np

from ..ops.indexing import Index, whole_key
from .graph import ExportError, Graph, Value

FAR = np.iinfo(np.int64).max


def index_rule(g: Graph, op: Index, x: Value, *arrays: Any) -> Value:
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
