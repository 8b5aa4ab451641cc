import functools
import gc
import gzip
import hashlib
import http.server
import os
import struct
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from autocnn.data import DataError, builtin, load, load_for_evaluation
from autocnn.data.idx import read_idx

pytestmark = pytest.mark.filterwarnings("ignore:.*copies")  # these test splits are cut from the training samples
CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
ARRAYS = arrays(st.sampled_from(sorted(CODES)), array_shapes(max_dims=4, max_side=3))
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def encode(array):
    kind = array.dtype.str[1:]
    return (
        struct.pack(f">HBB{array.ndim}I", 0, CODES[kind], array.ndim, *array.shape) + array.astype(">" + kind).tobytes()
    )


@pytest.fixture
def write(tmp_path, images, labels):
    def write(pattern="{}-{}-idx{}-ubyte", pack=bytes):
        for split, rows in (("train", slice(None)), ("t10k", slice(1, 3))):
            (tmp_path / pattern.format(split, "images", 3)).write_bytes(pack(encode(images[rows])))
            (tmp_path / pattern.format(split, "labels", 1)).write_bytes(pack(encode(labels[rows].astype("u1"))))
        return tmp_path

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte", "{}-{}.idx{}-ubyte", "{}-{}-idx{}-ubyte.gz", "k_{}_{}.idx"])
def test_every_spelling(write, pattern, pack, images, labels):
    data = load(write(pattern, pack))
    np.testing.assert_array_equal(data.train.batch()[0], images[:, None] / np.float32(255), strict=True)
    np.testing.assert_array_equal(data.train.labels, labels, strict=True)
    assert data.test.labels.tolist() == [1, 2]


def test_one_file_finds_its_partner_and_a_wrapping_folder_is_entered(write, tmp_path):
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    write("MNIST/raw/{}-{}-idx{}-ubyte")
    write("MNIST/raw/{}-{}-idx{}-ubyte.gz", gzip.compress)
    data = load(tmp_path)
    assert (len(data.train), len(load(tmp_path / "MNIST/raw" / LABELS).train)) == (12, 9)
    test = load_for_evaluation(tmp_path / "MNIST/raw/t10k-images-idx3-ubyte.gz", data.classes, data.preprocessing)
    assert test.labels.tolist() == [1, 2]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(array=ARRAYS, pack=st.sampled_from([bytes, gzip.compress]), cut=st.floats(0, 0.999))
def test_any_array_comes_back_and_any_cut_is_refused(tmp_path_factory, array, pack, cut):
    path, data = tmp_path_factory.getbasetemp() / "any.idx", pack(encode(array))
    path.write_bytes(data)
    np.testing.assert_array_equal(read_idx(path), array)
    path.write_bytes(data[: int(cut * len(data))])
    with pytest.raises(DataError, match="any.idx.*cut short"):
        read_idx(path)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(place=st.integers(0, 39), value=st.integers(0, 255))
def test_a_changed_byte_in_a_gzip_is_refused_or_harmless(tmp_path_factory, place, value):
    path, array = tmp_path_factory.getbasetemp() / "changed.idx", np.arange(24, dtype="u1").reshape(2, 3, 4)
    data = bytearray(gzip.compress(encode(array), mtime=0))
    data[place] = value
    path.write_bytes(data)
    try:
        np.testing.assert_array_equal(read_idx(path), array)
    except DataError as error:
        assert "changed.idx" in str(error)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, b"<!DOCTYPE html><html>Not found</html>", "web page"),
        (IMAGES, gzip.compress(b"\n<html></html>", mtime=0), "web page"),
        (IMAGES, b"PK\3\4 something else", "not an IDX file"),
        (IMAGES, encode(np.zeros((12, 4, 4), "u1")) + b"x", "more data"),
        (IMAGES, encode(np.zeros((0, 4, 4), "u1")), "no samples"),
        (IMAGES, encode(np.zeros(12, "u1")), "not images"),
        (IMAGES, encode(np.full((12, 4, 4), np.nan, "f4")), "image 0.*finite"),
        (LABELS, encode(np.zeros(11, "u1")), "11 labels.*12 images"),
    ],
    ids=range(8),
)
def test_bad_files_are_refused_by_name(write, name, content, message):
    folder = write()
    (folder / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        load(folder)


def test_a_missing_partner_and_two_sets_in_one_folder(write):
    folder = write()
    (folder / LABELS).unlink()
    with pytest.raises(DataError, match=f"{IMAGES}: no IDX file of labels"):
        load(folder)
    write(), write("other-{}-{}-idx{}-ubyte")
    with pytest.raises(DataError, match="cannot tell whether"):
        load(folder)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(2**32 - 1,) * 3, (1_000_000, 28, 28), (1, 4096, 4096)])
def test_a_boastful_header_allocates_nothing(tmp_path, pack, shape):
    (tmp_path / "a").write_bytes(pack(struct.pack(">4I", 0x803, *shape) + bytes(100)))
    tracemalloc.start()
    with pytest.raises(DataError, match="header"):
        read_idx(tmp_path / "a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_large_sets_are_read_from_disk(write, little_memory, pack, images, cache):
    data = load(write(pack=pack))
    assert np.array_equal(data.train.batch([11, 0, -2])[0][:, 0], images[[11, 0, -2]] / np.float32(255))
    with pytest.raises(IndexError):
        data.train.batch([12])
    del data
    gc.collect()
    assert not list(cache.iterdir())


def test_a_file_that_shrinks_while_in_use(write, little_memory):
    folder = write()
    data = load(folder)
    os.truncate(folder / IMAGES, 50)
    with pytest.raises(DataError, match="cut short while"):
        data.train.batch()


@pytest.fixture
def server(write, monkeypatch):
    """Serves a tiny Fashion-MNIST, and lists the requests."""
    folder, requests = write("{}-{}-idx{}-ubyte.gz", gzip.compress), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        sums = tuple("md5:" + hashlib.md5((folder / file).read_bytes()).hexdigest() for file in builtin.FILES)
        local = replace(
            builtin.DOWNLOADS["fashion-mnist"], address=f"http://127.0.0.1:{httpd.server_port}/", checksums=sums
        )
        monkeypatch.setattr(builtin, "DOWNLOADS", {"fashion-mnist": local})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        httpd.shutdown()


def test_downloads_are_cached_and_a_damaged_copy_is_replaced(server, cache, labels):
    data = load("fashion-mnist")
    assert (data.classes[1], data.train.labels.tolist(), len(server)) == ("Trouser", labels.tolist(), 4)
    load("Fashion_MNIST")
    assert len(server) == 4
    (cache / "fashion-mnist" / builtin.FILES[0]).write_bytes(b"damaged")
    assert len(load("fashion-mnist").train) == 12 and len(server) == 5


def test_a_run_trained_by_name_evaluates_on_the_folder_and_back(server, tmp_path):
    for trained, source in (("fashion-mnist", tmp_path), (tmp_path, "fashion-mnist")):
        data = load(trained)
        assert load_for_evaluation(source, data.classes, data.preprocessing).labels.tolist() == [1, 2]


def test_a_bad_download_is_not_kept(server, cache, tmp_path):
    (tmp_path / builtin.FILES[0]).write_bytes(b"<html>Sign in</html>")
    with pytest.raises(DataError, match="wrong checksum"):
        load("fashion-mnist")
    (tmp_path / builtin.FILES[0]).unlink()
    with pytest.raises(DataError, match="cannot download.*404"):
        load("fashion-mnist")
    assert not list((cache / "fashion-mnist").iterdir())


def test_the_real_fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    data = load(folder)
    assert (len(data.train), len(data.test), data.train.labels[:5].tolist()) == (60000, 10000, [9, 0, 0, 3, 0])
    assert data.train.batch(slice(0, None, 5))[0].mean() == pytest.approx(0.2860, abs=2e-3)
