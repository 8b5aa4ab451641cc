import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from autocnn.data import DataError, load, load_for_evaluation, load_for_prediction

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
GREY = RGB[..., 0]
RAMP = np.dstack(np.broadcast_arrays(np.arange(8) * 20, np.arange(6)[:, None] * 20, 99)).astype(np.uint8)


def seen(path, shape=(3, 6, 8)):
    x = load_for_prediction(path, {"shape": shape, "pixel_range": [0, 255], "range_from": "8-bit pictures"}).batch()[0]
    return np.rint(x[0].transpose(1, 2, 0) * 255)


@pytest.fixture
def put(tmp_path):
    def put(name, pixels=GREY, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(tmp_path / name, **options)
        return tmp_path / name

    return put


@pytest.mark.parametrize("suffix", ["png", "bmp", "tiff", "ppm", "tga", "webp", "gif", "jp2", "PNG"])
def test_lossless_formats(put, suffix):
    assert np.array_equal(seen(put(f"a.{suffix}", RGB, lossless=True)), RGB)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", GREY),
        ("a.gif", GREY),
        ("a.png", GREY.astype(np.uint16) * 257),
        ("a.tiff", GREY.astype(np.uint16) * 257),
        ("a.tiff", GREY.astype(">u2") * np.array(257, ">u2")),
        ("a.pgm", GREY.astype(np.int32) * 257),
        ("a.tiff", GREY.astype(np.int32)),
        ("a.tiff", GREY.astype(np.int32) * 257),
        ("a.tiff", GREY / np.float32(255)),
        ("a.tiff", GREY.astype(np.float32)),
    ],
)
def test_every_depth_of_grey(put, tmp_path, name, pixels):
    put(f"class/{name}", pixels)
    assert np.array_equal(load(tmp_path).train.batch()[0], GREY[None, None] / np.float32(255))


def test_one_bit_palette_and_cmyk(put):
    assert np.array_equal(seen(put("a.png", GREY > 99), (1, 6, 8))[..., 0], (GREY > 99) * 255)
    numbered = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    numbered.putpalette(RGB.tobytes())
    assert np.array_equal(seen(put("a.png", numbered)), RGB)
    assert np.abs(seen(put("a.jpg", Image.fromarray(RAMP).convert("CMYK"), quality=100)) - RAMP).max() <= 3


def test_transparency_shows_white_whatever_it_hides(put):
    alpha = RGB[..., 1:2]
    for colour in (RGB, GREY[..., None]):
        expected = colour * (alpha / 255) + 255 - alpha
        assert np.abs(seen(put("a.png", np.dstack([colour, alpha]))) - expected).max() <= 1
    hidden = int(GREY[0, 0])
    for name, pixels, key in [
        ("a.png", GREY, hidden),
        ("a.png", GREY.astype(np.uint16) * 257, hidden * 257),
        ("a.png", Image.fromarray(GREY).convert("P"), hidden),
    ]:
        assert np.array_equal(seen(put(name, pixels, transparency=key))[..., 0], np.where(hidden == GREY, 255, GREY))
    assert seen(put("a.png", np.dstack([RGB, 0 * alpha])), (3, 3, 3)).min() == 255


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_exif_orientation(put, tmp_path, suffix, orientation):
    exif, upright = Image.Exif(), Image.fromarray(RAMP)
    exif[0x0112] = upright.getexif()[0x0112] = orientation
    put(f"class/a.{suffix}", RAMP, exif=exif, quality=100, subsampling=0, lossless=True)
    x = load(tmp_path).train.batch()[0][0].transpose(1, 2, 0) * 255
    np.testing.assert_allclose(x, np.asarray(ImageOps.exif_transpose(upright)), atol=4)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(put):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    assert np.abs(seen(put("a.png", RGB, icc_profile=swapped)) - RGB[..., ::-1]).max() <= 1
    assert np.array_equal(seen(put("a.png", RGB, icc_profile=b"nonsense")), RGB)


def test_colour_late_among_grey_is_kept(put, tmp_path, little_memory):
    for number in range(40):
        put(f"a/{number}.png")
    put("b/last.png", RGB)
    x = load(tmp_path, test_fraction=0).train.batch()[0].transpose(0, 2, 3, 1)
    assert np.array_equal(np.rint(x * 255), [np.dstack([GREY] * 3)] * 40 + [RGB])


def test_mixed_sizes_take_the_median_and_photographs_shrink(put, tmp_path):
    for number, size in enumerate([(30, 30), (6, 8), (6, 8), (2, 3)]):
        put(f"small/a/{number}.png", np.full(size, 51, np.uint8))
    x = load(tmp_path / "small", test_fraction=0).train.batch()[0]
    assert x.shape == (4, 1, 6, 8) and np.allclose(x, 0.2)
    photo = Image.fromarray(RGB).resize((1600, 1200), Image.Resampling.BICUBIC)
    path = put("large/a/photo.jpg", photo, quality=95)
    data = load(tmp_path / "large")
    assert data.preprocessing["shape"] == [3, 96, 128]
    assert np.abs(seen(path, (3, 96, 128)) - np.asarray(photo.resize((128, 96)))).mean() < 2
    assert load(tmp_path / "large", size=(10, 20), channels=1).train.shape == (1, 10, 20)


@pytest.mark.parametrize("options", [{}, {"size": 5}, {"channels": 1}])
def test_prediction_sees_what_training_saw(put, tmp_path, options):
    files = [put("a/1.png"), put("a/2.jpg", RGB), put("b/3.png", np.dstack([RGB, GREY])[:4])]
    data = load(tmp_path, test_fraction=0, **options)
    for paths in (files, tmp_path, [tmp_path / "a", str(files[2])]):
        pictures = load_for_prediction(paths, data.preprocessing)
        assert pictures.files == data.train.files == list(map(str, files))
        np.testing.assert_allclose(pictures.batch()[0], data.train.batch()[0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*copies of training samples")
def test_clutter_is_skipped_and_a_class_keeps_its_id(put, tmp_path):
    for name in ["train/ant/1.png", "train/bee/deep/1.png", "train/cat/1.png", "Valid/bee/1.png", "test/cat/1.png"]:
        put(f"set/{name}")
    put("set/train/cat/no_suffix", format="PNG")
    put("set/train/.ipynb_checkpoints/1.png"), put("set/train/ant/.ipynb_checkpoints/1.png"), put("__MACOSX/a/1.png")
    for name in [".DS_Store", "train/.DS_Store", "train/ant/._1.png", "train/ant/Thumbs.db", "train/ant/notes.txt"]:
        (tmp_path / "set" / name).write_text("not a picture")
    (tmp_path / "set/test/ant").mkdir()
    data = load(tmp_path)
    assert data.classes == ["ant", "bee", "cat"]
    assert [part.labels.tolist() for part in (data.train, data.validation, data.test)] == [[0, 1, 2, 2], [1], [2]]
    for source in (tmp_path, tmp_path / "set/test"):
        assert load_for_evaluation(source, ["cat", "dog"], data.preprocessing).labels.tolist() == [0]
    with pytest.raises(DataError, match="'cat' is not one that the model knows"):
        load_for_evaluation(tmp_path, ["ant", "bee"], data.preprocessing)


@pytest.mark.posix
def test_links_are_followed_but_never_in_a_circle(tree):
    root = tree("set/ant/1.png elsewhere/1.png") / "set"
    (root / "ant/loop").symlink_to(root)
    (root / "bee").symlink_to(root.parent / "elsewhere")
    assert load(root).train.labels.tolist() == [0, 1]


@pytest.mark.parametrize("classes", [["car", "train"], ["2", "10"], ["test", "train", "tube"]])
def test_class_names(put, tmp_path, classes):
    for name in classes:
        put(f"{name}/1.png")
    assert load(tmp_path).classes == classes


def test_an_unlabelled_test_folder_is_left_out(tree, tmp_path):
    tree("train/a/1.png train/a/2.png test/1.png")
    with pytest.warns(UserWarning, match="not in class folders"):
        assert "train" in load(tmp_path).test.files[0]


def test_pictures_beside_the_classes_are_left_out(put, tmp_path):
    put("a/1.png"), put("preview.png")
    with pytest.warns(UserWarning, match="preview.png"):
        assert len(load(tmp_path).train) == 1


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1.png", "no classes"),
        ("train/1.png test/1.png", "no class folders"),
        ("a/1.png b/.hidden.png", "b: this class has no pictures"),
        ("train/cat/1.png test/Cat/1.png", "'Cat' has no folder in the training split"),
        ("train/steam/1.png car/1.png", "split or a class"),
        ("val/a/1.png test/a/1.png", "no training split"),
    ],
)
def test_bad_layouts(put, tmp_path, names, message):
    for name in names.split():
        put(name)
    with pytest.raises(DataError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "bmp", "tiff", "webp"])
def test_broken_pictures_are_named(put, tmp_path, suffix, capfd):
    put("a/good.png")
    path = put(f"a/bad.{suffix}", np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8))
    whole = path.read_bytes()
    for content in (b"", b"<html>", whole[:20], whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(DataError, match=f"bad.{suffix}: "):
            load(tmp_path)
    assert capfd.readouterr().err == ""


def test_other_unreadable_pictures(put, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    whole, postscript = put("a.png").read_bytes(), io.BytesIO()
    Image.fromarray(RGB).save(postscript, "EPS")

    def claiming(width, height):
        return whole[:8] + chunk(b"IHDR", struct.pack(">II", width, height) + whole[24:29]) + whole[33:]

    for name, content, message in [
        ("a.png", claiming(50000, 50000), "too large"),
        ("a.png", claiming(9000, 9000), "header claims 9000x9000"),
        ("a.ppm", b"P6 9000 9000 255 abc", "header claims 9000x9000"),
        ("a.png", whole[:50] + b"?" + whole[51:], "damaged"),
        ("a.png", postscript.getvalue(), "not a picture"),
        ("a.jxl", b"\xff\x0a", "save it as JPEG"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match=f"{name}: .*{message}"):
            seen(tmp_path / name)
    with pytest.raises(DataError, match="missing.png: .*No such file"):
        seen(tmp_path / "missing.png")
