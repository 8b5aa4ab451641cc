import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autocnn as ac
from autocnn.data import Augment, DataError, DataLoader, Dataset, as_dataset, load, random_flip, random_shift
from autocnn.data import stratified_split as split


def test_digits():
    digits = load("digits")
    x, y = digits.train.batch()
    assert (len(digits.train), len(digits.test), digits.validation) == (1438, 359, None)
    assert (x.shape, x.dtype, y.dtype, x.min(), x.max()) == ((1438, 1, 8, 8), np.float32, np.int64, 0, 1)
    assert digits.classes == list("0123456789")
    assert json.loads(json.dumps(digits.preprocessing)) == digits.preprocessing
    # The first sample of the original set is a zero that starts with this row.
    firsts = [(list(part[0][0][0, 0] * 16), part[0][1]) for part in (digits.train, digits.test)]
    assert ([0, 0, 5, 13, 9, 1, 0, 0], 0) in firsts
    counts = np.bincount(np.concatenate([y, digits.test.labels]))
    assert counts.tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]
    assert np.array_equal(load("digits", seed=5).test.batch()[0], digits.test.batch()[0])


def test_the_digits_need_no_heavy_import():
    code = "import sys, autocnn.data as d; d.load(); assert not {'PIL', 'pooch', 'tqdm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64, bool])
def test_a_users_arrays_pass_through_unchanged(dtype):
    x, y = (np.arange(30).reshape(5, 6) * 7).astype(dtype), np.linspace(-3, 3, 10).reshape(5, 2)
    for data in [(x, y), [x, y], (ac.tensor(x), ac.tensor(y, requires_grad=True)), list(zip(x, y)), (list(x), list(y))]:
        got_x, got_y = as_dataset(data).batch()
        np.testing.assert_array_equal(got_x, x, strict=True)
        np.testing.assert_array_equal(got_y, y, strict=True)


def test_two_samples_are_not_mistaken_for_x_and_y():
    assert as_dataset([(np.zeros(3), 0), (np.ones(3), 1)]).labels.tolist() == [0, 1]
    x, y = as_dataset(([[0.5, 1], [2, 3]], [1, 0])).batch()
    assert (x.tolist(), x.dtype, y.tolist()) == ([[0.5, 1], [2, 3]], np.float32, [1, 0])


def test_a_pytorch_style_data_set_is_fetched_anew_for_each_batch():
    class Counting:
        calls = 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.calls += 1
            return ac.tensor([float(self.calls)]), index

    data = as_dataset(Counting())
    assert data.labels.tolist() == [0, 1, 2, 3]
    assert data.batch([0])[0] != data.batch([0])[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.zeros((3, 2)), np.zeros(4)), "3 samples.*y has 4"),
        ((np.zeros(3), 1), "single number"),
        ("digits", "autocnn.data.load"),
        (iter([]), "not list_iterator"),
        ([], "no samples"),
        ([(1, 2, 3)], "3 parts"),
        (([np.zeros(2), np.zeros(3)], [0, 1]), "one shape"),
        ([(np.zeros(n), 0) for n in (2, 2, 3)], "sample 2 has shape"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(DataError, match=message):
        as_dataset(data).batch()


def test_subsets_share_samples_and_batches_do_not():
    x = np.arange(10)
    data = Dataset(x, x + 100, files=list("abcdefghij"))
    part = data[2:][x[2:] % 2 == 0][[-1, 0]]
    assert (part.files, part.labels.tolist(), list(part)) == (["i", "c"], [108, 102], [(8, 108), (2, 102)])
    for array in data.batch():
        array[:] = 0
    assert data[3] == (3, 103)
    x[8] = 55
    assert part[0][0] == 55
    with pytest.raises(IndexError):
        data.batch([0.5])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.floats(0.01, 0.99), st.integers(0, 9))
def test_a_stratified_split_partitions_every_class_in_proportion(sizes, fraction, seed):
    y = np.repeat(np.arange(len(sizes)) * 3, sizes)
    kept, held = split((np.arange(len(y)), y), fraction, seed)
    assert sorted([*kept.batch()[0], *held.batch()[0]]) == list(range(len(y)))
    assert np.array_equal(y[held.batch()[0]], held.labels)
    for label, size in zip(np.unique(y), sizes):
        assert label in kept.labels and (size == 1 or label in held.labels)
        assert abs((held.labels == label).sum() - size * fraction) < 1


def test_a_split_follows_its_seed_and_takes_regression_targets():
    data = (np.arange(100), np.linspace(0, 1, 100))
    first, again, other = (split(data, 0.25, seed)[1].batch()[0].tolist() for seed in (1, 1, 2))
    assert first == again != other and len(first) == 25


def test_loader_batches():
    data = (np.arange(10.0), np.arange(10))
    assert [y.numpy().tolist() for _, y in DataLoader(data, 4)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    dropping = DataLoader(data, 4, drop_last=True)
    assert len(dropping) == len(list(dropping)) == 2 and len(DataLoader(data, 4)) == 3
    assert next(iter(DataLoader(data[0], 4))).shape == (4,)
    x, y = next(iter(DataLoader(load("digits"), 5)))
    assert isinstance(x, ac.Tensor) and (x.shape, y.shape) == ((5, 1, 8, 8), (5,))
    with pytest.raises(ValueError, match="batch_size"):
        DataLoader(data, 0)


def test_shuffling_follows_the_global_seed_and_changes_each_epoch():
    loader = DataLoader((np.arange(50), np.arange(50)), 50, shuffle=True)

    def epoch():
        [(x, y)] = loader
        assert np.array_equal(x.numpy(), y.numpy())
        return x.numpy().tolist()

    ac.manual_seed(3)
    first, second = epoch(), epoch()
    ac.manual_seed(3)
    assert epoch() == first != second and sorted(first) == list(range(50))


def test_flips_mirror_about_half_of_the_images():
    x = np.random.default_rng(0).random((200, 3, 4, 5))
    flipped = random_flip(x, np.random.default_rng(1))
    same, mirrored = ((flipped == other).all(axis=(1, 2, 3)) for other in (x, x[..., ::-1]))
    assert (same ^ mirrored).all() and 70 < mirrored.sum() < 130


def test_shifts_reach_every_offset_and_fill_with_zeros():
    x = np.random.default_rng(0).random((100, 2, 4, 5))
    seen = set()
    for image, moved in zip(x, random_shift(x, np.random.default_rng(1), 1)):
        padded = np.pad(image, [(0, 0), (1, 1), (1, 1)])
        [offset] = [(i, j) for i in range(3) for j in range(3) if (padded[:, i : i + 4, j : j + 5] == moved).all()]
        seen.add(offset)
    assert len(seen) == 9


def test_augmentation_repeats_from_the_same_generator_and_leaves_the_data_alone():
    x = np.random.default_rng(0).random((20, 1, 6, 6))
    before = x.copy()
    loaders = [DataLoader(x, 20, augment=Augment(True, 2), generator=np.random.default_rng(4)) for _ in range(2)]
    first, second = (next(iter(loader)).numpy() for loader in loaders)
    assert np.array_equal(first, second) and not np.array_equal(first, x) and np.array_equal(x, before)
    with pytest.raises(ValueError, match="N, C, H, W"):
        random_flip(x[0], np.random.default_rng(0))
