"""A layer's weight as a function of other parameters, computed afresh before each forward pass."""

from dataclasses import dataclass
from typing import Any, TypeVar

from ..autograd import Tensor, no_grad
from ..ops.creation import randn
from .convolution import ConvTranspose
from .functional import normalize
from .module import Module
from .parameter import Parameter

M = TypeVar("M", bound=Module)


@dataclass
class _WeightNorm:
    name: str
    dim: int | None
    suffixes = "_g", "_v"

    def lengths(self, v: Tensor) -> Tensor:
        if self.dim is None or self.dim == -1:  # To PyTorch, -1 also means the whole tensor.
            return v.norm()
        others = tuple(axis for axis in range(v.ndim) if axis != self.dim % v.ndim)
        return (v * v).sum(axis=others, keepdims=True).sqrt()

    def __call__(self, module: Module, inputs: Any) -> None:
        self.set_weight(module)

    def set_weight(self, module: Module) -> None:
        g, v = (getattr(module, self.name + suffix) for suffix in self.suffixes)
        setattr(module, self.name, v * (g / self.lengths(v)))


@dataclass
class _SpectralNorm:
    name: str
    dim: int
    iterations: int
    eps: float
    suffixes = "_orig", "_u", "_v"

    def __call__(self, module: Module, inputs: Any) -> None:
        self.set_weight(module, self.iterations if module.training else 0)

    def set_weight(self, module: Module, iterations: int = 0) -> None:
        weight, u, v = (getattr(module, self.name + suffix) for suffix in self.suffixes)
        matrix = weight.moveaxis(self.dim, 0).flatten(1)
        with no_grad():  # The power method brings u and v nearer to the first singular vectors.
            for _ in range(iterations):
                v.assign(normalize(u @ matrix, dim=0, eps=self.eps))
                u.assign(normalize(matrix @ v, dim=0, eps=self.eps))
        # The copies let a second forward pass move u and v before the backward pass of this one.
        setattr(module, self.name, weight / (u.clone() @ (matrix @ v.clone())))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Salimans and Kingma: train the lengths (`weight_g`) and directions (`weight_v`) of a weight apart."""
    weight, hook = module.get_parameter(name), _WeightNorm(name, dim)
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(hook.lengths(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    with no_grad():
        hook.set_weight(module)
    module.register_forward_pre_hook(hook)
    return module


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Miyato et al.: divide a weight (`weight_orig`) by an estimate of its largest singular value."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be at least 1, not {n_power_iterations}")
    weight = module.get_parameter(name)
    if dim is None:  # the axis of the outputs
        dim = 1 if isinstance(module, ConvTranspose) else 0
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # An initialiser that runs later still reaches the parameter.
    for suffix, length in ("_u", weight.shape[dim]), ("_v", weight.size // weight.shape[dim]):
        module.register_buffer(name + suffix, normalize(randn(length, dtype=weight.dtype), dim=0, eps=eps))
    module.register_forward_pre_hook(_SpectralNorm(name, dim, n_power_iterations, eps))
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Make the weight a plain parameter again, with its present values."""
    return _remove(module, name, _WeightNorm)


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Make the weight a plain parameter again, with its present values."""
    return _remove(module, name, _SpectralNorm)


def _remove(module: M, name: str, kind: type[Any]) -> M:
    for handle in module._pre_hooks:
        hook = handle.function
        if isinstance(hook, kind) and hook.name == name:
            hook.set_weight(module)
            handle.remove()
            for suffix in hook.suffixes:
                delattr(module, name + suffix)
            setattr(module, name, Parameter(getattr(module, name)))
            return module
    raise ValueError(f"the {name!r} of this {type(module).__name__} is not normalised in that way")
