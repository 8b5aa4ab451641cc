"""Whether native code can run here. Where it cannot, the reference kernels do the work and one line says why."""

import os
import sys
from functools import cache

_has_explained = False


@cache
def obstacle() -> str | None:
    """Why the tuned kernels cannot run in this process, or None. Ask before importing anything from `cpu`."""
    try:
        from .cpu.routines import proof

        proof.prove()
    except Exception as error:  # a dependency of an unknown version can fail in any way
        return _fall_back(_first_line(error), error)
    return None


def did_not_compile(routine: str, error: Exception) -> str:
    """Report a routine whose work goes to the reference kernels, and give the reason."""
    return _fall_back(f"the routine {routine} did not compile: {_first_line(error)}", error)


def _fall_back(reason: str, error: Exception) -> str:
    global _has_explained
    if os.environ.get("AUTOCNN_NO_FALLBACK"):
        raise RuntimeError(f"AUTOCNN_NO_FALLBACK is set, and {reason}") from error
    if not _has_explained:
        _has_explained = True
        print(f"autocnn: using the slower reference kernels, because {reason}", file=sys.stderr, flush=True)
    return reason


def _first_line(error: Exception) -> str:
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return f"an import failed: {line}" if isinstance(error, ImportError) else line
