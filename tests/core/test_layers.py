"""Every layer against PyTorch's, and under each of the tools."""

import copy
import pickle

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:Default grid_sample")
SIGNALS, MAPS, VOLUMES = (2, 4, 7), (2, 4, 6, 5), (2, 4, 4, 5, 3)
INPUTS = {1: SIGNALS, 2: MAPS, 3: VOLUMES}
FOR_EACH_RANK = [
    "Conv{n}d(4, 2, 3, 2, 1, groups=2)",
    "Conv{n}d(4, 2, 2, padding='same', padding_mode='reflect')",
    "Conv{n}d(4, 2, 3, padding=(1, 2, 0)[:{n}], bias=False, padding_mode='circular')",
    "ConvTranspose{n}d(4, 6, 3, 2, 1, 1, 2)",
    "MaxPool{n}d(3, 2, 1, 1, False, True)",
    "AvgPool{n}d(3, 2, 1, True, False)",
    "AdaptiveAvgPool{n}d(2)",
    "AdaptiveMaxPool{n}d(1)",
    "AdaptiveMaxPool{n}d(2)",
    "BatchNorm{n}d(4)",
    "InstanceNorm{n}d(4)",
    "InstanceNorm{n}d(4, affine=True, track_running_stats=True)",
    "ConstantPad{n}d(1, 3.0)",
    "ZeroPad{n}d((1, 0) * {n})",
    "ReflectionPad{n}d(2)",
    "ReplicationPad{n}d(1)",
    "CircularPad{n}d(1)",
    "Dropout{n}d(0.0)",
]
ON_MAPS = [
    *(
        f"{name}()"
        for name in [
            "SELU",
            "SiLU",
            "Mish",
            "Hardswish",
            "LogSigmoid",
            "Softsign",
            "Softmax2d",
            "ReLU6",
            "GELU",
            "PReLU",
        ]
    ),
    "GELU('tanh')",
    "ELU(0.5)",
    "CELU(0.5)",
    "Hardtanh(-0.5, 0.3)",
    "Threshold(0.1, 2.0)",
    "Softplus(2.0, 30.0)",
    "GLU(1)",
    "PReLU(4, 0.1)",
    "GroupNorm(2, 4)",
    "LayerNorm(5, bias=False)",
    "LayerNorm([6, 5], elementwise_affine=False)",
    "LocalResponseNorm(3, 0.5)",
    "Upsample(scale_factor=2)",
    "Upsample((4, 9), mode='bicubic')",
    "UpsamplingNearest2d(7)",
    "UpsamplingBilinear2d(scale_factor=2)",
    "PixelShuffle(2)",
    "Sequential(ZeroPad2d((1, 0, 0, 0)), PixelUnshuffle(2))",
    "ChannelShuffle(2)",
    "Sequential(Unfold(3, 1, 1, 2), Fold((6, 5), 3, 1, 1, 2))",
    "Unflatten(2, (3, -1))",
    "Sequential(Linear(5, 3), Hardswish(inplace=True), Dropout(0.0, True), ReLU(True))",
    "utils.weight_norm(Conv2d(4, 2, 3))",
    "utils.weight_norm(Linear(5, 2), dim=None)",
    "utils.spectral_norm(Conv2d(4, 2, 3))",
    "utils.spectral_norm(ConvTranspose2d(4, 2, 3), n_power_iterations=2)",
    "Using(lambda m, x: m(x, output_size=(12, 9)), ConvTranspose2d(4, 2, 3, 2, 1))",
    "Using(lambda m, x: m[1](*m[0](x), x.shape), ModuleList([MaxPool2d(2, return_indices=True), MaxUnpool2d(2)]))",
    "Using(lambda m, x: x * m(x.argmax(3)), Embedding(5, 5))",
    "Using(lambda m, x: m(x, x * x), CosineSimilarity(2))",
    "Using(lambda m, x: m(x, x * x), PairwiseDistance(1.0))",
    "Using(lambda m, x: m(x, x * x, x.sin()), TripletMarginLoss(reduction='none'))",
    "Using(lambda m, x: m(x, x * x), SmoothL1Loss(beta=0.5, reduce=False))",
    "Using(lambda m, x: m(x, x * x), HuberLoss(delta=0.5, reduction='none'))",
    "Using(lambda m, x: m(x, x.exp()), KLDivLoss(reduction='none'))",
    "Using(lambda m, x: m(x[:, 0], x[:, 1], x[:, 2])[0], MultiheadAttention(5, 1, batch_first=True))",
    "Using(lambda m, x: F.grid_sample(x, F.affine_grid(m(x[:, 0, :2]), x.shape)), Linear(5, 3))",
]
CASES = [(code.format(n=n), shape) for code in FOR_EACH_RANK for n, shape in INPUTS.items()]
CASES += [(code, MAPS) for code in ON_MAPS]
CASES += [(f"Sequential(Conv{n}d(4, 2, 2), ReLU(True), BatchNorm{n}d(2), SiLU(True))", INPUTS[n]) for n in (1, 3)]
each_layer = pytest.mark.parametrize(("code", "shape"), CASES, ids=[code for code, _ in CASES])


def make(code, library=ac):
    class Using(library.nn.Module):
        """A layer that takes or gives more than one tensor."""

        def __init__(self, call, inner):
            super().__init__()
            self.call, self.inner = call, inner

        def forward(self, x):
            return self.call(self.inner, x)

    library.manual_seed(0)
    return eval(code, vars(library.nn) | {"Using": Using, "F": library.nn.functional})


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def agree(ours, theirs):
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-8, 1e-10, strict=True)


@each_layer
def test_pytorchs_state_gives_its_outputs_gradients_and_statistics(code, shape, torch):
    ours, theirs = make(code).double(), make(code, torch).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    for seed, training in enumerate([True, True, False]):
        x, y = (library.tensor(normal(shape, seed), requires_grad=True) for library in (ac, torch))
        outputs = ours.train(training)(x), theirs.train(training)(y)
        agree(*outputs)
        for output in outputs:
            output.sin().sum().backward()
        agree(x.grad, y.grad)
    for p, q in zip(ours.parameters(), theirs.parameters(), strict=True):
        agree(p.grad, q.grad)
    for key, value in theirs.state_dict().items():
        agree(ours.state_dict()[key], value)


@each_layer
def test_a_compiled_step_replays_with_the_same_results(code, shape):
    def stepper(layer):
        def step(x):
            x = x.clone().requires_grad_()
            y = layer(x)
            return y.detach(), *ac.grad(y.sin().sum(), [x, *layer.parameters()])

        return step

    plain, compiled = stepper(make(code).double()), ac.compile(stepper(make(code).double()))
    for seed in range(4):
        x = ac.tensor(normal(shape, seed))
        for found, expected in zip(compiled(x), plain(x), strict=True):
            agree(found, expected)
    assert compiled.replays, compiled.why_not_replayed


@each_layer
def test_the_checker_the_viewer_and_the_summary_take_it(code, shape, tmp_path):
    layer = make(code)
    x = ac.tensor(normal(shape), np.float32, requires_grad=True)
    assert "Total" in ac.summary(layer, x)
    assert ac.gradcheck(layer, [x])
    ac.viz.trace(layer(x).sum(), layer).save(tmp_path / "page.html")
    assert "<html" in (tmp_path / "page.html").read_text(encoding="utf-8")


@each_layer
def test_onnx_runtime_gives_the_same_at_another_batch_size(code, shape, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    layer, x = make(code).eval(), normal((5, *shape[1:])).astype(np.float32)
    ac.export_onnx(layer, x[:2], tmp_path / "layer.onnx")
    (found,) = runtime.InferenceSession(str(tmp_path / "layer.onnx")).run(None, {"input": x})
    np.testing.assert_allclose(found, layer(ac.tensor(x)).detach().numpy(), 1e-4, 1e-5)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("average", [False, True])
def test_attention_with_masks(batch_first, average, torch):
    code = f"MultiheadAttention(6, 2, batch_first={batch_first})"
    ours, theirs = make(code).double(), make(code, torch).double()
    ours.load_state_dict(theirs.state_dict())
    query, key = (normal((2, length, 6) if batch_first else (length, 2, 6), length) for length in (3, 4))
    padding = np.array([[False, False, True, True], [False, True, False, False]])
    for barred in ~np.tri(3, 4, dtype=bool), np.arange(48).reshape(4, 3, 4) % 8 == 3:
        found, expected = (
            layer(*map(library.tensor, (query, key, key, padding)), True, library.tensor(barred), average)
            for layer, library in [(ours, ac), (theirs, torch)]
        )
        for pair in zip(found, expected, strict=True):
            agree(*pair)


def test_weights_without_the_batch_counter_load():
    model = nn.Sequential(nn.BatchNorm2d(4))
    model(normal(MAPS))
    older = {key: t + 1 for key, t in model.state_dict().items() if not key.endswith("num_batches_tracked")}
    assert model.load_state_dict(older) == ([], [])
    assert (model[0].bias.tolist(), model[0].num_batches_tracked.item()) == ([1] * 4, 1)
    with pytest.raises(RuntimeError, match="missing keys: 0.running_var$"):
        model.load_state_dict({key: t for key, t in older.items() if key != "0.running_var"})


@pytest.mark.parametrize("code", ["BatchNorm2d(4)", "BatchNorm2d(4, momentum=None)"])
def test_statistics_stay_once_tracking_is_switched_off(code, torch):
    ours, theirs = make(code).double(), make(code, torch).double()
    for seed, (tracking, training) in enumerate([(True, True), (False, True), (False, False), (True, True)]):
        before, x = ours.running_mean.tolist(), normal(MAPS, seed)
        ours.track_running_stats = theirs.track_running_stats = tracking
        agree(ours.train(training)(x), theirs.train(training)(torch.tensor(x)))
        assert (ours.running_mean.tolist() == before) != tracking
        assert ours.num_batches_tracked.item() == theirs.num_batches_tracked.item()


@pytest.mark.parametrize("kind", ["weight", "spectral"])
def test_a_normalised_weight_can_be_copied_and_made_plain(kind):
    layer, x = getattr(nn.utils, f"{kind}_norm")(nn.Linear(5, 3)), normal(MAPS)
    (layer(x) - layer(x + 1)).sum().backward()  # as a discriminator sees real and made-up pictures
    with ac.no_grad():
        expected = layer.eval()(x)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer:
        getattr(nn.utils, f"remove_{kind}_norm")(twin)
        assert sorted(twin.state_dict()) == ["bias", "weight"]
        agree(twin(x), expected)


def test_an_initialiser_reaches_a_weight_under_spectral_norm():
    layer = nn.utils.spectral_norm(nn.Linear(2, 1))
    nn.init.constant_(layer.weight.data, 3)
    assert layer.weight_orig.tolist() == [[3, 3]]


def test_an_output_of_resizing_or_pooling_reads_only_its_own_window():
    x = np.ones((1, 40, 7, 7), np.float32)
    x[..., 0, 0] = np.inf
    for y in F.interpolate(x, (9, 9), mode="bilinear"), F.adaptive_avg_pool2d(x, 5), F.adaptive_max_pool2d(x, 5):
        assert np.isposinf(y.numpy()[..., 0, 0]).all()
        np.testing.assert_allclose(y.numpy()[..., 2:, :], 1, 1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_nearest_resizing_keeps_the_dtype_of_a_mask(dtype):
    mask = np.arange(4).reshape(1, 1, 2, 2).astype(dtype)
    np.testing.assert_array_equal(F.interpolate(mask, 4).numpy(), mask.repeat(2, 2).repeat(2, 3), strict=True)


def test_nearest_resizing_takes_pytorchs_entries_at_every_size(torch):
    for length in range(1, 30):
        x = np.arange(length, dtype=np.float32).reshape(1, 1, -1)
        for options in [{"size": size} for size in range(1, 50, 3)] + [{"scale_factor": f} for f in (1.1, 1.5, 2.3)]:
            for mode in "nearest", "nearest-exact":
                expected = torch.nn.functional.interpolate(torch.tensor(x), mode=mode, **options)
                assert F.interpolate(x, mode=mode, **options).tolist() == expected.tolist(), (length, options, mode)


@pytest.mark.parametrize("namespace", [nn, F, nn.init, nn.utils])
def test_an_absent_name_points_to_the_list(namespace):
    with pytest.raises(AttributeError, match="no 'LSTM'.*from-pytorch.md"):
        namespace.LSTM  # noqa: B018
