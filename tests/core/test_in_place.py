"""A change in place gives PyTorch's values and gradients, or raises and changes nothing."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import autocnn as ac
from autocnn import nn

VIEWS = ["{}[1]", "{}[1:]", "{}[..., :2]", "{}.view(-1)", "{}.t()", "{}.detach()", "{}[None][0]"]
COPIES = ["{} * 1", "{}.clone()", "{}.flip(0)", "{}.t().contiguous()", "{}.t().reshape(-1)", "{}[[0]]", "{} + s"]
CHANGES = [
    "{0} += s", "{0} -= {1}.sum()", "{0}.mul_(2)", "{0}.zero_()", "{0}[0] = s", "{0}[-1] += 1", "{0}[0] = {0}[-1] * 2",
    "{0}[{0} > 1] = 0", "{0}.data.add_(1)", "{0}.clamp_(max=0.5)", "{0}[:1] = {1}.mean()", "{0} += {0}[0].clone()",
    "{0}[0].zero_()", "{0}[1:].mul_(s)", "{0}.data[-1].add_(1)",
]  # fmt: skip


def random_line(rng, names):
    first, second, target = rng.choice(sorted(names)), rng.choice(sorted(names)), rng.choice(list("abc"))
    kind = rng.choice(3, p=[0.25, 0.2, 0.55])
    if kind == 2:
        return str(rng.choice(CHANGES)).format(first, second)
    return f"{target} = {rng.choice([VIEWS, COPIES][kind]).format(first)}"


def start(library, seed):
    x = library.tensor(np.random.default_rng(seed).standard_normal((3, 3)), requires_grad=bool(seed % 3))
    s = library.tensor(np.float64(0.5), requires_grad=True)
    return {"x": x, "s": s, "a": x * 1}


def held(names):
    return {name: names[name] for name in "abc" if name in names}


def test_random_programs_agree_with_pytorch_or_raise(torch):
    ran = refused = 0
    for seed in range(250):
        rng, ours, theirs, program = np.random.default_rng(seed), start(ac, seed), start(torch, seed), []
        for _ in range(8):
            program.append(random_line(rng, held(ours)))
            try:
                exec(program[-1], {}, theirs)
            except (RuntimeError, IndexError):
                program.pop()
                break
            before = {name: t.tolist() for name, t in held(ours).items()}
            try:
                exec(program[-1], {}, ours)
            except RuntimeError as error:
                assert "clone()" in str(error), program
                assert {name: t.tolist() for name, t in held(ours).items()} == before, program
                refused += 1
                break
            ran += 1
            for name, t in held(theirs).items():
                np.testing.assert_allclose(ours[name].numpy(), t.detach().numpy(), err_msg=str(program), atol=1e-12)
        else:
            for names in ours, theirs:
                (sum(t.sin().sum() for t in held(names).values()) + names["s"]).backward()
            # PyTorch's gradient is wrong after `.data` has changed a value that its graph saved.
            if not any(".data" in line for line in program):
                assert ours["s"].grad.item() == pytest.approx(theirs["s"].grad.item()), program
    assert ran > 4 * refused > 40


def test_an_op_that_saved_the_old_values_keeps_them():
    def function(x):
        state = ac.ones(3, dtype=np.float64)
        y = x.exp()
        total = (y * y).sum()
        for _ in range(2):
            state += (state * y).tanh()
            y *= state
        return total + y.sum()

    assert ac.gradcheck(function, np.array([0.1, -0.4, 0.3]), order=2).ok


def test_only_the_last_value_for_a_place_gets_its_gradient():
    values, out = ac.tensor([1.0, 2.0, 3.0], requires_grad=True), ac.zeros(2)
    out[[0, 0, 1]] = values
    out.sum().backward()
    assert (out.tolist(), values.grad.tolist()) == ([2, 3], [0, 1, 1])


def test_a_view_that_the_change_does_not_reach_may_stay():
    t = ac.zeros(2, 2)
    first = t[0]
    t[1] = 5
    with pytest.raises(RuntimeError, match="clone"):
        t[:, 0] = 1
    del first
    t[:, 0] = 1
    assert t.tolist() == [[1, 0], [1, 5]]


def test_a_hand_written_step_may_keep_views_of_its_parameter():
    p = ac.tensor([1.0, 2.0], requires_grad=True)
    slope, offset = p
    (slope * offset).backward()
    with ac.no_grad():
        p -= p.grad
    assert (p.tolist(), slope.item()) == ([-1, 1], 1)


def test_a_result_that_cannot_fit_makes_a_new_tensor_for_an_operator_and_raises_for_a_method():
    count = same = ac.tensor(1)
    count += 0.5
    assert (count.item(), same.item()) == (1.5, 1)
    with pytest.raises(ValueError, match=r"\(2,\) does not fit"):
        count.add_(ac.ones(2))


def test_changed_tensors_and_their_views_die_without_the_garbage_collector():
    w = ac.ones(2, requires_grad=True)
    gc.disable()
    try:
        y = ac.zeros(2)
        y += w
        y *= y[:1].clone()
        views = [w[:1] for _ in range(100)]
        alive = weakref.ref(y)
        del y, views
        assert alive() is None
        assert len(w._view.family) == 1
    finally:
        gc.enable()


def test_filling_a_tensor_copies_it_only_while_something_else_holds_its_values():
    t, w = ac.zeros(100, 1000), ac.ones(1000, requires_grad=True)
    loss, snapshot = (t * w).sum(), t.clone()
    t[0] = 1
    tracemalloc.start()
    for i in range(1, 100):
        t[i] = i
        t[i, 0] += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    loss.backward()
    assert peak < t.size
    assert t[99, :2].tolist() == [100, 99]
    assert not snapshot.any()
    assert not w.grad.any()


class Patched(nn.Module):
    """Changes in place on the results of reshapes and slices, which a tool must not keep alive."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.act = nn.Linear(3, 3), nn.LayerNorm(3), nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.act(self.linear(x))
        y += self.norm(y * 1)
        y[:, 0] = y[:, 1] * 2
        y[..., 2] += 1
        out = ac.zeros(len(x), 2)
        out[:, 1] = ac.einsum("bij,bij->b", y, x).tanh_()
        return out.add_(y.max(2).values.mul_(2))


def test_the_tools_follow_changes_in_place(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    ac.manual_seed(0)
    model, batches = Patched(), [ac.randn(size, 2, 3) for size in (4, 4, 4, 4, 7)]
    assert ac.gradcheck(model, batches[0], order=2).ok
    assert "Put" in ac.viz.graph(model(batches[0]).sum()).source
    ac.viz.trace(model(batches[0]).sum(), model).save(tmp_path / "page.html")
    assert "LayerNorm" in str(ac.summary(model, batches[0]))

    def gradient(x):
        return ac.grad(model(x).sum(), model.linear.weight)[0]

    step, infer = ac.compile(gradient), ac.compile(ac.no_grad(model))
    ac.export_onnx(model, batches[0], tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for x in batches:
        np.testing.assert_allclose(step(x), gradient(x), 1e-4, 1e-5)
        for y in infer(x), session.run(None, {"input": x.numpy()})[0]:
            np.testing.assert_allclose(y, model(x).detach(), 1e-4, 1e-5)
    assert step.replays
    assert infer.replays


def test_new_data_parts_a_tensor_from_its_views():
    for t in nn.Parameter(ac.ones(2, 2)), ac.ones(2, 2):
        view = t.T
        t.data = t.data * 2
        t.data += 1
        assert (t.tolist(), view.tolist()) == ([[3, 3]] * 2, [[1, 1]] * 2)


def test_a_kept_slice_of_a_parameter_is_changed_from_its_present_values():
    p = nn.Parameter(ac.ones(2, 2))
    with ac.no_grad():
        row = p[0]
        p += 1
        row.mul_(3)
    assert p.tolist() == [[6, 6], [2, 2]]


WRITES = [
    "{}.mul_(0)", "{}.copy_(ac.zeros(2))", "{}[:] = 0", "{} *= 0", "{}.data.zero_()", "{}[:].zero_()",
    "{}.view(1, 2)[0] = 0", "nn.init.zeros_({})",
]  # fmt: skip


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("key", ["weight", "running_var"])
def test_a_write_to_a_state_dict_that_would_reach_the_model_raises(write, key):
    model = nn.BatchNorm1d(2)
    with pytest.raises(RuntimeError, match="keep_vars=True"):
        exec(write.format("model.state_dict()[key]"), globals(), {"model": model, "key": key})
    assert getattr(model, key).tolist() == [1, 1]
    with ac.no_grad():
        model.state_dict(keep_vars=True)[key].mul_(3)
    assert getattr(model, key).tolist() == [3, 3]


def test_a_state_dict_that_has_parted_from_its_model_may_be_changed():
    model = nn.BatchNorm1d(2)
    old = model.state_dict()
    with ac.no_grad():
        model.weight += 1
    fresh = model.state_dict()
    copies = copy.deepcopy(fresh), pickle.loads(pickle.dumps(fresh)), {"weight": fresh["weight"].clone()}
    fresh["weight"] = fresh["weight"] + 1
    for state in old, fresh, nn.BatchNorm1d(2).state_dict(), *copies:
        state["weight"].zero_()
        assert state["weight"].tolist() == [0, 0]
    assert model.weight.tolist() == [2, 2]
