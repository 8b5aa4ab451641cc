"""Initialisers. Each fills a tensor in place and returns it."""

from math import prod, sqrt

from ..autograd import Tensor
from ..autograd.random import generator
from ..ops.inplace import is_borrowed


def constant_(tensor: Tensor, val: float) -> Tensor:
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return _fill(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return _fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    return _fill(tensor, generator().normal(mean, std, tensor.shape))


def _fill(tensor: Tensor, values: object) -> Tensor:
    if is_borrowed(tensor):
        raise RuntimeError("an initialiser needs the parameter itself, not a slice, reshape or detach() of it")
    return tensor.assign(values)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for an activation."""
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": sqrt(2), "leaky_relu": sqrt(2 / (1 + slope**2))}
    gains |= dict.fromkeys(("linear", "conv2d", "conv_transpose2d", "sigmoid"), 1.0)
    if nonlinearity not in gains:
        raise ValueError(f"no gain is known for {nonlinearity!r}; choose from {', '.join(gains)}")
    return gains[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan-in and fan-out need a weight of two axes or more, not shape {tensor.shape}")
    area = prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * area, "fan_out": tensor.shape[0] * area}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * sqrt(2 / sum(_fans(tensor).values()))


def _he_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", not {mode!r}')
    return calculate_gain(nonlinearity, a) / sqrt(_fans(tensor)[mode])


def _uniform_with_std(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -sqrt(3) * std, sqrt(3) * std)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Glorot and Bengio: a variance of 2 / (fan-in + fan-out)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    """He et al.: a variance of 2 / fan-in for ReLU."""
    return _uniform_with_std(tensor, _he_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Tensor:
    return normal_(tensor, 0, _he_std(tensor, a, mode, nonlinearity))


he_uniform_, he_normal_ = kaiming_uniform_, kaiming_normal_
