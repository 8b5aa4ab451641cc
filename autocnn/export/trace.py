"""One run of a model, written down as a graph for that batch size."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..autograd import Observer, Op, Tensor, no_grad, observe, state
from ..kernels.types import Array, Shape
from ..ops.creation import Source
from ..ops.indexing import Index
from .graph import ExportError, Graph, Value
from .rules import RULES, kind_of

Step = tuple[str, list[tuple[Shape, np.dtype]]]  # an op's name, and the shape and dtype of each result


class Trace(Observer):
    """With a `script` of the steps to expect, the model runs on their shapes alone, which costs next to nothing."""

    def __init__(self, batch: int, prepare: Callable[[Any], None], script: Sequence[Step] | None = None) -> None:
        self.batch, self.prepare, self.script = batch, prepare, script
        self.graph = Graph()
        self.steps: list[Step] = []  # only the ops that depend on the input
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.results: list[Array] = []
        self.refusal: ExportError | None = None
        self.fixed_bytes = 0  # of the tensors that the model made without its input
        self._by_array: dict[int, tuple[weakref.ref[Array], Value]] = {}
        self._made: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._reassigned: dict[int, tuple[Tensor, Value]] = {}

    def run(self, model: Callable[..., Any], arrays: Sequence[Array]) -> "Trace":
        tensors = [Tensor(array) for array in arrays]
        for name, t in zip(_names("input", len(tensors)), tensors):
            self.inputs[name] = Value(name, t.dtype, t.shape)
            self._bind(t, self.inputs[name])
        with no_grad(), observe(self):
            result = model(*tensors)
        if self.refusal:  # the model caught it
            raise self.refusal
        if not isinstance(result, Mapping):
            parts = result if isinstance(result, tuple | list) else [result]
            result = dict(zip(_names("output", len(parts)), parts))
        for name, t in result.items():
            if not isinstance(t, Tensor):
                self.refuse(f"it returns a {type(t).__name__}, not a Tensor or a tuple or dict of Tensors")
            if not isinstance(name, str) or not name or name[0] == "/" or name in self.inputs:
                self.refuse(f"an output cannot be named {name!r}")
            self.outputs[name] = self._value(t)
            self.results.append(t._array)
        if all(value.fixed is not None for value in self.outputs.values()):
            self.refuse("no output is computed from the input by autocnn's ops")
        return self

    def refuse(self, reason: str) -> NoReturn:
        where = f" (in {type(state.scope[0]).__name__}.forward)" if state.scope else ""
        self.refusal = self.refusal or ExportError(f"cannot export this model to ONNX{where}: {reason}")
        raise self.refusal from None

    def _known(self, t: Tensor) -> Value | None:
        if id(t) in self._reassigned:
            return self._reassigned[id(t)][1]
        array, value = self._by_array.get(id(t._array), (None, None))
        return value if array and array() is t._array else None  # a dead array's id may have been reused

    def _varies(self, *tensors: Tensor) -> bool:
        return any(value and value.fixed is None for value in map(self._known, tensors))

    def _value(self, t: Tensor) -> Value:
        value = self._known(t)
        if value is None:
            value = self.graph.constant(t._array)
            self._by_array[id(t._array)] = weakref.ref(t._array), value
        return value

    def _bind(self, t: Tensor, value: Value | None, varies: bool = True) -> None:
        """Note a new tensor. One without a value becomes a constant when it is first used."""
        self._made[id(t)] = t
        self.fixed_bytes += 0 if varies else t._array.nbytes
        if value:
            value = self.graph.cast(value, t.dtype)._replace(shape=t.shape, fixed=None if varies else t._array)
            self._by_array[id(t._array)] = weakref.ref(t._array), value

    def entered(self, module: Any) -> None:
        self.prepare(module)

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        if isinstance(op, Source):
            self.refuse(
                f"it draws random numbers or reads Python state in eval mode ({op.name}); "
                "for dropout, use nn.Dropout or pass training=self.training"
            )
        if not self._varies(*inputs):
            return super().forward(op, inputs)
        if kind_of(op) not in RULES:
            self.refuse(f"the op {op.name} has no ONNX form; only the built-in ops of a forward pass in eval mode do")
        if self.script is None or (type(op) is Index and len(inputs) == 1):  # a slice is free, and may be cut short
            return super().forward(op, inputs)
        if len(self.steps) >= len(self.script) or self.script[len(self.steps)][0] != op.name:
            self.refuse(f"it runs other ops on a batch of {self.batch} than on a small one")
        blanks = tuple(blank(*result) for result in self.script[len(self.steps)][1])
        return blanks if len(blanks) > 1 else blanks[0]

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        varies, rule = self._varies(*inputs), RULES.get(kind_of(op))
        try:
            self._bind(outputs[0], rule(self.graph, op, *map(self._value, inputs)) if rule else None, varies)
        except ExportError as error:
            self.refuse(str(error))
        for extra in outputs[1:] if varies else ():  # no op with a rule takes these, but they do vary
            self._bind(extra, Value("", extra.dtype))
        if varies:
            self.steps.append((op.name, [(t.shape, t.dtype) for t in outputs]))

    def imported(self, data: Any, tensor: Tensor) -> None:
        copied = isinstance(data, Tensor)
        self._bind(tensor, self._value(data) if copied else None, copied and self._varies(data))

    def read(self, tensor: Tensor) -> None:
        if self._varies(tensor):
            self.refuse(
                "it reads values that depend on the input into Python (by `if`, item(), numpy(), print or "
                "t[key] = ...), and the graph would keep the example's; choose with ac.where, join with ac.concatenate"
            )

    def assigned(self, tensor: Tensor, value: Tensor) -> None:
        if id(tensor) not in self._made:
            self.refuse(f"it changes {tensor.describe()} in eval mode, and a graph keeps no state")
        self._reassigned[id(tensor)] = tensor, self._value(value)


def blank(shape: Shape, dtype: np.dtype) -> Array:
    """An array that takes no memory. It is unlike any example, so values that slip past the ops show as a change."""
    return np.broadcast_to(np.array(77, dtype), shape)


def _names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]
