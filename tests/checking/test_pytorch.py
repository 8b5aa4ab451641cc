"""PyTorch programs, unedited. tests/benchmarks/gradcheck_rates.py runs every fault and correct case in PyTorch."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import autocnn as ac

from . import correct, held_out, planted
from .test_gradcheck import failure_of

torch = pytest.importorskip("torch")
from .in_pytorch import TORCH  # noqa: E402

FAULTS = {fault.name: fault for fault in planted.FAULTS + held_out.FAULTS}
ONE_OF_EACH_KIND = {fault.kind: fault for fault in FAULTS.values() if fault.name != "mean pool: tiled"}


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def function_of(forward, backward):
    """A Function that saves its inputs, from two functions of tensors."""

    class Own(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, *grads):
            return backward(*grads, *ctx.saved_tensors)

    return Own.apply


@pytest.mark.parametrize("fault", ONE_OF_EACH_KIND.values(), ids=lambda fault: fault.name)
def test_a_buried_fault_has_the_same_cause_as_in_numpy(fault):
    caught, pinned, cause, report = planted.outcome(fault, TORCH, dtype=np.float32)
    assert caught and pinned and cause == ("unknown" if fault.kind == "unknown" else "right"), report


def test_no_false_alarm():
    for seed in range(34):
        name, function, inputs = correct.case(seed, TORCH)
        assert ac.gradcheck(function, inputs, raise_exception=False), name


def test_a_broadcast_that_pytorch_sums_is_no_fault_and_is_noted():
    function, inputs = planted.bury(FAULTS["bias: not summed"], TORCH)
    assert torch.autograd.gradcheck(function, inputs)
    assert "A broadcast is not summed" in str(ac.gradcheck(function, inputs, eps=1e-6, atol=1e-4))


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(x, gain, wrong=False):
        return x * gain

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.wrong = inputs[2]

    @staticmethod
    def backward(ctx, dy):
        x, gain = ctx.saved_tensors
        return dy * gain, (torch.mean if ctx.wrong else torch.sum)(dy * x, 0), None


class Gain(torch.nn.Module):
    def __init__(self, wrong):
        super().__init__()
        self.gain, self.wrong, self.calls = torch.nn.Parameter(leaf(4)), wrong, 0

    def forward(self, x):
        self.calls += 1
        return Scale.apply(x, self.gain, self.wrong)


def network(wrong):
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), Gain(wrong), nn.ReLU(inplace=True), nn.Dropout(0.2))


def test_a_fault_in_a_module_is_pinned_on_its_layer_and_lines():
    report = ac.gradcheck(network(wrong=True), leaf(5, 3), raise_exception=False)
    (failure,) = report.failures
    assert (failure.op, failure.input, failure.kind, failure.layer) == ("Scale", 1, "factor", "2 (Gain)")
    for part in "(gain, shape (4,))", "def backward(ctx, dy):", "return Scale.apply(x, self.gain":
        assert part in str(failure)
    assert [row.name for row in report.tensors if row.status == "wrong"] == ["2.gain"]


def test_everything_is_left_as_found():
    model, x = network(wrong=False), leaf(5, 3)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    assert len(ac.gradcheck(model, x).tensors) == 6
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state) and model[2].calls == 0
    assert all(t.grad is None for t in (x, *model.parameters()))
    assert type(Scale.apply(x, leaf(3)).grad_fn).__name__ == "ScaleBackward"


KERNEL = torch.tensor([[1.0, 2.0, 0.0], [0.0, -1.0, 3.0], [4.0, 0.0, 1.0]])[None, None]


def filled(x):
    out = torch.FloatTensor(*x.shape)
    out[:] = x.exp()
    return out


def only_float32(x):
    assert x.dtype == torch.float32
    return x.sin()


# A forward, its backward, a wrong backward, and the kind of that mistake.
NATIVE = {
    "relu at its kink": (lambda x: x.clamp(min=0), lambda g, x: g * (x > 0).float(),
                         lambda g, x: g * (x < 0).float(), "mask"),
    "a float32 constant": (lambda x: torch.conv2d(x, KERNEL), lambda g, x: torch.conv_transpose2d(g, KERNEL),
                           lambda g, x: torch.conv_transpose2d(g, -KERNEL), "sign"),
    "casts": (lambda x: x.half().tanh().float(), lambda g, x: g / x.to(torch.float32).cosh() ** 2,
              lambda g, x: g * (1 - x * x), "argument"),
    "a buffer": (filled, lambda g, x: g * filled(x), lambda g, x: filled(x), "upstream"),
    "float32 only": (only_float32, lambda g, x: g * x.cos(), lambda g, x: -g * x.cos(), "sign"),
    "two outputs": (lambda x: (x.sin(), x.sum(3)), lambda a, b, x: a * x.cos() + b[..., None],
                    lambda a, b, x: 2 * (a * x.cos() + b[..., None]), "factor"),
    "indices": (lambda x: tuple(x.sort()), lambda g, _, x: g.scatter(3, x.argsort(), g),
                lambda g, _, x: None, "missing"),
    "raises": (torch.sin, lambda g, x: g * x.cos(), lambda g, x: g.mm(x), "raises"),
}  # fmt: skip


@pytest.mark.parametrize("name", NATIVE)
def test_functions_written_in_pytorch(name):
    forward, right, wrong, kind = NATIVE[name]
    x = (leaf(2, 1, 4, 5) * (torch.arange(5) > 0)).detach().requires_grad_()
    assert ac.gradcheck(lambda x: function_of(forward, right)(x / 3), x).ok
    assert failure_of(function_of(forward, wrong), x).kind == kind


def test_a_change_in_place_must_be_declared():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, declares, factor):
            ctx.factor = factor
            ctx.mark_dirty(*[x] if declares else [])
            return x.mul_(2)

        @staticmethod
        def backward(ctx, dy):
            return ctx.factor * dy, None, None

    def function(x, *options):
        h = x.sin()
        doubled = Double.apply(h, *options)
        return h if options[0] else h + doubled

    assert ac.gradcheck(function, (leaf(3), True, 2)).ok
    assert failure_of(function, (leaf(3), True, 1)).kind == "factor"
    assert failure_of(function, (leaf(3), False, 2)).kind == "writes"


def test_a_backward_may_ignore_an_output_that_the_program_ignores():
    def centre(sign):
        return function_of(lambda x: (x - x.mean(0), x.mean(0)), lambda g, _, x: sign * (g - g.mean(0)))

    assert ac.gradcheck(lambda x: centre(1)(x)[0].tanh(), leaf(4, 3)).ok
    assert failure_of(lambda x: centre(-1)(x)[0].tanh(), leaf(4, 3)).kind == "sign"
    assert failure_of(centre(1), leaf(4, 3)).op == "Own"


def test_a_write_to_the_incoming_gradient_fails_where_pytorch_shares_it():
    relu = function_of(torch.relu, lambda g, x: g.mul_(x > 0))
    x = leaf(3, 4, dtype=torch.float64)
    for function in lambda x: x.sin() + relu(x), lambda x: relu(x).sum():
        with pytest.raises(RuntimeError):
            torch.autograd.gradcheck(function, x)
        failure = failure_of(function, x)
        assert failure.kind == "writes" and "def backward" in str(failure)
    assert ac.gradcheck(lambda x: torch.dropout(relu(x).sin(), 0.5, True), leaf(3, 4)).ok


def test_second_derivatives():
    assert ac.gradcheck(lambda x, gain: Scale.apply(x.sin(), gain).tanh(), (leaf(2, 3), leaf(3)), order=2).ok
    cube = function_of(lambda x: x**3, lambda g, x: 3 * g * x * x.detach())
    assert ac.gradcheck(cube, leaf(4)).ok
    failure = failure_of(cube, leaf(4), order=2)
    assert (failure.op, failure.order) == ("Own", 2)
    with pytest.raises(ValueError, match="use order=2"):
        ac.gradcheck(lambda x: torch.autograd.grad((cube(x) + x).sum(), x, create_graph=True), leaf(4))


def test_detach_is_meant_and_a_detour_is_not():
    def normalised(x):
        with torch.no_grad():
            size = x.norm()
        return x / size + (x.round() - x).detach() * x.data

    assert "Held fixed" in str(ac.gradcheck(normalised, leaf(5)))
    assert failure_of(lambda x: x * torch.from_numpy(x.detach().cpu().numpy()), leaf(5)).kind == "cut"
    assert failure_of(lambda x: x * x.sum().item(), leaf(5)).kind == "cut"
    assert failure_of(lambda x: (x * 0).sqrt(), leaf(5)).kind == "non-finite"


def test_pytorch_stays_optional():
    code = "import sys, numpy, autocnn; autocnn.gradcheck(autocnn.tanh, numpy.ones(2)); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
