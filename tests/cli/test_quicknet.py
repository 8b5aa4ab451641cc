import json
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autocnn as ac
from autocnn.cli import settings


def blurred_noise(shape):
    """Neighbouring pixels are alike, as in photos."""
    noise = np.random.default_rng(0).random((*shape[:2], shape[2] + 1, shape[3] + 1), np.float32)
    return sliding_window_view(noise, (2, 2), axis=(2, 3)).mean(axis=(4, 5))


@pytest.fixture
def stripes(tmp_path):
    """Three classes: noise with a bright row, with a bright column, and with neither."""
    x, y = (blurred_noise((96, 3, 16, 16)) * 100).astype(np.uint8), np.arange(96) % 3
    x[y == 0, :, 5] += 150
    x[y == 1, :, :, 5] += 150
    np.savez(tmp_path / "stripes.npz", x=x, y=y)
    np.savez(tmp_path / "two.npz", x=x[y < 2], y=y[y < 2])
    return "stripes.npz"


@pytest.mark.parametrize("shape", [(3, 16, 20), (1, 28, 28), (1, 48, 50), (2, 130, 90)])
def test_the_first_layer_whitens_and_the_model_fits_the_pictures(shape):
    x = blurred_noise((400_000 // np.prod(shape), *shape))
    model = ac.models.quicknet(4, shape, (8, 8, 8), examples=x)
    maps = model[0](x).numpy()[:, :, 1:-1, 1:-1]  # the border has seen the padding
    pixels = np.moveaxis(maps, 1, 0).reshape(maps.shape[1], -1)
    half = len(pixels) // 2
    np.testing.assert_allclose(np.cov(pixels[:half]), np.eye(half), atol=0.06)
    np.testing.assert_allclose(pixels.mean(axis=1), 0, atol=0.06)
    np.testing.assert_allclose(pixels[:half], -pixels[half:], atol=1e-4)
    assert model(x[:2]).shape == (2, 4)
    assert max(model[:-3](x[:2]).shape[2:]) <= 8


def test_blank_pictures_give_finite_scores():
    x = np.ones((4, 3, 16, 16), np.float32)
    assert np.isfinite(ac.models.quicknet(2, x.shape[1:], (4, 4), examples=x)(x).detach().numpy()).all()


@pytest.mark.parametrize(
    ("samples", "shape", "asked", "model"),
    [
        (1000, (3, 32, 32), {"flip": True, "shift": 4, "epochs": 2, "batch_size": 32}, "quicknet"),
        (999, (3, 32, 32), {}, "cnn"),
        (50, (3, 32, 32), {"effort": "high"}, "quicknet"),
        (1000, (1, 8, 8), {"effort": "high"}, "cnn"),
        (1000, (3, 15, 99), {}, "cnn"),
        (1000, (3, 32, 32), {"lr": 0.003}, "cnn"),
        (1000, (3, 32, 32), {"optimizer": "lbfgs"}, "cnn"),
        (1000, (3, 32, 32), {"batch_size": 1}, "cnn"),
    ],
)
def test_the_default_model(samples, shape, asked, model):
    data = ac.data.Dataset(np.zeros((samples, *shape), np.uint8), np.arange(samples) % 2)
    assert settings.default_model(asked, data) == model


def test_high_effort_trains_resumes_exports_and_serves_as_a_start(quick, stripes):
    runtime = pytest.importorskip("onnxruntime")
    result = quick.json("train", stripes, "--effort", "high", "--flip", "--epochs", 3, "--out", "run")
    assert result["model"] == "quicknet" and result["test_accuracy"] > 0.9
    assert "cannot resume with normal" in quick.refuses("train", "--out", "run", "--resume", "--effort", "normal")
    assert quick.json("train", "--out", "run", "--resume", "--epochs", 4)["epochs"] == 4

    quick("export", "run", "-o", "run.onnx")
    x = blurred_noise((5, 3, 16, 16))
    model, session = ac.cli.common.load_run(Path("run"), None)[0], runtime.InferenceSession("run.onnx")
    with ac.no_grad():
        scores = model(x).numpy()
    for pictures in x, x[..., ::-1].copy():
        np.testing.assert_allclose(session.run(None, {"input": pictures})[0], scores, atol=1e-4)

    assert quick.json("train", "two.npz", "--weights", "run", "--epochs", 1, "--out", "next")["classes"] == ["0", "1"]
    first, second = (json.loads(Path(run, "run.json").read_text())["arguments"] for run in ("run", "next"))
    assert first["mirror"] and not second["mirror"] and second["maps"] == first["maps"]


def test_alternating_flips_show_each_picture_both_ways_in_any_two_epochs():
    x = np.zeros((40, 1, 1, 2), np.float32)
    x[:, 0, 0, 0] = np.arange(1, 41)
    model, seen = ac.nn.Sequential(ac.nn.Flatten(), ac.nn.Linear(2, 2)), []
    model.register_forward_pre_hook(lambda _, inputs: seen.extend((inputs[0].numpy() @ [1, -1]).ravel()))
    ac.fit(model, (x, np.arange(40) % 2), epochs=3, batch_size=8, augment=ac.data.AlternatingFlips(), progress=False)
    first, second, third = (sorted(epoch, key=abs) for epoch in np.reshape(seen[-120:], (3, 40)))
    assert first == third == [-value for value in second]
    assert 10 < sum(value > 0 for value in first) < 30
