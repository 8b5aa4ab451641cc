"""Central differences that know their own error, and so can tell a wrong gradient from a kink or from rounding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import inf, isfinite, log10
from typing import Literal, NamedTuple

import numpy as np

from ..kernels.types import Array, Shape

ROUNDING = 8 * float(np.finfo(np.float64).eps)
AGREEMENT = 1e-6  # a relative error below this needs no second look
TOLERANCE = 1e-4  # an entry is wrong when it is off by more than this
MARGIN = 10  # and by this many times the error of the differences themselves
JITTER = 1e-2


def length(values: Array) -> float:
    flat = np.ravel(values)
    return float(flat @ flat) ** 0.5


def random_signs(rng: np.random.Generator, shape: Shape) -> Array:
    """Random values between 0.5 and 1.5 in size: with none near zero, no entry can hide."""
    values = np.asarray(rng.uniform(-1, 1, shape))
    return np.asarray(values + np.copysign(0.5, values))


def scale_of(x: Array) -> float:
    """The distance over which the values vary, to which steps are proportional."""
    values = x[np.isfinite(x) & (x != 0)]
    if not values.size:
        return 1.0
    values = values[:: 1 + values.size // 1009]
    size = float(np.sort(np.abs(values))[values.size // 2])
    spread = float(np.ptp(values))
    return min(size, spread) if spread > 1e-9 * size else size


def jittered(x: Array, rng: np.random.Generator) -> Array:
    """A point near `x` with no ties or zeros. Values move inwards, so that they stay in the function's domain."""
    finite = x[np.isfinite(x)]
    if not finite.size:
        return x
    centre = finite.mean() if np.ptp(finite) else 0 if finite[0] else 1
    return np.asarray(x + np.where(x < centre, JITTER, -JITTER) * scale_of(x) * rng.uniform(0.1, 1, x.shape))


class Difference(NamedTuple):
    """One central difference."""

    size: float
    excess: float  # the claimed slope less the measured one
    bend: Array  # for each output, half the gap between its two one-sided slopes
    noise: float  # what rounding alone could add to `excess`
    measured: float  # the size of the measured slope's terms, which may cancel in their sum
    claimed: float  # likewise
    typical: float  # the size that slopes along such a direction have
    moved: bool  # whether the output changed at all

    @property
    def error(self) -> float:
        return abs(self.excess) / self.typical if self.typical else 0.0


class Verdict(NamedTuple):
    kind: Literal["agrees", "differs", "unclear"]
    excess: float
    typical: float
    step: float

    @property
    def error(self) -> float:
        return abs(self.excess) / self.typical if self.typical else 0.0


class Mismatch(NamedTuple):
    """An entry (or a group of equal entries, moved together) whose gradient is wrong."""

    entry: tuple[int, ...]
    claimed: float
    measured: float
    step: float
    entries: int = 1


@dataclass
class Slopes:
    """The `claimed` gradient of sum(dy * f(x)), to be held against `f` itself. `y` is f(x)."""

    f: Callable[[Array], Array]
    x: Array
    y: Array
    dy: Array
    claimed: Array

    @cached_property
    def scale(self) -> float:
        return scale_of(self.x)

    @cached_property
    def _finite(self) -> Array:
        return np.where(np.isfinite(self.x), self.x, 0)

    @cached_property
    def _rounding(self) -> float:
        return ROUNDING * (length(self.dy * self.y) + length(self.claimed * self._finite))

    @cached_property
    def coarseness(self) -> float:
        """How many times more than float64 `f` rounds, judged by the bits that its results have here and nearby."""
        v = self.direction(np.random.default_rng(0))
        results = [self.f(np.asarray(self.x + size * v)) for size in (0.03 * self.scale, 0.3)]
        fractions = np.frexp(np.nan_to_num([self.y, *results], posinf=0, neginf=0))[0]
        bits = next((bits for bits in (7, 11, 24) if not np.any(fractions * 2**bits % 1)), 53)
        return 1.0 if bits == 7 else 2.0 ** (53 - bits)  # results with so few bits are exact, as those of sign are

    @cached_property
    def _floor(self) -> float:
        """A gradient's tiny entries are judged against the size of its typical ones."""
        return 0.1 * self.scale * length(self.claimed) / self.x.size**0.5

    def direction(self, rng: np.random.Generator) -> Array:
        return random_signs(rng, self.x.shape)

    def unit(self, flat_index: int) -> Array:
        v = np.zeros(self.x.shape)
        v.flat[flat_index] = 1
        return v

    def sides(self, v: Array, size: float) -> tuple[Array, Array, Array]:
        """A move along `v` that floats can represent, and how the output changes with it and against it."""
        move = (self._finite + size * self.scale * v) - self._finite
        ahead, behind = self.f(np.asarray(self.x + move)), self.f(np.asarray(self.x - move))
        return move, ahead - self.y, behind - self.y

    def step(self, v: Array, size: float) -> Difference:
        move, ahead, behind = self.sides(v, size)
        measured, claimed = self.dy * (ahead - behind) / (2 * size), self.claimed * move / size
        moved = bool(np.any(ahead) or np.any(behind))
        excess = float(claimed.sum() - measured.sum()) if np.any(move) else inf
        sizes = length(measured), length(claimed)
        bend = self.dy * (ahead + behind) / (2 * size)
        return Difference(size, excess, bend, self._rounding / size, *sizes, max(*sizes, self._floor), moved)

    def compare(self, v: Array, quick: bool = False) -> Verdict:
        """Try steps along `v` until one confirms the claim. If none does, see whether they agree on another value."""
        # A step is 10**power times the scale. Tiny values may be added to a 1 inside `f`, and then they need steps
        # that are larger than themselves. Huge values, as in sin(1e6), need very small steps.
        decades = round(log10(self.scale))
        top, bottom = max(-2, -2 - decades), int(np.clip(-5 - decades, -15, -10))
        steps: dict[int, Difference] = {}
        for power in dict.fromkeys([-6, -8, top - 2, -7, -5, -4, *range(-9, bottom - 1, -1), *range(-3, top + 1)]):
            if power > -2 and any(step.noise < 1e-3 * abs(step.excess) and step.moved for step in steps.values()):
                continue  # large steps only help against rounding, which is not the trouble here
            step = self.step(v, 10.0**power)
            if not isfinite(step.excess) or (power > -2 and step.measured + length(step.bend) > 1e13 * step.noise):
                continue  # the step has left the domain, or has changed the output completely
            allowed = AGREEMENT * step.typical
            as_good_as_it_gets = power == top or (power == top - 2 and step.noise > 1e-2 * step.typical)
            if abs(step.excess) <= allowed + step.noise and (step.noise <= allowed or as_good_as_it_gets):
                return Verdict("agrees", step.excess, max(step.typical, step.noise / AGREEMENT), step.size)
            if not step.moved:  # a change may have been lost beside a value near 1, as in log(1 + 1e-20)
                lost = step.noise + ROUNDING * length(self.dy) / step.size
                step = step._replace(noise=lost * self.coarseness)
            steps[power] = step
            if quick and (len(steps) == 3 or abs(step.excess) > 1e4 * (allowed + step.noise)):
                break
        return _settle([steps[power] for power in sorted(steps, reverse=True)], 1e-12 * length(self.dy * self.y))

    def compare_gently(self, v: Array) -> Verdict:
        """Try a few steps that change the output very little. A deep network may magnify a step a million times."""
        gain = self.scale * length(self.claimed) / (length(self.dy * self.y) or 1)
        for size in 1e-6 / max(gain, 1) * np.array([1, 0.1, 0.01]):
            step = self.step(v, size)
            if abs(step.excess) <= min(AGREEMENT * step.typical + step.noise, 10 * TOLERANCE * step.typical):
                return Verdict("agrees", step.excess, step.typical, step.size)
        return Verdict("unclear", step.excess, step.typical, step.size)

    def wrong_entry(self, v: Array, verdict: Verdict, groups: Array | None = None) -> Mismatch | None:
        """Halve a direction that differs, again and again, down to the entry or group that is most to blame."""
        groups = np.arange(v.size).reshape(v.shape) if groups is None else groups
        low, high, excess = 0, int(groups.max()) + 1, verdict.excess
        while high - low > 1:
            middle = (low + high) // 2
            part = v * ((groups >= low) & (groups < middle))
            first = self.step(part, verdict.step).excess if part.any() else 0.0
            if abs(first) >= abs(excess - first):
                high, excess = middle, first
            else:
                low, excess = middle, excess - first
        return self.mismatch(groups == low)

    def mismatch(self, chosen: Array) -> Mismatch | None:
        """Both values for the chosen entries, if they differ beyond doubt."""
        verdict = self.compare(np.asarray(chosen, float))
        if verdict.kind != "differs" or verdict.error < TOLERANCE:
            return None
        claimed, entry = float(self.claimed[chosen].sum()), tuple(np.argwhere(chosen)[0].tolist())
        measured = claimed - verdict.excess / self.scale
        measured = 0.0 if abs(measured) < 1e-9 * abs(claimed) else measured
        return Mismatch(entry, claimed, measured, verdict.step, int(np.sum(chosen)))

    def examine(self, directions: Iterable[Array]) -> tuple[Verdict, Mismatch | None]:
        """The least favourable verdict along the directions, and a wrong entry if there is one."""
        verdicts = []
        for v in directions:
            verdict = self.compare(v)
            if verdict.kind == "differs":
                if found := self.wrong_entry(v, verdict):
                    return verdict, found
                verdict = verdict._replace(kind="agrees" if verdict.error < TOLERANCE else "unclear")
            verdicts.append(verdict)
        return max(verdicts, key=lambda verdict: (verdict.kind != "agrees", verdict.error)), None


def _settle(steps: list[Difference], negligible: float) -> Verdict:
    """Judge differences that all disagree with the claim, the largest step first. A `negligible` change is ignored."""
    if any(step.moved for step in steps if step.size <= 1e-4):  # then an output that stays the same was rounded
        grain = 3 * max((step.size for step in steps if not step.moved), default=0)
        steps = [s._replace(noise=s.noise + s.measured * grain / s.size) for s in steps if s.moved]
    if len(steps) < 3:
        return Verdict("unclear", 0.0, 0.0, 1e-6)
    # The bend of a smooth function is proportional to the step. Any other bend comes from a kink or from noise.
    doubts = [
        (abs(large.excess - small.excess) + length(small.bend - large.bend * small.size / large.size)) * large.size
        for large, small in pairwise(steps)
    ]
    errors = [max(doubts[i:]) / step.size + step.noise for i, step in enumerate(steps[:-2])]
    # A step is too large to trust if smaller steps give other slopes, or if it is long and the function bends over it.
    settled = [
        error - step.noise <= 0.1 * step.measured + negligible / step.size
        and (step.size <= 1e-2 or length(step.bend) <= 0.1 * step.measured + negligible / step.size)
        for error, step in zip(errors, steps)
    ]
    number = int(np.argmin(np.where(settled, errors, inf)))
    best, error = steps[number], errors[number]
    contested = any(_contests(large, small, best) for large, small in pairwise(steps))
    if settled[number] and abs(best.excess) > MARGIN * error and not contested:
        return Verdict("differs", best.excess, best.typical, best.size)
    close = max(error, abs(best.excess)) < 10 * TOLERANCE * best.typical
    return Verdict("agrees" if close else "unclear", best.excess, best.typical, best.size)


def _contests(large: Difference, small: Difference, best: Difference) -> bool:
    """Whether two steps in a row show that the best one misleads."""
    # If a part of the op rounds to float32, small steps miss that part, while large steps confirm the claim.
    supports = abs(large.excess) + abs(small.excess) < 0.2 * min(abs(best.excess), large.claimed)
    kink = length(small.bend) > max(abs(best.excess) / MARGIN, MARGIN * length(large.bend - small.bend))
    return supports or (kink and large.size <= best.size)
