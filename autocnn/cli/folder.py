"""A run folder: its files, and how one is claimed for training without harming another."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..data.names import RUN_DESCRIPTION, RUN_LOCK, RUN_WEIGHTS, entries
from ..training.serialization import FORMAT_VERSION, PARTIAL, check_version, locked, write_whole

DESCRIPTION, WEIGHTS, CHECKPOINT = RUN_DESCRIPTION, RUN_WEIGHTS, "checkpoint.safetensors"
RESULTS, REPORT, CURVES, GRAPH = "results.json", "report.html", "curves.png", "backward.svg"
PAGE = "backprop.html"
OUTCOMES = (RESULTS, REPORT, CURVES, GRAPH, PAGE)  # written once training has ended
FILES = (*OUTCOMES, CHECKPOINT, WEIGHTS, DESCRIPTION)
_FIELDS = {"model": str, "arguments.shape": list, "classes": list, "preprocessing.shape": list, "settings.loss": str}


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not path.is_file():
        problem = f"not a run, since it has no {DESCRIPTION}" if folder.exists() else "no such run folder"
        raise ValueError(f"{folder}: {problem}; `autocnn train --out FOLDER` makes one")
    try:
        description = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: damaged ({error})") from None
    if not isinstance(description, dict) or "format_version" not in description:
        raise ValueError(f"{path}: not the description of a run")
    check_version(description["format_version"], path)
    for name, kind in _FIELDS.items():
        value: Any = description
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if not isinstance(value, kind):
            raise ValueError(f"{path}: damaged (its {name!r} is missing or of the wrong kind)")
    if description["arguments"].get("classes") != len(description["classes"]):
        raise ValueError(f"{path}: damaged (its 'classes' are not as many as the model has)")
    return description


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2).encode() + b"\n")


def default_folder(data: str, resume: bool) -> Path:
    """runs/NAME, runs/NAME-2 and so on: to resume, the last run of this data; otherwise a new one, made now."""
    name = re.sub(r"[^\w.-]+", "-", Path(data).resolve().name.split(".")[0]) or "run"
    found = [re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", path.name) for path in Path("runs").glob("*")]
    taken = {int(match[1] or 1): Path("runs", match[0]) for match in found if match}
    runs = [path for _, path in sorted(taken.items()) if (path / DESCRIPTION).exists()]
    if resume and runs:
        here = os.path.abspath(data)  # a/train and b/train share a name; data that has moved matches no path
        return next((run for run in reversed(runs) if read_description(run).get("data") == here), runs[-1])
    for number in count(max(taken, default=0) + 1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:  # another training got there first
            continue
    return folder


@contextmanager
def claimed(folder: Path, may_exist: bool, made: list[Path]) -> Iterator[None]:
    """Hold the folder against other trainings. It and its parents are removed if `made` for this and left empty."""
    if not may_exist:
        _refuse_existing(folder)
    if folder.is_file():
        raise ValueError(f"{folder} is a file, and a run needs a folder")
    with ExitStack() as held:
        # The lock file must go while it is held, or two trainings could lock two files. Windows cannot delete an
        # open file, so there it goes afterwards.
        if os.name == "nt":
            held.callback(_remove_if_unused, folder, made)
        held.enter_context(locked(folder / RUN_LOCK, folder))
        if not may_exist:  # again, now that nobody else can be writing
            _refuse_existing(folder)
        for leftover in folder.glob(f".{'[0-9a-f]' * 16}{PARTIAL}"):
            leftover.unlink()
        held.callback(_remove_if_unused, folder, made)
        yield


def _remove_if_unused(folder: Path, made: list[Path]) -> None:
    with suppress(OSError):
        if made and set(os.listdir(folder)) <= {RUN_LOCK}:
            (folder / RUN_LOCK).unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def refuse_among_data(folder: Path, data: str) -> None:
    """The readers skip runs, so a class that became one would vanish from the data."""
    inside = Path(data).expanduser().resolve() in folder.resolve().parents
    if inside and folder.is_dir() and not (folder / DESCRIPTION).exists() and entries(folder):
        raise ValueError(f"{folder} is part of the data; choose a new folder for --out")


def _refuse_existing(folder: Path) -> None:
    if found := [name for name in reversed(FILES) if (folder / name).exists()]:
        raise ValueError(
            f"{folder} already holds a run ({found[0]}); add --resume to continue it or --overwrite to replace it, "
            "or choose another --out"
        )


def remove(folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
