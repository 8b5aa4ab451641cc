"""What the commands share: finding a model by its name, its file or its run."""

import argparse
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any, TextIO

import numpy as np

from ..autograd import Tensor
from ..kernels.types import Array, Shape
from ..models import DEFAULT, RECIPES
from ..nn import Module
from ..training import load
from ..training.criterion import Criterion
from . import folder, replacing

MODEL_HELP = f"one of {', '.join(RECIPES)}, or FILE.py:NAME for your own Module, its class or a function that makes it"
OWN_MODEL_HELP = "the FILE.py:NAME that the run was trained with, if it is your own: a run never runs code by itself"
_json_stream: ContextVar[TextIO] = ContextVar("json_stream")


@dataclass(frozen=True)
class Subject:
    """A model with an example batch: `loss(model(x), y)` is what training would differentiate."""

    model: Module
    x: Array
    y: Array
    loss: Callable[[Tensor, Any], Tensor]
    name: str
    description: dict[str, Any] | None  # run.json, with "classes" and "preprocessing"; None for an untrained model


def add_subject_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add RUN|MODEL as `target`, with `--model` and `--shape`: the arguments of `load_subject`."""
    about = f"a run folder, or an untrained model: {MODEL_HELP}"
    parser.add_argument("target", metavar="RUN|MODEL", nargs="?" if optional else None, help=about)
    parser.add_argument("--model", metavar="FILE.py:NAME", help=OWN_MODEL_HELP)
    parser.add_argument("--shape", type=sides, metavar="CxHxW", help="the input of an untrained model, such as 3x32x32")


def load_subject(target: str | None, model: str | None = None, shape: Shape | None = None, batch: int = 2) -> Subject:
    """The model of a run (in eval mode), of a built-in name or of FILE.py:NAME, with a seeded random batch."""
    target = target or model or DEFAULT
    description = None
    if os.path.isdir(target) and (target not in RECIPES or Path(target, folder.DESCRIPTION).exists()):
        module, description = load_run(Path(target), model)
        shape, classes = description["preprocessing"]["shape"], len(description["classes"])
        loss = description["settings"]["loss"]
    elif target in RECIPES or is_own(target):
        make = find_maker(target)
        defaults = {name: p.default for name, p in inspect.signature(make).parameters.items()}
        shape = shape or (defaults["shape"] if isinstance(defaults.get("shape"), tuple) else (1, 28, 28))
        known = target in RECIPES
        module = build(make, target, {"shape": shape} | ({} if known else {"classes": 10}))
        classes, loss = (defaults["classes"], RECIPES[target].loss) if known else (2, "cross_entropy")
    else:
        raise ValueError(f"{target}: no such run folder, nor {MODEL_HELP}")
    random = np.random.default_rng(0)
    x, y = random.random((batch, *(shape or ())), np.float32), random.integers(classes, size=batch)
    criterion = Criterion(loss, np.arange(classes))
    name = description["model"] if description else target
    return Subject(module, x, y, lambda output, labels: criterion(output, Tensor(np.array(labels))), name, description)


def load_run(path: Path, own_model: str | None) -> tuple[Module, dict[str, Any]]:
    """A run's model with its weights, in eval mode, and its description."""
    path = replacing.current(path)
    description = folder.read_description(path)
    name = model_of(path, description, own_model)
    weights = load(path / folder.WEIGHTS)
    model = build(find_maker(name), name, description["arguments"])
    load_weights(model, weights, path / folder.WEIGHTS)
    if not (path / folder.RESULTS).exists():
        print(f"{path} is unfinished, so these are the weights of its last checkpoint", file=sys.stderr)
    return model.eval(), description


def model_of(path: Path, description: Mapping[str, Any], given: str | None) -> str:
    """The model to build for a run. Only a built-in name is ever taken from the run itself."""
    stored = description["model"]
    if given is None and stored not in RECIPES:
        raise ValueError(
            f"{path} was trained with a model of your own, {stored!r}, and a run never runs code by itself; "
            "name it again with --model FILE.py:NAME"
        )
    if given not in (None, stored) and (stored in RECIPES or given in RECIPES):
        raise ValueError(f"{path} is a run of another model: {stored!r}, not {given!r}")
    return given or stored


def check_weights(weights: Any, source: Path) -> Any:
    if not isinstance(weights, Mapping) or not all(hasattr(value, "shape") for value in weights.values()):
        raise ValueError(f"{source}: holds more than a model's weights; a run keeps those in {folder.WEIGHTS}")
    return weights


def load_weights(model: Module, weights: Any, source: Path) -> None:
    try:
        model.load_state_dict(check_weights(weights, source))
    except RuntimeError as error:
        raise ValueError(f"{source}: the weights of another model: {shorten(str(error), 400)}") from None


def is_own(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def find_maker(name: str) -> Callable[..., Any]:
    """The function or class that makes a built-in model, or the one in FILE.py:NAME, which runs that file."""
    if name in RECIPES:
        return RECIPES[name].build
    if not is_own(name):
        raise ValueError(f"there is no model {name!r}: give {MODEL_HELP}")
    file, _, attribute = name.rpartition(":")
    path = os.path.abspath(file)
    spec = importlib.util.spec_from_file_location("_autocnn_own_model", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.path.dirname(path))  # as when the file is run, so that it finds its neighbours
    spec.loader.exec_module(module)
    found = getattr(module, attribute, None)
    if not callable(found):
        raise ValueError(f"{file} has no Module, class or function named {attribute!r}")
    return (lambda: deepcopy(found)) if isinstance(found, Module) else found


def build(make: Callable[..., Any], name: str, arguments: Mapping[str, Any]) -> Module:
    """Call `make` with those of `classes`, `shape` and the rest that it names, under PyTorch's usual names too."""
    offered = {**arguments, "shape": tuple(arguments["shape"]), "in_channels": arguments["shape"][0]}
    offered |= {"num_classes": arguments["classes"]} if "classes" in arguments else {}
    signature = inspect.signature(make)
    taken = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**taken)
    except TypeError as error:
        raise ValueError(f"{name}: {error}; only classes, num_classes, shape and in_channels are passed") from None
    model = make(**taken)
    if not isinstance(model, Module):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise ValueError(f"{name} gives a {kind}, not an autocnn.nn.Module")
    return model


def sides(text: str) -> Shape:
    """An argument such as 28x28."""
    parts = text.lower().replace(",", "x").split("x")
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not whole numbers joined by x, such as 28x28")
    return tuple(map(int, parts))


def one_line(name: str) -> str:
    """A name as it is or, if it holds a tab, a line break or the like, as a Python literal."""
    return name if name.isprintable() else repr(name)


@contextmanager
def json_alone() -> Iterator[None]:
    """Keep standard output for `print_json`. Whatever else is printed, as by a user's model, goes to standard error."""
    _json_stream.set(sys.stdout)
    with redirect_stdout(sys.stderr):
        yield


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result), file=_json_stream.get())
