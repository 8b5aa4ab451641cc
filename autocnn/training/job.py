"""What a training was asked to do. A checkpoint keeps it, so that it is not continued as another training."""

from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from math import ceil
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..data import AlternatingFlips, Augment, Dataset
from ..optim import Optimizer
from .criterion import Criterion
from .reading import first_pair

Job = dict[str, Any]
FIRST_SETTINGS = "first settings"  # of the optimiser and the schedule, which move as the training goes on
_POSITION = "last_epoch", "_last_lr", "_last_momentum", "best", "num_bad_epochs", "cooldown_counter"  # of a schedule


def fingerprint(data: Any) -> str:
    """Tells data sets apart by what is the same at every reading."""
    if not isinstance(data, Dataset):
        return "a loader"
    size = f"{len(data)} samples of shape {data.shape}"
    if data.lazy and first_pair(data)[1][0].size > 1:  # such as masks, which a random transform may change
        return size
    digest = sha256(np.ascontiguousarray(data.labels).tobytes())
    if not data.lazy:
        for row in range(0, len(data), ceil(len(data) / 64)):
            digest.update(data.batch([row])[0].tobytes())
    return f"{size}, digest {digest.hexdigest()[:12]}"


def describe_loss(criterion: Criterion) -> str:
    if criterion.function is None:
        return describe(criterion.loss)
    return describe(partial(criterion.function, **{k: v for k, v in criterion.options.items() if v is not None}))


def describe(thing: Any) -> str:
    """A function or a setting in words that are the same in every process."""
    if isinstance(thing, partial):
        keywords = (f"{name}={describe(value)}" for name, value in sorted(thing.keywords.items()))
        return f"{describe(thing.func)}({', '.join(keywords)})"
    if isinstance(thing, Tensor | np.ndarray):
        return str(thing.tolist())
    if isinstance(thing, int | float | str | Augment | AlternatingFlips | None):
        return str(thing)
    if isinstance(thing, list | tuple):
        return f"[{', '.join(map(describe, thing))}]"
    return getattr(thing, "__name__", type(thing).__name__)


def first_settings(optimizer: Optimizer, scheduler: Any) -> Job:
    return _settings(optimizer.param_groups, scheduler and scheduler.state_dict())


def _settings(groups: list[dict[str, Any]], schedule: Mapping[str, Any] | None) -> Job:
    """The settings by name, without those that a schedule writes."""
    found = _schedule_settings(schedule or {}, "schedule's ")
    for number, group in enumerate(groups):
        left_out = ["params", "lr"] if "initial_lr" in group else ["params"]
        if "max_momentum" in group:
            left_out += "momentum", "betas"
        place = f" in group {number}" if number else ""
        found |= {f"{name}{place}": value for name, value in group.items() if name not in left_out}
    return {name: value for name, value in reversed(found.items()) if _is_plain(value)}


def _schedule_settings(state: Mapping[str, Any], prefix: str) -> Job:
    found = {f"{prefix}{name}": value for name, value in state.items() if name not in _POSITION}
    for number, inner in enumerate(state.get("_schedulers", ())):
        found |= _schedule_settings(inner, f"{prefix}part {number}'s ")
    return found


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number | None)


def difference(job: Job, saved: dict[str, Any], rate_may_move: bool) -> str | None:
    """The first thing in which `job` differs from the training in a checkpoint. An older file knows fewer things."""
    was = saved["job"]
    for name, value in job.items():
        if name != FIRST_SETTINGS and name in was and was[name] != value:
            if name == "data" and was[name].startswith(f"{value}, digest"):  # an older file holds a digest of masks
                continue
            return f"its {name} was {was[name]}, and now is {value}"
    first = was.get(FIRST_SETTINGS, {})
    # A new optimiser has the first settings. One that has trained in this process has those that were reached.
    reached = _settings(saved["optimizer"]["param_groups"], saved["scheduler"] if first else None)
    for name, value in job[FIRST_SETTINGS].items():
        if not first and rate_may_move and name.split()[0] == "lr":  # the file does not say where it started
            continue
        known = [settings[name] for settings in (first, reached) if name in settings]
        if known and value not in known:
            return f"its {name} was {known[0]}, and now is {value}"
    return None
