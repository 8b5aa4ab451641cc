"""What the names of files, folders and arrays say about their contents."""

import os
import re

from autocnn.data.errors import DataError, PathLike, reading

SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "validation": {"val", "valid", "validation", "validate", "valset", "dev", "devset"},
    "test": {"test", "testing", "testset", "t10k"},
}
CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "lost+found"}
RUN_DESCRIPTION, RUN_WEIGHTS, RUN_LOCK = "run.json", "model.safetensors", ".autocnn.lock"


def words(name: str) -> set[str]:
    return set(re.findall(r"t10k|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def split_named(name: str) -> str | None:
    """The split that a name such as `x_train`, `t10k-images` or `Validation` speaks of."""
    return next((split for split, spellings in SPLIT_WORDS.items() if spellings & words(name)), None)


def is_submission(name: str) -> bool:
    """Whether a table holds answers to hand in to a competition. It looks like a table of labels, but is none."""
    return bool(words(name) & {"submission", "submissions", "predictions"})


def by_split(names: list[str], source: PathLike) -> dict[str, str]:
    """Which of `names` holds each split. One that speaks of none is for training, or is "all" if it is alone.

    Beside a name that says "train", such names are left out of the answer, and the caller must report them.
    """
    splits = [split_named(name) for name in names]
    unnamed = None if "train" in splits else "train" if any(splits) else "all"
    found: dict[str, str] = {}
    for name, named in zip(names, splits):
        split = named or unnamed
        if split in found:
            raise DataError(f"cannot tell whether to use {found[split]} or {name}; keep only one here", source)
        if split is not None:
            found[split] = name
    return found


def entries(folder: PathLike) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without hidden entries, the clutter that systems leave, and training runs."""
    with reading(folder), os.scandir(folder) as found:
        shown = [entry for entry in found if entry.name[0] != "." and entry.name.lower() not in CLUTTER]
        return sorted((entry for entry in shown if not _holds_runs(entry)), key=lambda entry: entry.name)


def is_run(folder: PathLike) -> bool:
    """Whether `autocnn train` has written to this folder, or is about to."""
    marks = [os.path.exists(os.path.join(folder, name)) for name in (RUN_LOCK, RUN_DESCRIPTION, RUN_WEIGHTS)]
    return marks[0] or all(marks[1:])


def _holds_runs(entry: os.DirEntry[str]) -> bool:
    """Whether this is a run, or a folder of nothing but runs, such as `autocnn train .` leaves among the classes."""
    if not entry.is_dir(follow_symlinks=False) or not os.access(entry, os.R_OK):
        return False
    if is_run(entry):
        return True
    with os.scandir(entry) as inside:
        verdicts = (_holds_runs(inner) for inner in inside if inner.name[0] != ".")
        return next(verdicts, False) and all(verdicts)
