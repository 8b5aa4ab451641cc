"""Stopping at the first NaN or infinity."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..autograd import Node, Observer, Op, Tensor, observe, state
from ..kernels.types import Array
from ..ops.elementwise import Clip
from ..tracing.source import quoted, user_line
from .source import input_name, layer_name


class Bad(NamedTuple):
    entry: tuple[int, ...]
    value: float

    def __str__(self) -> str:
        return ("NaN" if np.isnan(self.value) else f"{self.value}") + (f" at {list(self.entry)}" if self.entry else "")


def first_bad(array: Array) -> Bad | None:
    """The first entry that is NaN or infinite."""
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return None
    entry = tuple(int(i) for i in np.unravel_index(np.argmin(finite), array.shape))
    return Bad(entry, float(array[entry]))


class AnomalyError(FloatingPointError, RuntimeError):
    """An op gave a NaN or an infinity. `op` is its name, `location` its FILE:LINE and `input` a position or None."""

    op: str
    input: int | None
    location: str


class _Watch(Observer):
    """Raises at a value that is not finite."""

    def __init__(self) -> None:
        self.lines: WeakKeyDictionary[Node, str] = WeakKeyDictionary()

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if outputs[0]._node:
            self.lines[outputs[0]._node] = user_line()
        bad = next(filter(None, (first_bad(t._array) for t in outputs)), None)
        if not bad or state.reversing:  # a vjp may compute an infinity and then mask it
            return
        arrays = [t._array for t in inputs]
        spoilt = [i for i, array in enumerate(arrays) if first_bad(array) and not _is_bound(op, array)]
        lines = [f"input {_named(op, i)}: {_describe(array, bad, outputs[0].shape)}" for i, array in enumerate(arrays)]
        position = spoilt[0] if spoilt else _likely_culprit(arrays, bad, outputs[0].shape)
        summary = f"the forward of {op.name} gave {bad}"
        summary += f"; its input {position} was already not finite" if spoilt else " from finite inputs"
        raise _error(summary, op, position, user_line(), state.scope, lines)

    def reversed(self, node: Node, dy: Tensor, grads: Sequence[Tensor | None]) -> None:
        for position, dx in enumerate(grads):
            if dx is not None and (bad := first_bad(dx._array)):
                saved = {f"input {_named(node.op, i)}": t._array for i, t in enumerate(node.inputs)}
                saved |= {} if node.output is None else {"output": node.output}
                saved["incoming gradient"] = dy._array
                lines = [f"{name}: {_describe(array, bad, dx.shape)}" for name, array in saved.items()]
                summary = f"the backward of {node.op.name} gave {bad} for input {position}"
                location = self.lines.get(node, "a line that ran before detect_anomaly began")
                raise _error(summary, node.op, position, location, node.scope, lines)


def _is_bound(op: Op, array: Array) -> bool:
    """A one-sided clip has an infinite bound, which is not what went wrong."""
    return isinstance(op, Clip) and array.ndim == 0 and not np.isnan(array)


def _entry(array: Array, bad: Bad, shape: tuple[int, ...]) -> Any:
    """The value that lines up with the bad entry, if the shapes broadcast."""
    try:
        return np.broadcast_to(array, shape)[bad.entry]
    except (ValueError, IndexError):
        return None


def _likely_culprit(arrays: list[Array], bad: Bad, shape: tuple[int, ...]) -> int | None:
    """A zero (the divisor, so the last one), or else the input with the largest values."""
    zeros = [i for i, array in enumerate(arrays) if _entry(array, bad, shape) == 0]
    sizes = [float(np.abs(array).max(initial=0)) for array in arrays]
    negatives = [i for i, array in enumerate(arrays) if np.isnan(bad.value) and (_entry(array, bad, shape) or 0) < 0]
    return zeros[-1] if zeros else negatives[0] if negatives else int(np.argmax(sizes)) if arrays else None


def _named(op: Op, position: int) -> str:
    return f"{position} ({name})" if (name := input_name(op, position)) else str(position)


def _describe(array: Array, bad: Bad, shape: tuple[int, ...]) -> str:
    parts = [f"shape {array.shape}"]
    if own := first_bad(array):
        parts.append(f"holds {own}")
    elif array.size and array.dtype.kind in "iuf":
        parts.append(f"from {array.min():.6g} to {array.max():.6g}")
        parts += [] if (value := _entry(array, bad, shape)) is None else [f"{value:.6g} at that entry"]
    return ", ".join(parts)


def _error(summary: str, op: Op, position: int | None, location: str, scope: Any, lines: list[str]) -> AnomalyError:
    lines = [f"at {quoted(location)}", *([f"in layer {layer_name(scope)}"] if scope else []), *lines]
    error = AnomalyError("\n  ".join([summary, *lines]))
    error.op, error.input, error.location = op.name, position, location
    return error


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Within this `with` block or decorated function, raise at the first op to give a NaN or an infinity."""
    with observe(_Watch()), np.errstate(all="ignore"):  # the error says more than NumPy's warning
        yield
