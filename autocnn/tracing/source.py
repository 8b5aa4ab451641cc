"""Where in the user's code something happened. This serves messages only, and never decides a result."""

import contextlib
import linecache
import os
import sys
from pathlib import Path
from types import FrameType

OWN_FILES = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__


def user_line() -> str:
    """The innermost running line outside autocnn, as FILE:LINE."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(OWN_FILES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def quoted(location: str) -> str:
    """A location, short where it lies under the working folder, followed by its line of code."""
    file, _, number = location.rpartition(":")
    code = linecache.getline(file, int(number)).strip() if file else ""
    return location.removeprefix(f"{Path.cwd()}{os.sep}") + (f": {code}" if code else "")
