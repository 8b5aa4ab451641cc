"""ResNet-18 against PyTorch, with weights going both ways."""

import numpy as np
import pytest
from PIL import Image

import autocnn as ac
import autocnn.nn.functional as F
from autocnn.models.hub import download
from autocnn.models.resnet import IMAGENET_MEAN, IMAGENET_STD, imagenet_batch, resnet18


@pytest.fixture(scope="module")
def weights():
    pytest.importorskip("huggingface_hub")
    try:
        return download("resnet18")
    except OSError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def photographs():
    data = pytest.importorskip("skimage.data")
    return imagenet_batch([data.chelsea(), data.coffee()])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def oracle(path, classes):
    from safetensors.torch import load_file

    from tests.export.torch_resnet import TorchResNet18

    model = TorchResNet18(classes)
    model.load_state_dict(load_file(path))
    return model


def error(ours, theirs):
    theirs = theirs.detach().numpy()
    return np.abs(ours.numpy() - theirs).max() / np.abs(theirs).max()


def test_pretrained_logits_match_pytorch(torch, weights, photographs):
    model = ac.models.resnet18()
    model.load_state_dict(ac.load(weights))
    with ac.no_grad(), torch.no_grad():
        logits = model.eval()(photographs)
        assert error(logits, oracle(weights, 1000).eval()(torch.tensor(photographs))) < 1e-4
    assert logits.argmax(axis=1).tolist() == [285, 967]  # Egyptian cat, espresso
    assert sum(p.size for p in model.parameters()) == 11_689_512


def test_pretrained_keeps_the_head_only_for_imagenet(weights):
    published = ac.load(weights)
    for classes, differing in (1000, set()), (3, {"fc.weight", "fc.bias"}):
        state = resnet18(classes, pretrained=True).state_dict()
        assert {key for key, t in state.items() if not np.array_equal(t, published[key])} == differing
    with pytest.raises(ValueError, match=r"\(3, height, width\)"):
        resnet18(shape=(1, 28, 28), pretrained=True)


def test_our_weights_train_alike_in_pytorch(torch, tmp_path):
    ac.manual_seed(0)
    model, x, labels = resnet18(4).double(), np.random.default_rng(0).normal(size=(3, 3, 33, 40)), [0, 3, 1]
    ac.save(model.state_dict(), tmp_path / "ours.safetensors")
    theirs = oracle(tmp_path / "ours.safetensors", 4).double()
    F.cross_entropy(model(x), labels).backward()
    torch.nn.functional.cross_entropy(theirs(torch.tensor(x)), torch.tensor(labels)).backward()
    assert list(model.state_dict()) == list(theirs.state_dict())
    assert max(error(p.grad, q.grad) for p, q in zip(model.parameters(), theirs.parameters())) < 1e-8
    assert max(error(b, c) for b, c in zip(model.buffers(), theirs.buffers())) < 1e-8


def test_imagenet_batch_takes_the_centre_as_a_viewer_shows_it():
    wide = np.zeros((40, 200), np.uint8)
    wide[:, 70:130] = 255
    batch = imagenet_batch([wide, Image.new("RGBA", (9, 30), (0, 0, 0, 0))], size=8)
    white = (1 - np.array(IMAGENET_MEAN)) / IMAGENET_STD
    np.testing.assert_allclose(batch, np.broadcast_to(white[:, None, None], (2, 3, 8, 8)), 1e-6)
    with pytest.raises(TypeError, match=r"\[picture\]"):
        imagenet_batch(wide)
    with pytest.raises(ValueError, match="8-bit"):
        imagenet_batch([wide / 255])
