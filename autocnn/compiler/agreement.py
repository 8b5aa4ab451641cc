"""Two recordings of one step must agree; where they do not, the step reads Python state that a replay cannot see."""

from itertools import zip_longest
from typing import Any, NoReturn

import numpy as np

from ..autograd import Op
from .graph import CompileError, Graph, leaves
from .recorder import Recorder


def _differ(what: str) -> NoReturn:
    raise CompileError(
        f"two recordings of the step differ in {what}, so it depends on Python state that a replay cannot see, "
        "such as a counter or np.random; pass such values as array arguments, draw them with ac.rand or ac.randn, "
        "and keep state in a tensor that the step changes with assign()"
    )


def _same_op(a: Op, b: Op) -> bool:
    """A user's op may be made anew at each call, and need not define ==."""
    if a is b or type(a) is not type(b):
        return a is b
    names = [*getattr(a, "__dataclass_fields__", ()), *getattr(a, "__dict__", ())]
    return all(_same_setting(getattr(a, name), getattr(b, name, None)) for name in names)


def _same_setting(a: Any, b: Any) -> bool:
    if isinstance(a, Op):
        return _same_op(a, b)
    if hasattr(a, "__code__") and not hasattr(a, "__self__"):
        cells = ([cell.cell_contents for cell in getattr(f, "__closure__", None) or ()] for f in (a, b))
        return a is b or (a.__code__ is getattr(b, "__code__", None) and all(map(_same_setting, *cells)))
    return a is b or (np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a == b))


def _same_data(a: Any, b: Any) -> bool:
    """Whether the step read one and the same array or list both times, so that a replay should read it too."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.__array_interface__ == b.__array_interface__
    return a is b and isinstance(a, list)


def confirm(first: Recorder, second: Recorder) -> Graph:
    """The second graph, in which whatever both recordings made afresh with equal values is a constant."""
    old, graph = first.graph, second.graph
    for a, b in zip_longest(old.instructions, graph.instructions):
        if a is None or b is None or a[1:] != b[1:] or not _same_op(a.op, b.op):
            _differ(f"their ops, from {(b or a).op.name} on")
    written = [(list(g.new_values.items()), list(g.new_grads.items()), list(g.grads.items())) for g in (old, graph)]
    identities = [[[id(x) if not isinstance(x, int) else x for x in leaves(part)] for part in each] for each in written]
    if old.kinds != graph.kinds or old.result != graph.result or old.tensors.keys() != graph.tensors.keys():
        _differ("their shapes or in what they return")
    if identities[0] != identities[1]:
        _differ("the tensors that they change")
    fresh = [value for value, t in graph.tensors.items() if t is not old.tensors[value]]
    fresh += [value for value, data in graph.imports.items() if not _same_data(old.imports[value], data)]
    for value in fresh:
        array = second.seen[value]
        if first.seen[value].tobytes() != array.tobytes() or first.made(array) is not None:
            _differ(f"the values of an input of shape {array.shape}")
        graph.constants[value] = array
        graph.imports.pop(value, None)
        graph.tensors.pop(value, None)
    return graph
