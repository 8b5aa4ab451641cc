"""The error for a name that PyTorch may have and autocnn lacks."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NoReturn


def explain_absence(namespace: Mapping[str, Any]) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the Python module with these globals."""

    def __getattr__(name: str) -> NoReturn:
        public = [known for known, value in namespace.items() if callable(value) and not known.startswith("_")]
        close = get_close_matches(name, public, 1, 0.85)
        guess = f" (it has {close[0]!r})" if close else ""
        raise AttributeError(
            f"{namespace['__name__']} has no {name!r}{guess}; docs/from-pytorch.md lists what is absent"
        )

    return __getattr__
