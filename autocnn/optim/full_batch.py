"""Conjugate gradient and L-BFGS. They differ only in the direction that they hand to the line search."""

import sys
import warnings
from collections.abc import Callable, Iterable
from math import isfinite, nan, sqrt
from typing import Any, ClassVar

import numpy as np

from ..autograd import Tensor
from ..kernels.types import Array
from .line_search import Probe, strong_wolfe
from .objective import Objective, Point, dot
from .optimizer import Group, Optimizer

Memory = dict[str, Any]  # what a method has learned about the surface; empty at a restart
PROBES_PER_SEARCH = 25


def _ratio(a: float, b: float) -> float:
    """a / b, or NaN for a b that has vanished, which makes the method restart."""
    return a / b if b else nan


class LineSearchOptimizer(Optimizer):
    """Repeats: choose a direction, search along it, and remember what the move showed."""

    batch_size, needs_closure = None, True
    curvature: ClassVar[float]  # the share of the slope that may be left where a search ends
    exact: ClassVar[bool] = False  # whether a search along a parabola must end at its very bottom

    def __init__(self, params: Iterable[Any], defaults: Group) -> None:
        for name in "max_iter", "max_eval", "history_size":
            if defaults.get(name) is not None and not (isinstance(defaults[name], int) and defaults[name] >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {defaults[name]!r}")
        super().__init__(params, defaults)

    def add_param_group(self, group: Group) -> None:
        if self.param_groups:
            raise ValueError(f"{type(self).__name__} moves all parameters along one line, so it takes one group")
        super().add_param_group(group)

    def _restore(self, p: Tensor, name: str, value: Any) -> Any:
        own = [q.size for q in self.parameters()]
        if name == "sizes" and any(saved not in (0, size) for saved, size in zip(value, own)):
            raise ValueError(f"the saved state is of parameters of the sizes {value}, not {own}")
        return super()._restore(p, name, value)

    def _propose(self, memory: Memory, gradient: Array) -> tuple[Array, float]:
        """A direction, and the step to try first along it."""
        raise NotImplementedError

    def _remember(self, memory: Memory, direction: Array, before: Point, after: Point) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Make up to `max_iter` line searches, and return the loss from before them, as PyTorch does.

        `closure` computes the loss, calls `backward` and returns the loss. Whatever it raises or returns,
        the weights end at the lowest point accepted so far.
        """
        if closure is None:
            raise TypeError(
                f"{type(self).__name__} evaluates the loss many times a step, so it needs step(closure), "
                "with a function that computes the loss, calls loss.backward() and returns the loss"
            )
        settings = self.param_groups[0]
        parameters, memory = self._trainable()
        objective = Objective(parameters, closure, settings["weight_decay"])
        point = objective.start
        if not (isfinite(point.loss) and np.isfinite(point.gradient).all()):
            warnings.warn(f"no step was taken: the loss ({point.loss}) or its gradient is not finite", stacklevel=2)
            return objective.first_result
        try:
            for _ in range(settings["max_iter"]):
                budget = min(PROBES_PER_SEARCH, (settings["max_eval"] or sys.maxsize) - objective.calls)
                if budget < 1 or np.abs(point.gradient).max() <= settings["tolerance_grad"]:
                    break
                with np.errstate(all="ignore"):  # a trial may overflow; the search then backs off
                    before, point = point, self._advance(objective, memory, point, budget)
                if point is before and memory and budget == PROBES_PER_SEARCH:
                    memory.clear()  # what it remembered led nowhere: restart straight downhill
                elif np.abs(point.weights - before.weights).max() <= settings["tolerance_change"]:
                    break
        finally:
            objective.settle(point)
        return objective.first_result

    def _trainable(self) -> tuple[list[Tensor], Memory]:
        """The parameters that are not frozen, and the memory, which is dropped if they are not those it was of."""
        everything = self.parameters()
        sizes = [p.size * p.requires_grad for p in everything]
        if not any(sizes):
            raise RuntimeError("none of the optimiser's parameters requires a gradient")
        kept = self.state[everything[0]]
        if kept.get("sizes") != sizes:
            kept.update(sizes=sizes, memory={})
        return [p for p in everything if p.requires_grad], kept["memory"]

    def _advance(self, objective: Objective, memory: Memory, point: Point, budget: int) -> Point:
        """One line search: the point that it reaches, or `point` itself if it finds none lower."""
        settings = self.param_groups[0]
        if memory:
            direction, step = self._propose(memory, point.gradient)
        if not (memory and dot(point.gradient, direction) < 0 and 0 < step < np.inf):
            memory.clear()
            direction, step = -point.gradient, 1 / max(1, sqrt(dot(point.gradient, point.gradient)))
        if settings["lr"] == 0:
            return point

        def probe(step: float) -> Probe:
            trial = objective.at(point.weights + step * direction)
            return Probe(step, trial.loss, dot(trial.gradient, direction), trial)

        start = Probe(0, point.loss, dot(point.gradient, direction), point)
        rounding = np.spacing(np.abs(point.weights)) / np.abs(direction)  # shorter steps change no weight
        resolution = float(rounding.min())
        step *= settings["lr"]
        reached = strong_wolfe(probe, start, step, self.curvature, budget, resolution, self.exact).found
        if np.array_equal(reached.weights, point.weights):
            return point
        self._remember(memory, direction, point, reached)
        return reached


class ConjugateGradient(LineSearchOptimizer):
    """Nonlinear conjugate gradient: the downhill direction plus β times the last one, with Polak and Ribière's β.

    It restarts straight downhill when the gradient is far from perpendicular to the last one (Powell's test, which
    also rules out a negative β), when the sum would lead uphill, and after a failed search.
    """

    curvature, exact = 0.25, True  # directions stay conjugate only if each search ends near the line's minimum

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        *,
        weight_decay: float = 0,
    ) -> None:
        limits = {"max_iter": max_iter, "max_eval": max_eval}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, {"lr": lr, **limits, **tolerances, "weight_decay": weight_decay})

    def _propose(self, memory: Memory, gradient: Array) -> tuple[Array, float]:
        last = memory["gradient"]
        conjugate = abs(dot(gradient, last)) < 0.2 * dot(gradient, gradient)
        beta = _ratio(dot(gradient, gradient - last), dot(last, last)) if conjugate else 0
        direction = beta * memory["direction"] - gradient
        slope = dot(gradient, direction)
        # The shorter of two guesses: that the loss falls as far as on the last line, and that it bends as sharply.
        # Where searches are exact, a short guess only makes the parabola less accurate.
        by_fall, by_bend = _ratio(memory["fall"], slope), _ratio(-slope, memory["bend"] * dot(direction, direction))
        return direction, min(by_fall, by_bend) if by_bend > 0 and not memory["exact"] else by_fall

    def _remember(self, memory: Memory, direction: Array, before: Point, after: Point) -> None:
        move = after.weights - before.weights
        fall, bend = dot(before.gradient, move), _ratio(dot(after.gradient - before.gradient, move), dot(move, move))
        exact = abs(dot(after.gradient, move)) < -1e-3 * fall
        memory.update(direction=direction, gradient=before.gradient, fall=fall, bend=bend, exact=exact)


class LBFGS(LineSearchOptimizer):
    """Limited-memory BFGS: Newton's direction, with the curvature estimated from the last `history_size` moves.

    The arguments are PyTorch's, but the line search is always on.
    """

    curvature = 0.9  # the full step is usually right, and is rarely refused

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        weight_decay: float = 0,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f'the only line search is "strong_wolfe", not {line_search_fn!r}')
        limits = {"max_iter": max_iter, "max_eval": max_eval, "history_size": history_size}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, {"lr": lr, **limits, **tolerances, "weight_decay": weight_decay})

    def _propose(self, memory: Memory, gradient: Array) -> tuple[Array, float]:
        """Nocedal's two loops, which multiply by the estimated inverse Hessian without forming it."""
        direction, shares = -gradient, []
        for move, change, agreement in reversed(memory["history"]):
            shares.append(dot(move, direction) / agreement)
            direction -= shares[-1] * change
        _, change, agreement = memory["history"][-1]
        direction *= _ratio(agreement, dot(change, change))
        for move, change, agreement in memory["history"]:
            direction += (shares.pop() - dot(change, direction) / agreement) * move
        return direction, 1

    def _remember(self, memory: Memory, direction: Array, before: Point, after: Point) -> None:
        move, change = after.weights - before.weights, after.gradient - before.gradient
        agreement = dot(move, change)
        if agreement > 0:  # a move that saw the surface bend downwards would turn later directions uphill
            history = [*memory.get("history", ()), (move, change, agreement)]
            memory["history"] = history[-self.param_groups[0]["history_size"] :]
