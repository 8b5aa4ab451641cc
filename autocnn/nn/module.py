"""Modules: objects that own parameters and compute with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..autograd import Tensor, as_tensor, state
from ..autograd.observers import announce_change
from ..ops.sharing import snapshot
from .hooks import ModuleHook
from .members import Role, members
from .mode import TrainingFlag
from .parameter import Parameter

Function = Callable[..., Any]


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _no_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} cannot be called, since it defines no forward method")


class Module:
    """Set parameters and other modules as attributes, and define `forward`."""

    training = TrainingFlag()
    forward: Function = _no_forward
    _modules, _parameters, _buffers = members(Role.CHILD), members(Role.PARAMETER), members(Role.BUFFER)

    # These defaults let a subclass leave out `super().__init__()`.
    _roles: Mapping[str, Role] = {}  # It is replaced, never changed, so a loop over the members may edit them.
    _unsaved: frozenset[str] = frozenset()  # the buffers that the state dict leaves out
    _optional: ClassVar[Sequence[str]] = ()  # the members that a loaded state dict may lack
    _pre_hooks: Sequence[ModuleHook] = ()
    _hooks: Sequence[ModuleHook] = ()
    _backward_hooks: Sequence[ModuleHook] = ()

    def __getattr__(self, name: str) -> Any:
        """Python finds members without this. PyTorch programs call it by name, and override it."""
        if name in self._roles:
            return vars(self)[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        role = self._roles.get(name)
        if isinstance(value, Parameter):
            role = Role.PARAMETER
        elif isinstance(value, Module) and role is not Role.PARAMETER:
            role = Role.CHILD
        if role:
            self._register(name, role, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._roles = {key: role for key, role in self._roles.items() if key != name}

    def _register(self, name: str, role: Role, value: Any) -> None:
        """Set a member. None keeps its place and role."""
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"{name!r} cannot name a {role.value}; use a string without a dot")
        if value is not None:
            if role is Role.BUFFER:
                value = as_tensor(value)
            elif role is Role.CHILD and not isinstance(value, Module):
                raise TypeError(f"expected a module such as nn.ReLU() for {name!r}, not {value!r}")
            elif role is Role.PARAMETER and not isinstance(value, Parameter):
                raise TypeError(f"{name!r} is a parameter; write {name}.assign(values), or set a new nn.Parameter")
            elif role is Role.PARAMETER and value.name is None:
                value.name = f"{type(self).__name__}.{name}"
        if self._roles.get(name) is not role:
            self._roles = {**self._roles, name: role}
        vars(self)[name] = value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for observer in state.observers:
            if (output := observer.call_module(self, args, kwargs)) is not None:
                return output
        # The lists are copied since a hook may remove itself.
        for hook in self._pre_hooks and tuple(self._pre_hooks):
            args, kwargs = hook.before(self, args, kwargs)
        forward = self.forward
        for hook in self._backward_hooks:
            forward = partial(hook.around, self, forward)
        outer = state.scope
        state.scope = self, outer
        try:
            output = forward(*args, **kwargs)
        finally:
            state.scope = outer
        for hook in self._hooks and tuple(self._hooks):
            output = hook.after(self, args, kwargs, output)
        return output

    def register_forward_pre_hook(
        self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False
    ) -> ModuleHook:
        """Call `hook(module, inputs)` before `forward`; what it returns, if anything, replaces the inputs."""
        return ModuleHook(vars(self).setdefault("_pre_hooks", []), hook, prepend, with_kwargs)

    def register_forward_hook(self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False) -> ModuleHook:
        """Call `hook(module, inputs, output)` after `forward`; a result other than None replaces the output."""
        return ModuleHook(vars(self).setdefault("_hooks", []), hook, prepend, with_kwargs)

    def register_full_backward_hook(self, hook: Function, prepend: bool = False) -> ModuleHook:
        """Call `hook(module, (dx,), (dy,))` during backward; a tuple that it returns replaces `(dx,)`."""
        return ModuleHook(vars(self).setdefault("_backward_hooks", []), hook, prepend)

    def register_backward_hook(self, hook: Function) -> None:
        raise TypeError("PyTorch's older hook sees only a module's last op; write register_full_backward_hook")

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep a tensor that is not trained but is converted and, if persistent, saved with the module."""
        self._register(name, Role.BUFFER, tensor)
        self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register(name, Role.PARAMETER, param)

    def add_module(self, name: str, module: Module | None) -> None:
        if isinstance(name, str) and hasattr(type(self), name):
            raise KeyError(f"{name!r} cannot name a module: it is taken by a method")
        self._register(name, Role.CHILD, module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path, such as "features.0"."""
        return self._member_at(target, Role.CHILD) if target else self

    def set_submodule(self, target: str, module: Module) -> None:
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        return self._member_at(target, Role.PARAMETER)

    def get_buffer(self, target: str) -> Tensor:
        return self._member_at(target, Role.BUFFER)

    def _member_at(self, target: str, role: Role) -> Any:
        path, _, name = target.rpartition(".")
        found = self.get_submodule(path)._members(role)
        if name not in found:
            raise AttributeError(f"{type(self).__name__} has no {role.value} {target!r}")
        return found[name]

    def _members(self, wanted: Role) -> dict[str, Any]:
        """The members of one role that are not None, in the order in which they were added."""
        values = vars(self)
        return {name: values[name] for name, role in self._roles.items() if role is wanted and values[name] is not None}

    def _walk(self, path: str = "") -> Iterator[tuple[str, Module]]:
        yield path, self
        for name, child in self._members(Role.CHILD).items():
            yield from child._walk(_joined(path, name))

    def _named_tensors(self, role: Role, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Any]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, t in module._members(role).items():
                yield _joined(path, name), t

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _once_each(self._members(Role.CHILD).items())

    def named_modules(self, *, prefix: str = "", remove_duplicate: bool = True) -> Iterator[tuple[str, Module]]:
        return _once_each(self._walk(prefix)) if remove_duplicate else self._walk(prefix)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        found = list(self._named_tensors(Role.PARAMETER, prefix, recurse))
        if recurse:
            self._refuse_stray_parameters({parameter for _, parameter in found})
        return _once_each(found) if remove_duplicate else iter(found)

    def _refuse_stray_parameters(self, known: set[Parameter]) -> None:
        """Layers kept in a plain list would run but never be trained or saved."""
        for _, module in self._walk():
            for name, value in vars(module).copy().items():  # another thread may be adding attributes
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

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        found = self._named_tensors(Role.BUFFER, prefix, recurse)
        return _once_each(found) if remove_duplicate else found

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters("", recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers("", recurse))

    def _saved(self) -> dict[str, Tensor]:
        saved = {}
        for path, module in self._walk():
            buffers = {name: t for name, t in module._members(Role.BUFFER).items() if name not in module._unsaved}
            for name, t in (module._members(Role.PARAMETER) | buffers).items():
                saved[_joined(path, name)] = t
        return saved

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers, under PyTorch's keys. `keep_vars` gives the tensors themselves."""
        return {prefix + key: t if keep_vars else snapshot(t) for key, t in self._saved().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Take the values of Tensors or arrays by name. On any mismatch nothing is changed."""
        own = self._saved()
        optional = {_joined(path, name) for path, module in self._walk() for name in module._optional}
        mismatch = Mismatch(
            missing_keys=[key for key in own if key not in state_dict and key not in optional],
            unexpected_keys=[key for key in state_dict if key not in own],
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
        if mode not in (False, True):
            raise ValueError(f"train takes True or False, not {mode!r}; to train on data, write ac.fit(model, data)")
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

    def to(self, *args: Any, memory_format: Any = None, **kwargs: Any) -> Self:
        """Move to a device, or convert the floating-point tensors to a dtype. The layers choose their own layout."""
        for t in (*self.parameters(), *self.buffers()):
            if t.dtype.kind == "f":
                converted = t.detach().to(*args, **kwargs)
                if converted.dtype.kind != "f":
                    raise TypeError(f"a module converts to floating-point dtypes only, not to {converted.dtype}")
                if converted.dtype != t.dtype:
                    t._become(converted.requires_grad_(t.requires_grad))
                    t.grad = t.grad  # the setter converts it
        return self

    def type(self, dst_type: Any) -> Self:
        return self.to(dst_type)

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
        children = "".join(f"\n({name}): {child!r}" for name, child in self._modules.items()).replace("\n", "\n  ")
        ending = "\n)" if children else ")"
        return f"{type(self).__name__}({self.extra_repr()}{children}{ending}"


_PLAIN = list, tuple, dict


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _held_by(container: Any) -> Iterator[Parameter]:
    for item in container.values() if isinstance(container, dict) else container:
        if isinstance(item, Parameter):
            yield item
        elif isinstance(item, Module):
            yield from (p for _, p in item._named_tensors(Role.PARAMETER))
        elif isinstance(item, _PLAIN):
            yield from _held_by(item)


def _once_each(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())


def clear_gradients(parameters: Sequence[Tensor], set_to_none: bool) -> None:
    if set_to_none:
        announce_change(parameters)
        for parameter in parameters:
            parameter._grad = None
        return
    for parameter in parameters:
        parameter.grad = None if parameter.grad is None else np.zeros_like(parameter)
