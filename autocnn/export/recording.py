"""One run of a model as a trace. What a graph could not repeat is refused while it happens."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..autograd import Op, Tensor, no_grad, observe, state
from ..kernels import reference
from ..kernels.types import Array
from ..ops.shape import Cast
from ..tracing import Recorder
from .graph import ExportError, refusal
from .rules import RULES, kind_of


class Recording(Recorder):
    """`prepare` is called with each module before it runs."""

    def __init__(self, model: Callable[..., Any], arrays: Sequence[Array], prepare: Callable[[Any], None]) -> None:
        super().__init__(with_locations=False)
        self.batch, self._prepare = len(arrays[0]), prepare
        self._copies: set[int] = set()  # constants that the model made in this run
        # Older Tensors that changed, each with its old array and the scope. A strong reference would keep a view alive.
        self._changes: list[tuple[weakref.ref[Tensor], Array, Any]] = []
        self._refusal: ExportError | None = None
        self._spelled_out = False  # whether the op that is running has been recorded as other ops
        self.varying: set[int] = set()  # the values that depend on the input
        tensors = [Tensor(array) for array in arrays]
        self.varying.update(map(self.add_input, tensors))
        self.inputs = dict(zip(_names("input", len(tensors)), self.trace.inputs))
        try:
            with no_grad(), observe(self):
                result = model(*tensors)
        finally:
            self._undo_changes()
        if self._refusal:  # it is raised again, since the model may have caught it
            raise self._refusal
        named = self._by_name(result)
        self.outputs = {name: self.value(t) for name, t in named.items()}
        self.results = [t._array for t in named.values()]
        if self.varying.isdisjoint(self.outputs.values()):
            raise refusal("no output is computed from the input by autocnn's ops")

    def _by_name(self, result: Any) -> Mapping[str, Tensor]:
        if not isinstance(result, Mapping):
            parts = result if isinstance(result, tuple | list) else [result]
            result = dict(zip(_names("output", len(parts)), parts))
        for name, t in result.items():
            if not isinstance(t, Tensor):
                raise refusal(f"it returns a {type(t).__name__}, not a Tensor or a tuple or dict of Tensors")
            if not isinstance(name, str) or not name or name[0] == "/" or name in self.inputs:
                raise refusal(f"an output cannot be named {name!r}")
        return result

    def _refuse(self, reason: str) -> None:
        self._refusal = self._refusal or refusal(reason, state.scope)
        raise self._refusal

    def _release(self, value: int) -> None:
        """Let an activation die when the model drops it, so that a large example takes no more memory than usual."""
        array, self.arrays[value] = self.arrays[value], None  # type: ignore[call-overload]
        weakref.finalize(array, self._values.pop, id(array), None)  # a new array may get the same id

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._prepare(module)

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        if op.is_random:
            self._refuse(
                f"it draws random numbers in eval mode ({op.name}); "
                "for dropout, use nn.Dropout or pass training=self.training"
            )
        if kind_of(op) in RULES or self.varying.isdisjoint(map(self.find, inputs)):
            return op.forward(reference, *[t._array for t in inputs])  # the tuned kernels would need compiling
        if op.is_built_in:
            # Its NumPy definition may run on Tensors too. It is then recorded as the simpler ops that it is made of.
            with suppress(Exception):
                result = op.forward(reference, *inputs)
                arrays = tuple(t._array for t in result) if type(result) is tuple else result._array
                self._spelled_out = True
                return arrays
        self._refusal = None  # what stopped the definition is of no use to the user
        self._refuse(f"the op {op.name} has no ONNX form; only the built-in ops of a forward pass in eval mode do")

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self._spelled_out:
            self._spelled_out = False
            return
        super().applied(op, inputs, outputs)
        call = self.calls[-1]
        call.arrays, call.results = [], ()
        if not self.varying.isdisjoint(call.instruction.inputs):
            self.varying.update(call.instruction.outputs)
            for value in call.instruction.outputs:
                self._release(value)

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, Tensor):
            self.applied(Cast(tensor.dtype), [data], [tensor])
        else:
            self._copies.add(self.value(tensor))

    def read(self, tensor: Tensor) -> None:
        if self.find(tensor) in self.varying:
            self._refuse(
                "it reads values that depend on the input into Python (by `if`, item(), numpy() or print), "
                "and the graph would keep the example's; choose with ac.where"
            )

    def changing(self, tensors: Sequence[Tensor]) -> None:
        for t in tensors:
            value = self.value(t)
            if value in self.trace.constants and value not in self._copies:
                self._changes.append((weakref.ref(t), t._array, state.scope))

    def _undo_changes(self) -> None:
        for weak, old, scope in reversed(self._changes):
            t = weak()
            if t is not None and t._array is not old:
                t._array = old
                self._refusal = refusal(f"it changes {t.describe()} in eval mode, and a graph keeps no state", scope)


def _names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{number}" for number in range(count)]
