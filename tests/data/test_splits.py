"""Every sample under a path is used, or the user is told. A layout that can be read two ways is refused."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from autocnn.data import DataError, load, load_for_evaluation, load_for_prediction, stratified_split

pytestmark = pytest.mark.filterwarnings("error")


def classes_in(*folders):
    return [f"{folder}/{name}/1.png" for folder in folders for name in ("cat", "dog")]


def sizes(data):
    return [len(part or ()) for part in (data.train, data.validation, data.test)]


def samples(count):
    return np.random.default_rng(count).integers(0, 256, (count, 4, 4), dtype=np.uint8), np.arange(count) % 2


def save_table(path, count):
    x, y = samples(count)
    np.savetxt(path, np.column_stack([y, x.reshape(count, -1)]), "%d", ",")


@pytest.mark.parametrize(
    ("other", "expected"), [("test", [1000, 0, 50]), ("val", [1000, 50, 0]), ("dev", [1000, 50, 0])]
)
def test_samples_with_no_split_in_their_name_are_for_training(tmp_path, other, expected):
    (tmp_path / "tables").mkdir()
    save_table(tmp_path / "tables/data.csv", 1000), save_table(tmp_path / f"tables/{other}.csv", 50)
    np.savez(tmp_path / "a.npz", **dict(zip(["x", "y", f"x_{other}", f"y_{other}"], [*samples(1000), *samples(50)])))
    for source in "tables", "a.npz":
        assert sizes(load(tmp_path / source, test_fraction=0)) == expected


@pytest.mark.parametrize("extra", ["x_extra y_extra", "x y", "x_test", "unlabelled"])
def test_arrays_that_are_not_used_are_named(tmp_path, extra):
    np.savez(tmp_path / "a.npz", **dict(zip(["x_train", "y_train", *extra.split()], [*samples(20), *samples(5)])))
    with pytest.warns(UserWarning, match=f"{', '.join(extra.split())} left out"):
        assert sizes(load(tmp_path / "a.npz")) == [16, 0, 4]


def test_tables_that_are_not_used_are_named_and_rivals_are_refused(tmp_path):
    save_table(tmp_path / "train.csv", 20), save_table(tmp_path / "extra.csv", 9)
    (tmp_path / "more").mkdir(), save_table(tmp_path / "more/late.csv", 8)
    with pytest.warns(UserWarning, match="late.csv is left out"), pytest.warns(UserWarning, match="extra.csv is left"):
        assert sizes(load(tmp_path)) == [16, 0, 4]
    (tmp_path / "train.csv").rename(tmp_path / "data.csv"), save_table(tmp_path / "test.csv", 5)
    with pytest.raises(DataError, match="data.csv or extra.csv"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected", "left_out"),
    [
        (classes_in("train", "dev", "test"), [2, 2, 2], None),
        (classes_in("data", "test"), [2, 0, 2], None),
        (classes_in("seg_train/seg_train", "seg_test/seg_test"), [2, 0, 2], None),
        (classes_in("a/b/train/images", "a/b/valid/images"), [2, 2, 0], None),
        ([*classes_in("train"), "test/cat/deep/1.png"], [2, 0, 1], None),
        ([f"{name}/{split}/1.png" for name in ("cat", "dog") for split in ("train", "test")], [2, 0, 2], None),
        (classes_in("train", "val", "extra"), [2, 2, 0], "extra: 2 files"),
        (classes_in("train", "extra"), [2, 0, 0], "extra: 2 files"),
        ([*classes_in("seg_train/seg_train", "seg_test"), "seg_pred/seg_pred/1.png"], [2, 0, 2], "seg_pred"),
        ([*classes_in("train/train"), "test/test/1.png"], [2, 0, 0], "test"),
        ([*classes_in("train", "test"), "loose.png"], [2, 0, 2], "loose.png"),
        ([*classes_in("set"), "loose.png"], [2, 0, 0], "loose.png"),
        ([*classes_in("train", "test"), "test/loose"], [2, 0, 2], "loose"),
    ],
)
def test_layouts(tree, names, expected, left_out):
    with pytest.warns(UserWarning, match=left_out) if left_out else warnings.catch_warnings():
        data = load(tree(names))
    assert (data.classes, sizes(data)) == (["cat", "dog"], expected)


def test_files_of_other_kinds_are_named_but_notes_are_not(tree):
    root = tree(classes_in("."))
    for name in "README", "cat/1.xml", "cat/scan.nii":
        (root / name).write_bytes(b"something")
    with pytest.warns(UserWarning, match="scan.nii is left out"):
        data = load(root)
    with pytest.warns(UserWarning, match="scan.nii is left out"):
        assert len(load_for_prediction(root, data.preprocessing)) == 2


@pytest.mark.parametrize("suffix", ["tiff", "gif"])
def test_further_pages_are_named(tree, suffix):
    root, pages = tree("a/1.png"), [Image.fromarray(page) for page in samples(3)[0]]
    pages[0].save(root / f"a/stack.{suffix}", save_all=True, append_images=pages[1:])
    with pytest.warns(UserWarning, match=f"further frames.*stack.{suffix}"):
        load(root)


def test_two_levels_of_folders_are_refused_with_both_readings(tree):
    root = tree(classes_in("part_1", "part_2"))
    with pytest.raises(DataError, match="part_1, part_2, ... or cat, dog"):
        load(root)
    data = load(root, labels="folders")
    assert len(load_for_evaluation(root, data.classes, data.preprocessing)) == 4 and data.classes[0] == "part_1"


def test_a_test_folder_among_the_classes_is_refused_with_both_readings(tree):
    with pytest.raises(DataError, match="is test a class, or a split"):
        load(tree("cat/1.png dog/1.png test/1.png"))


def test_a_class_that_training_lacks_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=samples(2)[0], y=["7", "8"], x_test=samples(1)[0] // 2, y_test=["007"])
    with pytest.warns(UserWarning, match="test split have no training samples: '007'"):
        load(tmp_path / "a.npz")


def test_a_table_of_pixels_beside_class_folders_is_refused_with_both_readings(tree):
    save_table((root := tree(classes_in("."))) / "data.csv", 20)
    with pytest.raises(DataError, match="in data.csv, or in the folders"):
        load(root)
    with pytest.warns(UserWarning, match="data.csv is left out"):
        assert load(root, labels="folders").classes == ["cat", "dog"]


@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.lists(st.lists(st.sampled_from(["train", "test", "dev", "extra", "cat", "dog"]), max_size=3), min_size=1))
def test_in_any_layout_each_picture_is_used_once_or_counted_as_left_out(tmp_path_factory, places):
    root = tmp_path_factory.mktemp("layout")
    for number, place in enumerate(places):
        root.joinpath(*place).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array([[number, 255]], np.uint8)).save(root.joinpath(*place, f"{number}.png"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            data = load(root)
        except DataError:
            return
    told = [str(warning.message).partition(" files are left out") for warning in caught]
    left_out = sum(int(before.split()[-1]) if several else 1 for before, several, _ in told)
    parts = [part for part in (data.train, data.validation, data.test) if part]
    assert len({file for part in parts for file in part.files}) == sum(sizes(data)) == len(places) - left_out
    for part in parts:
        assert all(data.classes[label] in Path(file).parts for file, label in zip(part.files, part.labels))


def pictures_of(data):
    return {sample.tobytes() for sample in data.batch()[0]}


def test_copies_stay_on_one_side_of_every_hold_out(tree):
    root = tree([f"{name}/{number}.png" for name in "ab" for number in range(20)])
    for file in list(root.glob("*/*.png")):
        shutil.copy(file, file.with_stem(f"{file.stem} (1)"))
    Image.open(root / "a/0.png").convert("RGB").save(root / "b/misfiled.bmp")
    data = load(root)
    assert len(data.test) in (16, 17) and not pictures_of(data.train) & pictures_of(data.test)
    kept, held = stratified_split(data.train, 0.25)
    assert len(held) >= 16 and not pictures_of(kept) & pictures_of(held)
    x, y = samples(30)
    kept, held = stratified_split((np.tile(x, (3, 1, 1)), np.tile(y, 3)))
    assert len(held) == 18 and not pictures_of(kept) & pictures_of(held)


def test_a_set_of_nothing_but_copies_says_so():
    with pytest.warns(UserWarning, match="all that is held out is in training"):
        assert len(stratified_split((np.zeros((10, 4, 4)), np.arange(10) % 2))[1]) == 2


@pytest.mark.parametrize("other", [None, "colour", "deep"])
def test_copies_across_given_splits_are_counted(tree, other):
    root = tree(classes_in("train", "test"))
    shutil.copy(root / "train/cat/1.png", root / "test/cat/again.png")
    if other:  # which changes how the whole training split is stored
        pixels = np.arange(48).reshape(4, 4, 3)
        Image.fromarray(pixels.astype("u1") if other == "colour" else pixels[..., 0].astype("u2")).save(
            root / "train/cat/2.png"
        )
    with pytest.warns(UserWarning, match="1 of the 3 test samples are copies.*again.png"):
        assert len(load(root).test) == 3


def test_all_broken_pictures_are_listed_at_once_or_skipped(tree):
    root = tree([*classes_in("train", "test"), "train/dog/2.png"])
    for name in (broken := ["train/cat/0.png", "train/dog/1.png", "test/dog/1.png"]):
        (root / name).write_bytes(b"")
    with pytest.raises(DataError, match="3 files cannot be read.*--skip-broken") as error:
        load(root)
    with pytest.warns(UserWarning) as caught:
        data = load(root, skip_broken=True)
    for said in str(error.value), "".join(str(warning.message) for warning in caught):
        assert all(f"{root / name}: the file is empty" in said for name in broken)
    assert data.train.files == [str(root / "train/cat/1.png"), str(root / "train/dog/2.png")]
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([0, 1], [0])


def test_numbered_labels_can_be_named(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=samples(6)[0], y=[0, 1, 2, 2, 1, 0])
    data = load(path, class_names=["2", "ant", "0"], test_fraction=0)
    assert data.classes == ["2", "ant", "0"] and data.train.labels.tolist() == [0, 1, 2, 2, 1, 0]
    assert load_for_evaluation(path, data.classes, data.preprocessing).labels.tolist() == [0, 1, 2, 2, 1, 0]
    for names, message in (["a", "b"], "labels 0 to 1, but here is '2'"), (["a", "a", "b"], "different names"):
        with pytest.raises(DataError, match=message):
            load(path, class_names=names)


@pytest.mark.parametrize(
    "names", ["invalid valid", "invalid unsure valid", "control test", "negative_test positive_test"]
)
def test_classes_that_sound_like_splits_but_cannot_be(tree, names):
    root = tree([f"{name}/{number}.png" for name in names.split() for number in range(2)])
    assert load(root).classes == names.split()
