"""What all optimisers share: groups of parameters with their settings, and state that can be saved."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from ..autograd import Op, Tensor, enable_grad, wrap
from ..nn.module import clear_gradients

Group = dict[str, Any]

_NOT_NEGATIVE = "lr", "momentum", "weight_decay", "eps", "alpha", "lr_decay", "initial_accumulator_value", "ns_steps"
_SPEED_SWITCHES = "foreach", "fused", "capturable"  # PyTorch's, which never change a result
_UNSUPPORTED = {
    "dampening": "scale lr by 1 - dampening instead",
    "maximize": "negate the loss instead",
    "amsgrad": "leave it out",
    "differentiable": "write the update with ac.grad(..., create_graph=True) instead",
}


def _refuse_unsupported(settings: Group) -> None:
    for name, advice in _UNSUPPORTED.items():
        if settings.get(name):
            raise ValueError(f"{name}={settings[name]} is not supported; {advice}")


class Optimizer:
    """Subclasses give `step`. `batch_size` and `sampling` say what they ask of `fit`."""

    batch_size: int | None = 64  # samples per step; None is the whole set
    sampling = "shuffle"  # or "sequential", or "replacement"
    step: Callable[..., Any]

    def __init__(self, params: Iterable[Any], defaults: Group, **switches: Any) -> None:
        """`switches` are the further keywords of PyTorch's optimisers. Those that change a result must be off."""
        if unknown := switches.keys() - {*_SPEED_SWITCHES, *_UNSUPPORTED}:
            raise TypeError(f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}")
        _refuse_unsupported(switches)
        if isinstance(params, Tensor | set) or not isinstance(params, Iterable) or hasattr(params, "parameters"):
            raise TypeError("an optimiser takes a list of tensors or of groups, such as model.parameters()")
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        given = list(params)
        if not given:
            raise ValueError("the optimiser got no parameters")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, group: Group) -> None:
        """Train more parameters, with any settings of their own. One listed twice is stepped once."""
        listed = [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])
        for p in listed:
            if not isinstance(p, Tensor) or not p.is_leaf:
                raise TypeError(f"only leaf tensors can be optimised, not a computed or plain {type(p).__name__}")
        if shared := set(listed) & set(self.parameters()):
            raise ValueError(f"{shared.pop().describe()} is in two parameter groups")
        group = {**self.defaults, **group, "params": list(dict.fromkeys(listed))}
        self._check(group)
        self.param_groups.append(group)

    def _check(self, group: Group) -> None:
        for name in _NOT_NEGATIVE:
            if name in group and not 0 <= group[name] < np.inf:
                raise ValueError(f"{name} must be a finite number of at least 0, not {group[name]}")
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"betas must be two numbers in [0, 1), not {group['betas']}")
        if not 0 <= group.get("rho", 0) <= 1:
            raise ValueError(f"rho must be between 0 and 1, not {group['rho']}")
        _refuse_unsupported({name: value for name, value in group.items() if name not in self.defaults})

    def parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """A snapshot in PyTorch's form: "state" by parameter number, and "param_groups"."""
        number = {p: n for n, p in enumerate(self.parameters())}
        return {
            "state": {n: deepcopy(self.state[p]) for p, n in number.items() if self.state.get(p)},
            "param_groups": [
                {
                    name: [number[p] for p in value] if name == "params" else deepcopy(value)
                    for name, value in group.items()
                }
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a snapshot. On any mismatch nothing is changed."""
        groups, parameters = state_dict["param_groups"], self.parameters()
        sizes, own_sizes = ([len(group["params"]) for group in each] for each in (groups, self.param_groups))
        if sizes != own_sizes or any(self.defaults.keys() - group.keys() for group in groups):
            raise ValueError(
                f"the state is of another optimiser: groups of {sizes} with the settings {list(groups[0])}"
            )
        for own, saved in zip(self.param_groups, groups):
            self._check({**saved, "params": own["params"]})
        loaded: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, saved in state_dict["state"].items():
            p = parameters[int(number)]
            loaded[p] = {name: self._restore(p, name, value) for name, value in saved.items()}
        self.state = loaded
        for own, saved in zip(self.param_groups, groups):
            own.update(deepcopy({name: value for name, value in saved.items() if name != "params"}))

    def _restore(self, p: Tensor, name: str, value: Any) -> Any:
        return deepcopy(value)


class FirstOrder(Optimizer):
    """An optimiser whose step is one op on each group's parameters, gradients and state."""

    def _rule(self, group: Group) -> tuple[Op, tuple[str, ...]]:
        """The update op, and the names of the state that it keeps per parameter."""
        raise NotImplementedError

    def _settings(self, group: Group) -> tuple[float, ...]:
        """The numbers that the op reads."""
        raise NotImplementedError

    def _restore(self, p: Tensor, name: str, value: Any) -> Tensor:
        if name == "step":
            return Tensor(np.asarray(value).astype(np.int64))
        if np.shape(value) not in (p.shape, ()):
            raise ValueError(f"the saved {name} of shape {np.shape(value)} does not fit {p.describe()}")
        array = np.empty_like(p._array)  # in the parameter's own order in memory
        array[...] = 0 if value is None else value
        return wrap(array)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` runs first, and its result is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            op, names = self._rule(group)
            inputs, changing = [wrap(np.array(self._settings(group), np.float64))], []
            for p in group["params"]:
                if p._grad is None:
                    continue
                inputs += p, p._grad
                changing.append(p)
                for name in names:
                    kept = self.state[p]
                    if name not in kept:
                        kept[name] = self._restore(p, name, 0)
                    inputs.append(kept[name])
                    changing.append(kept[name])
            if changing:
                op.update(changing, inputs)
        return loss
