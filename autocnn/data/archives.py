"""Zip and tar archives, unpacked into a folder that lasts while their data is read."""

import lzma
import shutil
import tarfile
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NamedTuple

from autocnn.data import storage
from autocnn.data.errors import DataError, reading

MAX_GROWTH = 100  # an archive may unpack to this many times its size,
ALWAYS_ALLOWED = 256 << 20  # or to this many bytes
MAX_MEMBERS = 1_000_000


class _Member(NamedTuple):
    name: str
    open: Callable[[], Any] | None  # None for a folder


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """A folder with the archive's files. Errors and warnings from the block name the archive in its place."""
    with storage.in_cache(partial(tempfile.TemporaryDirectory, ignore_cleanup_errors=True)) as scratch:
        folder = Path(scratch, archive.name)
        _unpack(archive, folder)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                yield folder
        except DataError as error:
            problem = error.problem.replace(str(folder), str(archive))
            file = error.file and str(error.file).replace(str(folder), str(archive))
            raise DataError(problem, file, error.line) from None
    for warning in caught:
        warnings.warn(str(warning.message).replace(str(folder), str(archive)), warning.category, stacklevel=2)


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir()
    with reading(archive), open(archive, "rb") as file:
        limit = max(ALWAYS_ALLOWED, MAX_GROWTH * archive.stat().st_size)
        try:
            is_zip = archive.suffix.lower() == ".zip"
            for member in _zip_members(file, archive, limit) if is_zip else _tar_members(file, archive, limit):
                _write(member, archive, folder)
        except (tarfile.TarError, lzma.LZMAError) as error:
            raise DataError(f"not a tar archive, or a damaged one ({str(error).splitlines()[0]})", archive) from None
        except UnicodeDecodeError:
            raise DataError("the names in it are not UTF-8; unpack it and give the folder", archive) from None
        except RuntimeError as error:  # encrypted, or packed in a way that Python lacks
            raise DataError(f"cannot be unpacked ({error})", archive) from None


def _zip_members(file: IO[bytes], archive: Path, limit: int) -> Iterator[_Member]:
    with zipfile.ZipFile(file, metadata_encoding="utf-8") as opened:
        members = opened.infolist()
        _check_size(len(members), sum(member.file_size for member in members), limit, archive)
        for member in members:
            is_folder = member.filename.endswith(("/", "\\"))
            yield _Member(member.filename, None if is_folder else partial(opened.open, member))


def _tar_members(file: IO[bytes], archive: Path, limit: int) -> Iterator[_Member]:
    with tarfile.open(fileobj=file) as opened:
        size, links = 0, []
        for count, member in enumerate(opened, 1):
            size += member.size
            _check_size(count, size, limit, archive)
            if member.isfile() or member.isdir():
                yield _Member(member.name, partial(opened.extractfile, member) if member.isfile() else None)
            else:
                links.append(member.name)
        # tarfile stops without a word at a damaged header. A sound archive ends in zeros, and then in its checksum.
        stream: Any = opened.fileobj
        stream.seek(opened.offset)
        ending = stream.read(16 * storage.CHUNK)
        if not ending or ending.strip(b"\0"):
            raise DataError("the archive is damaged or cut short", archive)
    if links:
        warnings.warn(f"{archive}: {len(links):,} links or devices are left out, such as {links[0]}", stacklevel=2)


def _check_size(count: int, size: int, limit: int, archive: Path) -> None:
    if count > MAX_MEMBERS or size > limit:
        raise DataError(
            f"unpacks past the limit of {limit:,} bytes or {MAX_MEMBERS:,} files; "
            "if you trust it, unpack it yourself and give the folder",
            archive,
        )


def _write(member: _Member, archive: Path, folder: Path) -> None:
    """Only plain files and folders are ever made, so a name without ".." cannot lead outside."""
    name = PureWindowsPath(member.name)  # which knows both kinds of slash, and drives
    target = folder.joinpath(*name.parts)
    if name.anchor or ".." in name.parts or not target.resolve().is_relative_to(folder.resolve()):
        raise DataError(f"its entry {member.name!r} lies outside the archive's folder", archive)
    try:
        (target.parent if member.open else target).mkdir(parents=True, exist_ok=True)
        if member.open:
            with member.open() as content, open(target, "xb") as file:
                shutil.copyfileobj(content, file)
    except FileExistsError:
        raise DataError(f"holds {member.name!r} twice", archive) from None
    except OSError as error:
        raise DataError(f"{member.name!r} cannot be unpacked ({error.strerror or error})", archive) from None
