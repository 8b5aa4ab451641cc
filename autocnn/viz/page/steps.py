"""What the page knows of a pass: its tensors, its ops, and the layers that the ops form."""

from itertools import accumulate
from typing import Any

import numpy as np

from ...autograd import no_grad
from ...nn import Parameter
from ..folding import Box, by_module, deepest_level
from ..health import CANCELLED
from ..moves import GATHERS, SCATTERS, moved_inputs
from ..names import layer, printable
from ..record import Record, Step, Use, Value
from ..replay import undisturbed
from ..rules import summary_of
from .arrays import Packer
from .views import is_broadcast, parts_of, view_of
from .wording import label_of, word


def describe(record: Record, packer: Packer, depth: int | None) -> dict[str, Any]:
    """The ops and the layers are in the order of the backward pass. All three refer to one another by position."""
    layers = by_module(record.steps[::-1], deepest_level(record.steps, depth))[::-1]
    outputs = {box.steps[-1].result: layer(box.module.name) for box in layers if box.module}
    values = [*(step.result for step in record.steps), *record.leaves]
    numbers = {value: number for number, value in enumerate(values)}
    taken = set(filter(None, map(label_of, values)))
    with undisturbed(), no_grad():
        return {
            "tensors": [_tensor(value, outputs.get(value), record, packer) for value in values],
            "ops": [_op(step, numbers, taken, packer) for step in record.steps],
            "layers": list(map(_layer, layers)),
        }


def _layer(box: Box) -> dict[str, Any]:
    ops = [step.number - 1 for step in reversed(box.steps)]
    if box.module is None:
        return {"ops": ops, "name": "", "kind": printable(box.steps[0].op)}
    return {
        "ops": ops,
        "name": layer(box.module.name),
        "kind": printable(box.module.kind.__name__),
        "about": summary_of(box.module.kind),
    }


def _op(step: Step, numbers: dict[Value, int], taken: set[str], packer: Packer) -> dict[str, Any]:
    result, wording = step.result, word(step, taken)
    inputs = []
    for use, label in zip(step.uses, wording.inputs):
        arrays = {"value": packer.add(use.array, use.value), "grad": packer.add(use.grad, use.value)}
        if is_broadcast(use):
            arrays["parts"] = packer.add(parts_of(use), result)
        needs = step.node.needs[use.position]
        received = 0 if use.grad is None else _senders(use.value).index(use) + 1
        inputs.append({"tensor": numbers[use.value], "label": label, "needs": needs, "received": received, **arrays})
    arrays = {"value": packer.add(step.call.output, result), "grad": packer.add(result.grad, result)}
    return {
        "title": printable(step.op),
        "module": layer(step.module),
        "forward": wording.forward,
        "rule": wording.backward,
        "broadcasts": wording.broadcasts,
        "output": {"tensor": numbers[result], "label": wording.output, **arrays},
        "inputs": inputs,
        **view_of(step, packer),
    }


def _senders(value: Value) -> list[Use]:
    return [use for use in value.uses if use.grad is not None]


def _tensor(value: Value, output_of: str | None, record: Record, packer: Packer) -> dict[str, Any]:
    verdict, hooked = value.verdict, bool(value.source._hooks)
    senders = _senders(value)
    sums = list(accumulate((use.grad for use in senders), lambda a, b: np.asarray(a + b)))  # in the engine's order
    if sums and not hooked and value.grad is not None:
        sums[-1] = value.grad  # These are the same numbers, and the page need not hold them twice.
    shares = [
        {"op": use.step.number - 1, "grad": packer.add(use.grad, value), "sum": packer.add(so_far, value)}
        for use, so_far in zip(senders, sums)
    ]
    return {
        "name": _title(value, output_of),
        "named": value.is_named,
        "maker": value.step and value.step.number - 1,
        "listed": _has_own_row(value, record),
        "shape": value.shape,
        "lost": value.array is None,
        "grad": packer.add(value.grad, value),
        "shares": shares,
        "hooked": hooked,
        "norm": None if value.grad is None else f"{value.grad_norm:.3g}",
        "cancelled": verdict == CANCELLED,
        "trouble": None if verdict == CANCELLED else verdict,
    }


def _title(value: Value, output_of: str | None) -> str:
    step = value.step
    if value.is_named or step is None:
        return value.name
    if output_of:
        return f"output of {output_of}"
    first = step.uses[0].value
    moves = isinstance(step.node.op, GATHERS + SCATTERS) and len(moved_inputs(step)) == 1
    if moves and isinstance(first.source, Parameter) and step.call.output.size >= first.source.size:
        return f"{first.name}, rearranged"
    return f"result of {value.name}"


def _has_own_row(value: Value, record: Record) -> bool:
    """Whether the list of layers shows this leaf. It leaves out the layers' own tensors, and nameless constants."""
    if value.step or (value.is_named and not label_of(value) and value.uses[0].step.within):
        return False
    return value.is_named or value.needs_grad or value is record.input
