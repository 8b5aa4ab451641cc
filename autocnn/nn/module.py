"""Modules: objects that own parameters and compute with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..autograd import Tensor, as_tensor, state, tensor
from ..autograd.hooks import Hook
from .hooks import BackwardHook


class Parameter(Tensor):
    """A tensor that a module trains."""

    def __init__(self, data: Any, requires_grad: bool = True, name: str | None = None) -> None:
        super().__init__(tensor(data)._array)
        self.requires_grad, self.name = requires_grad, name


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _no_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} cannot be called, since it defines no forward method")


class Module:
    """Set parameters and other modules as attributes, and define `forward`."""

    edits: ClassVar[int] = 0  # counts changes to any module, which may outdate a recorded step
    training = True
    forward: Callable[..., Any] = _no_forward
    _buffers: Mapping[str, bool] = {}  # name -> whether the state dict holds it
    _pre_hooks: Sequence[Hook] = ()
    _hooks: Sequence[Hook] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name!r} is a parameter; write {name}.assign(values), or set a new nn.Parameter")
        if name in self._buffers and value is not None:
            value = as_tensor(value)
        object.__setattr__(self, name, value)
        Module.edits += 1
        if isinstance(value, Parameter) and value.name is None:
            value.name = f"{type(self).__name__}.{name}"

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._buffers = {key: kept for key, kept in self._buffers.items() if key != name}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.observer:
            state.observer.entered(self)
        for hook in self._pre_hooks and tuple(self._pre_hooks):
            changed = hook(self, args)
            args = args if changed is None else changed if isinstance(changed, tuple) else (changed,)
        outer = state.scope
        state.scope = self, outer
        try:
            output = self.forward(*args, **kwargs)
        finally:
            state.scope = outer
        for hook in self._hooks and tuple(self._hooks):
            changed = hook(self, args, output)
            output = output if changed is None else changed
        return output

    def register_forward_pre_hook(self, function: Callable[..., Any]) -> Hook:
        """Call `function(module, inputs)` before `forward`; what it returns, if anything, replaces the inputs."""
        return Hook(vars(self).setdefault("_pre_hooks", []), function)

    def register_forward_hook(self, function: Callable[..., Any]) -> Hook:
        """Call `function(module, inputs, output)` after `forward`; a result other than None replaces the output."""
        return Hook(vars(self).setdefault("_hooks", []), function)

    def register_full_backward_hook(self, function: Callable[..., Any]) -> Hook:
        """Call `function(module, (dx,), (dy,))` during backward; a tuple that it returns replaces `(dx,)`."""
        return BackwardHook(self, function)

    def register_buffer(self, name: str, value: Any, persistent: bool = True) -> None:
        """Keep a tensor that is not trained but is converted and, if persistent, saved with the module."""
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, value)

    def register_parameter(self, name: str, parameter: Parameter | None) -> None:
        setattr(self, name, parameter)

    def add_module(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"expected a module such as nn.ReLU(), not {module!r}")
        if not name or "." in name or hasattr(type(self), name):
            raise KeyError(f"{name!r} cannot name a module: it is empty, holds a dot or is taken by a method")
        setattr(self, name, module)

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path, such as "features.0"."""
        modules = dict(self._walk())
        if target not in modules:
            raise AttributeError(f"{type(self).__name__} has no module {target!r}")
        return modules[target]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Module))

    def _walk(self, path: str = "") -> Iterator[tuple[str, Module]]:
        yield path, self
        for name, child in self.named_children():
            yield from child._walk(f"{path}.{name}" if path else name)

    def _tensors(
        self, wanted: Callable[[Module, str, Tensor], bool], prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Any]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, value in sorted(vars(module).items(), key=lambda item: not isinstance(item[1], Parameter)):
                if isinstance(value, Tensor) and wanted(module, name, value):
                    yield f"{path}.{name}" if path else name, value

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return _once_each(self._walk())

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        found = dict(_once_each(self._tensors(_is_parameter, prefix, recurse)))
        if recurse:
            self._refuse_stray_parameters(set(found.values()))
        return iter(found.items())

    def _refuse_stray_parameters(self, known: set[Parameter]) -> None:
        """Layers kept in a plain list would run but never be trained or saved."""
        for _, module in self._walk():
            for name, value in vars(module).items():
                wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
                if isinstance(wrapped, Module) and hasattr(value, "parameters") and set(_held_by([wrapped])) - known:
                    raise TypeError(
                        f"{type(module).__name__}.{name} is a compiled module, which would not be trained or saved; "
                        "keep the module itself there, and compile the whole step"
                    )
                if isinstance(value, _PLAIN) and any(p.requires_grad and p not in known for p in _held_by(value)):
                    raise TypeError(
                        f"{type(module).__name__}.{name} keeps parameters in a plain {type(value).__name__}, where "
                        "they would not be trained or saved; use nn.ModuleList, nn.ModuleDict or nn.ParameterList"
                    )

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        return _once_each(self._tensors(lambda module, name, t: name in module._buffers, prefix, recurse))

    def children(self) -> Iterator[Module]:
        return (module for _, module in _once_each(self.named_children()))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters("", recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers("", recurse))

    def _saved(self) -> dict[str, Tensor]:
        return dict(self._tensors(lambda module, name, t: module._buffers.get(name, isinstance(t, Parameter))))

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers, under PyTorch's keys. Training leaves it as it is."""
        return {name: Tensor(t.detach()._array) for name, t in self._saved().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Take the values of Tensors or arrays by name. On any mismatch nothing is changed."""
        own = self._saved()
        mismatch = Mismatch(
            [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
        )
        values = {key: as_tensor(state_dict[key], t.dtype) for key, t in own.items() if key in state_dict}
        problems = [
            f"{key} has shape {value.shape} where the model has {own[key].shape}"
            for key, value in values.items()
            if value.shape != own[key].shape
        ]
        if strict:
            problems += [
                f"{kind} keys: {', '.join(keys)}" for kind, keys in zip(("missing", "unexpected"), mismatch) if keys
            ]
        if problems:
            raise RuntimeError(f"the state dict does not fit this {type(self).__name__}: {'; '.join(problems)}")
        for key, value in values.items():
            own[key].assign(value)
        return mismatch

    def apply(self, function: Callable[[Module], Any]) -> Self:
        """Call `function` on every module, children first."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(list(self.parameters()), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move to a device, or convert the floating-point parameters and buffers to a dtype."""
        for t in (*self.parameters(), *self.buffers()):
            if t.dtype.kind == "f":
                converted = t.detach().to(*args, **kwargs)
                if converted.dtype.kind != "f":
                    raise TypeError(f"a module converts to floating-point dtypes only, not to {converted.dtype}")
                t._array = converted._array if converted.dtype != t.dtype else t._array
                t.grad = t.grad
        Module.edits += 1
        return self

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)

    def cpu(self) -> Self:
        return self

    def cuda(self) -> Self:
        return self.to("cuda")

    def extra_repr(self) -> str:
        """The settings shown in `repr`: by default, the public attributes that are plain values."""
        plain = {name: value for name, value in vars(self).items() if isinstance(value, int | float | str | tuple)}
        return ", ".join(f"{name}={value!r}" for name, value in plain.items() if name != "training" and name[0] != "_")

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}" for name, child in self.named_children()).replace("\n", "\n  ")
        return f"{type(self).__name__}({self.extra_repr()}{children}{children and chr(10)})"


_PLAIN = list, tuple, dict


def _is_parameter(module: Module, name: str, t: Tensor) -> bool:
    return isinstance(t, Parameter)


def _held_by(container: Any) -> Iterator[Parameter]:
    for item in container.values() if isinstance(container, dict) else container:
        if isinstance(item, Parameter):
            yield item
        elif isinstance(item, Module):
            yield from (p for _, p in item._tensors(_is_parameter))
        elif isinstance(item, _PLAIN):
            yield from _held_by(item)


def _once_each(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())


def clear_gradients(parameters: Sequence[Tensor], set_to_none: bool) -> None:
    if set_to_none and not state.observer:
        for parameter in parameters:
            parameter._grad = None
        return
    for parameter in parameters:
        parameter.grad = None if set_to_none or parameter.grad is None else np.zeros_like(parameter)
