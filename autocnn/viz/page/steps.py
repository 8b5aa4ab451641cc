"""What the page says about each step."""

from typing import Any

import numpy as np

from ...autograd import Tensor, no_grad
from ...kernels.types import Array
from ...ops.activation import softmax
from ...ops.conv import Conv2d
from ...ops.loss import CrossEntropy
from ...ops.matmul import Linear
from ...ops.pool import AvgPool2d, MaxPool2d
from ..folding import Box
from ..health import CANCELLED, norm, trouble
from ..names import layer, printable, symbols
from ..record import Record, Step, Use, Value
from ..replay import undisturbed
from .arrays import Packer

_VIEWS = {Conv2d: "convolution", MaxPool2d: "maxPool", AvgPool2d: "meanPool", Linear: "dense", CrossEntropy: "softmax"}


def describe(record: Record, boxes: list[Box], packer: Packer) -> list[dict[str, Any]]:
    nodes = {value: f"n{number}" for number, box in enumerate(boxes) for value in box.values}
    sums: dict[Value, Array] = {}
    described = []
    with undisturbed(), no_grad():
        for step in record.steps:
            result = step.result
            senders = [use.step.number for use in result.uses if use.grad is not None]
            inputs = [
                {"symbol": symbol, "node": nodes[use.value], **_input(use, sums, packer)}
                for use, symbol in zip(step.uses, symbols(step.node))
            ]
            output: dict[str, Any] = {
                "name": result.name,
                "node": nodes[result],
                "value": packer.add(result.array, result),
            }
            output |= {"senders": senders, "hooked": bool(step.node._hooks), **_gradient(result.grad, result, packer)}
            text = {"op": printable(step.op), "module": layer(step.module), "rule": step.rule}
            described.append({**text, "inputs": inputs, "output": output, **_special(step, packer)})
    return described


def _gradient(grad: Array | None, like: Value, packer: Packer) -> dict[str, Any]:
    if grad is None:
        return {"grad": None}
    size, cancelled = norm(grad), like.verdict == CANCELLED
    health = {"cancelled": cancelled, "trouble": None if cancelled else trouble(size)}
    return {"grad": packer.add(grad, like), "norm": f"{size:.3g}", **health}


def _input(use: Use, sums: dict[Value, Array], packer: Packer) -> dict[str, Any]:
    value = use.value
    maker = value.step
    name = f"{value.name} ({layer(maker.module)})" if maker and maker.module else value.name
    entry = {"name": name, "value": packer.add(use.array, value), "step": maker and maker.number}
    entry |= {"needs": use.step.node.needs[use.position], **_gradient(use.grad, value, packer)}
    if use.grad is not None:
        sums[value] = np.asarray(sums[value] + use.grad) if value in sums else use.grad  # in the engine's order
        hooked = bool(value.source._hooks)
        if use.received == use.expected and value.grad is not None and not hooked:
            sums[value] = value.grad
        entry |= {"received": use.received, "expected": use.expected, "sum": packer.add(sums[value], value)}
        if hooked and not maker and use.received == use.expected:
            entry["afterHook"] = packer.add(value.grad, value)
    return entry


def _special(step: Step, packer: Packer) -> dict[str, Any]:
    """What an op with a view of its own needs for it."""
    op: Any = step.node.op
    view, dy = _VIEWS.get(type(op)), step.result.grad
    if view is None or dy is None or not dy.size:
        return {}
    details: dict[str, Any] = {"view": view} | ({"window": op.window._asdict()} if hasattr(op, "window") else {})
    if view == "softmax":
        logits, targets = map(Tensor, step.inputs)  # type: ignore[arg-type]
        weights = targets.sum(axis=1, keepdims=True)  # the op takes each sample's t already multiplied by its weight
        factors = softmax(logits, 1), targets / (weights + (weights == 0)), weights * dy.reshape(-1, 1)
        details["factors"] = [packer.add(np.broadcast_to(t._array, logits.shape), step.uses[0].value) for t in factors]
    elif view == "maxPool":
        details["winners"] = packer.add(step.extras[0], step.result)
    elif view == "meanPool":
        details["scale"] = op.scale
    else:
        details["groups"] = getattr(op, "groups", 1)
        if step.uses[0].grad is None:  # backward skips it, but the first layer should show the rule too
            dx = op.vjp(0, Tensor(dy), *(Tensor(use.array) for use in step.uses))  # type: ignore[arg-type]
            details["skipped"] = packer.add(dx._array, step.uses[0].value)
    return details
