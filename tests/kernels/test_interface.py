"""What ops, the table of kernels and the back ends promise one another."""

from types import SimpleNamespace

import numpy as np
import pytest

import autocnn as ac
from autocnn.autograd import Observer, observe
from autocnn.kernels import backend, host, reference
from autocnn.kernels.kernel import Namespace, fused, like
from autocnn.kernels.symbolic import sketch
from autocnn.nn import functional as F
from tests.ops.table import all_rows
from tests.ops.test_table import Sample


class Sealed:
    """An array that only a kernel can open."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim, self.size = (
            array,
            array.shape,
            array.dtype,
            array.ndim,
            array.size,
        )

    def __bool__(self):
        return bool(self.array)


def opening(kernel):
    def call(*arguments):
        result = kernel.definition(*(x.array if type(x) is Sealed else x for x in arguments))
        return tuple(map(Sealed, result)) if type(result) is tuple else Sealed(result)

    return call


class Auditor(Observer):
    def applied(self, op, inputs, outputs):
        if op.is_built_in and not op.is_random:
            result = op.forward(Namespace(opening), *(Sealed(t._array) for t in inputs))
            assert {type(x) for x in (result if type(result) is tuple else [result])} == {Sealed}, op
            computation = sketch(op.forward, map(like, inputs))
            assert computation.needs_values or list(map(like, computation.outputs)) == list(map(like, outputs)), op


def test_every_forward_goes_through_kernels_that_foretell_their_results():
    with observe(Auditor()):
        for row in all_rows():
            Sample(row, 0).results(lambda x: ac.tensor(x, np.float32))


def test_a_back_end_follows_from_the_array(monkeypatch):
    class Elsewhere(np.ndarray):
        pass

    def build(computation, arrays, plain, reuse, fixed):
        return backend.Runnable(lambda x: [call.function for call in computation.calls][-1])

    monkeypatch.setattr(backend, "_BACKENDS", dict(backend._BACKENDS))
    builder = SimpleNamespace(takes=lambda computation: True, build=build)
    backend.register(backend.Backend(SimpleNamespace(ndarray=Elsewhere), np.random.default_rng, lambda: builder))
    x = np.ones(1000, np.float32)
    assert (host.relu(x) == 1).all()
    assert host.relu(x.view(Elsewhere)) is np.maximum


def test_a_kernel_has_one_name():
    with pytest.raises(ValueError, match="already a kernel named relu"):
        fused()(reference.relu)
    with pytest.raises(AttributeError, match="no kernel named 'rellu'"):
        host.rellu  # noqa: B018


def test_a_small_operand_in_the_middle_does_not_decide_for_a_large_one():
    """The choice of code may not depend on what ran before."""
    chosen, small, large = np.array(True), np.ones((), np.float32), np.ones((40, 20, 30), np.float32).transpose(0, 2, 1)
    host.where(chosen, small, small)
    assert host.where(chosen, large, small).base is not None  # from the back end's pool, where NumPy's has no base


def test_a_compiled_step_with_every_usual_layer_is_one_program(monkeypatch):
    from autocnn.compiler import replay

    nn, schedules, schedule = ac.nn, [], replay._schedule
    monkeypatch.setattr(replay, "_schedule", lambda *arguments: schedules.append(schedule(*arguments)) or schedules[-1])
    body = nn.Sequential(nn.BatchNorm2d(8), nn.Hardswish(), nn.ReflectionPad2d(1), nn.GroupNorm(2, 8), nn.Dropout())
    head = nn.Sequential(nn.Upsample(scale_factor=2), nn.Flatten(2), nn.LayerNorm(256), nn.GELU())
    optimizer = ac.optim.AdamW([*body.parameters(), *head.parameters()])

    @ac.compile
    def step(x, labels):
        optimizer.zero_grad()
        y = body(x)
        by_hand = y * ac.sigmoid(y.mean(axis=(2, 3), keepdims=True)) * ac.ones(4, 1, 1, 1).bernoulli_(0.9)
        loss = F.cross_entropy(head(ac.concatenate([y[:, :2], by_hand], 1)).amax(axis=2), labels)
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(4):
        step(ac.randn(4, 8, 6, 6), ac.tensor([0, 1, 2, 3]))
    assert step.replays and schedules
    assert [sum(len(call.outputs) > 1 for call in calls) for calls in schedules] == [1] * len(schedules)
    assert all(len(calls[-1].outputs) > 20 for calls in schedules)  # nothing is left to do after it


def test_a_compiled_step_pads_with_a_tensor_and_refuses_a_power_at_its_line():
    @ac.compile
    def step(x, value, exponent):
        try:
            x = x * ac.tensor([2]) ** exponent
        except ValueError:
            x = -x
        return ac.pad(x, 1, constant_values=value)

    for n in 1, 1, 1, 2, -1:
        found = step(ac.ones(1), ac.tensor(float(n)), ac.tensor([n])).tolist()
        assert found == [n, 2**n if n > 0 else -1, n]
