"""PyTorch's methods that end in an underscore and are not simply `t` becoming `t.method(...)`."""

from collections.abc import Callable
from typing import Any

from ..autograd import Tensor, as_tensor
from ..ops.creation import rand_like
from ..ops.inplace import change
from .sampling import bernoulli, normal, randint_like


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `t.mul_` for `mul`, and so on."""
    return lambda t, *args, **kwargs: change(t, function, *args, **kwargs)


def reshaping(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `t.unsqueeze_` for `unsqueeze`, and so on. No entry changes, so no view needs to."""

    def method(t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if t.requires_grad and t.is_leaf:
            raise RuntimeError(f"{t.describe()} requires a gradient and cannot change shape; drop the underscore")
        result = function(t, *args, **kwargs)
        if result.requires_grad != t.requires_grad:
            raise RuntimeError(f"under no_grad, {t.describe()} cannot change shape in place; drop the underscore")
        t._become(result)._view = result._view
        return t

    return method


def detach_(t: Tensor) -> Tensor:
    return t._become(t.detach())


def _filled(t: Tensor, value: Any, non_blocking: bool = False) -> Tensor:
    values = as_tensor(value, t.dtype)
    try:
        return values.broadcast_to(t.shape).copy()
    except ValueError:
        raise ValueError(f"values of shape {values.shape} do not fit {t.describe()}") from None


def _uniform(t: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Any = None) -> Tensor:
    return a + (b - a) * rand_like(t, generator=generator)


def _normal(t: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Tensor:
    return normal(mean, std, t.shape, dtype=t.dtype if t.dtype.kind == "f" else None, generator=generator)


FILLERS: dict[str, Callable[..., Tensor]] = {
    "zero_": lambda t: _filled(t, 0),
    "fill_": _filled,
    "copy_": _filled,
    "uniform_": _uniform,
    "normal_": _normal,
    "bernoulli_": lambda t, p=0.5, *, generator=None: bernoulli(t, p, generator=generator),
    "random_": randint_like,
}
