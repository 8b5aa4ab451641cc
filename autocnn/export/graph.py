"""An ONNX graph under construction."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels.types import Array, Shape


class ExportError(ValueError):
    """The model does something that an ONNX graph cannot."""


def refusal(reason: str, scope: Any = None) -> ExportError:
    """`scope` holds the modules that were running, the innermost first."""
    where = f" (in {type(scope[0]).__name__}.forward)" if scope else ""
    return ExportError(f"cannot export this model to ONNX{where}: {reason}")


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    shape: Shape = ()  # known for the model's tensors, not for the steps within a rule
    fixed: Array | None = None  # its entries, where they do not depend on the model's input


class Node(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


@dataclass
class Graph:
    prefix: str = "/"
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)

    def constant(self, data: Any, dtype: Any = None) -> Value:
        array, name = np.asarray(data, dtype), f"{self.prefix}constant_{len(self.constants)}"
        self.constants[name] = array
        return Value(name, array.dtype, array.shape, array)

    def add(self, kind: str, /, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Append a node. Its result and any plain number take the first Value's dtype; a list is of int64."""
        like = next(x.dtype for x in inputs if isinstance(x, Value))
        values = [x if isinstance(x, Value) else self.constant(x, np.int64 if np.iterable(x) else like) for x in inputs]
        name = f"{self.prefix}{kind}_{len(self.nodes)}"
        self.nodes.append(Node(kind, tuple(x.name for x in values), name, attributes))
        return Value(name, like if dtype is None else np.dtype(dtype))

    def cast(self, x: Value, dtype: Any) -> Value:
        return x if x.dtype == dtype else self.add("Cast", x, dtype=dtype, to=np.dtype(dtype))._replace(shape=x.shape)

    def wide(self, x: Value) -> Value:
        """`x` in a dtype that runtimes do arithmetic in."""
        return self.cast(x, np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else np.int64)

    def single(self, *inputs: Value) -> list[Value]:
        """Runtimes have convolution, mean pooling, erf and arctan in float32 only."""
        return [self.cast(x, np.float32) for x in inputs]

    def where(self, condition: Value, a: Any, b: Any) -> Value:
        dtype = (a if isinstance(a, Value) else b).dtype
        a, b = (x if isinstance(x, Value) else self.constant(x, dtype) for x in (a, b))
        return self.add("Where", condition, a, b, dtype=dtype)

    def test(self, kind: str, /, *inputs: Any) -> Value:
        return self.add(kind, *inputs, dtype=bool)
