"""PyTorch's `autograd.Function`: an op from a forward and a backward that both work on Tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..autograd import BOTH, Op, Tensor, no_grad, observe, state, wrap
from ..kernels.types import Array, Kernels
from ..ops.inplace import change
from ..ops.shape import concatenate


class Context:
    """The `ctx` of one call. `forward` may leave anything on it for `backward`."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(state.grad_enabled and getattr(x, "requires_grad", False) for x in arguments)
        self.saved_tensors: tuple[Tensor | None, ...] = ()
        self._constants: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which finds them in `saved_tensors`."""
        for t in tensors:
            if not isinstance(t, Tensor | None):
                raise TypeError(f"save_for_backward takes tensors, not a {type(t).__name__}; write ctx.name = value")
        self.saved_tensors = tensors

    saved_variables = property(lambda ctx: ctx.saved_tensors)  # PyTorch's older name

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._constants = outputs

    def mark_dirty(self, *inputs: Tensor) -> None:
        """Accepted, but not needed: a change in place of an input is noticed anyway."""

    def set_materialize_grads(self, value: bool) -> None:
        """Accepted, but the gradient of an unused output is always zeros, and never None."""


class Function:
    """Subclass this with static methods `forward(ctx, *arguments)` and `backward(ctx, *gradients)`; call `apply`.

    `backward` gets one gradient for each output, and returns one for each argument, or None where there is none.
    """

    forward: Any
    backward: Any
    setup_context: Any = None  # if given, `forward` takes no ctx, and `setup_context(ctx, inputs, output)` fills it

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"a Function is not called through an instance; write {type(self).__name__}.apply(...)")

    @classmethod
    def apply(cls, *arguments: Any) -> Any:
        """The result of `forward`, whose gradient is what `backward` says."""
        if not hasattr(cls, "forward"):
            raise TypeError(f"{cls.__name__} needs a static method forward(ctx, ...)")
        ctx = Context(arguments)
        if not any(ctx.needs_input_grad):  # plain ops, which the tools and an export can follow
            return _forward(cls, ctx, arguments)
        places = tuple(place for place, x in enumerate(arguments) if isinstance(x, Tensor))
        settings = tuple(None if isinstance(x, Tensor) else x for x in arguments)
        inputs = [arguments[place] for place in places]
        packed, box = FunctionCall(cls, settings, places, ctx.needs_input_grad)(*inputs)
        call: _Call = box.item()
        outputs = call.unpack(packed)
        for t, own in zip(inputs, call.inputs):
            if any(own is changed for changed in call.changed):
                _pass_change_on(t, own, call.outputs, outputs)
        return tuple(outputs) if call.gives_tuple else outputs[0]


def _forward(function: type[Function], ctx: Context, arguments: Sequence[Any]) -> Any:
    with no_grad():
        if function.setup_context is None:
            return function.forward(ctx, *arguments)
        result = function.forward(*arguments)
        function.setup_context(ctx, tuple(arguments), result)
        return result


def _pass_change_on(t: Tensor, own: Tensor, returned: Sequence[Any], outputs: list[Any]) -> None:
    """`forward` has changed `own`, which stood for the caller's `t`, in place."""
    place = next((place for place, output in enumerate(returned) if output is own), None)
    if place is None:
        with no_grad():
            change(t, lambda _: own)
    else:
        outputs[place] = change(t, lambda _: outputs[place])


class _Call:
    """One run of a user's `forward`. A node has one output with a gradient, so several are packed into one vector."""

    def __init__(self, op: "FunctionCall", arrays: Sequence[Array]) -> None:
        self.inputs = [wrap(array) for array in arrays]
        before = [t._array for t in self.inputs]
        arguments = list(op.settings)
        for place, t in zip(op.places, self.inputs):
            arguments[place] = t
        self.ctx = Context(())
        self.ctx.needs_input_grad = op.needs
        result = _forward(op.function, self.ctx, arguments)
        self.changed = [t for t, array in zip(self.inputs, before) if t._array is not array]
        self.gives_tuple = isinstance(result, tuple)
        self.outputs = list(result) if self.gives_tuple else [result]
        if not any(isinstance(y, Tensor) for y in self.outputs):
            raise TypeError(f"the forward of {op.name} must return a Tensor or a tuple with Tensors, not {result!r}")
        self.packed = [place for place, y in enumerate(self.outputs) if self._has_gradient(y)]

    def _has_gradient(self, y: Any) -> bool:
        return isinstance(y, Tensor) and y.dtype.kind == "f" and not any(y is t for t in self.ctx._constants)

    def pack(self) -> Tensor:
        parts = [self.outputs[place] for place in self.packed]
        return parts[0] if len(parts) == 1 else concatenate(parts or [np.zeros(0)], None)

    def unpack(self, packed: Tensor) -> list[Any]:
        """The outputs, with those that have a gradient cut out of `packed`."""
        outputs, start = [y._without_graph() if isinstance(y, Tensor) else y for y in self.outputs], 0
        for place in self.packed:
            like = self.outputs[place]
            part = packed if len(self.packed) == 1 else packed[start : start + like.size].reshape(like.shape)
            outputs[place], start = part if part is packed else part.astype(like.dtype), start + like.size
        return outputs

    def context_in_graph(self, inputs: Sequence[Tensor], packed: Tensor) -> Context:
        """A copy of the ctx whose inputs and outputs have their places in the graph, for second derivatives."""
        in_graph = {id(own): t for own, t in zip(self.inputs, inputs) if not any(own is x for x in self.changed)}
        outputs = self.unpack(packed)
        in_graph = {id(self.outputs[place]): outputs[place] for place in self.packed} | in_graph
        ctx = Context(())
        vars(ctx).update({name: in_graph.get(id(value), value) for name, value in vars(self.ctx).items()})
        ctx.saved_tensors = tuple(in_graph.get(id(t), t) for t in self.ctx.saved_tensors)
        return ctx


@dataclass(frozen=True, slots=True, eq=False)
class FunctionCall(Op):
    """The gradients are what the Function's own backward returns."""

    function: type[Function]
    settings: tuple[Any, ...]  # the arguments, with None in the place of each Tensor
    places: tuple[int, ...]  # where the Tensors go
    needs: tuple[bool, ...]  # for each argument, whether it needs a gradient
    saves = BOTH

    @property
    def name(self) -> str:
        return self.function.__name__

    def forward(self, kernels: Kernels, *arrays: Array) -> tuple[Array, Array]:
        box = np.empty((), object)
        with observe(None):  # to the tools, this is one op
            call = _Call(self, arrays)
            box[()] = call
            return call.pack()._array.view(), box

    def vjps(self, needs: Sequence[bool], dy: Tensor, *saved: Tensor) -> Sequence[Tensor | None]:
        *inputs, packed, box = saved
        if not hasattr(self.function, "backward"):
            raise NotImplementedError(f"{self.name} needs a static method backward(ctx, ...) to have a gradient")
        call: _Call = box.item()
        dys = call.unpack(dy.copy())  # a copy, which `backward` may change in place
        for place, y in enumerate(call.outputs):
            if place not in call.packed:
                dys[place] = y.new_zeros(y.shape) if isinstance(y, Tensor) else None
        result = self.function.backward(call.context_in_graph(inputs, packed), *dys)
        grads = result if isinstance(result, tuple | list) else [result]
        count = len(self.settings)
        if len(grads) < count or any(dx is not None for dx in grads[count:]):
            raise ValueError(
                f"the backward of {self.name} returned {len(grads)} gradient(s) for {count} argument(s) of forward; "
                "return one for each, and None where there is none"
            )
        return [grads[place] for place in self.places]


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """PyTorch's old spelling of `data.detach().requires_grad_(requires_grad)`."""
    if not isinstance(data, Tensor):
        raise TypeError(f"Variable takes a Tensor, not a {type(data).__name__}; write ac.tensor(data)")
    return data.detach().requires_grad_(requires_grad) if requires_grad or data.requires_grad else data
