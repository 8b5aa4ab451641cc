import errno
import os
import pickle
import signal

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import autocnn as ac
from autocnn import nn, optim
from autocnn.training import Checkpoint, batches

LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=4),
    arrays(st.sampled_from(["f4", ">f8", "i8", "u1", "?"]), array_shapes(min_dims=0, min_side=0, max_side=3)),
    arrays("f4", array_shapes(min_dims=0, max_side=3)).map(lambda a: ac.tensor(a).T),
)
KEYS = st.sampled_from([0, "0", "", "a", "a/0", "__metadata__", "权重"])
NESTED = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner))


def plain(value):
    if isinstance(value, ac.Tensor | np.ndarray):
        return value.shape, value.dtype.str[1:], repr(np.asarray(value).tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value)(map(plain, value)) if isinstance(value, list | tuple) else repr(value)


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(NESTED)
def test_any_nesting_comes_back(tmp_path, state):
    ac.save(state, tmp_path / "state")
    assert plain(ac.load(tmp_path / "state")) == plain(state)


def test_transposed_and_0d_arrays_come_back_in_any_reader(tmp_path):
    state = {"t": np.arange(6.0).reshape(2, 3).T, "zero": np.array(3.0), "strided": np.arange(9)[::-2]}
    ac.save(state, tmp_path / "a")
    assert plain(safetensors.numpy.load_file(tmp_path / "a")) == plain(ac.load(tmp_path / "a")) == plain(state)


def test_weights_go_to_pytorch_and_come_from_it(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    def make(nn):
        return nn.Sequential(nn.Conv2d(2, 3, (3, 2)), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(18, 4)).eval()

    x, path = np.random.default_rng(0).random((5, 2, 4, 4), np.float32), tmp_path / "weights"
    ours, theirs = make(nn), make(torch.nn)
    ac.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    np.testing.assert_allclose(ours(x).numpy(), theirs(torch.tensor(x)).detach(), atol=1e-5)
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        theirs = make(torch.nn).to(dtype)
        save_file(theirs.state_dict(), path)
        ours.load_state_dict(ac.load(path))
        np.testing.assert_allclose(ours(x).numpy(), theirs.float()(torch.tensor(x)).detach(), atol=1e-5)


def test_bad_files_are_refused_by_name(tmp_path):
    good = safetensors.numpy.save({"w": np.zeros(100)})
    cases = {
        "cut": (good[:-8], "damaged"),
        "empty": (b"", "damaged"),
        "page": (b"<!doctype html><html>", "damaged"),
        "boastful": ((1 << 60).to_bytes(8, "little") + good[8:], "damaged"),
        "pickled": (pickle.dumps({"w": [1, 2]}), "pickle"),
        "newer": (safetensors.numpy.save({}, {"autocnn_format_version": "2"}), "upgrade"),
    }
    for name, (content, message) in cases.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name}: .*{message}"):
            ac.load(tmp_path / name)
    with pytest.raises(TypeError, match="state_dict"):
        ac.save(nn.Linear(1, 1), tmp_path / "model")


def test_load_takes_pytorchs_arguments(tmp_path):
    ac.save({"epoch": 3}, tmp_path / "a")
    assert ac.load(tmp_path / "a", map_location="cpu", weights_only=True) == {"epoch": 3}
    with pytest.raises(ValueError, match="tpu"):
        ac.load(tmp_path / "a", "tpu")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    ac.save({"w": np.ones(3)}, tmp_path / "w")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        ac.save({"w": np.zeros(3)}, tmp_path / "w")
    assert ac.load(tmp_path / "w")["w"].numpy().tolist() == [1, 1, 1] and os.listdir(tmp_path) == ["w"]


@pytest.mark.posix
def test_saving_keeps_permissions_and_replaces_only_files(tmp_path):
    (tmp_path / "private").touch(0o600)
    ac.save({}, tmp_path / "private")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="folder or a device"):
        ac.save({}, tmp_path / "pipe")


class Interrupting(Checkpoint):
    """Presses Ctrl-C at every third chance to save."""

    chances = 0

    def due(self, epoch_ended):
        self.chances += 1
        if self.chances == 3:
            signal.raise_signal(signal.SIGINT)
        return False


def train(seed, kind, samples=40, **options):
    ac.manual_seed(seed)
    random = np.random.default_rng(0)
    data = random.random((samples, 1, 4, 4), np.float32), random.integers(3, size=samples)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, 3))
    optimizer = kind(model.parameters())
    if kind is optim.AdamW:
        options |= {"scheduler": optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 40), "batch_size": 5}
    history = ac.fit(model, data, optimizer, epochs=4, augment=ac.data.Augment(True, 1), progress=False, **options)
    return history, plain(model.state_dict())


@pytest.mark.parametrize("options", [{}, {"restarts": 2, "patience": 1}])
@pytest.mark.parametrize("kind", [optim.AdamW, optim.LBFGS])
def test_ctrl_c_saves_and_resuming_is_exact(tmp_path, monkeypatch, kind, options):
    monkeypatch.setattr(batches, "BLOCK_STEPS", 3)
    stops, handler = 0, signal.getsignal(signal.SIGINT)
    while True:
        try:  # only the first seed matters, since a checkpoint holds the random state
            resumed = train(stops, kind, checkpoint=Interrupting(tmp_path / "c"), resume=True, **options)
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops and resumed == train(0, kind, **options)
    assert resumed == train(9, kind, checkpoint=tmp_path / "c", resume=True, **options)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_checkpoint_is_neither_overwritten_nor_misused(tmp_path):
    path = tmp_path / "c"
    train(0, optim.Adam, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="resume=True"):
        train(0, optim.Adam, checkpoint=path)
    with pytest.raises(ValueError, match="its data was 40 samples"):
        train(0, optim.Adam, 41, checkpoint=path, resume=True)
    with pytest.raises(ValueError, match="its optimiser was Adam"):
        train(0, optim.MiniBatchGD, checkpoint=path, resume=True)
    assert path.read_bytes() == before
