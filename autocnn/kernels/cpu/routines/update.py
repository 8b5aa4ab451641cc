"""The optimisers' rules, each in one pass over a parameter."""

from __future__ import annotations

from math import pow as power
from typing import Any

from .jit import Doubles, Floats, Ints, routine
from .vectors import LANES, load, splat, sqrt, store


@routine
def sgd(with_momentum: bool) -> Any:
    def loop(settings: Doubles, count: int, w: Floats, grad: Floats, new_w: Floats, v: Floats, new_v: Floats) -> None:
        rate, momentum, decay, nesterov = splat(settings[0]), splat(settings[1]), splat(settings[2]), settings[3] != 0
        decays = settings[2] != 0
        for j in range(0, count, LANES):
            lanes = count - j
            value, direction = load(w, j, lanes), load(grad, j, lanes)
            if decays:
                direction += decay * value
            if with_momentum:
                velocity = momentum * load(v, j, lanes) + direction
                store(new_v, j, velocity, lanes)
                direction = direction + momentum * velocity if nesterov else velocity
            store(new_w, j, value - rate * direction, lanes)

    return loop


@routine
def adam() -> Any:
    def loop(settings: Doubles, count: int, w: Floats, grad: Floats, new_w: Floats, mean: Floats, new_mean: Floats,
             square: Floats, new_square: Floats, step: Ints, new_step: Ints) -> None:  # fmt: skip
        beta1, beta2, eps, decay = settings[1], settings[2], settings[3], settings[4]
        steps = float(step[0] + 1)
        rate, unbias = settings[0] / (1 - power(beta1, steps)), 1 / (1 - power(beta2, steps))
        kept = 1 - settings[0] * settings[5]
        for j in range(0, count, LANES):
            lanes = count - j
            value, g = load(w, j, lanes), load(grad, j, lanes)
            if decay:
                g += decay * value
            m = beta1 * load(mean, j, lanes) + (1 - beta1) * g
            v = beta2 * load(square, j, lanes) + (1 - beta2) * g * g
            store(new_mean, j, m, lanes)
            store(new_square, j, v, lanes)
            store(new_w, j, kept * value - rate * m / (sqrt(v * unbias) + eps), lanes)
        new_step[0] = step[0] + 1

    return loop
