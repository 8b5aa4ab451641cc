"""From labels as files hold them to the names and ids of classes."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from autocnn.data.errors import DataError, PathLike

NO_LABEL = {"", "na", "n/a", "#n/a", "nan", "null", "total"}
MAX_LENGTH = 200
DECIMAL = re.compile(r"[-+]?(\d+[.,]\d*|[.,]\d+)([eE][-+]?\d{1,2})?", re.ASCII)


class CellLabels:
    """The labels of one table. A label is its text, but a column of floats writes the class 3 as 3.0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._names: dict[str, str] = {}  # by cell
        self._spellings: dict[str, str] = {}  # by name
        self._lookalikes: dict[str, str] = {}  # by what is left of a name without its case and full stop

    def name(self, cell: str, line: int) -> str:
        if cell not in self._names:
            text = unicodedata.normalize("NFC", cell.strip().replace("\n", " "))
            self._names[cell] = name = self._class_name(text, line)
            if (other := self._spellings.setdefault(name, text)) != text:
                problem = f"are the labels {other} and {text} one class or two? Spell them alike, or rename one"
                raise DataError(problem, self.path, line)
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (other := self._lookalikes.setdefault(plain, name)) != name and len(plain) > 1:
                warnings.warn(f"{self.path}, line {line}: {name!r} and {other!r} are two classes", stacklevel=2)
        return self._names[cell]

    def _class_name(self, text: str, line: int) -> str:
        if text.lower() in NO_LABEL:
            raise DataError(f"the label is {repr(text) if text else 'empty'}, which is no class", self.path, line)
        if len(text) > MAX_LENGTH:
            raise DataError(f"the label is past the limit of {MAX_LENGTH} characters", self.path, line)
        if not DECIMAL.fullmatch(text):
            return text
        if (value := Decimal(text.replace(",", "."))) != int(value):
            raise DataError(f"the label {text} is neither a whole number nor a name", self.path, line)
        return str(int(value))


def as_first_runs_saw(name: str) -> str:
    """A model without `range_from` was trained with every number in a CSV, such as 007 or 1E2, in its plain form."""
    is_whole = re.fullmatch(r"[-+]?\d+([eE]\+?\d{1,2})?", name, re.ASCII)
    return str(int(Decimal(name))) if is_whole else name


def labels_of_array(labels: np.ndarray, source: Path) -> np.ndarray:
    """One whole number or name a sample, from a vector, a column or one-hot rows."""
    if labels.size == len(labels):
        labels = labels.ravel()
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and ((labels != 0).sum(1) == 1).all() and labels.max() == 1:
        labels = labels.argmax(axis=1)
    else:
        raise DataError(f"labels of shape {labels.shape} are neither one class a sample nor one-hot rows", source)
    if labels.dtype.kind in "US":
        return labels if labels.dtype.kind == "U" else np.char.decode(labels, errors="backslashreplace")
    if labels.dtype.kind not in "biuf":
        raise DataError(f"labels must be whole numbers or text, not {labels.dtype}", source)
    if labels.dtype.kind == "f" and not (whole := np.isfinite(labels) & (labels == np.rint(labels))).all():
        raise DataError(f"the label {labels[whole.argmin()]} of image {whole.argmin()} is not a class", source)
    return labels.astype(np.int64)


def is_number(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def in_order(names: Iterable[str]) -> list[str]:
    """Each name once, sorted: by value if all are numbers."""
    ordered = sorted(set(names))
    return sorted(ordered, key=int) if all(map(is_number, ordered)) else ordered


def named(labels: Sequence[str], names: Sequence[str], source: PathLike) -> list[str]:
    """The name that each numbered label stands for."""
    for label in labels:
        if not label.isdecimal() or int(label) >= len(names):
            raise DataError(
                f"the {len(names)} class names stand for the labels 0 to {len(names) - 1}, but here is {label!r}",
                source,
            )
    return [names[int(label)] for label in labels]
