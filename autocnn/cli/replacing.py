"""Replacing a run. The new one trains in a folder inside the old one, and takes its place only once it has finished."""

import shutil
from pathlib import Path

from ..training.serialization import write_whole
from . import folder

WAITING, FINISHED = ".replacement", ".replacement-finished"


def places(run: Path, resume: bool) -> tuple[Path, Path]:
    """The folder that a training would resume from, and the one that it writes to. The caller holds the lock."""
    _copy_in(run)
    waiting = run / WAITING
    if not any((run / name).exists() for name in folder.FILES):
        discard(run)
        return run, run
    if (waiting / folder.CHECKPOINT).exists():
        return waiting, waiting
    if resume and not (run / folder.RESULTS).exists():
        return run, run
    return run, waiting


def install(run: Path) -> None:
    """Make the replacement the run. One rename decides it, so a kill leaves either the old run or the new."""
    (run / WAITING).rename(run / FINISHED)
    _copy_in(run)


def discard(run: Path) -> None:
    shutil.rmtree(run / WAITING, ignore_errors=True)


def current(run: Path) -> Path:
    """The folder to read the run from. It differs only if the copying of a finished replacement was cut short."""
    return run / FINISHED if (run / FINISHED).is_dir() else run


def _copy_in(run: Path) -> None:
    finished = run / FINISHED
    if not finished.is_dir():
        return
    folder.remove(run, folder.OUTCOMES)
    for name in reversed(folder.FILES):
        if (finished / name).exists():
            write_whole(run / name, (finished / name).read_bytes())
    # Files are deleted one by one, so the folder first gets a name under which nobody reads or resumes it.
    shutil.rmtree(spent := run / f"{FINISHED}-spent", ignore_errors=True)
    shutil.rmtree(finished.rename(spent), ignore_errors=True)
