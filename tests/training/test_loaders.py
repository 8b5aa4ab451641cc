"""`fit`, `evaluate` and `predict` on data sets and loaders as people write them."""

import numpy as np
import pytest

import autocnn as ac
import autocnn.nn.functional as F
from autocnn import nn, optim
from autocnn.utils import data as utils
from tests.training.test_fit import blobs, fit, net, weights

X, Y = blobs()


class Samples(utils.Dataset):
    def __init__(self, make=lambda i: (X[i], Y[i])):
        self.make = make

    def __len__(self):
        return len(X)

    def __getitem__(self, i):
        return self.make(i)


class Stream(utils.IterableDataset):
    def __iter__(self):
        return zip(X, Y)


class Wrapped:
    def __len__(self):
        return 4

    def __iter__(self):
        return ((x * 2, y) for x, y in utils.DataLoader((X, Y), 16))


def normalise(x, random):
    return (x - 1) / 2


def from_dicts(samples):
    return ac.tensor(np.stack([s["image"] for s in samples])), ac.tensor([s["label"] for s in samples])


def pytorchs():
    torch = pytest.importorskip("torch")
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)), 16)


LOADERS = {
    "augment": lambda: utils.DataLoader((X, Y), 16, augment=normalise),
    "subclass": lambda: utils.DataLoader(Samples(), 16, num_workers=2),
    "tensors": lambda: utils.DataLoader(utils.TensorDataset(ac.tensor(X), ac.tensor(Y)), 16, drop_last=True),
    "sampler": lambda: utils.DataLoader(Samples(), 7, sampler=range(50, 20, -1)),
    "batch sampler": lambda: utils.DataLoader(Samples(), batch_sampler=[[3, 1, 2], [9, 8]]),
    "collate": lambda: utils.DataLoader(Samples(lambda i: {"image": X[i], "label": Y[i]}), 16, collate_fn=from_dicts),
    "stream": lambda: utils.DataLoader(Stream(), 16),
    "wrapped": Wrapped,
    "pytorch": pytorchs,
}


def arrays(loader):
    return [(np.asarray(x), np.asarray(y)) for x, y in loader]


@pytest.mark.parametrize("name", LOADERS)
def test_a_loader_trains_and_validates_as_a_loop_over_it_does(name):
    ours, theirs, loader = net(), net(), LOADERS[name]()
    history = fit(ours, loader, optim.SGD(ours.parameters(), 0.1), epochs=2, validation=loader)
    optimizer = optim.SGD(theirs.parameters(), 0.1)
    for _ in range(2):
        losses = []
        for x, y in arrays(loader):
            optimizer.zero_grad()
            (loss := F.cross_entropy(theirs(x), y)).backward()
            optimizer.step()
            losses += [loss.item()] * len(y)
    np.testing.assert_allclose(weights(ours), weights(theirs), atol=1e-12)
    x, y = map(np.concatenate, zip(*arrays(loader)))
    logits = theirs(x).numpy()
    expected = {"loss": F.cross_entropy(logits, y).item(), "accuracy": (logits.argmax(axis=1) == y).mean()}
    assert (history["loss"][-1], history["val_loss"][-1]) == pytest.approx((np.mean(losses), expected["loss"]))
    assert ac.evaluate(ours, loader) == pytest.approx(expected)
    assert ac.evaluate(ours, loader, lambda output, y: F.cross_entropy(output, y)) == pytest.approx(expected)
    np.testing.assert_allclose(ac.predict(ours, loader)[: len(x)], logits, atol=1e-12)


def test_predict_gives_every_sample_in_order_whatever_the_loader_shuffles_or_drops():
    model = net()
    for samples in Samples(), utils.TensorDataset(ac.tensor(X)):
        loader = utils.DataLoader(samples, 16, shuffle=True, drop_last=True, augment=normalise)
        np.testing.assert_allclose(ac.predict(model, loader), model(normalise(X, None)).numpy(), atol=1e-12)


def test_samples_held_out_of_a_loader_get_its_transform():
    histories = []
    for data in utils.DataLoader((X, Y), 16, augment=normalise), utils.DataLoader((normalise(X, None), Y), 16):
        histories.append(fit(net(), data, epochs=1, validation=0.2))
    assert histories[0]["val_loss"] == pytest.approx(histories[1]["val_loss"])


def test_both_a_loaders_transform_and_fits_are_applied():
    both = fit(net(), utils.DataLoader((X, Y), 16, augment=normalise), epochs=1, augment=lambda x, random: x * 3)
    assert both == fit(net(), utils.DataLoader((normalise(X, None) * 3, Y), 16), epochs=1)


@pytest.mark.parametrize("options", [{"batch_size": 8}, {"batch_size": 60, "chunk_size": 7}])
def test_a_picture_and_its_mask_come_from_one_draw(options, tmp_path):
    random = np.random.default_rng(0)
    pairs = Samples(lambda i: (picture := random.random(4), picture.copy()))
    model = nn.Linear(4, 4).double()
    model.load_state_dict({"weight": np.eye(4), "bias": np.zeros(4)})
    for epochs in 1, 2:
        options = {**options, "validation": 0.2, "checkpoint": tmp_path / "state", "resume": True}
        history = fit(model, pairs, optim.SGD(model.parameters()), "mse_loss", epochs, **options)
    assert history["loss"] == history["val_loss"] == [0, 0]
    assert ac.evaluate(model, pairs, "mse_loss") == {"loss": 0}


def test_batches_may_differ_in_shape():
    def padded(samples):
        x = np.zeros((len(samples), 1, 4, 3 + samples[0] % 4), np.float32)
        return x, np.zeros_like(x) + 2

    model, loader = nn.Conv2d(1, 1, 1), utils.DataLoader(Samples(int), 7, collate_fn=padded)
    fit(model, loader, optim.SGD(model.parameters(), 0.4), "mse_loss", 3)
    for loss in "mse_loss", lambda output, y: F.mse_loss(output, y):
        assert ac.evaluate(model, loader, loss)["loss"] < 1e-6


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (Wrapped(), {"batch_size": 4}, "leave out batch_size"),
        (Wrapped(), {"patience": 2}, "give data of its own"),
        (utils.DataLoader(Samples(lambda i: (X[i], Y[i], i)), 4, sampler=range(9)), {}, "collate_fn"),
        (utils.DataLoader(Samples(lambda i: {"x": X[i]}), 4, sampler=range(9)), {}, "collate_fn"),
        (utils.DataLoader(Samples(), 4, sampler=[]), {}, "no samples"),
    ],
)
def test_mistakes_are_named(train, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(net(), train, **options)
