"""Photographs as cameras and phones save them: in any proportions, and as HEIC."""

import sys

import numpy as np
import pytest
from PIL import Image

from autocnn.data import DataError, images, load, load_for_evaluation, load_for_prediction


def square_on_paper(height, width, dtype=np.uint8):
    """A black square at the top left, half as high as the shorter side."""
    pixels, side = np.full((height, width), np.iinfo(dtype).max, dtype), min(height, width) // 2
    pixels[:side, :side] = 0
    return Image.fromarray(pixels)


def dark_extent(sample):
    dark = sample.mean(axis=0) < 0.5
    return int(dark.any(axis=1).sum()), int(dark.any(axis=0).sum())


@pytest.mark.parametrize("kind", ["png", "deep.png", "turned.jpg"])
def test_a_square_stays_whole_and_square_in_any_frame(tmp_path, kind):
    random, exif = np.random.default_rng(0), Image.Exif()
    exif[images.ORIENTATION_TAG] = 6 if kind == "turned.jpg" else 1
    sizes = random.integers(40, 120, (12, 2))
    (tmp_path / "a").mkdir()
    for number, size in enumerate(sizes):
        picture = square_on_paper(*size, np.uint16 if kind == "deep.png" else np.uint8)
        picture.save(tmp_path / "a" / f"{number:02}.{kind}", exif=exif)
    data = load(tmp_path, size=(40, 56), test_fraction=0)
    x = data.train.batch()[0]
    for sample, (height, width) in zip(x, sizes[:, ::-1] if kind == "turned.jpg" else sizes, strict=True):
        side = min(height, width) // 2 * min(40 / height, 56 / width)
        assert dark_extent(sample) == pytest.approx((side, side), abs=1)
    assert np.array_equal(load_for_prediction(tmp_path, data.preprocessing).batch()[0], x)
    assert np.array_equal(load_for_evaluation(tmp_path, ["a"], data.preprocessing).batch()[0], x)


def test_a_model_trained_on_stretched_pictures_still_gets_them(tmp_path):
    (tmp_path / "a").mkdir()
    square_on_paper(20, 80).save(tmp_path / "a/wide.png")
    earlier = {"shape": [1, 40, 40], "pixel_range": [0, 255], "range_from": "8-bit pictures"}
    resumed = load(tmp_path, size=40, like=earlier)
    assert resumed.preprocessing == earlier
    for data in resumed.train, load_for_prediction(tmp_path, earlier), load_for_evaluation(tmp_path, ["a"], earlier):
        assert dark_extent(data.batch()[0][0]) == (20, 5)


def test_max_side_only_shrinks(tmp_path):
    (tmp_path / "a").mkdir()
    square_on_paper(150, 300).save(tmp_path / "a/wide.png")
    assert [load(tmp_path, max_side=side).train.shape for side in (200, 400)] == [(1, 100, 200), (1, 150, 300)]


def test_heic_reads_upright_like_a_png(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    upright, exif = square_on_paper(64, 96).convert("RGB"), Image.Exif()
    exif[images.ORIENTATION_TAG] = 6
    (tmp_path / "a").mkdir()
    upright.save(tmp_path / "a/1.png")
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a/2.HEIC", exif=exif.tobytes(), quality=95)
    png, heic = load(tmp_path, size=(32, 48), test_fraction=0).train.batch()[0]
    assert np.abs(png - heic).max() < 0.05


def test_heic_without_the_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(images, "_formats", images._formats.__wrapped__)
    Image.init()
    monkeypatch.delitem(Image.OPEN, "HEIF", raising=False)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(DataError, match=r"a\.heic: .*pip install 'autocnn\[heic\]'"):
        load_for_prediction(tmp_path, {"shape": [3, 8, 8], "pixel_range": [0, 255]})
