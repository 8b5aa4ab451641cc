"""A PyTorch program as a function of our Tensors. This file is imported only when gradcheck is given such a program.

The program runs in PyTorch, in float64. Each call of a user's `torch.autograd.Function` becomes one op of our graph,
which is checked like any other. Each stretch of PyTorch's own ops between those calls becomes one trusted op.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from ..autograd import Tensor, state, wrap
from ..kernels.types import Array, Kernels, Shape
from ..spellings.function import Function
from .sandbox import Sandbox
from .source import outermost
from .subject import Trusted
from .tape import as_tuple

Sources = dict[torch.Tensor, Tensor]  # for each leaf of PyTorch's graph, the Tensor of ours that it stands for

_T = torch.Tensor
_NARROWING = _T.float, _T.half, _T.bfloat16
_DETACHING = _T.detach, torch.detach, _T.data.__get__  # type: ignore[attr-defined]
_READING = _T.numpy, _T.item, _T.tolist, _T.__float__, _T.__array__


def _mapped(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to each of PyTorch's tensors in it."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
        items = [_mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    _mapped(found.append, value)
    return found


def _values(t: torch.Tensor) -> Array:
    return (t.float() if t.dtype == torch.bfloat16 else t).detach().numpy().copy()


def _leaf(t: Tensor, requires_grad: bool, float_dtype: torch.dtype | None = None) -> torch.Tensor:
    leaf = torch.from_numpy(t._array.copy())
    return (leaf.to(float_dtype) if float_dtype and leaf.is_floating_point() else leaf).requires_grad_(requires_grad)


def _to_ours(t: torch.Tensor, sources: Sources) -> Tensor:
    """A Tensor with the values of `t`, whose gradient goes back through PyTorch's graph to the `sources`."""
    t = t.clone()  # the program may still change the original in place
    nodes: list[Any] = [t.grad_fn] if t.grad_fn else []
    seen = set(nodes)
    for node in nodes:  # the list grows as it is read
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    leaves = [node.variable for node in nodes if getattr(node, "variable", None) in sources]
    return _OwnOps(t, leaves)(*[sources[leaf] for leaf in leaves]) if leaves else wrap(_values(t))


@dataclass(frozen=True, eq=False)
class _OwnOps(Trusted):
    """PyTorch has already computed `result` from the `leaves`, which hold the values of this op's inputs."""

    result: torch.Tensor
    leaves: list[torch.Tensor]
    name = "PyTorch's own code"

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return _values(self.result)

    def vjps(self, needs: Sequence[bool], dy: Tensor, *inputs: Tensor) -> Any:
        seed = _leaf(dy, state.grad_enabled, self.result.dtype)
        sources = {**dict(zip(self.leaves, inputs)), seed: dy}
        with torch.set_grad_enabled(state.grad_enabled):
            grads = torch.autograd.grad(self.result, self.leaves, seed, True, state.grad_enabled, allow_unused=True)
            return _mapped(lambda dx: _to_ours(dx, sources), grads)


class _Float64(TorchFunctionMode):
    """Within a `with` block, PyTorch's functions get a float64 stand-in for each floating-point tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.stand_ins: dict[torch.Tensor, torch.Tensor] = {}

    def stand_in(self, t: torch.Tensor) -> torch.Tensor:
        if t not in self.stand_ins:
            self.stand_ins[t] = t.double() if t.is_floating_point() else t
        return self.stand_ins[t]

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = _mapped(self.stand_in, (args, kwargs or {}))
        if function in _NARROWING:
            return args[0].double()
        args = [_wide(x) for x in args]
        return function(*args, **{key: _wide(x) for key, x in kwargs.items()})


def _wide(x: Any) -> Any:
    return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x


class _FunctionRun:
    """One forward pass of a user's Function, in PyTorch but apart from the rest of the program."""

    def __init__(self, apply: Callable[..., Any], args: Sequence[Any], needs: Sequence[bool], widen: bool) -> None:
        self.float64 = _Float64() if widen else None
        dtype = torch.float64 if widen else torch.float32
        given = [_leaf(x, needed, dtype) if isinstance(x, Tensor) else x for x, needed in zip(args, needs)]
        self.leaves = [leaf for leaf, x in zip(given, args) if isinstance(x, Tensor)]
        with torch.enable_grad():
            # It gets clones, because a Function may change its input in place, and a leaf would refuse that.
            given = [leaf.clone() if isinstance(x, Tensor) else leaf for leaf, x in zip(given, args)]
            with self._mode():
                self.result = apply(*given)
        self.outputs = as_tuple(self.result)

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
                    seed = _leaf(dy, state.grad_enabled and y.requires_grad, self.latest(y).dtype)
                    sources[seed] = dy
                seeds.append(seed.clone() if isinstance(y, torch.Tensor) else None)
            # The node is called directly, since PyTorch's engine would hide a gradient of the wrong shape.
            node: Any = next(y.grad_fn for y in _tensors_in(self.outputs) if y.grad_fn)
            with self._mode():
                grads = node.apply(*seeds)
            return _mapped(lambda dx: _to_ours(self.latest(dx), sources), grads)


def _mirror(function: Any, apply: Callable[..., Any], notes: list[str]) -> type[Function]:
    """One of our Functions that runs the user's, and has its name, its arguments and the place of its backward."""

    def forward(ctx: Any, *args: Any) -> Any:
        inputs = [x for x in args if isinstance(x, Tensor)]
        is_float64 = any(x.dtype == "float64" for x in inputs)
        try:
            run = _FunctionRun(apply, args, ctx.needs_input_grad, is_float64)
        except (RuntimeError, TypeError, AssertionError):  # a compiled extension may take float32 only
            run = _FunctionRun(apply, args, ctx.needs_input_grad, False)
        outputs = [wrap(_values(run.latest(y))) if isinstance(y, torch.Tensor) else y for y in run.outputs]
        ctx.run, ctx.shapes = run, [x.shape if isinstance(x, Tensor) else None for x in args]
        ctx.save_for_backward(*inputs)
        ctx.mark_non_differentiable(*[y for y, own in zip(outputs, run.outputs) if not getattr(own, "grad_fn", None)])
        return tuple(outputs) if isinstance(run.result, tuple) else outputs[0]

    @wraps(function.backward)
    def backward(ctx: Any, *dys: Any) -> Any:
        grads = ctx.run.backward(dys, ctx.saved_tensors)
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


class Program:
    """Call this in the place of `function`. `args` has a Tensor of ours for each input that requires a gradient."""

    def __init__(self, function: Any, args: Sequence[Any], sandbox: Sandbox, notes: list[str]) -> None:
        is_class = isinstance(function, type) and issubclass(function, torch.autograd.Function)
        self.function, self.own_args = function.apply if is_class else function, args
        self.sandbox, self.notes = sandbox, notes
        self.leaves = {t: wrap(_values(t)).requires_grad_() for t in _tensors_in(args) if t.requires_grad}
        self.args = [self.leaves.get(x) if isinstance(x, torch.Tensor) else None for x in args]

    def __call__(self, *_: Any) -> Any:
        run = _ProgramRun(self)
        with torch.enable_grad():
            with self._following_modules(), run.intercepting_functions(), run:
                result = self.function(*self.own_args)
            return _mapped(lambda t: _to_ours(run.stand_in(t), run.sources), result)

    @contextmanager
    def _following_modules(self) -> Iterator[None]:
        """Let reports name PyTorch's layers, and let the sandbox keep their attributes."""

        def enter(module: torch.nn.Module, args: Any) -> None:
            self.sandbox.keep_state_in([module, module._buffers])
            state.scope = module, state.scope

        def leave(module: torch.nn.Module, args: Any, result: Any) -> None:
            state.scope = state.scope[1]

        with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
            yield

    def leaf_for(self, parameter: torch.Tensor) -> Tensor:
        if parameter not in self.leaves:
            self.leaves[parameter] = leaf = wrap(_values(parameter)).requires_grad_()
            named = outermost(state.scope).named_parameters() if state.scope else ()
            leaf.name = next((name for name, other in named if other is parameter), None)
        return self.leaves[parameter]


class _ProgramRun(_Float64):
    """One run of a program. It works on copies of all tensors from outside, so it changes none of them."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.sources: Sources = {}
        self._held: Sources = {}  # the results of detach() and of no_grad
        self._is_paused = False  # while we work, or a user's Function does

    def stand_in(self, t: torch.Tensor) -> torch.Tensor:
        if t not in self.stand_ins and (t.is_leaf or t in self.program.leaves):
            copy = self._from_ours(self.program.leaf_for(t)) if t.requires_grad else super().stand_in(t.clone())
            self.stand_ins[t] = self.stand_ins[copy] = copy
        return super().stand_in(t)

    def _from_ours(self, t: Tensor) -> torch.Tensor:
        leaf = _leaf(t, t.requires_grad, torch.float64)
        self.sources[leaf] = t
        return leaf

    def _made_here(self, result: Any) -> Any:
        """The tensors that this run makes need no copies."""
        _mapped(super().stand_in, result)
        return result

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_paused:
            return function(*args, **kwargs or {})
        inputs = _tensors_in(_mapped(self.stand_in, (args, kwargs)))
        if function in _READING and (inputs[0].requires_grad or inputs[0] in self._held):
            ours = self._held[inputs[0]] if inputs[0] in self._held else wrap(_values(inputs[0])).requires_grad_()
            return function(torch.from_numpy(ours.numpy()), *args[1:], **kwargs or {})
        result = super().__torch_function__(function, types, args, kwargs)
        stops_gradient = function in _DETACHING or not torch.is_grad_enabled()
        is_new = isinstance(result, torch.Tensor) and result.is_floating_point() and result not in self.stand_ins
        if stops_gradient and is_new and any(t.requires_grad for t in inputs):
            held = wrap(_values(result)).requires_grad_().detach()  # our detach() keeps it fixed while the inputs move
            result = _leaf(held, False)
            self._held[result] = held
        return self._made_here(result)

    @contextmanager
    def intercepting_functions(self) -> Iterator[None]:
        """PyTorch has no hook for `Function.apply`, but that method ends by calling the one of its base class."""
        base: Any = torch.autograd.Function.__base__
        thread = threading.get_ident()

        def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
            def plainly(*args: Any) -> Any:
                return super(base, function).apply(*args, **kwargs)

            if self._is_paused or threading.get_ident() != thread:
                return plainly(*args)
            self._is_paused = True
            try:
                return self._made_here(self._apply(function, plainly, args))
            finally:
                self._is_paused = False

        base.apply = classmethod(apply)
        try:
            yield
        finally:
            del base.apply

    def _apply(self, function: Any, plainly: Callable[..., Any], args: Sequence[Any]) -> Any:
        args = [self.stand_in(x) if isinstance(x, torch.Tensor) else x for x in args]
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        is_recorded = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
        if not is_recorded or function.__module__.startswith("torch.") or any(map(torch.is_complex, tensors)):
            with _Float64():
                return plainly(*args)
        ours = [_to_ours(x, self.sources) if isinstance(x, torch.Tensor) else x for x in args]
        result = _mirror(function, plainly, self.program.notes).apply(*ours)
        outputs = [self._from_ours(y).clone() if isinstance(y, Tensor) else y for y in as_tuple(result)]
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]
