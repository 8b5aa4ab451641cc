"""Tools for a model's parameters: clipping their gradients, joining them into a vector, and normalising them."""

from collections.abc import Iterable

from ..autograd import Tensor, as_tensor, no_grad, tensor
from ..ops.shape import concatenate, stack
from .absent import explain_absence
from .reparametrising import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "remove_spectral_norm", "remove_weight_norm",
    "spectral_norm", "vector_to_parameters", "weight_norm",
]  # fmt: skip
__getattr__ = explain_absence(globals())


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> dict[Tensor, Tensor]:
    return {p: p.grad for p in ([parameters] if isinstance(parameters, Tensor) else parameters) if p.grad is not None}


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale all gradients together so that their norm is at most `max_norm`, and return the norm before."""
    grads = _with_gradients(parameters)
    if not grads:
        return tensor(0.0)
    total = stack([grad.norm(float(norm_type)) for grad in grads.values()]).norm(float(norm_type))
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' norm is {total.item()}, so they cannot be clipped")
    factor = (max_norm / (total + 1e-6)).clip(max=1.0)
    for parameter, grad in grads.items():
        parameter.grad = grad * factor
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit every entry of the gradients to [-clip_value, clip_value]."""
    for parameter, grad in _with_gradients(parameters).items():
        parameter.grad = grad.clip(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All their entries in one vector, through which gradients flow."""
    return concatenate([parameter.ravel() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """The inverse of `parameters_to_vector`: give the parameters these values."""
    vector, parameters = as_tensor(vec).detach(), list(parameters)
    total = sum(parameter.size for parameter in parameters)
    if vector.shape != (total,):
        raise ValueError(f"these parameters need a vector of shape ({total},), not {vector.shape}")
    start = 0
    for parameter in parameters:
        parameter.assign(vector[start : start + parameter.size].reshape(parameter.shape))
        start += parameter.size
