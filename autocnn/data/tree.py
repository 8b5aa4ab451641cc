"""All the files under a path, and the account of those that were not used."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from autocnn.data.names import entries

# Files that describe a data set. All other files might be samples, so the user hears of them if they are not used.
NOTES = {".txt", ".md", ".rst", ".pdf", ".html", ".json", ".xml", ".yaml", ".yml", ".py", ".ipynb", ".log", ".ini"}
NOTE_NAMES = {"readme", "license", "licence", "copying"}
ARRAY_FILES = (".csv", ".tsv", ".npz", ".gz", "ubyte")


@dataclass(eq=False)
class Folder:
    path: Path
    folders: list["Folder"] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)  # here and below, in order of name
    has_own_pictures: bool = False
    other_files: list[Path] = field(default_factory=list)  # directly in this folder

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def with_pictures(self) -> list["Folder"]:
        return [folder for folder in self.folders if folder.pictures]

    def all_other_files(self) -> Iterator[Path]:
        yield from self.other_files
        for folder in self.folders:
            yield from folder.all_other_files()


def scan(path: Path, above: tuple[str, ...] = ()) -> Folder:
    """The folder with all that is below it. `above` are the real paths of the folders that lead here."""
    from autocnn.data.images import is_picture

    folder, above = Folder(path), (*above, os.path.realpath(path))
    for entry in entries(path):
        if entry.is_dir():
            if os.path.realpath(entry) not in above:  # a link back would never end
                folder.folders.append(inner := scan(Path(entry), above))
                folder.pictures += inner.pictures
        elif entry.is_file() or not os.path.exists(entry):  # a dead link is reported, but a pipe is never opened
            if not entry.name.lower().endswith(ARRAY_FILES) and not _is_note(entry.name) and is_picture(entry.path):
                folder.pictures.append(entry.path)
                folder.has_own_pictures = True
            else:
                folder.other_files.append(Path(entry))
    return folder


def report_unused(root: Folder, used: Collection[str], why: str) -> None:
    """Warn once for each entry of `root` that holds files which could be samples and are not among `used`."""
    unused: dict[str, list[Path]] = defaultdict(list)
    for file in *root.pictures, *map(str, root.all_other_files()):
        if file not in used and not _is_note(os.path.basename(file)):
            first, *deeper = Path(file).relative_to(root.path).parts
            unused[first if deeper else ""].append(Path(file))
    for files in unused.values():
        place = Path(os.path.commonpath(files))
        if len(files) == 1:
            warnings.warn(f"{place} is left out: {why}", stacklevel=2)
            continue
        # One example of each kind, so that a table is not hidden behind a thousand pictures.
        kinds = {(file.relative_to(place).parts[:-1][:1], file.suffix): file for file in reversed(files)}
        examples = files if len(files) <= 5 else sorted(kinds.values())[:5]
        listed = ", ".join(str(file.relative_to(place)) for file in examples)
        such_as = "" if len(examples) == len(files) else "such as "
        warnings.warn(f"{place}: {len(files):,} files are left out ({such_as}{listed}): {why}", stacklevel=2)


def _is_note(name: str) -> bool:
    stem, suffix = os.path.splitext(name.lower())
    return suffix in NOTES or (not suffix and stem in NOTE_NAMES)
