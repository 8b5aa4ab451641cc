"""Where in the user's code something happened. This serves messages only, and never decides a result."""

import linecache
import os
import sys
from pathlib import Path
from types import FrameType

_LIBRARIES = "autocnn", "contextlib", "numpy", "torch"


def is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def user_line() -> str:
    """The innermost running line of the user's code, as FILE:LINE."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def quoted(location: str) -> str:
    """A location, short where it lies under the working folder, followed by its line of code."""
    file, _, number = location.rpartition(":")
    code = linecache.getline(file, int(number)).strip() if file else ""
    return location.removeprefix(f"{Path.cwd()}{os.sep}") + (f": {code}" if code else "")
