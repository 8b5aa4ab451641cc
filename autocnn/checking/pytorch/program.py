"""Running a PyTorch program, while its calls of Functions go into our graph."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ...autograd import Tensor, observe, state, wrap
from ..report import Failure
from ..sandbox import Sandbox
from ..source import definition, outermost
from ..tape import as_tuple
from .function import mirror
from .tensors import InFloat64, Sources, leaf_of, mapped, tensors_in, to_ours, values_of

_DETACHING = torch.Tensor.detach, torch.detach, torch.Tensor.data.__get__  # type: ignore[attr-defined]
_DIFFERENTIATING = torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward
_READING = torch.Tensor.numpy, torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__float__, torch.Tensor.__array__
_SHARED = (
    "it changes its incoming gradient in place, and in this program PyTorch hands the same tensor to other ops too. "
    "Begin with grad = grad.clone()."
)


class Program:
    """Call this in the place of `function`. `args` has a Tensor of ours for each input that requires a gradient."""

    def __init__(self, function: Any, args: Sequence[Any], sandbox: Sandbox, notes: list[str]) -> None:
        is_class = isinstance(function, type) and issubclass(function, torch.autograd.Function)
        self.function, self.own_args = function.apply if is_class else function, args
        self.sandbox, self.notes = sandbox, notes
        self.writers: dict[Any, None] = {}  # the Functions whose backward changes an incoming gradient in place
        self.leaves = {t: wrap(values_of(t)).requires_grad_() for t in tensors_in(args) if t.requires_grad}
        self.args = [self.leaves.get(x) if isinstance(x, torch.Tensor) else None for x in args]

    def __call__(self, *_: Any) -> Any:
        run = _ProgramRun(self)
        with torch.enable_grad():
            return mapped(lambda t: to_ours(t, run.sources), self._result_of(run))

    def _result_of(self, run: "_ProgramRun") -> Any:
        with self._following_modules(), run.intercepting_functions(), run:
            result = self.function(*self.own_args)
        return mapped(run.stand_in, result)

    def harmful_writes(self) -> list[Failure]:
        """Our engine gives each backward a gradient of its own. Only PyTorch's can show what a write to it spoils."""
        failures = []
        for function in self.writers:
            safe = None
            with suppress(Exception):  # such as from a backward that takes float32 only
                safe = self._gradients_in_pytorch(unprotected=None)
            try:
                if safe is None or torch.allclose(safe, self._gradients_in_pytorch(unprotected=function), 1e-9, 0):
                    continue
            except RuntimeError:  # PyTorch refuses most writes to the gradient of a sum, whose entries share memory
                pass
            name, line = function.__name__, definition(function.backward) or ""
            headline = f"{name} spoils the gradients of other ops"
            failures.append(Failure(name, None, line, _SHARED, "writes", headline, backward=line))
        return failures

    def _gradients_in_pytorch(self, unprotected: Any) -> torch.Tensor:
        """All the gradients as one vector, for the same random dy each time."""
        run, generator = _UncutRun(self, unprotected), torch.Generator().manual_seed(0)
        self.sandbox.restore()
        with observe(None), torch.enable_grad():
            outputs = [y for y in tensors_in(self._result_of(run)) if y.requires_grad]
            dys = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
            grads = torch.autograd.grad(outputs, list(run.sources), dys, materialize_grads=True)
        return torch.cat([dx.flatten() for dx in grads])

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
            self.leaves[parameter] = leaf = wrap(values_of(parameter)).requires_grad_()
            named = outermost(state.scope).named_parameters() if state.scope else ()
            leaf.name = next((name for name, other in named if other is parameter), None)
        return self.leaves[parameter]


class _ProgramRun(InFloat64):
    """One run of a program. It works on copies of all tensors from outside, so it changes none of them."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.sources: Sources = {}
        self._held: Sources = {}  # the results of detach() and of no_grad
        self._graph_is_cut = False  # PyTorch's graph ends at each output of a user's Function
        self._is_paused = False  # while we work, or a user's Function does

    def stand_in(self, t: torch.Tensor) -> torch.Tensor:
        if t not in self.stand_ins and (t.is_leaf or t in self.program.leaves):
            copy = self._from_ours(self.program.leaf_for(t)) if t.requires_grad else super().stand_in(t.clone())
            self.stand_ins[t] = self.stand_ins[copy] = copy
        return super().stand_in(t)

    def _from_ours(self, t: Tensor) -> torch.Tensor:
        leaf = leaf_of(t, t.requires_grad, torch.float64)
        self.sources[leaf] = t
        return leaf

    def _made_here(self, result: Any) -> Any:
        """The tensors that this run makes need no copies."""
        mapped(super().stand_in, result)
        return result

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_paused:
            return function(*args, **kwargs or {})
        if function in _DIFFERENTIATING and self._graph_is_cut:
            raise ValueError("gradcheck cannot follow a gradient that is taken inside the function; use order=2")
        inputs = tensors_in(mapped(self.stand_in, (args, kwargs)))
        if function in _READING and (inputs[0].requires_grad or inputs[0] in self._held):
            ours = self._held[inputs[0]] if inputs[0] in self._held else wrap(values_of(inputs[0])).requires_grad_()
            return function(torch.from_numpy(ours.numpy()), *args[1:], **kwargs or {})
        result = super().__torch_function__(function, types, args, kwargs)
        stops_gradient = function in _DETACHING or not torch.is_grad_enabled()
        is_new = isinstance(result, torch.Tensor) and result.is_floating_point() and result not in self.stand_ins
        if stops_gradient and is_new and any(t.requires_grad for t in inputs):
            held = (
                wrap(values_of(result)).requires_grad_().detach()
            )  # our detach() keeps it fixed while the inputs move
            result = leaf_of(held, False)
            self._held[result] = held
        return self._made_here(result)

    @contextmanager
    def intercepting_functions(self) -> Iterator[None]:
        """PyTorch has no hook for `Function.apply`, but that method ends by calling the one of its base class."""
        base: Any = torch.autograd.Function.__base__
        thread = threading.get_ident()

        def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
            def plainly(*args: Any) -> Any:
                return super(base, function).apply(*args, **kwargs)  # type: ignore[misc]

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
            with InFloat64():
                return plainly(*args)
        ours = [to_ours(x, self.sources) if isinstance(x, torch.Tensor) else x for x in args]
        dirty: dict[int, int] = {}
        result = mirror(function, plainly, self.program.notes, dirty, self.program.writers).apply(*ours)
        self._graph_is_cut = True
        outputs = [self._from_ours(y).clone() if isinstance(y, Tensor) else y for y in as_tuple(result)]
        for place, output_place in dirty.items():
            outputs[output_place] = args[place].copy_(outputs[output_place])
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class _UncutRun(_ProgramRun):
    """A run that stays in PyTorch's graph. Every backward but that of `unprotected` gets copies of its gradients."""

    def __init__(self, program: Program, unprotected: Any) -> None:
        super().__init__(program)
        self._unprotected = unprotected

    def _apply(self, function: Any, plainly: Callable[..., Any], args: Sequence[Any]) -> Any:
        with InFloat64():
            result = plainly(*[self.stand_in(x) if isinstance(x, torch.Tensor) else x for x in args])
        if function is not self._unprotected:
            for node in {y.grad_fn for y in tensors_in(result) if y.grad_fn}:
                node.register_prehook(lambda dys: mapped(torch.clone, dys))
        return result
