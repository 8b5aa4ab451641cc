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
        self.problem, self.file, self.line = problem, file, line


def all_together(errors: list[DataError], advice: str) -> DataError:
    """One error that lists all of these, so that the user can mend them in one go."""
    if len(errors) == 1:
        return DataError(f"{errors[0].problem}; {advice}", errors[0].file)
    listed = "".join(f"\n  {error}" for error in errors)
    return DataError(f"{len(errors):,} files cannot be read; {advice}:{listed}")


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
