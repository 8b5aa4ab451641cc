"""The traced pass is the engine's own, and taking it changes nothing."""

import gc
import random
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn.autograd import Observer, observe
from autocnn.autograd.random import generator


class Witness(Observer):
    def __init__(self):
        self.seen = []

    def reversed(self, node, dy, grads):
        self.seen.append((node, dy.numpy(), [None if dx is None else dx.numpy() for dx in grads]))


@dataclass(frozen=True)
class Noisy(ac.Op):
    def forward(self, kernels, x):
        return x + np.random.random(x.shape) + generator().random() + random.random()

    def vjp(self, wanted, dy, x):
        return dy


@pytest.mark.parametrize("when", ["before", "after backward", "after the update"])
def test_steps_are_those_of_the_real_backward(net, when):
    model, x, y = net
    activations = {}
    for name, module in model.named_children():
        module.register_forward_hook(lambda m, _, out, name=name: activations.update({name: out.numpy()}))
    loss = F.cross_entropy(model(x), y)
    trace = ac.viz.trace(loss, model) if when == "before" else None
    with observe(Witness()) as witness:
        loss.backward()
    if when == "after the update":
        ac.optim.SGD(model.parameters(), lr=1).step()
    trace = trace or ac.viz.trace(loss, model)
    for number, (step, (node, dy, grads)) in enumerate(zip(trace.steps, witness.seen, strict=True), 1):
        assert (step.number, step.node) == (number, node)
        np.testing.assert_array_equal(step.dy, dy)
        for ours, theirs in zip(step.grads, grads, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    for name, value in activations.items():
        np.testing.assert_array_equal(next(step.output for step in trace if step.module == name), value)


def test_looking_changes_nothing(net, tmp_path):
    model, x, y = net
    loss = F.cross_entropy(model(x), y)
    expected = ac.grad(loss, list(model.parameters()))
    model.dense.bias.grad = marker = ac.ones(4)
    weights, randomness = model.state_dict(), generator().bit_generator.state
    ac.viz.graph(loss, model)
    ac.viz.trace(loss, model).save(tmp_path / "page.html")
    ac.viz.explain(loss, model.conv.weight, (0, 0, 0, 0))
    ac.viz.plot_gradient_flow(loss, model)
    ac.viz.plot_feature_maps(model, x)
    ac.viz.saliency(model, x)
    assert [p.grad for p in model.parameters() if p.grad is not None] == [marker]
    assert generator().bit_generator.state == randomness
    assert all(module.training for module in model.modules())
    for name, value in model.state_dict().items():
        np.testing.assert_array_equal(value.numpy(), weights[name].numpy())
    model.zero_grad()
    loss.backward()
    for parameter, gradient in zip(model.parameters(), expected):
        np.testing.assert_array_equal(parameter.grad.numpy(), gradient.numpy())


def test_a_retained_gradient_is_left_alone_and_hooks_count():
    x = ac.tensor([1.0, 2.0], requires_grad=True)
    h = x * x
    h.retain_grad()
    h.register_hook(lambda dy: -dy)
    steps = ac.viz.trace(h.sum()).steps
    assert h.grad is None
    assert steps[1].dy.tolist() == [-1, -1]


def test_an_op_that_draws_numbers_disturbs_no_generator_and_is_never_shown_wrongly(drawn):
    x = ac.tensor(np.ones(3), requires_grad=True)
    loss = ac.square(Noisy()(x) + 1).sum()
    before = generator().bit_generator.state, np.random.get_state()[2], random.getstate()
    _, square, add, noisy = ac.viz.trace(loss).steps
    sent = noisy.grads[0]
    assert noisy.output is None and add.inputs[0] is None  # No op has saved them.
    assert square.output.sum() == pytest.approx(loss.item())
    assert (generator().bit_generator.state, np.random.get_state()[2], random.getstate()) == before
    loss.backward()
    np.testing.assert_array_equal(sent, x.grad.numpy())
    with pytest.raises(ValueError, match="another result when run again"):
        ac.viz.trace(loss)
    assert all(len(edge) <= 1 for edge in drawn(ac.viz.graph(loss), "edge"))


def test_the_arrays_of_a_step_cannot_be_written_to():
    x = ac.tensor([1.0], requires_grad=True)
    with pytest.raises(ValueError, match="read-only"):
        ac.viz.trace(x * x).steps[0].inputs[0][0] = 5


def test_a_dropped_trace_frees_its_arrays_at_once_and_its_steps_outlive_it():
    loss = ac.tanh(ac.ones(3, requires_grad=True) + 1).sum()
    gc.disable()
    try:
        steps = ac.viz.trace(loss).steps
        assert repr(steps[-1]) == "3. Add: dy (3,) -> leaf (3,)"
        activation = weakref.ref(steps[-1].output.base)
        del steps
        assert activation() is None
    finally:
        gc.enable()


def test_winners_are_the_engines_even_among_ties():
    x = ac.tensor(np.ones((8, 32, 14, 14), np.float32))
    maps = F.conv2d(x, ac.randn(32, 32, 3, 3, requires_grad=True))
    maps.retain_grad()
    loss = F.max_pool2d(maps, 2).sum()
    before = ac.viz.trace(loss)
    loss.backward()
    for trace in before, ac.viz.trace(loss):
        np.testing.assert_array_equal(trace.steps[1].grads[0], maps.grad.numpy())


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("html", b"<!doctype"), ("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_save_writes_one_file_of_the_named_format(tmp_path, suffix, start):
    path = tmp_path / "new" / f"图.{suffix}"
    ac.viz.trace(ac.tensor(2.0, requires_grad=True) * 3).save(str(path))
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes().startswith(start)


def test_a_lenet_page_at_batch_64_is_under_3_mb():
    model = ac.models.lenet5()
    page = ac.viz.trace(F.cross_entropy(model(ac.rand(64, 1, 28, 28)), np.arange(64) % 10), model).html()
    assert len(page.encode()) < 3_000_000
    assert '"samples":[0,1,2,3' in page


def test_mistakes_name_their_cause(net, tmp_path):
    model, x, y = net
    old, loss = (F.cross_entropy(model(x), y) for _ in range(2))
    trace = ac.viz.trace(loss, model)
    old.backward()
    loss.backward()
    kept = tmp_path / "kept.html"
    kept.write_text("mine")
    for call, message in [
        (lambda: ac.viz.trace(loss.item()), "expected a Tensor"),
        (lambda: ac.viz.trace(loss, dict(model.named_parameters())), "nn.Module"),
        (lambda: ac.viz.trace(loss.detach()), "no graph"),
        (lambda: ac.viz.trace(model(x)), r"scalar loss, not shape \(3, 4\)"),
        (lambda: ac.viz.trace(old), "run the forward pass again"),
        (lambda: trace.save(tmp_path / "page.txt"), r"must end in \.html"),
        (lambda: trace.save(kept, samples=[3]), "batch of 3"),
        (lambda: trace.graph(depth=0), "depth"),
        (lambda: trace.graph(max_nodes=10**6), "max_nodes"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert kept.read_text() == "mine"
