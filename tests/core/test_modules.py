"""Modules, their state dicts and hooks, and the initialisers."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim

IMAGES = np.random.default_rng(0).standard_normal((4, 2, 8, 8), np.float32)


def build(library):
    """A model with every way of holding a tensor."""
    nn = library.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", library.ones(1))
            self.register_buffer("scratch", library.ones(1), persistent=False)
            self.features = nn.Sequential(
                OrderedDict(conv=nn.Conv2d(2, 4, (3, 2), groups=2), norm=nn.BatchNorm2d(4), act=nn.Tanh())
            )
            self.scale = nn.Parameter(library.ones(1))
            self.register_parameter("absent", None)
            self.more = nn.ModuleList([nn.ConvTranspose2d(4, 3, 2, 2, bias=False), nn.AdaptiveAvgPool2d(2)])
            self.heads = nn.ModuleDict({"first": nn.Linear(12, 12), "norm": nn.BatchNorm1d(12, momentum=None)})
            self.tied = self.heads["first"]
            self.offsets = nn.ParameterList([nn.Parameter(library.zeros(12)), library.ones(12)])

        def forward(self, x):
            x = self.features(x * self.scale + self.shift)
            for layer in self.more:
                x = layer(x)
            x = x.flatten(1)
            for head in self.heads.values():
                x = head(x)
            return self.tied(x) + sum(self.offsets)

    return Net()


def test_names_order_shapes_and_dtypes_are_pytorchs(torch):
    ours, theirs = build(ac), build(torch)
    for listing in "named_parameters", "named_buffers", "named_modules", "named_children":
        assert [name for name, _ in getattr(ours, listing)()] == [name for name, _ in getattr(theirs, listing)()]
    assert list(dict(ours.named_parameters("net", False))) == list(dict(theirs.named_parameters("net", False)))
    found, expected = (
        [(k, t.numpy().shape, t.numpy().dtype) for k, t in m.state_dict().items()] for m in (ours, theirs)
    )
    assert found == expected
    assert ours.get_submodule("features.conv") is ours.features[0]


def test_pytorchs_weights_give_its_outputs_gradients_and_statistics(torch):
    torch.manual_seed(0)
    ours, theirs = build(ac).double(), build(torch).double()
    ours.load_state_dict(theirs.state_dict())
    for training, shift in (True, 0), (True, 1), (False, 2):
        batch = IMAGES.astype(np.float64) + shift
        y, expected = ours.train(training)(batch), theirs.train(training)(torch.tensor(batch))
        np.testing.assert_allclose(y.numpy(), expected.detach(), atol=1e-10)
        for output in y, expected:
            (output**3).sum().backward()
    for p, q in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(p.grad, q.grad, atol=1e-7)
    for key, value in theirs.state_dict().items():
        np.testing.assert_allclose(ours.state_dict()[key], value, atol=1e-10)


def test_a_state_dict_is_a_snapshot():
    model = build(ac)
    best = model.state_dict()
    values = {key: t.numpy() for key, t in best.items()}
    (model(IMAGES) ** 2).sum().backward()
    optim.SGD(model.parameters(), lr=1).step()
    assert all(np.array_equal(best[key], values[key]) for key in best)
    assert not np.array_equal(model.tied.weight, best["tied.weight"])
    model.load_state_dict(best)
    best["scale"][0] = 7
    best["shift"].zero_()
    assert all(np.array_equal(t, values[key]) for key, t in model.state_dict().items())


def test_loading_is_strict_and_all_or_nothing():
    model = nn.Linear(2, 1)
    before, good = model.weight.tolist(), {"weight": np.ones((1, 2)), "bias": [3]}
    for state, message in [
        ({"weight": good["weight"]}, "missing keys: bias"),
        ({**good, "extra": 1}, "unexpected keys: extra"),
        ({**good, "bias": 3}, r"bias has shape \(\) where the model has \(1,\)"),
        ({**good, "bias": None}, "real numbers"),
    ]:
        with pytest.raises((RuntimeError, TypeError), match=message):
            model.load_state_dict(state)
        assert model.weight.tolist() == before
    assert model.load_state_dict({"bias": [3], "extra": 1}, strict=False) == (["weight"], ["extra"])
    model.load_state_dict(good)
    good["weight"][:] = 9
    assert (model.weight.tolist(), model.bias.tolist(), model.weight.dtype) == ([[1, 1]], [3], np.float32)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8])
@pytest.mark.parametrize(
    "layer", [nn.Linear(8, 2), nn.Conv2d(2, 2, 3), nn.ConvTranspose2d(2, 2, 3), nn.BatchNorm2d(2)], ids=repr
)
def test_a_batch_is_cast_to_the_layers_dtype(layer, dtype):
    batch = abs(IMAGES * 9).astype(dtype)
    for given in batch, ac.tensor(batch):
        np.testing.assert_array_equal(layer(given).numpy(), layer(batch.astype(np.float32)).numpy(), strict=True)


def test_conversion_keeps_parameters_and_counters():
    model = build(ac)
    parameters = list(model.parameters())
    model(IMAGES).sum().backward()
    assert model.to("cpu").to(np.float64) is model
    assert all(p is q and p.dtype == p.grad.dtype == np.float64 for p, q in zip(parameters, model.parameters()))
    assert (model.scratch.dtype, model.features.norm.num_batches_tracked.dtype) == (np.float64, np.int64)
    with pytest.raises(TypeError, match="floating-point"):
        model.to(np.int64)


def test_freezing_and_clearing():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    model[0].requires_grad_(False)
    model(ac.ones(2)).backward()
    assert [p.grad is None for p in model.parameters()] == [True, True, False, False]
    model.zero_grad(set_to_none=False)
    assert (model[0].bias.grad, model[1].bias.grad.tolist()) == (None, [0])
    model.zero_grad()
    assert model[1].bias.grad is None


def test_apply_and_modes_reach_every_module():
    model, seen = nn.Sequential(nn.Sequential(nn.Dropout()), nn.Tanh()), []
    model.apply(lambda module: seen.append(type(module).__name__))
    assert seen == ["Dropout", "Sequential", "Tanh", "Sequential"]
    assert 0 in model(ac.ones(50))
    assert 0 not in model.eval()(ac.ones(50))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copied_model_is_equal_and_independent(duplicate):
    model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2)).eval()
    twin, expected = duplicate(model), model(IMAGES).numpy()
    for p in model.parameters():
        p.assign(0)
    np.testing.assert_array_equal(twin(IMAGES).numpy(), expected)


def test_containers_act_as_lists():
    layers = [nn.Tanh(), nn.ReLU(), nn.Sigmoid()]
    model = nn.Sequential(*layers)
    tail = model[1:].append(layers[0])
    assert (type(tail), list(tail), len(model), model[-1]) == (nn.Sequential, [*layers[1:], layers[0]], 3, layers[2])
    model[0] = layers[1]
    model += [layers[0]]
    assert list(model) == [layers[1], *layers[1:], layers[0]]
    assert repr(nn.Sequential(nn.Dropout(0.1))) == "Sequential(\n  (0): Dropout(p=0.1, inplace=False)\n)"


@pytest.mark.parametrize("wrap", [lambda m: [m], lambda m: OrderedDict(a=m), lambda m: [(m.weight,)]])
def test_layers_in_a_plain_container_are_not_silently_left_untrained(wrap):
    model, layer = nn.Module(), nn.Linear(1, 1)
    model.layers = wrap(layer)
    with pytest.raises(TypeError, match="nn.ModuleList"):
        model.parameters()
    model.layer = layer
    assert len(list(model.parameters())) == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: setattr(nn.Linear(1, 1), "weight", ac.ones(1, 1)), "assign"),
        (lambda: nn.Sequential(nn.ReLU), "such as nn.ReLU()"),
        (lambda: nn.Sequential([nn.ReLU()]), "expected a module"),
        (lambda: nn.ModuleDict({"train": nn.ReLU()}), "taken by a method"),
        (lambda: nn.ModuleList()(1), "no forward"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
        (lambda: nn.MSELoss(average=False), "no option average"),
        (lambda: nn.BatchNorm2d(2)(IMAGES[0]), "4 axes"),
        (lambda: nn.init.xavier_uniform_(ac.ones(3)), "two axes"),
        (lambda: nn.init.kaiming_normal_(ac.ones(3, 3), mode="in"), "fan_in"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError, KeyError, NotImplementedError), match=message):
        mistake()


def test_forward_hooks_can_replace_inputs_and_outputs():
    model = nn.Identity()
    with model.register_forward_pre_hook(lambda module, inputs: inputs[0] + 1):
        handle = model.register_forward_hook(lambda module, inputs, output: output * inputs[0])
        assert model(ac.tensor(2)).item() == 9
        assert nn.Identity()(ac.tensor(2)).item() == 2
        handle.remove()
    assert model(ac.tensor(2)).item() == 2


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("needs_gradient", [True, False])
def test_backward_hooks_match_pytorch(torch, needs_gradient):
    def run(library):
        layer, seen = library.nn.Linear(2, 2, bias=False), []
        layer.load_state_dict({"weight": library.tensor([[1.0, 2.0], [3.0, 4.0]])})

        def hook(module, dx, dy):
            seen.append([None if g is None else g.tolist() for g in (*dx, *dy)])
            return None if dx[0] is None else (dx[0] * 2,)

        handle = layer.register_full_backward_hook(hook)
        x = library.tensor([1.0, -1.0], requires_grad=needs_gradient)
        (layer(layer(x)) * x).sum().backward()
        handle.remove()
        layer(x).sum().backward()
        return seen, layer.weight.grad.tolist(), needs_gradient and x.grad.tolist()

    assert run(ac) == run(torch)


def test_summary_lists_layers_and_changes_nothing():
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten())
    rows = [line.split() for line in ac.summary(model, (1, 2, 8, 8)).splitlines()]
    assert rows[1] == ["0", "Conv2d", "(1,", "3,", "6,", "6)", "57"]
    assert rows[-2] == ["Total", "63"]
    assert (model[1].training, model[1].num_batches_tracked.item()) == (True, 0)


@pytest.mark.parametrize(
    "code",
    [
        "init.zeros_(w)",
        "init.ones_(w.data)",
        "init.constant_(w, 0.3)",
        "init.uniform_(w, -1, 3)",
        "init.normal_(w, 1, 0.5)",
        "init.xavier_uniform_(w, init.calculate_gain('tanh'))",
        "init.xavier_normal_(w)",
        "init.kaiming_uniform_(w, a=5**0.5)",
        "init.kaiming_normal_(w)",
        "init.kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
        "init.trunc_normal_(w, std=0.02)",
        "init.trunc_normal_(w, 1, 2, -2, 4)",
        "init.trunc_normal_(w, a=1.5, b=2.5)",
        "init.orthogonal_(w, 2)",
        "w = nn.Conv1d(60, 120, 5).weight",
        "w = nn.Conv3d(30, 40, 3).weight",
        "w = nn.MultiheadAttention(100, 2).in_proj_weight",
        "w.data.normal_(0, 0.02)",
        "w.data.uniform_(-0.1, 0.1)",
        "w = nn.Linear(300, 100).weight",
        "w = nn.Linear(3, 30000).bias",
        "w = nn.Conv2d(60, 120, 3, groups=2).weight",
        "w = nn.ConvTranspose2d(30, 120, 3).weight",
    ],
)
def test_initial_values_have_pytorchs_distribution(code, torch):
    def quantiles(library):
        library.manual_seed(0)
        names = {"nn": library.nn, "init": library.nn.init, "w": library.nn.Parameter(library.randn(100, 30, 3, 3))}
        exec(code, names)
        return np.quantile(names["w"].detach().numpy(), [0.01, 0.2, 0.5, 0.8, 0.99])

    expected = quantiles(torch)
    np.testing.assert_allclose(quantiles(ac), expected, rtol=0, atol=0.02 * np.ptp(expected))


@pytest.mark.parametrize("shape", [(10_000,), (100_000,), (8, 32, 20, 20)])  # large masks are computed another way
def test_dropout_keeps_the_mean_and_its_mask_serves_the_gradient(shape):
    x = ac.ones(shape, requires_grad=True)
    y = F.dropout(x, 0.3)
    y.sum().backward()
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(x.grad, y.detach())


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (4, 2, 3, 3)])
def test_orthogonal_weights(shape):
    matrix = nn.init.orthogonal_(ac.zeros(shape), gain=2).flatten(1).numpy()
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, 1e-5)


@pytest.mark.parametrize(("shape", "groups"), [((3, 5, 4), 1), ((6, 2, 3, 3), 2), ((4, 4, 3, 1, 2), 2)])
def test_dirac_weights_are_pytorchs(shape, groups, torch):
    assert nn.init.dirac_(ac.ones(shape), groups).tolist() == torch.nn.init.dirac_(torch.ones(shape), groups).tolist()


def test_parameters_go_to_a_vector_and_back():
    layer = nn.Conv2d(2, 3, 2)
    nn.utils.vector_to_parameters(ac.arange(27.0), layer.parameters())
    assert (layer.weight[0, 0].tolist(), layer.bias.tolist()) == ([[0, 1], [2, 3]], [24, 25, 26])
    vector = nn.utils.parameters_to_vector(layer.parameters())
    (vector * vector).sum().backward()
    assert (vector.tolist(), layer.bias.grad.tolist()) == (list(range(27)), [48, 50, 52])
    with pytest.raises(ValueError, match=r"\(27,\), not \(28,\)"):
        nn.utils.vector_to_parameters(ac.zeros(28), layer.parameters())


@pytest.mark.parametrize(
    "code",
    [
        "del m[2]",
        "del m[1:3]; m.append(L(5))",
        "m.insert(1, L(5)); m.insert(-1, L(6))",
        "seen = m.pop(1).out_features",
        "m = m[1:]",
        "m = m + nn.Sequential(L(5))",
        "m = m[:2] * 2; seen = len(m), len(list(m.children())), len(list(m.named_children()))",
        "m.extend([L(5), L(6)]); m[-1] = L(7)",
        "seen = [layer.out_features for layer in reversed(m)], m[1] in m",
        "m = nn.ModuleList(m); del m[0]; m.insert(2, L(5)); m += [L(6)]; m = m + m[:1]",
        "m = nn.ModuleList([L(1), None, L(2)]); seen = len(m), m[1]",
        "m = nn.ModuleDict(dict(a=L(1), b=L(2))); m['c'] = m['a']; del m['b']; seen = list(m), 'b' in m, len(m)",
        "m = nn.ModuleDict([['a', L(1)], ['b', L(2)]]); seen = m.pop('a').out_features; m.update({'c': L(3)})",
        "m = nn.ParameterDict({'a': m[0].weight, 'b': m[1].bias}); del m['a']; seen = list(m.keys())",
        "seen = m.__getattr__('1').out_features, m[0].__getattr__('weight').shape[0], hasattr(m, 'absent')",
        "m._modules['1'] = L(5); del m._modules['2']; seen = list(m._modules), list(m[0]._parameters)",
        "m._modules = OrderedDict(reversed(list(m._modules.items())))",
        "m[0].bias = None; m[0].extra = None; m[0].other = L(5); m[0].extra = L(6); m[0].bias = m[1].bias",
        "m.set_submodule('1', L(5)); seen = m.get_parameter('1.bias').shape[0], m.get_submodule('') is m",
        "m.register_buffer('b', m[0].bias.detach(), False); seen = list(m._buffers), m.get_buffer('b').shape[0]",
        "m.append(m[0]); seen = [name for name, _ in m.named_parameters(remove_duplicate=False)]",
        "seen = list(m.state_dict(prefix='net.')), m.state_dict(keep_vars=True)['0.bias'] is m[0].bias",
    ],
)
def test_editing_a_model_does_what_it_does_in_pytorch(code, torch):
    def run(nn):
        names = {"nn": nn, "L": lambda n: nn.Linear(1, n), "OrderedDict": OrderedDict, "seen": None}
        exec(f"m = nn.Sequential(L(1), L(2), L(3), L(4)); {code}", names)
        model = names["m"]
        return type(model).__name__, names["seen"], [(key, tuple(t.shape)) for key, t in model.state_dict().items()]

    assert run(nn) == run(torch.nn)


def test_a_wrapper_can_pass_attributes_on():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(super().__getattr__("inner"), name)

    assert copy.deepcopy(Wrapper(nn.Linear(2, 3))).out_features == 3


def test_hooks_can_go_first_and_see_keywords():
    layer, seen = nn.Identity(), []
    layer.register_forward_hook(lambda module, args, output: seen.append("last"))
    layer.register_forward_hook(lambda module, args, kwargs, y: seen.append(kwargs), prepend=True, with_kwargs=True)
    layer.register_forward_pre_hook(lambda module, args, kwargs: ((), {"input": args[0] + 1}), with_kwargs=True)
    assert (layer(1), seen) == (2, [{"input": 2}, "last"])


def test_a_backward_hook_on_a_layer_that_works_in_place():
    layer, seen = nn.ReLU(inplace=True), []
    layer.register_full_backward_hook(lambda module, dx, dy: seen.extend([dx[0].tolist(), dy[0].tolist()]))
    layer(ac.tensor([-1.0, 1.0], requires_grad=True) * 2).sum().backward()
    assert seen == [[0, 1], [1, 1]]


def test_observers_see_a_conversion():
    class Changes(ac.autograd.Observer):
        def changing(self, tensors):
            seen.extend(t.dtype for t in tensors if t is layer.weight)

    layer, seen = nn.Linear(2, 2), []
    with ac.autograd.observe(Changes()):
        layer.double()
    assert seen[0] == np.float32
    assert (layer.weight.dtype, layer.weight.requires_grad, layer.weight.is_leaf) == (np.float64, True, True)


def test_a_module_that_holds_one_of_our_functions_can_be_pickled():
    layer = nn.Identity()
    layer.activation = ac.exp
    assert pickle.loads(pickle.dumps(layer)).activation is ac.exp
