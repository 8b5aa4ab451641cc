"""Schedules for the learning rate, with PyTorch's names, arguments and values."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from ..nn.absent import explain_absence
from .optimizer import Group, Optimizer


class LRScheduler:
    """Sets each group's "lr" at every `step()`. Subclasses give `_rate` or, as in PyTorch, `get_lr`.

    Where it can, a schedule scales the rate that it finds, so that several can be stepped together.
    """

    interval = "epoch"  # when `fit` steps it: after each "epoch" or each "step"
    _is_initial = False  # true during the first step, which the constructor makes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = _with_rate(optimizer), last_epoch
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("last_epoch continues a schedule: load the optimiser's state, with 'initial_lr', first")
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._is_initial = True
        self.step()
        del self._is_initial

    def _rate(self, t: int, lr: float, base: float) -> float:
        """The rate after `t` steps, from the one before and the initial one."""
        raise NotImplementedError

    def _resumed_rate(self, t: int, lr: float, base: float) -> float:
        """The first rate of a schedule that is made with `last_epoch`. The loaded optimiser has already reached it."""
        return lr

    def get_lr(self) -> list[float]:
        groups = self.optimizer.param_groups
        self.base_lrs += [group.setdefault("initial_lr", group["lr"]) for group in groups[len(self.base_lrs) :]]
        rate = self._resumed_rate if self._is_initial and self.last_epoch else self._rate
        return [rate(self.last_epoch, group["lr"], base) for group, base in zip(groups, self.base_lrs)]

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Move on by one. Call it after the optimiser's step."""
        self._advance()

    def _advance(self) -> int:
        self.last_epoch += 1
        self._set_rates(self.get_lr())
        return self.last_epoch

    def _set_rates(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(f"the schedule has {len(rates)} rates, but the optimiser has {len(groups)} groups")
        for group, lr in zip(groups, rates):
            group["lr"] = lr

    def _rewind(self) -> None:
        """Go back to before the first step, which a `SequentialLR` makes when this schedule's turn comes."""
        self.last_epoch = -1

    def _saved_attributes(self) -> list[str]:
        return [name for name in vars(self) if name not in ("optimizer", "lr_lambdas", "_schedulers")]

    def state_dict(self) -> dict[str, Any]:
        """The position, the settings and the rates reached."""
        attributes = {name: deepcopy(getattr(self, name)) for name in self._saved_attributes()}
        return attributes | {"_last_lr": self.get_last_lr()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a snapshot, whether the optimiser's state is loaded before this or after it."""
        names = self._saved_attributes()
        if missing := set(names) - state_dict.keys():
            raise ValueError(f"the state is not of a {type(self).__name__}: it lacks {', '.join(sorted(missing))}")
        # Making this schedule may have overwritten the rates of an optimiser that was loaded earlier.
        self._set_rates(state_dict.get("_last_lr", self.get_last_lr()))
        for name in names:
            setattr(self, name, deepcopy(state_dict[name]))


_LRScheduler = LRScheduler


def _with_rate(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer) or "lr" not in optimizer.defaults:
        raise TypeError(f"a schedule needs an optimiser with a learning rate, not {type(optimizer).__name__}")
    return optimizer


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(_with_rate(optimizer).param_groups)
    if isinstance(value, list | tuple) and len(value) != count:
        raise ValueError(f"{name} has {len(value)} values for {count} parameter groups")
    return list(value) if isinstance(value, list | tuple) else [value] * count


def _positive(name: str, value: Any) -> Any:
    if not value > 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return value


def _half_cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(t)`."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas: list[Callable[[int], float]] = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LambdaLR):
    """The last rate times `lr_lambda(t)`."""

    def get_lr(self) -> list[float]:
        rates = self.get_last_lr()
        if self._is_initial or self.last_epoch == 0:
            return rates
        return [lr * factor(self.last_epoch) for lr, factor in zip(rates, self.lr_lambdas)]


class _Scaled(LRScheduler):
    """A rate that is the initial one times `_factor(t)`."""

    _factor: Callable[[int], float]

    def _rate(self, t: int, lr: float, base: float) -> float:
        before = self._factor(t - 1) if t else 1
        return lr * self._factor(t) / before if before else lr


class _Stairs(_Scaled):
    """A rate that jumps at a few steps, and stays level between them."""

    def _resumed_rate(self, t: int, lr: float, base: float) -> float:
        """An optimiser may have been saved just before a jump or just after it. Either way it must jump once."""
        return lr if math.isclose(lr, base * self._factor(t)) else self._rate(t, lr, base)


class StepLR(_Stairs):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = _positive("step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.gamma ** (t // self.step_size)

    def _rate(self, t: int, lr: float, base: float) -> float:
        return lr * self.gamma if t and t % self.step_size == 0 else lr


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _rate(self, t: int, lr: float, base: float) -> float:
        return lr * self.gamma if t else lr


class MultiStepLR(_Stairs):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.gamma ** sum(step <= t for step in Counter(self.milestones).elements())

    def _rate(self, t: int, lr: float, base: float) -> float:
        return lr * self.gamma ** Counter(self.milestones)[t]  # PyTorch's state has a Counter for the list


class ConstantLR(_Stairs):
    """Holds the rate at `factor` times its value for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self.factor, self.total_iters = _positive("factor", factor), total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.factor if t < self.total_iters else 1


class LinearLR(_Scaled):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor, self.end_factor = _positive("start_factor", start_factor), end_factor
        self.total_iters = _positive("total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * min(t / self.total_iters, 1)


class PolynomialLR(_Scaled):
    """Scales the rate by (1 - t / total_iters) ** power."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = _positive("total_iters", total_iters), power
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return max(1 - t / self.total_iters, 0) ** self.power


class CosineAnnealingLR(LRScheduler):
    """Takes the rate down to `eta_min` along half a cosine of `T_max` steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(optimizer, last_epoch)

    def _rate(self, t: int, lr: float, base: float) -> float:
        if t == 0:
            return lr
        before, now = (_half_cosine(1, 0, step / self.T_max) for step in (t - 1, t))
        if (t - 1) % (2 * self.T_max) == self.T_max:  # rising from the bottom, where there is nothing to scale
            return lr + (base - self.eta_min) * now
        return self.eta_min + (lr - self.eta_min) * now / before


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first of `T_0` steps, and each next one `T_mult` times as long."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_mult < 1:
            raise ValueError(f"T_mult must be at least 1, not {T_mult}")
        self.T_0, self.T_mult, self.eta_min = _positive("T_0", T_0), T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _rate(self, t: int, lr: float, base: float) -> float:
        period = self.T_0
        while t >= period and self.T_mult > 1:
            t, period = t - period, period * self.T_mult
        return _half_cosine(base, self.eta_min, t % period / period)

    _resumed_rate = _rate


class OneCycleLR(LRScheduler):
    """Smith's one cycle: the rate rises to `max_lr` and falls to almost nothing, while the momentum does the reverse.

    Step it after every batch. For Adam the momentum is the first of its betas.
    """

    interval = "step"

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be between 0 and 1, not {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f'anneal_strategy must be "cos" or "linear", not {anneal_strategy!r}')
        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        columns = [_per_group(optimizer, name, value) for name, value in given.items()]
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError(f"{type(optimizer).__name__} has no momentum to cycle; pass cycle_momentum=False")
        self.total_steps = _positive("total_steps", total_steps)
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        # The corners of the curve: a step, with the group's keys for the rate and the momentum there.
        peak = pct_start * total_steps - 1
        self.corners = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        if three_phase:
            self.corners.append((2 * peak, "initial_lr", "max_momentum"))
        self.corners.append((total_steps - 1.0, "min_lr", "max_momentum"))
        if last_epoch == -1:
            for group, *values in zip(optimizer.param_groups, *columns):
                group.update(zip(given, values))
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def _advance(self) -> int:
        t = self.last_epoch + 1
        if t > self.total_steps:
            raise ValueError(f"OneCycleLR was made for {self.total_steps} steps, and this is step {t}")
        self.last_epoch, start = t, self.corners[0]
        for end in self.corners[1:]:
            if t <= end[0] or end is self.corners[-1]:
                break
            start = end
        fraction = (t - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1
        if self.anneal_strategy == "cos":
            fraction = _half_cosine(0, 1, fraction)
        for group in self.optimizer.param_groups:
            group["lr"] = group[start[1]] * (1 - fraction) + group[end[1]] * fraction
            if self.cycle_momentum:
                _set_momentum(group, group[start[2]] * (1 - fraction) + group[end[2]] * fraction)
        return t

    def state_dict(self) -> dict[str, Any]:
        momenta = [_momentum(group) for group in self.optimizer.param_groups if self.cycle_momentum]
        return super().state_dict() | {"_last_momentum": momenta}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group, momentum in zip(self.optimizer.param_groups, state_dict.get("_last_momentum", ())):
            _set_momentum(group, momentum)


def _momentum(group: Group) -> float:
    return group["betas"][0] if "betas" in group else group["momentum"]


def _set_momentum(group: Group, momentum: float) -> None:
    if "betas" in group:
        group["betas"] = momentum, group["betas"][1]
    else:
        group["momentum"] = momentum


class ChainedScheduler(LRScheduler):
    """Several schedules, all stepped together."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        if not schedulers or any(each.optimizer is not (optimizer or schedulers[0].optimizer) for each in schedulers):
            raise ValueError(f"{type(self).__name__} needs one or more schedules, all of the same optimiser")
        if any(isinstance(each, ReduceLROnPlateau) for each in schedulers):
            raise ValueError("ReduceLROnPlateau needs a metric at each step, so step it by itself")
        self.optimizer, self._schedulers, self.last_epoch = schedulers[0].optimizer, list(schedulers), 0

    def _advance(self) -> int:
        self.last_epoch += 1
        for each in self._schedulers:
            each._advance()
        return self.last_epoch

    def _rewind(self) -> None:
        super()._rewind()
        for each in self._schedulers:
            each._rewind()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if len(state_dict.get("_schedulers", ())) != len(self._schedulers):
            raise ValueError(f"the state is not of a {type(self).__name__} of {len(self._schedulers)} schedules")
        for each, saved in zip(self._schedulers, state_dict["_schedulers"]):
            each.load_state_dict(saved)
        super().load_state_dict(state_dict)


class SequentialLR(ChainedScheduler):
    """Several schedules in turn. At each of the `milestones` the next one starts from the initial rate."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedules need {len(schedulers) - 1} milestones, not {len(milestones)}"
            )
        self._milestones, self.last_epoch = list(milestones), -1
        while self.last_epoch <= last_epoch:
            self._advance()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if len(self._milestones) == len(self._schedulers):  # earlier files list step 0 as well
            del self._milestones[0]

    def _advance(self) -> int:
        self.last_epoch += 1
        current = self._schedulers[sum(start <= self.last_epoch for start in self._milestones)]
        if self.last_epoch in (0, *self._milestones):
            current._rewind()
            for group in self.optimizer.param_groups:
                group["lr"] = group["initial_lr"]
        current._advance()
        return self.last_epoch


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for more than `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or not 0 <= factor < 1:
            raise ValueError('mode must be "min" or "max", threshold_mode "rel" or "abs", and factor in [0, 1)')
        self.optimizer, self.min_lrs = optimizer, _per_group(optimizer, "min_lr", min_lr)
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Judge the latest value of the metric, such as the validation loss."""
        value, sign = float(metrics), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        if sign * value > sign * (self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        self.last_epoch += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for number, group in enumerate(self.optimizer.param_groups):
                floor = self.min_lrs[min(number, len(self.min_lrs) - 1)]  # a group added later shares the last one
                lower = max(group["lr"] * self.factor, floor)
                group["lr"] = lower if group["lr"] - lower > self.eps else group["lr"]


__getattr__ = explain_absence(globals())
