"""A user's `torch.autograd.Function` as one of ours."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

import torch

from ...autograd import Tensor, state, wrap
from ...kernels.types import Shape
from ...spellings.function import Function
from ..tape import as_tuple
from .tensors import InFloat64, leaf_of, mapped, tensors_in, to_ours, values_of


class _FunctionRun:
    """One forward pass of a user's Function, in PyTorch but apart from the rest of the program."""

    def __init__(self, apply: Callable[..., Any], args: Sequence[Any], needs: Sequence[bool], widen: bool) -> None:
        self.float64 = InFloat64() if widen else None
        self.changes_gradient = False  # whether its backward has written to an incoming gradient
        dtype = torch.float64 if widen else torch.float32
        given = [leaf_of(x, needed, dtype) if isinstance(x, Tensor) else x for x, needed in zip(args, needs)]
        self.leaves = [leaf for leaf, x in zip(given, args) if isinstance(x, Tensor)]
        with torch.enable_grad():
            # It gets clones, because a Function may change its input in place, and a leaf would refuse that.
            self.args = [leaf.clone() if isinstance(x, Tensor) else leaf for leaf, x in zip(given, args)]
            with self._mode():
                self.result = apply(*self.args)
        self.outputs = as_tuple(self.result)

    def output_place(self, x: Any) -> int | None:
        """An input that the Function has changed in place, and has marked as dirty, is one of its outputs."""
        return next((place for place, y in enumerate(self.outputs) if y is x and isinstance(x, torch.Tensor)), None)

    def _mode(self) -> AbstractContextManager[Any]:
        return self.float64 or nullcontext()

    def latest(self, t: torch.Tensor) -> torch.Tensor:
        """The values that were written to a float32 tensor are in its stand-in."""
        return self.float64.stand_in(t) if self.float64 else t

    def backward(self, dys: Sequence[Any], inputs: Sequence[Tensor]) -> Any:
        sources, seeds = dict(zip(self.leaves, inputs)), []
        with torch.set_grad_enabled(state.grad_enabled):
            for dy, y in zip(dys, self.outputs):
                if isinstance(y, torch.Tensor):
                    seed = leaf_of(dy, state.grad_enabled and y.requires_grad, self.latest(y).dtype)
                    sources[seed] = dy
                seeds.append(seed.clone() if isinstance(y, torch.Tensor) else None)
            # The node is called directly, since PyTorch's engine would hide a gradient of the wrong shape.
            node: Any = next(y.grad_fn for y in tensors_in(self.outputs) if y.grad_fn)
            with self._mode():
                grads = node.apply(*seeds)
            self.changes_gradient = any(seed._version for seed in tensors_in(seeds))
            return mapped(lambda dx: to_ours(self.latest(dx), sources), grads)


def mirror(
    function: Any, apply: Callable[..., Any], notes: list[str], dirty: dict[int, int], writers: dict[Any, None]
) -> type[Function]:
    """One of our Functions that runs the user's, and has its name, its arguments and the place of its backward.

    It notes in `dirty` which arguments were changed in place, each with the place of the output that it became.
    The Function joins the `writers` if its backward changes an incoming gradient in place.
    """

    def forward(ctx: Any, *args: Any) -> Any:
        inputs = [x for x in args if isinstance(x, Tensor)]
        is_float64 = any(x.dtype == "float64" for x in inputs)
        try:
            run = _FunctionRun(apply, args, ctx.needs_input_grad, is_float64)
        except (RuntimeError, TypeError, AssertionError):  # a compiled extension may take float32 only
            run = _FunctionRun(apply, args, ctx.needs_input_grad, False)
        for place, (x, own, needed) in enumerate(zip(args, run.args, ctx.needs_input_grad)):
            if (output_place := run.output_place(own)) is not None:
                dirty[place] = output_place
            elif needed and not torch.allclose(own, leaf_of(x, False, own.dtype), 0, 0, equal_nan=True):
                x._array[...] = values_of(own)  # so that the check sees a write that mark_dirty has not declared
        outputs = [wrap(values_of(run.latest(y))) if isinstance(y, torch.Tensor) else y for y in run.outputs]
        ctx.run, ctx.shapes = run, [x.shape if isinstance(x, Tensor) else None for x in args]
        ctx.save_for_backward(*inputs)
        ctx.mark_non_differentiable(*[y for y, own in zip(outputs, run.outputs) if not getattr(own, "grad_fn", None)])
        return tuple(outputs) if isinstance(run.result, tuple) else outputs[0]

    @wraps(function.backward)
    def backward(ctx: Any, *dys: Any) -> Any:
        grads = ctx.run.backward(dys, ctx.saved_tensors)
        if ctx.run.changes_gradient:
            writers[function] = None
        for dx, shape, needed in zip(as_tuple(grads), ctx.shapes, ctx.needs_input_grad):
            if needed and dx is not None and dx.shape != shape and _is_broadcast(shape, dx.shape):
                notes.append(
                    f"A broadcast is not summed: {function.__name__} returns a gradient of shape {dx.shape} "
                    f"for an input of shape {shape}. PyTorch sums it, so this does no harm."
                )
        return grads

    parameters = list(inspect.signature(function.forward).parameters.values())
    if function.setup_context is not torch.autograd.Function.setup_context:  # then its forward takes no ctx
        parameters.insert(0, inspect.Parameter("_ctx", inspect.Parameter.POSITIONAL_ONLY))
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return type(function.__name__, (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def _is_broadcast(shape: Shape, wide: Shape) -> bool:
    return len(shape) <= len(wide) and all(size in (1, other) for size, other in zip(shape[::-1], wide[::-1]))
