"""A hook on a module's gradients, built from hooks on its input and its output."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor
from ..autograd.hooks import Hook


class BackwardHook(Hook):
    """For modules of one input and one output. `dx` is None where the input needs no gradient."""

    def __init__(self, module: Any, function: Callable[..., Any]) -> None:
        super().__init__([], function)
        self._parts = module.register_forward_pre_hook(self._before), module.register_forward_hook(self._after)

    def remove(self) -> None:
        for part in self._parts:
            part.remove()

    def _before(self, module: Any, inputs: tuple[Any, ...]) -> Any:
        """A clone gets only the part of the input's gradient that passes through this module."""
        if len(inputs) != 1:
            raise TypeError("a backward hook needs a module of one input; use register_hook on the tensors")
        return inputs[0].clone() if isinstance(inputs[0], Tensor) else None

    def _after(self, module: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        if not isinstance(output, Tensor):
            raise TypeError("a backward hook needs a module of one output; use register_hook on the tensors")
        if not output.requires_grad:
            return None
        x, output = inputs[0], output.clone()
        reaches_input = isinstance(x, Tensor) and x.requires_grad
        arrived: list[Tensor] = []

        def at_output(dy: Tensor) -> None:
            if reaches_input:
                arrived[:] = [dy]
            else:
                self(module, (None,), (dy,))

        def at_input(dx: Tensor) -> Any:
            replaced = self(module, (dx,), (arrived.pop(),)) if arrived else None
            return None if replaced is None else replaced[0]

        output.register_hook(at_output)
        if reaches_input:
            x.register_hook(at_input)
        return output
