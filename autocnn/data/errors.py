"""The one error that bad data raises."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

PathLike = str | os.PathLike[str]


class DataError(ValueError):
    """Data that cannot be used. The message starts with the file and, where there is one, the line."""

    def __init__(self, problem: str, file: PathLike | None = None, line: int | None = None) -> None:
        place = "" if file is None else f"{file}: " if line is None else f"{file}, line {line}: "
        super().__init__(place + problem)
        self.file, self.line = file, line


@contextmanager
def reading(file: PathLike) -> Iterator[None]:
    """Turn what the system and the decompressors raise into a DataError that names `file`."""
    try:
        yield
    except EOFError:
        raise DataError("the file is cut short; copy or download it again", file) from None
    except (zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"the file is damaged ({error})", file) from None
    except OSError as error:
        raise DataError(f"cannot be read ({error.strerror or error})", error.filename or file) from None
