"""Hooks on modules: before and after `forward`, and on the gradients that pass through."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor
from ..autograd.hooks import Hook


class ModuleHook(Hook):
    def __init__(
        self, hooks: list[Hook], function: Callable[..., Any], prepend: bool = False, with_kwargs: bool = False
    ) -> None:
        super().__init__(hooks, function)
        self._with_kwargs = with_kwargs
        if prepend:
            hooks.insert(0, hooks.pop())

    def before(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments that `forward` is to get."""
        if self._with_kwargs:
            return self(module, args, kwargs) or (args, kwargs)
        changed = self(module, args)
        if changed is None:
            return args, kwargs
        return changed if isinstance(changed, tuple) else (changed,), kwargs

    def after(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        """The output that the caller is to get."""
        changed = self(module, args, kwargs, output) if self._with_kwargs else self(module, args, output)
        return output if changed is None else changed

    def around(self, module: Any, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` so that backward calls this hook. `dx` is None where the input needs no gradient."""
        if len(args) != 1:
            raise TypeError("a backward hook needs a module of one input; use register_hook on the tensors")
        (x,) = args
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

        if reaches_input:
            x = x.clone()  # A clone gets only the part of the input's gradient that passes through this module.
            x.register_hook(at_input)
        output = forward(x, **kwargs)
        if not isinstance(output, Tensor):
            raise TypeError("a backward hook needs a module of one output; use register_hook on the tensors")
        if output.requires_grad:
            output = output.clone()
            output.register_hook(at_output)
        return output
