"""What is known of a wrong backward: the op's true derivatives, from its forward alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..kernels.types import Array
from .differences import TOLERANCE, Mismatch, Slopes, length, random_signs
from .subject import Alone, replaced

_MOST_ENTRIES, _FEWEST_ENTRIES, _MOST_VALUES = 256, 24, 2_000_000


class Evidence:
    """The Jacobian's products with a few directions, which can test any mended backward, and some of its columns."""

    def __init__(
        self, alone: Alone, arrays: list[Array], slopes: Slopes, mismatch: Mismatch, rng: np.random.Generator
    ) -> None:
        self.alone, self.arrays, self.slopes, self.mismatch, self.rng = alone, arrays, slopes, mismatch, rng
        self.position, self.x, self.y, self.dy = alone.position, slopes.x, slopes.y, slopes.dy
        self.claimed = slopes.claimed
        self.backward = alone.pullback(arrays)
        self.directions = np.stack([slopes.direction(rng).ravel() for _ in range(3)])
        self.products = np.stack([self._derivative(v.reshape(self.x.shape)) for v in self.directions])
        # With only one dy, the gradient of a single number would fit any explanation.
        self.dys = [self.dy, *(random_signs(rng, self.y.shape) * size for size in (0.7, 1.3))]
        self.claims = [self.claimed, *map(self.backward, self.dys[1:])]

    def _derivative(self, v: Array) -> Array:
        """The Jacobian times `v`. Outputs that meet a kink get smaller steps."""
        slopes, bends = [], []
        for size in self.mismatch.step * np.array([1, 1e-2, 1e-4]):
            _, ahead, behind = (part.ravel() for part in self.slopes.sides(v, size))
            slopes.append((ahead - behind) / (2 * size * self.slopes.scale))
            bends.append(np.nan_to_num(np.abs(ahead + behind) / size, nan=np.inf))
            if np.min(bends, axis=0).max() <= TOLERANCE * np.abs(ahead - behind).max() / size:
                break
            if len(bends) > 1 and bends[-1].max() > 2 * bends[0].max():  # rounding has taken over
                return np.nan_to_num(slopes[0])
        return np.nan_to_num(np.choose(np.argmin(bends, axis=0), slopes))

    @property
    def is_flat(self) -> bool:
        """Whether the true gradient is zero. A step along a direction may cross a jump, but not along all three."""
        if self.x.shape == self.y.shape and not self.columns.any():
            return True
        return bool((self.products == 0).any(axis=0).all())

    @property
    def is_large(self) -> bool:
        return self.x.size + self.y.size > 20_000

    def backward_with(self, position: int, x: Array) -> Callable[[Array], Array]:
        """The backward after a forward that had `x` for one of its inputs."""
        return self.alone.pullback(replaced(self.arrays, position, np.ascontiguousarray(x)))

    def true_along(self, dy: Array) -> Array:
        return self.products @ np.ravel(dy)

    def along(self, gradient: Array) -> Array:
        return self.directions @ np.ravel(gradient)

    def is_right(self, gradient: Array, dy: Array) -> bool:
        """Whether this is the true gradient for `dy`, and that is not simply zero."""
        true = self.true_along(dy)
        return length(self.along(gradient) - true) < 10 * TOLERANCE * length(true)

    def mends(self, backward: Callable[[Array], Array]) -> bool:
        """Whether this backward is right, and accounts for nearly all of the error."""
        try:
            for dy, claim in zip(self.dys, self.claims):
                true = self.true_along(dy)
                left, before = length(self.along(backward(dy)) - true), length(self.along(claim) - true)
                if not left <= min(10 * TOLERANCE * length(true), max(0.02 * before, 1e-6 * length(true))):
                    return False
        except Exception:  # the op does not take what the explanation hands it
            return False
        return True

    @cached_property
    def entries(self) -> Array:
        """The flat indices of the entries that are examined one by one: all, or a sample with a wrong one in it."""
        count = int(np.clip(_MOST_VALUES // (self.x.size + self.y.size), _FEWEST_ENTRIES, _MOST_ENTRIES))
        known, shuffled = np.ravel_multi_index(self.mismatch.entry, self.x.shape), self.rng.permutation(self.x.size)
        return np.union1d(shuffled[shuffled != known][: count - 1], [known])

    @cached_property
    def columns(self) -> Array:
        """For each of `entries`, the derivatives of all outputs by it."""
        columns = np.stack([self._derivative(self.slopes.unit(entry)) for entry in self.entries])
        return np.where(np.abs(columns) > 1e-7 * np.abs(columns).max(), columns, 0)

    @cached_property
    def true(self) -> Array:
        return self.columns @ self.dy.ravel()

    @cached_property
    def given(self) -> Array:
        return self.claimed.ravel()[self.entries]

    def close(self, a: Array, b: Array) -> Array:
        """Which values for `entries` are equal, as far as differences can tell."""
        floor = 0.1 * max(length(self.true), length(self.given)) / len(self.entries) ** 0.5
        return np.abs(a - b) <= TOLERANCE * np.maximum(np.abs(a), floor)

    @cached_property
    def wrong(self) -> Array:
        return ~self.close(self.true, self.given)

    def worst(self) -> Array:
        return self.slopes.unit(self.entries[np.argmax(np.abs(self.true - self.given))]) > 0
