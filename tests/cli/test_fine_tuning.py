"""Training from ImageNet's weights or an earlier run's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import autocnn as ac
from autocnn.cli import settings
from autocnn.models import hub
from autocnn.models.resnet import IMAGENET_MEAN, IMAGENET_STD, imagenet_batch
from autocnn.training import tuning

TINY = "--size", 32, "--epochs", 1, "--batch-size", 16


@pytest.fixture(scope="module")
def published():
    pytest.importorskip("huggingface_hub")
    return hub.download("resnet18")


@pytest.fixture
def pictures(pictures):
    """ImageNet's features say what is in a picture, and hardly where, so one of the classes is made red."""
    for file in pictures.glob("top/*"):
        Image.fromarray(np.asarray(Image.open(file)) // np.uint8([1, 8, 8])).save(file)
    return pictures


@pytest.fixture
def go_offline(monkeypatch, tmp_path):
    def go_offline():
        constants = pytest.importorskip("huggingface_hub.constants")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))

    return go_offline


def weights_of(run):
    return {key: t.numpy() for key, t in ac.load(f"{run}/model.safetensors").items()}


def test_a_fine_tuned_run_needs_no_network_again(quick, pictures, published, go_offline):
    runtime = pytest.importorskip("onnxruntime")
    result = quick.json("train", pictures, "--pretrained", "--out", "run", *TINY)
    assert (result["model"], result["test_accuracy"]) == ("resnet18", 1)
    ours, theirs = weights_of("run"), weights_of(Path(published).parent)
    assert ours.keys() == theirs.keys()
    changed = {key for key in ours if not np.array_equal(ours[key], theirs[key])}
    assert "layer4.0.conv1.weight" in changed and "conv1.weight" not in changed
    assert not any("running" in key for key in changed)

    go_offline()
    assert quick.json("train", "--out", "run", "--resume", "--pretrained", "--epochs", 2)["epochs"] == 2
    assert np.array_equal(weights_of("run")["bn1.running_var"], theirs["bn1.running_var"])
    assert quick.json("evaluate", "run", pictures)["held_out"]["accuracy"] == 1
    [answer] = quick.json("predict", "run", pictures / "top/0.png")["predictions"]
    facts = quick.json("export", "run", "-o", "a.onnx")
    x = ac.data.load_for_prediction(pictures / "top/0.png", facts["preprocessing"]).batch()[0]
    [[logits]] = runtime.InferenceSession("a.onnx").run(None, {"input": x})
    assert (np.exp(logits) / np.exp(logits).sum())[1] == pytest.approx(answer["probability"], abs=1e-4)

    shutil.copytree(pictures / "top", pictures / "third")
    quick("train", pictures, "--weights", "run", "--out", "next", *TINY[2:])
    first, then = (json.loads(Path(run, "run.json").read_bytes()) for run in ("run", "next"))
    assert then["arguments"] == first["arguments"] | {"classes": 3} and then["settings"]["pretrained"] == "resnet18"


def test_without_a_network_the_error_leads_to_a_local_file(quick, pictures, published, go_offline):
    go_offline()
    message = quick.refuses("train", pictures, "--pretrained")
    assert "timm/resnet18.a1_in1k" in message and "--weights model.safetensors" in message
    assert not Path("runs").exists()
    shutil.copy(published, "model.safetensors")
    assert quick.json("train", pictures, "--pretrained", "model.safetensors", *TINY)["test_accuracy"] == 1
    assert "another model" in quick.refuses("train", pictures, "--pretrained", "resnet50", "--weights", published)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--pretrained pictures", "put it before --pretrained"),
        ("--pretrained --model lenet5", "takes resnet18 or resnet50"),
        ("--pretrained timm/resnet50.a1_in1k --model resnet18", "two networks"),
    ],
)
def test_mistakes(quick, words, message):
    assert message in quick.refuses("train", *words.split())


def test_the_network_prepares_small_grey_pictures_itself(published, tmp_path):
    torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    from tests.export.torch_resnet import TorchResNet18

    model, theirs = ac.models.pretrained("resnet18", 3, (1, 28, 20), weights=published), TorchResNet18(3)
    theirs.load_state_dict({key: torch.tensor(t.numpy()) for key, t in model.state_dict().items()})
    x = np.random.default_rng(0).random((2, 1, 28, 20), np.float32)
    large = torch.nn.functional.interpolate(torch.tensor(x), (140, 100), mode="bilinear").repeat(1, 3, 1, 1)
    mean, deviation = (torch.tensor(each).view(3, 1, 1) for each in (IMAGENET_MEAN, IMAGENET_STD))
    expected = theirs.eval()((large - mean) / deviation).detach().numpy()
    np.testing.assert_allclose(ac.predict(model, x), expected, atol=1e-4)
    ac.export_onnx(model, x[:1], tmp_path / "a.onnx")
    [exported] = runtime.InferenceSession(tmp_path / "a.onnx").run(None, {"input": x})
    np.testing.assert_allclose(exported, expected, atol=1e-4)


def test_few_mistakes_of_the_head_mean_little_training():
    train, asked = ac.data.Dataset(np.zeros((1000, 1, 2, 2))), {"pretrained": "resnet18"}
    recipes = [settings.complete("resnet18", asked, train, mistakes) for mistakes in (0, 125, 300)]
    assert [(each["lr"], each["epochs"]) for each in recipes] == [(1e-6, 1), (2.5e-4, 4), (1e-3, 4)]
    assert settings.complete("resnet18", asked | {"lr": 0.1}, train, 0)["lr"] == 0.1


def test_another_optimiser_gets_a_gentle_rate_too():
    train = ac.data.Dataset(np.zeros((500, 1, 2, 2)))
    asked = ({"pretrained": "resnet18", "optimizer": name} for name in ("adamw", "adam", "lbfgs"))
    assert [settings.complete("resnet18", each, train)["lr"] for each in asked] == pytest.approx([2.5e-4, 2.5e-4, 1])


def test_resnet50_knows_a_cat_and_a_coffee(published):
    data = pytest.importorskip("skimage.data")
    model = ac.models.resnet50(pretrained=True)
    assert sum(p.size for p in model.parameters()) == 25_557_032
    cat, coffee = ac.predict(model, imagenet_batch([data.chelsea(), data.coffee()])).argmax(axis=1)
    assert 281 <= cat <= 285 and coffee == 967


def test_fine_tuning_from_python(pictures, published):
    data = ac.data.load(pictures, size=32)
    model = ac.models.pretrained("resnet18", len(data.classes), (3, 128, 128))  # so that nothing is enlarged
    history = ac.training.fine_tune(model.eval(), data.train, epochs=1, batch_size=16, progress=False)
    assert history["accuracy"][0] > 0.9 and ac.evaluate(model, data.test)["accuracy"] == 1


def test_the_head_is_the_weighted_least_squares_one():
    class Plain(ac.nn.Module):
        def __init__(self):
            self.features, self.fc = ac.nn.Flatten(), ac.nn.Linear(5, 3)

    random, model, by_class = np.random.default_rng(0), Plain(), np.array([0.5, 1, 3])
    x, y = random.random((40, 5), np.float32), random.integers(3, size=40)
    mistakes = tuning.fit_head(model, ac.data.Dataset(x, y), by_class)
    weights = by_class[y]
    ridge = tuning.RIDGE * np.trace(np.cov(x.T, aweights=weights, ddof=0)) * weights.mean()
    rows = np.vstack([np.column_stack([x, np.ones(40)]) * weights[:, None] ** 0.5, ridge**0.5 * np.eye(5, 6)])
    targets = np.vstack([np.eye(3)[y] * weights[:, None] ** 0.5, np.zeros((5, 3))])
    solved = np.column_stack([p.detach().numpy() for p in model.fc.parameters()])
    np.testing.assert_allclose(solved, tuning.LOGIT_SCALE * np.linalg.lstsq(rows, targets)[0].T, atol=1e-4)
    left_out = [rows[i] @ np.linalg.lstsq(np.delete(rows, i, 0), np.delete(targets, i, 0))[0] for i in range(40)]
    assert mistakes == np.count_nonzero(np.argmax(left_out, axis=1) != y)


@pytest.mark.parametrize("source", ["old", "old/model.safetensors"])
def test_other_classes_get_a_new_head(quick, pictures, source):
    quick("train", "--model", "mlp", "--epochs", 1, "--out", "old")
    same_network = () if source == "old" else ("--model", "mlp", "--size", 8, "--channels", 1)
    quick("train", pictures, "--weights", source, "--lr", 0, "--epochs", 1, "--out", "new", *same_network)
    old, new = weights_of("old"), weights_of("new")
    assert [new[key].shape[0] for key in new if not np.array_equal(old[key], new[key])] == [2, 2]
    assert "new head" in quick.err


def test_as_many_classes_under_other_names_get_a_new_head_too(quick, pictures):
    quick("train", pictures, "--model", "mlp", "--epochs", 1, "--out", "old")
    (pictures / "top").rename(pictures / "above")
    quick("train", pictures, "--weights", "old", "--lr", 0, "--epochs", 1, "--out", "new")
    old, new = weights_of("old"), weights_of("new")
    assert sum(not np.array_equal(old[key], new[key]) for key in new) == 2
    assert "not trained with --pretrained" in quick.refuses("train", pictures, "--weights", "old", "--pretrained")
