"""Initialisers. Each fills a tensor in place and returns it."""

from math import prod, sqrt
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..autograd.random import generator
from ..kernels.types import Array
from ..ops.inplace import fill
from .absent import explain_absence


def constant_(tensor: Tensor, val: float) -> Tensor:
    return fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return fill(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    return fill(tensor, generator().normal(mean, std, tensor.shape))


def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> Tensor:
    """A normal distribution without the values outside [a, b]. The bounds are values, not multiples of `std`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_ needs a < b and a positive std, not a={a}, b={b} and std={std}")
    kept = np.empty(0)
    while len(kept) < tensor.size:
        kept = np.append(kept, _standard_normals_between((a - mean) / std, (b - mean) / std, tensor.size - len(kept)))
    return fill(tensor, (mean + std * kept).clip(a, b).reshape(tensor.shape))


def _standard_normals_between(low: float, high: float, tries: int) -> Array:
    if low < -1 and high > 1:
        draws = generator().standard_normal(tries)
        return draws[(low <= draws) & (draws <= high)]
    # Few normal draws might land here. So draw evenly, and keep each in proportion to its density.
    peak = min(max(low, 0), high)
    far = sqrt(peak**2 + 80)  # Beyond this, the density is below 1e-17 of that at the peak.
    draws = generator().uniform(max(low, -far), min(high, far), tries)
    return draws[generator().random(tries) < np.exp((peak**2 - draws**2) / 2)]


def eye_(tensor: Tensor) -> Tensor:
    """The weight with which a dense layer copies its input."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, not shape {tensor.shape}; for a convolution, use dirac_")
    return fill(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The kernels with which a convolution copies its input, as far as its channels go."""
    if tensor.ndim < 3 or len(tensor) % groups:
        raise ValueError(f"dirac_ needs the weight of a convolution with groups={groups}, not shape {tensor.shape}")
    outputs, inputs, *size = tensor.shape
    values = np.zeros(tensor.shape)
    centre: Any = tuple(length // 2 for length in size)
    values[:, :, *centre] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    return fill(tensor, values)


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Saxe et al.: random orthonormal rows, or columns where those are fewer. A kernel counts as one row."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs a weight of two axes or more, not shape {tensor.shape}")
    rows, columns = len(tensor), prod(tensor.shape[1:])
    q, r = np.linalg.qr(generator().standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(r.diagonal())  # Without this, QR would favour some directions.
    return fill(tensor, gain * (q if rows >= columns else q.T).reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for an activation."""
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "selu": 3 / 4, "relu": sqrt(2), "leaky_relu": sqrt(2 / (1 + slope**2))}
    convolutions = [f"{kind}{axes}d" for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)]
    gains |= dict.fromkeys(("linear", "sigmoid", *convolutions), 1.0)
    if nonlinearity not in gains:
        raise ValueError(f"no gain is known for {nonlinearity!r}; choose from {', '.join(gains)}")
    return gains[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """This has PyTorch's private name, since custom layers often call it."""
    if tensor.ndim < 2:
        raise ValueError(f"fan-in and fan-out need a weight of two axes or more, not shape {tensor.shape}")
    area = prod(tensor.shape[2:])
    return tensor.shape[1] * area, tensor.shape[0] * area


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _he_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", not {mode!r}')
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return calculate_gain(nonlinearity, a) / sqrt(fan_in if mode == "fan_in" else fan_out)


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
__getattr__ = explain_absence(globals())
