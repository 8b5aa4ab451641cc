"""The list of absences in docs/from-pytorch.md is held against PyTorch's real names."""

import re
from fnmatch import filter as matching
from operator import attrgetter
from pathlib import Path

import pytest

import autocnn as ac

PAGE = (Path(__file__).parents[2] / "docs" / "from-pytorch.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"^\| `torch\.?([\w.]*)` \| (.*) \|$", PAGE.split("## What is absent")[1], re.MULTILINE))
COMPLETE = ["nn", "nn.functional", "nn.init", "nn.utils", "optim", "optim.lr_scheduler", "utils.data"]
# PyTorch's modules also hold what they import, and helpers that its manual does not list.
INTERNAL = """Tensor Container CrossMapLRN2d NLLLoss2d factory_kwargs *Type assert_int_or_pair boolean_dispatch
*torch_function* DataChunk *_validation* functional_datapipe *determinis*"""


def names(namespace):
    return {name for name in dir(namespace) if name[0] != "_"}


def listed(path, among):
    return {pattern: set(matching(among, pattern)) for pattern in re.findall(r"`([\w*]+)`", ROWS[path])}


@pytest.mark.parametrize("path", ["", "Tensor", *COMPLETE])
def test_what_is_listed_is_pytorchs_and_is_absent(path, torch):
    theirs, ours = (attrgetter(path)(torch), attrgetter(path)(ac)) if path else (torch, ac)
    ours = ac.ones(1) if path == "Tensor" else ours
    for pattern, found in listed(path, names(theirs)).items():
        assert found, pattern
        assert not [name for name in found if hasattr(ours, name)]


@pytest.mark.parametrize("path", COMPLETE)
def test_what_is_absent_is_listed(path, torch):
    theirs, ours = attrgetter(path)(torch), attrgetter(path)(ac)
    defined = {
        name for name in names(theirs) if str(getattr(getattr(theirs, name), "__module__", "")).startswith("torch")
    }
    absent = {name for name in defined if callable(getattr(theirs, name)) and not hasattr(ours, name)}
    internal = {name for pattern in INTERNAL.split() for name in matching(absent, pattern)}
    assert not absent.difference(internal, *listed(path, absent).values())
    for name in absent - internal if path != "utils.data" else ():
        with pytest.raises(AttributeError, match="from-pytorch.md"):
            getattr(ours, name)
