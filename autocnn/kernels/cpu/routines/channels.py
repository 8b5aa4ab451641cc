"""Sums and batch normalisation over rows of channels. Sums go by blocks, which keeps their rounding error small."""

from __future__ import annotations

from typing import Any

from .jit import Floats, Real, routine
from .vectors import LANES, helper, load, real, splat, sqrt, store

_BLOCK = 64


@routine
def sums(with_products: bool) -> Any:
    """totals[0] (+)= the sum of a; with products also totals[1] (+)= the sum of a * (x - mean)."""

    def loop(totals: Floats, add: int, rows: int, channels: int, a: Floats, x: Floats, mean: Floats) -> None:
        for first in range(0, max(rows, 1), _BLOCK):
            for c in range(0, channels, LANES):
                lanes, plain, weighted = channels - c, splat(0.0), splat(0.0)
                centre = load(mean, c, lanes) if with_products else splat(0.0)
                for row in range(first, min(first + _BLOCK, rows)):
                    value = load(a, row * channels + c, lanes)
                    plain += value
                    if with_products:
                        weighted += value * (load(x, row * channels + c, lanes) - centre)
                store(totals, c, plain + load(totals, c, lanes) if add or first else plain, lanes)
                if with_products:
                    at = channels + c
                    store(totals, at, weighted + load(totals, at, lanes) if add or first else weighted, lanes)

    return loop


@helper
def _merge(stats: Floats, channels: int, c: int, count: Any, mean: Any, squares: Any) -> None:
    """Chan's update of the rows (count, mean, sum of squared deviations) by those of more values.

    A fourth row holds an origin near the data, from which the mean is measured so that it keeps its digits.
    """
    lanes = channels - c
    seen, old_mean = load(stats, c, lanes), load(stats, channels + c, lanes)
    shift, share = mean - old_mean, count / (seen + count)
    store(stats, c, seen + count, lanes)
    store(stats, channels + c, old_mean + shift * share, lanes)
    store(stats, 2 * channels + c, load(stats, 2 * channels + c, lanes) + squares + shift * seen * share * shift, lanes)


@routine
def moments() -> Any:
    def loop(stats: Floats, add: int, rows: int, channels: int, x: Floats) -> None:
        for j in range(0 if add else 4 * channels):
            stats[j] = x[j - 3 * channels] if rows and j >= 3 * channels else 0.0
        for first in range(0, rows, _BLOCK):
            end = min(first + _BLOCK, rows)
            for c in range(0, channels, LANES):
                pivot = load(x, first * channels + c, channels - c)  # near enough to the mean of so few
                total, squares = splat(0.0), splat(0.0)
                for row in range(first, end):
                    deviation = load(x, row * channels + c, channels - c) - pivot
                    total, squares = total + deviation, squares + deviation * deviation
                shift = total / (end - first)
                mean = pivot - load(stats, 3 * channels + c, channels - c) + shift
                _merge(stats, channels, c, splat(end - first), mean, squares - shift * total)

    return loop


@routine
def finish_moments() -> Any:
    """Merge the statistics of another task into `stats`, and give the mean and variance so far."""

    def loop(mean: Floats, var: Floats, stats: Floats, other: Floats, merge: int, channels: int) -> None:
        for c in range(0, channels, LANES):
            lanes, at = channels - c, 2 * channels + c
            origin = load(stats, channels + at, lanes)
            if merge and other[0] > 0:
                other_mean = load(other, channels + at, lanes) - origin + load(other, channels + c, lanes)
                _merge(stats, channels, c, load(other, c, lanes), other_mean, load(other, at, lanes))
            store(mean, c, origin + load(stats, channels + c, lanes), lanes)
            store(var, c, load(stats, at, lanes) / load(stats, c, lanes), lanes)

    return loop


@routine
def factors(backward: bool) -> Any:
    """The rows that `affine` takes: the factor of x - mean, the constant, and backward the factor of dy."""

    def loop(rows: Floats, channels: int, eps: Real, weight: Floats, var: Floats, given: Floats, count: int,
             dweight: Floats, dbias: Floats) -> None:  # fmt: skip
        for c in range(0, channels, LANES):
            lanes = channels - c
            inverse_std = 1.0 / sqrt(load(var, c, lanes) + real(eps))
            scale, first = load(weight, c, lanes) * inverse_std, load(given, c, lanes)
            if backward:  # given: the totals of `sums`
                weight_grad = load(given, channels + c, lanes) * inverse_std
                store(dweight, c, weight_grad, lanes)
                store(dbias, c, first, lanes)
                store(rows, c, scale * weight_grad * inverse_std / -count, lanes)
                store(rows, channels + c, scale * first / -count, lanes)
                store(rows, 2 * channels + c, scale, lanes)
            else:  # given: the bias
                store(rows, c, scale, lanes)
                store(rows, channels + c, first, lanes)

    return loop


@routine
def affine(backward: bool) -> Any:
    def loop(y: Floats, rows: int, channels: int, mean: Floats, factors: Floats, x: Floats, dy: Floats) -> None:
        for first in range(0, rows, 8):
            for c in range(0, channels, LANES):
                lanes = channels - c
                centre, slope, constant = (
                    load(mean, c, lanes),
                    load(factors, c, lanes),
                    load(factors, channels + c, lanes),
                )
                scale = load(factors, 2 * channels + c, lanes) if backward else slope
                for row in range(first, min(first + 8, rows)):
                    at = row * channels + c
                    value = (load(x, at, lanes) - centre) * slope + constant
                    store(y, at, value + scale * load(dy, at, lanes) if backward else value, lanes)

    return loop
