"""One scale serves a whole set, and deep pictures keep their levels."""

import itertools
import json
import struct
import warnings
import zlib
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageFile

from autocnn.data import DataError, load, load_for_evaluation, load_for_prediction

pytestmark = pytest.mark.filterwarnings("error")
UNIT = np.random.default_rng(0).random((20, 6, 8))
UNIT[:, 0, :2] = 0, 1


def write_png(path, values):
    """16 bits in any colour type, which Pillow cannot write."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, bands = np.atleast_3d(values).shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def write_ppm(path, values):
    path.write_bytes(b"P6 8 6 65535 " + values.astype(">u2").tobytes())


def write_plain(path, values):
    Image.fromarray(values).save(path)


@pytest.fixture
def folder(tmp_path):
    def folder(pictures, suffix="png", write=write_plain, name="set"):
        (tmp_path / name / "a").mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pictures):
            write(tmp_path / name / f"a/{number:02}.{suffix}", picture)
        return tmp_path / name

    return folder


@pytest.fixture
def table(tmp_path):
    def table(x, name="set.csv", labelled=True):
        rows = np.asarray(x)[:, :6, :6].reshape(len(x), -1)
        np.savetxt(tmp_path / name, np.column_stack([np.arange(len(x)) % 2, rows]) if labelled else rows, "%g", ",")
        return tmp_path / name

    return table


def whole(source, **options):
    data = load(source, test_fraction=0, **options)
    return data.train.batch()[0], json.loads(json.dumps(data.preprocessing))


@pytest.mark.parametrize(("top", "white"), [(120, 255), (1000, 1023), (4095, 4095), (9000, 16383), (60000, 65535)])
@pytest.mark.parametrize(
    ("suffix", "write", "bands"),
    [("png", write_png, bands) for bands in (1, 2, 3, 4)] + [("tif", tifffile.imwrite, 3), ("ppm", write_ppm, 3)],
)
def test_deep_pictures_keep_their_levels(folder, top, white, suffix, write, bands):
    colours = 1 if bands < 3 else 3
    values = (UNIT[: 3 * colours].reshape(3, colours, 6, 8) * top).astype(np.uint16)
    values[0] //= 8
    stored = np.concatenate([values, np.full((3, bands - colours, 6, 8), 65535, np.uint16)], axis=1)
    root = folder(stored.transpose(0, 2, 3, 1), suffix, write)
    x, preprocessing = whole(root)
    np.testing.assert_allclose(x, values / white, atol=1e-7)
    assert np.array_equal(load_for_prediction(root / f"a/00.{suffix}", preprocessing).batch()[0], x[:1])


def test_a_ppm_states_its_own_white(folder):
    values = (UNIT[:3] * 1000).astype(">u2").transpose(1, 2, 0)
    root = folder([values], "ppm", lambda path, values: path.write_bytes(b"P6 8 6 1000 " + values.tobytes()))
    np.testing.assert_allclose(whole(root)[0][0].transpose(1, 2, 0), values / 1000, atol=1e-6)


def test_sixteen_bit_files_give_what_eight_bit_files_do_also_when_mixed(folder):
    values = (UNIT * 120).astype(np.uint8)
    expected = whole(folder(values, name="bytes"))[0]
    assert np.array_equal(whole(folder(values.astype(np.uint16), name="deep"))[0], expected)
    mixed = [
        picture.astype(np.uint16) * 257 if number % 2 else picture
        for number, picture in enumerate(UNIT.astype("u1") * 255)
    ]
    np.testing.assert_allclose(whole(folder(mixed))[0][:, 0], UNIT.astype("u1"), atol=1e-6)
    np.testing.assert_allclose(
        whole(folder([], name="deep"), size=3)[0], whole(folder([], name="bytes"), size=3)[0], atol=0.005
    )


@pytest.mark.parametrize("levels", [(275, 366), (300.0, 302.5), (2e-6, 4e-6), (-900, 40), (0.3, 0.6)])
def test_the_difference_between_float_pictures_survives(folder, levels):
    pictures = [np.float32(level * (1 + UNIT[0] / 1000)) for level in levels]
    x, preprocessing = whole(root := folder(pictures, "tif"))
    assert x[1].min() - x[0].max() > 0.2
    for number in range(2):
        assert np.array_equal(load_for_prediction(root / f"a/0{number}.tif", preprocessing).batch()[0][0], x[number])


def test_deep_pictures_for_a_model_of_bytes(folder):
    _, preprocessing = whole(folder((UNIT * 255).astype(np.uint8)))
    full, dim = (folder((UNIT * top).astype(np.uint16), name=str(top)) for top in (65535, 1023))
    np.testing.assert_allclose(load_for_prediction(full, preprocessing).batch()[0][:, 0], UNIT, atol=1e-4)
    with pytest.raises(DataError, match="nearly black.*--pixel-range"):
        load_for_prediction(dim, preprocessing)
    x = load_for_prediction(dim, preprocessing, pixel_range=(0, 1023)).batch()[0]
    np.testing.assert_allclose(x[:, 0], UNIT, atol=1e-3)


def test_one_hot_pixel_does_not_dim_a_set(folder):
    values = (UNIT * 120).astype(np.uint16)
    values[7, 2, 2] = 65535
    with pytest.raises(DataError, match="07.png: its pixel value 65535 is far outside.*0 to 120"):
        load(root := folder(values))
    assert whole(root, pixel_range=(0, 120))[0][0].max() == 1


def test_a_glaring_picture_is_clipped_aloud_and_a_glaring_split_is_refused(folder):
    _, preprocessing = whole(folder((UNIT * 1000).astype(np.uint16)))
    root = folder((UNIT[:3] * [[[1000]], [[1000]], [[50000]]]).astype(np.uint16), name="new")
    with pytest.warns(UserWarning, match="02.png: values beyond"):
        load_for_prediction(root, preprocessing)
    with pytest.raises(DataError, match="far outside the training data's range, 0 to 1023"):
        load_for_evaluation(folder((UNIT * 50000).astype(np.uint16), name="new"), ["a"], preprocessing)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_a_tiff_is_read_as_its_tags_say_or_refused_by_name(folder, dtype):
    low, high = (-100, 100) if dtype[0] == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    read = 0
    kinds = [("minisblack", 1), ("miniswhite", 1), ("minisblack", 2), ("minisblack", 3), ("rgb", 3), ("rgb", 4)]
    for (colours, bands), planar, order, codec in itertools.product(kinds, (False, True), "<>", (None, "zlib")):
        values = (low + UNIT[:bands] * (high - low)).astype(dtype)
        expected = (values[: 3 if colours == "rgb" else 1].astype(float) - low) / (high - low)
        extras = [0] * (bands - len(expected)) or None
        options = {"photometric": colours, "byteorder": order, "compression": codec, "extrasamples": extras}
        options["planarconfig"] = None if bands == 1 else "separate" if planar else "contig"
        stored = values[0] if bands == 1 else values if planar else values.transpose(1, 2, 0)
        root = folder([stored], "tif", lambda path, values, options=options: tifffile.imwrite(path, values, **options))
        trained = {"shape": expected.shape, "pixel_range": [low, high], "range_from": "option"}
        try:
            with warnings.catch_warnings(action="ignore"):  # about the extra bands
                x = load_for_prediction(root, trained).batch()[0][0]
        except DataError as error:
            assert "kind of TIFF cannot be read (" in str(error) and f"{8 * int(dtype[1])}-bit" in str(error)
            continue
        np.testing.assert_allclose(
            x, 1 - expected if colours == "miniswhite" else expected, atol=1e-6, err_msg=str(options)
        )
        read += 1
    assert read >= 4 or dtype in ("f2", "f8")


def test_a_tiff_that_starts_with_a_thumbnail(folder):
    def write(path, values):
        with tifffile.TiffWriter(path) as file:
            file.write(values[::2, ::2], subfiletype=1)
            file.write(values)

    values = (UNIT[:1] * 255).astype(np.uint8)
    assert np.array_equal(np.rint(whole(folder(values, "tif", write))[0][:, 0] * 255), values)


def test_a_missing_codec_and_a_lack_of_memory_are_not_called_damage(folder, monkeypatch):
    root = folder([np.eye(4, dtype=np.uint8)], "tif", tifffile.imwrite)
    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="00.tif: there is not enough memory"):
        patch.setattr(ImageFile.ImageFile, "load", lambda _: bytearray(1 << 62))
        load(root, skip_broken=True)
    for codec, name in (34712, "JPEG 2000"), (50002, "JPEG XL"), (50001, "WebP"):
        with tifffile.TiffFile(root / "a/00.tif", mode="r+") as file:
            file.pages[0].tags["Compression"].overwrite(codec)
        with pytest.raises(DataError, match=f"cannot decode this TIFF's compression, {name}"):
            load(root)


@pytest.mark.parametrize("white", [255, 65535])
@pytest.mark.parametrize("bands", [1, 3])
def test_white_drawings_on_transparency_show(folder, white, bands):
    strokes = UNIT[:3] > 0.5
    pictures = [np.dstack([np.full((6, 8, bands), white), stroke * white]) for stroke in strokes]
    root = folder(np.uint8(pictures)) if white == 255 else folder(pictures, write=write_png)
    assert np.array_equal(whole(root)[0][:, 0], strokes)


def test_a_set_of_blank_pictures_is_refused(folder):
    root = folder(np.zeros((2, 4, 4, 4), np.uint8))
    (root / "b").mkdir(), (root / "a/00.png").rename(root / "b/00.png")
    with pytest.raises(DataError, match="every picture is blank"):
        load(root)


@pytest.mark.parametrize(("scale", "value", "seen"), [((-1, 1), 0.2, 0.6), ((0, 255), 1, 1 / 255), ((0, 1), 1, 1)])
def test_a_prediction_does_not_depend_on_its_neighbours(table, scale, value, seen):
    _, preprocessing = whole(table(scale[0] + UNIT * (scale[1] - scale[0])))
    for rows in [value], [value, scale[0]], [value, scale[1]]:
        path = table([np.full((6, 6), each) for each in rows], "new.csv", labelled=False)
        np.testing.assert_allclose(load_for_prediction(path, preprocessing).batch()[0][0], seen, rtol=1e-6)


@pytest.mark.parametrize(("trained", "new"), [(1, 255), (255, 1)])
def test_a_table_on_another_scale_than_the_model_is_refused(table, trained, new):
    _, preprocessing = whole(table(UNIT * trained))
    with pytest.raises(DataError, match=f"new.csv.*training data's range, 0 to {trained}"):
        load_for_prediction(table(UNIT * new, "new.csv", labelled=False), preprocessing)


@pytest.mark.parametrize(
    ("x", "stray"), [(UNIT, 25), (UNIT, 2.5), (UNIT, -0.5), (UNIT > 0.5, 11), (UNIT * 2 - 1, 25), (UNIT * 255, -9999)]
)
def test_one_stray_value_is_refused_by_its_place(table, tmp_path, x, stray):
    x = x.astype(float)
    x[4, 1, 2] = stray
    with pytest.raises(DataError, match=f"set.csv, line 5: the pixel {stray} in column 10 "):
        load(table(x))
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(20) % 2)
    with pytest.raises(DataError, match=rf"array x: in image 4, the pixel {stray} at \[1, 2\]"):
        load(tmp_path / "a.npz")


def test_files_on_two_scales_joined_into_one_are_refused(table):
    with pytest.raises(DataError, match="line 9: .*8 other samples, 0 to 1"):
        load(table([*UNIT[:8], *UNIT[8:] * 255]))


@pytest.mark.parametrize(
    ("train", "test"),
    [(UNIT, UNIT * 255), (UNIT * 255, UNIT), (UNIT, UNIT * 2 - 1), (UNIT * 2 - 1, UNIT), (UNIT * 6e4, UNIT * 255)],
)
def test_splits_on_different_scales_are_refused(tmp_path, train, test):
    np.savez(tmp_path / "a.npz", x_train=train, y_train=np.arange(20) % 2, x_test=test, y_test=np.arange(20) % 2)
    with pytest.raises(DataError, match="array x_test: .*training data's range"):
        load(tmp_path / "a.npz")


def test_the_test_split_has_no_say_in_the_scale(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=UNIT * 500, y_train=[0] * 20, x_test=UNIT[:1] * 520, y_test=[0])
    assert load(tmp_path / "a.npz").preprocessing["pixel_range"] == [0, 500]


@pytest.mark.parametrize(("dtype", "top"), [("u1", 1), ("u2", 255), ("u2", 4095), ("f4", 1e-5)])
def test_arrays_that_use_little_of_their_type_are_not_black(tmp_path, dtype, top):
    np.savez(tmp_path / "a.npz", x=(UNIT * top).astype(dtype), y=[0] * 20)
    x, preprocessing = whole(tmp_path / "a.npz")
    assert x.max() == 1 and np.array_equal(load_for_evaluation(tmp_path / "a.npz", ["0"], preprocessing).batch()[0], x)


@pytest.mark.parametrize(("dtype", "white"), [(int, 255), (np.float32, 1)])
def test_one_bright_picture_among_dark_ones_on_a_usual_scale_is_no_mistake(tmp_path, dtype, white):
    x = (UNIT * white / 12).astype(dtype)
    x[3, 2, 2] = white
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(20) % 2)
    np.testing.assert_allclose(whole(tmp_path / "a.npz")[0][:, 0], x / white, atol=1e-7)


def test_a_profile_for_srgb_costs_no_levels(folder):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    values = (UNIT[:3] * 4095).astype(np.uint16)
    root = folder([values.transpose(1, 2, 0)], "tif", partial(tifffile.imwrite, iccprofile=profile))
    np.testing.assert_allclose(whole(root)[0][0], values / 4095, atol=1e-7)


def test_a_first_run_reads_its_numbered_labels_as_it_did(tmp_path):
    (tmp_path / "a.csv").write_text("label,p0,p1,p2,p3\n+1,0,0,0,9\n-1,9,0,0,0\n", "utf-8")
    assert load(tmp_path / "a.csv", like={"shape": [1, 2, 2], "pixel_range": [0, 255]}).classes == ["-1", "1"]
