"""First-order optimisers and gradient clipping."""

import numpy as np
import pytest

import autocnn as ac
from autocnn import nn, optim

RULES = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.5}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("RMSprop", {"momentum": 0.9, "maximize": True, "foreach": False}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 2, "maximize": True}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.5, "eps": 1e-3, "weight_decay": 0.1, "maximize": True}),
]


def start(library, name, options, dtype=np.float64):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in [(40, 50), (3,), (), (2,)]]
    parameters = [library.tensor(array, requires_grad=True) for array in arrays]
    groups = [{"params": parameters[:3]}, {"params": parameters[3], "lr": 0.02}]
    return parameters, getattr(library.optim, name)(groups, **options)


def train(parameters, optimizer, steps):
    """The rate falls, and one parameter has a gradient only now and then."""
    for step in steps:
        optimizer.zero_grad()
        used = parameters if step % 3 == 1 else parameters[:1] + parameters[2:]
        sum(((p + step).sin() + 2 * p).sum() for p in used).backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return np.concatenate([p.detach().numpy().ravel() for p in parameters])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize(("name", "options"), RULES)
def test_steps_match_pytorch(name, options, dtype, tolerance, torch):
    ours, theirs = (train(*start(library, name, options, dtype), range(8)) for library in (ac, torch))
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("source", ["autocnn", "torch"])
@pytest.mark.parametrize(("name", "options"), RULES)
def test_a_state_dict_resumes_the_run(name, options, source):
    parameters, optimizer = start(pytest.importorskip(source), name, options)
    train(parameters, optimizer, range(3))
    copies, resumed = start(ac, name, {})
    for copy, p in zip(copies, parameters):
        copy.assign(p.detach().numpy())
    resumed.load_state_dict(optimizer.state_dict())
    np.testing.assert_allclose(train(copies, resumed, range(3, 6)), train(parameters, optimizer, range(3, 6)), 1e-11)


@pytest.mark.parametrize(("name", "options"), RULES)
def test_pytorch_resumes_from_our_state_dict(name, options, torch):
    parameters, optimizer = start(ac, name, options)
    train(parameters, optimizer, range(3))
    copies, resumed = start(torch, name, {})
    for copy, p in zip(copies, parameters):
        copy.data = torch.tensor(p.numpy())
    saved = optimizer.state_dict()
    saved["state"] = {n: {k: torch.tensor(t.numpy()) for k, t in kept.items()} for n, kept in saved["state"].items()}
    resumed.load_state_dict(saved)
    np.testing.assert_allclose(train(copies, resumed, range(3, 6)), train(parameters, optimizer, range(3, 6)), 1e-11)
    assert {n: kept.keys() for n, kept in resumed.state_dict()["state"].items()} == {
        n: kept.keys() for n, kept in saved["state"].items()
    }


@pytest.mark.parametrize("shape", [(24, 40), (40, 24), (32, 4, 3, 3)])
@pytest.mark.parametrize(
    "options", [{}, {"nesterov": False, "momentum": 0.5, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"}]
)
def test_muon_is_pytorchs_on_the_flattened_kernel(shape, options, torch, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)  # PyTorch iterates with three digits
    w, *grads = np.random.default_rng(0).standard_normal((5, *shape), np.float32)
    ours, theirs = ac.tensor(w, requires_grad=True), torch.tensor(w.reshape(len(w), -1), requires_grad=True)
    optimizers = optim.Muon([ours], lr=0.1, **options), torch.optim.Muon([theirs], lr=0.1, **options)
    for grad in grads:
        ours.grad, theirs.grad = grad, torch.tensor(grad.reshape(theirs.shape))
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy().reshape(shape), atol=1e-5, strict=True)
    assert optimizers[0].defaults == optimizers[1].defaults
    assert optimizers[0].state[ours].keys() == optimizers[1].state[theirs].keys()


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (40, 2, 3, 3)])
def test_muon_adam_turns_kernels_along_the_gradients_singular_vectors_and_is_adam_for_the_rest(shape):
    w, grad = np.random.default_rng(0).standard_normal((2, *shape))
    kernels, bias, twin = (ac.tensor(x, requires_grad=True) for x in (w, np.ones(3), np.ones(3)))
    kernels.grad, bias.grad, twin.grad = grad, np.arange(3.0), np.arange(3.0)
    optim.MuonAdam([bias, kernels], lr=0.01).step()
    optim.AdamW([twin], 0.0025, (0.8, 0.99), weight_decay=0).step()
    np.testing.assert_array_equal(bias.numpy(), twin.numpy())
    assert np.linalg.norm(kernels.numpy()) == pytest.approx(np.linalg.norm(w))
    left, _, right = np.linalg.svd(grad.reshape(len(w), -1), full_matrices=False)
    step, wanted = (w - kernels.numpy()).ravel(), (left @ right).ravel()
    assert step @ wanted > 0.95 * np.linalg.norm(step) * np.linalg.norm(wanted)
    assert np.linalg.norm(step) == pytest.approx(0.01 * np.linalg.norm(w), rel=0.25)


def test_muon_adam_moves_kernels_that_start_at_zero():
    kernels = ac.zeros(2, 2, 3, 3, requires_grad=True)
    kernels.grad = np.ones(kernels.shape)
    optim.MuonAdam([kernels]).step()
    np.testing.assert_allclose(kernels.numpy(), -1 / 6, rtol=1e-5)


@pytest.mark.parametrize("kind", [optim.RMSprop, optim.Adagrad, optim.Adadelta, optim.Muon, optim.MuonAdam])
def test_a_compiled_step_follows_a_changing_rate_and_keeps_the_order_in_memory(kind):
    def trained(compile):
        ac.manual_seed(0)
        layer, x = nn.Conv2d(8, 8, 3, bias=False), ac.randn(2, 8, 5, 5)
        optimizer, strides = kind(layer.parameters()), layer.weight._array.strides

        @compile
        def step(x):
            optimizer.zero_grad()
            layer(x).tanh().sum().backward()
            optimizer.step()

        for _ in range(6):
            step(x)
            optimizer.param_groups[0]["lr"] *= 0.5
        assert layer.weight._array.strides == strides
        return layer.weight.numpy()

    np.testing.assert_allclose(trained(ac.compile), trained(lambda step: step), atol=1e-4)


def test_a_state_dict_is_a_snapshot_and_a_wrong_one_changes_nothing():
    parameters, optimizer = start(ac, "Adam", {})
    train(parameters, optimizer, range(1))
    saved = optimizer.state_dict()
    train(parameters, optimizer, range(1))
    assert (saved["state"][0]["step"].item(), saved["param_groups"][0]["lr"]) == (1, pytest.approx(9e-4))
    saved["state"][3]["exp_avg"] = np.ones(5)
    for wrong in saved, start(ac, "SGD", {})[1].state_dict(), optim.Adam(parameters).state_dict():
        with pytest.raises(ValueError, match="does not fit|another optimiser"):
            optimizer.load_state_dict(wrong)
    assert optimizer.state[parameters[0]]["step"].item() == 2


@pytest.mark.parametrize("kind", [optim.SGD, optim.MiniBatchGD, optim.BatchGD])
def test_weight_decay_and_a_parameter_listed_twice(kind):
    w = ac.tensor(2.0, requires_grad=True)
    optimizer = kind([w, w], lr=0.1, weight_decay=0.5)
    for expected in 1.8, 1.61:
        optimizer.zero_grad()
        assert optimizer.step(lambda: w.backward() or "loss") == "loss"
        assert w.item() == pytest.approx(expected)
        assert w.grad.item() == 1


def subtract(p):
    with ac.no_grad():
        p -= 0.1 * p.grad


def subtract_from_data(p):
    p.data -= 0.1 * p.grad.data


def set_data(p):
    p.data = p.data - 0.1 * p.grad


@pytest.mark.parametrize(
    "update",
    [
        subtract,
        subtract_from_data,
        set_data,
        lambda p: p.assign(p - 0.1 * p.grad),
        lambda p: p.data.sub_(p.grad, alpha=0.1),
    ],
)
def test_a_hand_written_update_trains_the_model(update):
    model, x = nn.Linear(1, 1), ac.tensor([[-1.0], [1.0]])
    for _ in range(60):
        model.zero_grad()
        ((model(x) - (3 * x + 2)) ** 2).mean().backward()
        for p in model.parameters():
            update(p)
    assert (model.weight.item(), model.bias.item()) == pytest.approx((3, 2), abs=1e-4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w: optim.SGD(w), "list of tensors"),
        (lambda w: optim.SGD(nn.Linear(1, 1)), r"model\.parameters"),
        (lambda w: optim.SGD([]), "no parameters"),
        (lambda w: optim.SGD([w * 2]), "leaf"),
        (lambda w: optim.SGD([w], lr=-1), "lr"),
        (lambda w: optim.SGD([w], lr=float("nan")), "lr"),
        (lambda w: optim.SGD([w], nesterov=True), "momentum"),
        (lambda w: optim.SGD([{"params": w, "dampening": 0.5}]), "dampening"),
        (lambda w: optim.SGD([{"params": w}, {"params": w}]), "two parameter groups"),
        (lambda w: optim.Adam([{"params": w, "betas": (0.9, 1)}]), "betas"),
        (lambda w: optim.MiniBatchGD([w], batch_size=0), "batch_size"),
        (lambda w: optim.SGD([w], dampening=0.5), "scale lr"),
        (lambda w: optim.Adam([w], maximize=True), "negate the loss"),
        (lambda w: optim.RMSprop([w], betas=(0.9, 0.9)), "no setting betas"),
        (lambda w: optim.Adadelta([w], rho=2), "rho"),
        (lambda w: optim.Muon([w]), "the rest to AdamW"),
        (lambda w: optim.Muon([ac.ones(2, 2)], adjust_lr_fn="other"), "adjust_lr_fn"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(ac.ones(2, requires_grad=True))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("clip_grad_value_", (0.5,))]
    + [("clip_grad_norm_", arguments) for arguments in [(1,), (1e3,), (1, 1), (1, 3), (0.5, "inf")]],
)
def test_clipping_matches_pytorch(name, arguments, torch):
    def clipped(library):
        parameters, _ = start(library, "SGD", {})
        sum(p.sin().sum() for p in parameters[:3]).backward()
        norm = getattr(library.nn.utils, name)(iter(parameters), *arguments)
        return np.concatenate([[float(norm or 0)], *(p.grad.numpy().ravel() for p in parameters[:3])])

    np.testing.assert_allclose(clipped(ac), clipped(torch), 1e-12)


def test_clipping_can_refuse_a_norm_that_is_not_finite():
    w = ac.ones(1, requires_grad=True)
    w.grad = [np.inf]
    with pytest.raises(RuntimeError, match="inf"):
        nn.utils.clip_grad_norm_(w, 1, error_if_nonfinite=True)


def test_every_name_of_pytorchs_is_here_or_points_to_the_absences(torch):
    for ours, theirs in (optim, torch.optim), (optim.lr_scheduler, torch.optim.lr_scheduler):
        for name in theirs.__all__:
            if not hasattr(ours, name):
                with pytest.raises(AttributeError, match="from-pytorch.md"):
                    getattr(ours, name)
