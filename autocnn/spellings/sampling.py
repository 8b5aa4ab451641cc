"""PyTorch's random tensors. Each is computed from uniform or normal draws, which are ops."""

from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor
from ..kernels.types import Array
from ..ops.base import built_in, floating, promote
from ..ops.creation import rand, randint, randn
from ..ops.elementwise import Plain


class Generator(np.random.Generator):
    """A stream of random numbers apart from the one that `ac.manual_seed` seeds, to pass as `generator=`."""

    def __init__(self, device: Any = None) -> None:
        super().__init__(np.random.PCG64(0))  # PyTorch's too starts from a fixed seed

    def manual_seed(self, seed: int) -> "Generator":
        self.bit_generator.state = np.random.PCG64(seed).state
        return self


@built_in
class FromDraws(Plain):
    """Random draws turned into a sample. It has no gradient, and refuses parameters that make no distribution."""

    def may_surprise(self, *arrays: Array) -> bool:
        return True


def successes(p: Array, draws: Array) -> Array:
    if not ((p >= 0) & (p <= 1)).all():
        raise ValueError("bernoulli needs probabilities between 0 and 1; for logits, pass ac.sigmoid(logits)")
    return draws < p


def deviations(std: Array, draws: Array) -> Array:
    if not (std >= 0).all():
        raise ValueError("normal needs a std of at least 0")
    return std * draws


def choices(weights: Array, draws: Array, count: int, replacement: bool) -> Array:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("multinomial needs finite weights of at least 0; for logits, pass ac.softmax(logits, -1)")
    if ((weights > 0).sum(axis=1) < (1 if replacement else count)).any():
        raise ValueError(f"multinomial has too few weights above 0 to draw {count}; see replacement=True")
    if replacement:
        sums = weights.cumsum(axis=1, dtype=np.float64)
        rows = [np.searchsorted(row, row[-1] * draw, side="right") for row, draw in zip(sums, draws)]
        return np.array(rows, np.int64).reshape(draws.shape)
    # A race in which each entry's waiting time is exponential, with its weight as the rate: the first to arrive win.
    times = np.divide(-np.log1p(-draws), weights, out=np.full(draws.shape, np.inf), where=weights > 0)
    return times.argsort(axis=1)[:, :count]


def bernoulli(x: Any, p: Any = None, *, generator: Any = None) -> Tensor:
    """Ones with the probabilities `x` and zeros otherwise. Given `p`, `x` only sets the shape and dtype."""
    x = as_tensor(x)
    draws = rand(x.shape, dtype=np.float64, generator=generator)
    if isinstance(p, int | float) and 0 <= p <= 1:  # nothing is left to check, so a compiled step need not stop here
        return (draws < p).astype(x.dtype)
    return FromDraws(successes)(floating(x if p is None else p).broadcast_to(x.shape), draws).astype(x.dtype)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """Normal draws around `mean`, which like `std` is a number or a tensor. No gradient flows back to them."""
    mean, std = (as_tensor(t.detach(), dtype) for t in promote(mean, std, to_float=True))
    shape = np.broadcast_shapes(mean.shape, std.shape) if size is None else size
    requires_grad = options.pop("requires_grad", False)
    result = mean + FromDraws(deviations)(std, randn(shape, dtype=mean.dtype, **options))
    return result.requires_grad_(requires_grad)


def multinomial(x: Any, num_samples: int, replacement: bool = False, *, generator: Any = None) -> Tensor:
    """`num_samples` positions from each row, drawn in proportion to its entries."""
    weights = floating(x)
    if weights.ndim not in (1, 2) or num_samples < 1:
        raise ValueError(
            f"multinomial needs a vector or a matrix and at least 1 sample, not shape {weights.shape} and {num_samples}"
        )
    rows = weights if weights.ndim == 2 else weights[None]
    draws = rand((len(rows), num_samples) if replacement else rows.shape, dtype=np.float64, generator=generator)
    chosen = FromDraws(choices, (("count", num_samples), ("replacement", replacement)))(rows, draws)
    return chosen if weights.ndim == 2 else chosen[0]


def randint_like(x: Any, low: int = 0, high: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    x = as_tensor(x)
    return randint(low, high, x.shape, dtype or x.dtype, **options)
