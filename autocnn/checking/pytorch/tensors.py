"""From PyTorch's tensors to ours and back, and PyTorch in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...autograd import Tensor, state, wrap
from ...kernels.types import Array, Kernels
from ..subject import Trusted

Sources = dict[torch.Tensor, Tensor]  # for each leaf of PyTorch's graph, the Tensor of ours that it stands for

_NARROWING = torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16


def mapped(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value` with `function` applied to each of PyTorch's tensors in it."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
        items = [mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    mapped(found.append, value)
    return found


def values_of(t: torch.Tensor) -> Array:
    return (t.float() if t.dtype == torch.bfloat16 else t).detach().numpy().copy()


def leaf_of(t: Tensor, requires_grad: bool, float_dtype: torch.dtype | None = None) -> torch.Tensor:
    leaf = torch.from_numpy(t._array.copy())
    return (leaf.to(float_dtype) if float_dtype and leaf.is_floating_point() else leaf).requires_grad_(requires_grad)


def to_ours(t: torch.Tensor, sources: Sources) -> Tensor:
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
    return _OwnOps(t, leaves)(*[sources[leaf] for leaf in leaves]) if leaves else wrap(values_of(t))


@dataclass(frozen=True, eq=False)
class _OwnOps(Trusted):
    """PyTorch has already computed `result` from the `leaves`, which hold the values of this op's inputs."""

    result: torch.Tensor
    leaves: list[torch.Tensor]
    name = "PyTorch's own code"

    def forward(self, kernels: Kernels, *arrays: Array) -> Array:
        return values_of(self.result)

    def vjps(self, needs: Sequence[bool], dy: Tensor, *inputs: Tensor) -> Any:
        seed = leaf_of(dy, state.grad_enabled, self.result.dtype)
        sources = {**dict(zip(self.leaves, inputs)), seed: dy}
        with torch.set_grad_enabled(state.grad_enabled):
            grads = torch.autograd.grad(self.result, self.leaves, seed, True, state.grad_enabled, allow_unused=True)
            return mapped(lambda dx: to_ours(dx, sources), grads)


class InFloat64(TorchFunctionMode):
    """Within a `with` block, PyTorch's functions get a float64 stand-in for each floating-point tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.stand_ins: dict[torch.Tensor, torch.Tensor] = {}

    def stand_in(self, t: torch.Tensor) -> torch.Tensor:
        if t not in self.stand_ins:
            self.stand_ins[t] = t.double() if t.is_floating_point() else t
        return self.stand_ins[t]

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = mapped(self.stand_in, (args, kwargs or {}))
        if function in _NARROWING:
            return args[0].double()
        args = [_wide(x) for x in args]
        return function(*args, **{key: _wide(x) for key, x in kwargs.items()})


def _wide(x: Any) -> Any:
    return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x
