import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from autocnn.data import DataError, load, load_for_evaluation, storage

pytestmark = pytest.mark.filterwarnings("ignore:.*copies")  # these test splits are cut from the training samples


@pytest.fixture
def saved(tmp_path):
    def saved(**arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return saved


@pytest.mark.parametrize(
    "keys",
    ["x_train y_train x_test y_test", "trainX trainY testX testY", "train_images train_labels test_images test_labels"],
)
def test_splits(saved, images, labels, keys):
    data = load(
        saved(**dict(zip(keys.split(), [images, labels, images[:2], labels[:2]])), x_val=images[1:2], y_val=[1])
    )
    assert [len(part) for part in (data.train, data.validation, data.test)] == [12, 1, 2]
    assert np.array_equal(data.train.batch()[0][:, 0], images / np.float32(255))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.int64),
        lambda x: x.astype(">f8"),
        lambda x: x / 255,
        lambda x: x / 127.5 - 1,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.reshape(12, 16),
        lambda x: x[:, None],
        lambda x: x[..., None],
        np.asfortranarray,
    ],
)
def test_every_scale_and_layout_gives_the_same_pixels(saved, little_memory, images, labels, form):
    x = load(saved(x=form(images), y=labels), test_fraction=0).train.batch()[0]
    np.testing.assert_allclose(x, images[:, None] / np.float32(255), atol=1e-6, strict=True)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_colour_first_or_last(saved, axes):
    x = np.random.default_rng(0).integers(0, 256, (2, 3, 5, 6), dtype=np.uint8)
    assert np.array_equal(load(saved(x=x.transpose(axes), y=[0, 1])).train.batch()[0], x / np.float32(255))


@pytest.mark.parametrize(
    ("form", "classes"),
    [
        (lambda y: y[:, None], "0 1 2"),
        (lambda y: np.eye(3)[y], "0 1 2"),
        (lambda y: y * 1.0, "0 1 2"),
        (lambda y: np.array([-1, 2, 10])[y], "-1 2 10"),
        (lambda y: np.array(["a", "b", "权"])[y], "a b 权"),
        (lambda y: np.array([b"a", b"b", b"c"])[y], "a b c"),
    ],
)
def test_labels(saved, images, labels, form, classes):
    data = load(saved(x=images, y=form(labels)), test_fraction=0)
    assert (data.classes, data.train.labels.tolist()) == (classes.split(), labels.tolist())


def test_sorted_data_gets_a_stratified_hold_out_and_is_evaluated_whole(saved):
    path = saved(x=np.arange(200, dtype=np.uint8).reshape(50, 2, 2), y=np.repeat([0, 1], [40, 10]))
    data = load(path)
    assert np.bincount(data.test.labels).tolist() == [8, 2]
    assert np.array_equal(data.test.batch()[0], load(path).test.batch()[0])
    assert not np.array_equal(data.test.batch()[0], load(path, seed=1).test.batch()[0])
    assert len(load_for_evaluation(path, data.classes, data.preprocessing)) == 50


def test_an_unusual_scale_is_stored_and_used_again(saved):
    x = np.linspace(-2, 6, 8).reshape(2, 2, 2)
    data = load(saved(x=x, y=[0, 1]))
    assert data.preprocessing["pixel_range"] == [-2, 6]
    again = load_for_evaluation(saved(x=x[1:], y=[1]), data.classes, data.preprocessing)
    assert np.array_equal(again.batch()[0], data.train.batch([1])[0]) and again.labels.tolist() == [1]
    assert load(saved(x=np.full((1, 2, 2), 1.2), y=[0])).train.batch()[0].min() == 1


def test_arrays_are_brought_to_the_trained_shape(saved):
    path = saved(x=np.full((2, 6, 6, 3), [255, 0, 0], np.uint8), y=[3, 7])
    digits = load("digits")
    x, y = load_for_evaluation(path, digits.classes, digits.preprocessing).batch()
    np.testing.assert_allclose(x, np.full((2, 1, 8, 8), 0.299), atol=1e-6)
    assert y.tolist() == [3, 7]
    with pytest.raises(DataError, match="class '7' is not one"):
        load_for_evaluation(path, list("0123"), digits.preprocessing)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": np.zeros(3)}, "but holds weights"),
        ({"x": np.zeros((2, 2, 2)), "y": [0]}, "2 images but 1 labels"),
        ({"x": np.zeros((2, 2, 2)), "y": [0, 0.5]}, "0.5 of image 1"),
        ({"x": np.zeros((2, 2, 2)), "y": np.ones((2, 3))}, "one-hot"),
        ({"x": np.zeros((2, 2, 2)), "y": np.array([{}, {}])}, "could run code"),
        ({"x": np.zeros((2, 7)), "y": [0, 1]}, "not images"),
        ({"x_train": np.zeros((2, 2, 2)), "y_train": [0, 1], "x_test": np.zeros((1, 3, 3)), "y_test": [0]}, "3x3.*2x2"),
    ],
)
def test_bad_arrays(saved, arrays, message):
    with pytest.raises(DataError, match=f"set.npz.*{message}"):
        load(saved(**arrays))


def test_a_boastful_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 28, 28)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(DataError, match="array x: .*needs 784,000,000,000 bytes"):
        load(tmp_path / "a.npz")


def test_damage_is_refused_or_harmless(saved, images, labels):
    path = saved(x=images, y=labels)
    whole, expected = path.read_bytes(), load(path).train.batch()[0]
    for place in range(0, len(whole), 3):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert np.array_equal(load(path).train.batch()[0], expected)
            except DataError as error:
                assert "set.npz" in str(error)


def test_memory_stays_flat(saved, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_LIMIT", 1 << 20)
    peaks = []
    for count in (40, 400):
        path = saved(x=np.zeros((count, 256, 256), np.uint8), y=np.arange(count) % 2)
        tracemalloc.start()
        train = load(path).train
        assert not any(train.batch([row])[0].any() for row in range(len(train)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0] < 10e6


def test_a_full_disk_is_named(saved, images, labels, little_memory, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(storage, "in_cache", lambda _: Full())
    with pytest.raises(DataError, match="No space left.*AUTOCNN_DATA"):
        load(saved(x=images, y=labels))


@pytest.mark.parametrize(
    "options",
    [{"size": 0}, {"size": 1.5}, {"size": 10**5}, {"channels": 2}, {"test_fraction": 1}, {"pixel_range": (1, 1)}],
)
def test_bad_options(options):
    with pytest.raises(DataError, match=next(iter(options))):
        load("digits", **options)


def test_unknown_sources(tmp_path):
    (tmp_path / "book.xlsx").touch()
    for source, message in [
        ("digit", "one of the names digits"),
        (tmp_path / "book.xlsx", "save a spreadsheet"),
        (tmp_path, "no class folders"),
        (3, "name or the path"),
    ]:
        with pytest.raises(DataError, match=message):
            load(source)
