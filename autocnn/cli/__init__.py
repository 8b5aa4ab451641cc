"""Train, inspect and deploy convolutional networks. `autocnn train` alone runs a demonstration on built-in digits."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from ..nn import Module
from ..training.world import end_job, joined_world
from .common import json_alone

# Each is a module here with `add_arguments(parser)` and `run(args)`, whose docstring is its help.
COMMANDS = ("train", "evaluate", "predict", "graph", "gradcheck", "export")
MISTAKES = (ValueError, OSError, ImportError, FloatingPointError, MemoryError)  # what bad input raises


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"autocnn: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a user's mistake, which gets one plain message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot encode every name of a class or a file
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="autocnn", description=__doc__)
    parser.add_argument("--version", action="version", version=f"autocnn {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:  # one command need not import the others
        module = import_module(f".{name}", __name__)
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about.split("\n")[0], description=about, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        module.add_arguments(command)
        command.set_defaults(_run=module.run)
    args = parser.parse_args(words or ["--help"])
    try:
        with warnings.catch_warnings(), json_alone() if getattr(args, "json", False) else nullcontext():
            warnings.showwarning = _show_warning
            return args._run(args) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        message = _as_mistake(error, str(getattr(args, "model", None)).rpartition(":")[0])
        if message is None or os.environ.get("AUTOCNN_DEBUG"):
            raise
        return _refuse(message)


def _as_mistake(error: Exception, model_file: str) -> str | None:
    """The message for an error that the user can mend, or None for a fault in autocnn."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f for f in stack if f.filename == os.path.abspath(model_file)]
    if frames or isinstance(error, SyntaxError):
        line = frames[-1].lineno if frames else getattr(error, "lineno", "?")
        return f"{model_file}, line {line}: {type(error).__name__}: {getattr(error, 'msg', error)}"
    if model_file and any(f.filename == Module.__call__.__code__.co_filename for f in stack):
        return f"{model_file}: {type(error).__name__}: {error}"  # in a call of the model, but on none of its lines
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return (str(error) or type(error).__name__) if isinstance(error, MISTAKES) else None


def _refuse(message: str) -> int:
    if joined_world():
        end_job(lambda rank, _: print(f"autocnn: error on rank {rank}: {message}", file=sys.stderr), 2)
    print(f"autocnn: error: {message}", file=sys.stderr)
    return 2


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"autocnn: warning: {message}", file=sys.stderr)
