"""Data sets, samplers and the loader, with PyTorch as the oracle."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import autocnn as ac
from autocnn.data import DataError, as_dataset, stratified_split
from autocnn.utils import data as ours
from autocnn.utils.data import DataLoader

Point = namedtuple("Point", "x y")
X, Y = np.arange(42, dtype=np.float32).reshape(7, 2, 3), np.arange(7)


@pytest.fixture
def theirs():
    return pytest.importorskip("torch.utils.data")


def plain(batch):
    if isinstance(batch, dict):
        return type(batch).__name__, {key: plain(part) for key, part in batch.items()}
    if isinstance(batch, tuple | list):
        return getattr(batch, "_fields", None), [plain(part) for part in batch]
    return (batch.numpy().dtype.kind, batch.numpy().tolist()) if hasattr(batch, "numpy") else batch


class Flipping(ours.Dataset):
    """A picture and its mask, flipped together at random."""

    def __init__(self):
        self.random, self.calls = np.random.default_rng(0), []

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.calls.append(index)
        picture = np.arange(4, dtype=np.float32)[:: self.random.choice([1, -1])]
        return picture, picture > 1


def test_a_picture_and_its_mask_come_from_one_call():
    for wrap in (lambda d: d), (lambda d: ours.Subset(d, range(40))), as_dataset:
        samples = Flipping()
        loader = DataLoader(wrap(samples), 8, shuffle=True, num_workers=2)
        assert len(loader) == 5 and samples.calls == []
        assert all(np.array_equal(x.numpy() > 1, mask.numpy()) for x, mask in loader)
        assert sorted(samples.calls) == list(range(40))
    for part in stratified_split(Flipping()):
        x, mask = part.batch()
        assert np.array_equal(x > 1, mask)


@pytest.mark.parametrize("wrap", [lambda samples: samples, lambda samples: DataLoader(samples, 8, shuffle=True)])
def test_fit_sees_each_mask_with_its_own_picture(wrap):
    def loss(output, mask):
        return ((output > 1) != mask).sum() + 0 * output.sum()

    model = ac.nn.Linear(4, 4, bias=False)
    model.weight.assign(np.eye(4))
    history = ac.fit(model, wrap(Flipping()), loss=loss, epochs=2, validation=wrap(Flipping()), progress=False)
    assert history["loss"] == history["val_loss"] == [0, 0]


@pytest.mark.parametrize("kind", [ac.data.Dataset, ours.TensorDataset, ours.Subset])
def test_a_subclass_with_its_own_getitem_is_called(kind):
    class Negated(kind):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return -x, y

    data = Negated(list(zip(X, Y)), range(7)) if kind is ours.Subset else Negated(X, Y)
    assert np.array_equal(next(iter(DataLoader(data, 7)))[0].numpy(), -X)
    assert np.array_equal(as_dataset(data).batch()[0], -X)


@pytest.mark.parametrize("count", [2, 7])
@pytest.mark.parametrize(
    "sample",
    [
        lambda n: (X[n], n),
        lambda n: (X[n], X[n] > 9, n / 2),
        lambda n: {"image": X[n], "label": np.int64(n), "file": f"{n}.png", "size": [n, 3]},
        lambda n: OrderedDict(b=(n, {"c": True}), a=X[n]),
        lambda n: ((X[n], -X[n]), n),
        lambda n: Point(X[n], "name"),
        lambda n: (X[n],),
        lambda n: n,
        str,
    ],
)
def test_batches_have_the_structure_of_the_samples(theirs, sample, count):
    samples = [sample(n) for n in range(count)]
    assert plain(list(DataLoader(samples, 3))) == plain(list(theirs.DataLoader(samples, 3)))


def test_in_a_pair_a_list_of_numbers_is_one_array():
    [(x, y)] = DataLoader([([0, 0.5], 0), ([1, 0], 1), ([1, 1], 0)], 3)
    assert (x.tolist(), x.dtype, y.tolist()) == ([[0, 0.5], [1, 0], [1, 1]], np.float32, [0, 1, 0])


def stream(library):
    class Stream(library.IterableDataset):
        def __iter__(self):
            return zip(X, Y)

    return Stream()


@pytest.mark.parametrize(
    "make",
    [
        lambda lib, data: lib.DataLoader(dataset=data, batch_size=3, drop_last=True),
        lambda lib, data: lib.DataLoader(data, 2, False, [6, 0, 3]),
        lambda lib, data: lib.DataLoader(data, batch_sampler=[[1, 2], [5]]),
        lambda lib, data: lib.DataLoader(data, batch_sampler=lib.BatchSampler(lib.SequentialSampler(data), 4, False)),
        lambda lib, data: lib.DataLoader(data, 3, collate_fn=lambda batch: tuple(zip(*batch))),
        lambda lib, data: lib.DataLoader(data, 3, collate_fn=lambda batch: lib.default_collate(batch[1:] or batch)),
        lambda lib, data: lib.DataLoader(data, batch_size=None),
        lambda lib, data: lib.DataLoader(lib.Subset(lib.Subset(data, [6, 4, 2, 0]), data.tensors[1][1:]), sampler=[0]),
        lambda lib, data: lib.DataLoader(data + lib.Subset(data, np.array([-1, 2])), 4),
        lambda lib, data: lib.DataLoader(lib.TensorDataset(data.tensors[0]), 4),
        lambda lib, data: list(lib.DataLoader(stream(lib), 3, drop_last=True)),
        lambda lib, data: lib.DataLoader(data, 2, sampler=lib.WeightedRandomSampler([0, 0, 0, 2.5], 3)),
        lambda lib, data: [len(part) for part in lib.random_split(data, [0.5, 0.3, 0.2])],
    ],
)
def test_loaders_agree_with_pytorch(theirs, make):
    import torch

    mine = make(ours, ours.TensorDataset(ac.tensor(X), ac.tensor(Y)))
    expected = make(theirs, theirs.TensorDataset(torch.tensor(X), torch.tensor(Y)))
    assert len(mine) == len(expected) and plain(list(mine)) == plain(list(expected))


def test_random_splits_and_samplers():
    data = ours.TensorDataset(np.arange(100))
    ac.manual_seed(0)
    first, second = ours.random_split(data, [70, 30])
    assert sorted(first.indices + second.indices) == list(range(100)) != first.indices + second.indices
    ac.manual_seed(0)
    assert ours.random_split(data, [0.7, 0.3])[1].indices == second.indices and first.dataset is data
    assert sorted(ours.SubsetRandomSampler(ac.tensor([9, 4, 7]))) == [4, 7, 9]
    assert sorted(np.bincount(list(ours.RandomSampler(range(4), num_samples=10)))) == [2, 2, 3, 3]
    drawn = list(ours.WeightedRandomSampler([ac.tensor(weight) for weight in (1.0, 0.0, 3.0)], 4000))
    np.testing.assert_allclose(np.bincount(drawn) / 4000, [0.25, 0, 0.75], atol=0.03)
    assert sorted(ours.WeightedRandomSampler([1, 0, 99], 2, replacement=False)) == [0, 2]


def test_a_sampler_follows_its_generator():
    samplers = (ours.WeightedRandomSampler(Y, 8, generator=np.random.default_rng(seed)) for seed in (1, 1, 2))
    first, again, other = map(list, samplers)
    assert first == again != other and len(first) == 8 and 0 not in first


def test_gradients_pass_through_a_batch():
    x = ac.tensor(X, requires_grad=True)
    for data in ours.TensorDataset(x), [(row,) for row in x]:
        x.grad = None
        next(iter(DataLoader(data, 3)))[0].sum().backward()
        assert x.grad.numpy().mean(axis=(1, 2)).tolist() == [1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DataLoader([{"a": X[:n]} for n in (1, 1, 2)], 3), r"sample 2 has shape \(2, 2, 3\) at \['a'\]"),
        (lambda: DataLoader([{"a": 1}, {"a": 1, "b": 2}], 2), "sample 1 has the keys"),
        (lambda: DataLoader([(1, 2), (1, 2), (1, 2, 3)], 3), "sample 2 has 3 parts"),
        (lambda: DataLoader([(1, None)]), r"sample 0\[1\] is a NoneType.*collate_fn"),
        (lambda: DataLoader(X, shuffle=True, sampler=[0]), "leave out shuffle"),
        (lambda: DataLoader(X, 2, batch_sampler=[[0]]), "leave out batch_size"),
        (lambda: DataLoader(stream(ours), shuffle=True), "its own order"),
        (lambda: ours.TensorDataset(X, Y[1:]), r"\[7, 6\]"),
        (lambda: ours.random_split(X, [3, 3]), "add up to the 7"),
        (lambda: ours.WeightedRandomSampler([1, -1], 2), "at least 0"),
        (lambda: ours.WeightedRandomSampler([1, 0], 2, False), "without replacement"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ValueError, match=message):
        list(make())


def test_a_collate_fn_turns_any_samples_into_pairs():
    samples = [{"x": x, "y": y} for x, y in zip(X, Y)]
    with pytest.raises(DataError, match="collate_fn returns"):
        as_dataset(samples).batch()
    data = DataLoader(samples, collate_fn=lambda batch: tuple(ours.default_collate(batch).values())).as_dataset()
    assert np.array_equal(data[2:].batch([0, -1])[0], X[[2, 6]]) and data[2:].labels.tolist() == [2, 3, 4, 5, 6]
