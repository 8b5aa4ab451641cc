import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from autocnn.data import DataError, archives, load, load_for_prediction


@pytest.fixture
def pack(tree):
    # A letter outside code page 437, so that every Python writes the names as UTF-8.
    root = tree([f"pets/{name}/{number}.png" for name in ("cat", "Żubr") for number in range(5)])
    return lambda kind: Path(shutil.make_archive(root / "set", kind, root, "pets"))


def with_entry(path, name, content=b"x"):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
    else:
        with tarfile.open(path, "w:gz") as archive:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder_and_leaves_nothing_behind(pack, tmp_path, cache, kind, little_memory):
    archive = pack(kind)
    packed, plain = load(archive), load(tmp_path / "pets")
    assert packed.classes == plain.classes and np.array_equal(packed.test.batch()[0], plain.test.batch()[0])
    assert packed.test.files == [str(archive / Path(file).relative_to(tmp_path)) for file in plain.test.files]
    assert not [path for path in cache.iterdir() if path.is_dir()]


def test_messages_name_the_archive(pack, tmp_path, cache):
    (tmp_path / "pets/cat/0.png").write_bytes(b"")
    archive = pack("zip")
    with pytest.raises(DataError) as error:
        load(archive)
    with pytest.warns(UserWarning) as caught:
        load(archive, skip_broken=True)
    assert all(str(said).startswith(str(archive / "pets/cat/0.png")) for said in (error.value, caught[0].message))


@pytest.mark.parametrize("archive", ["a.zip", "a.tgz"])
@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "{}/out.png"])
def test_an_entry_cannot_leave_the_folder(tmp_path, cache, archive, name):
    with pytest.raises(DataError, match="outside the archive's folder"):
        load(with_entry(tmp_path / archive, name.format(tmp_path)))
    assert not list(cache.iterdir()) and not (tmp_path / "out.png").exists()


def test_links_are_never_made(pack, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with tarfile.open(path := pack("tar"), "a") as archive:
        link = tarfile.TarInfo("pets/cat/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "elsewhere")
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("pets/cat/link/note.txt"))
    with pytest.warns(UserWarning, match="1 links.*pets/cat/link"):
        assert len(load(path).train) == 8
    assert not list((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize("archive", ["a.zip", "a.tgz"])
def test_an_archive_past_the_limit_is_refused(tmp_path, monkeypatch, archive):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 1000)
    with pytest.raises(DataError, match="past the limit"):
        load(with_entry(tmp_path / archive, "zeros.csv", bytes(1 << 20)))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_cut_archive_is_refused_or_still_whole(pack, kind):
    whole = (archive := pack(kind)).read_bytes()
    for end in range(0, len(whole), 1024 if kind == "tar" else 131):
        archive.write_bytes(whole[:end])
        try:
            assert len(load(archive, test_fraction=0).train) == 10
        except DataError as error:
            assert str(error).startswith(str(archive))


def test_the_pictures_of_an_archive_can_be_predicted(pack, tmp_path, cache):
    archive, preprocessing = pack("zip"), load(tmp_path / "pets").preprocessing
    packed, plain = (load_for_prediction(path, preprocessing) for path in (archive, tmp_path / "pets"))
    assert packed.files == [str(archive / Path(file).relative_to(tmp_path)) for file in plain.files]
    assert (packed.batch()[0] == plain.batch()[0]).all()
