"""docs/api.md has a section for each namespace, and in it every public name."""

import re
from operator import attrgetter
from pathlib import Path
from types import ModuleType

import pytest

import autocnn as ac
from autocnn.spellings import absent

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
NAMESPACES = """Tensor nn nn.Module nn.functional nn.init nn.utils optim optim.lr_scheduler models data utils.data viz
testing"""


def public_names(namespace):
    if isinstance(namespace, type):
        return {name for name in dir(namespace) if name[0] != "_"} - absent.METHODS.keys()
    if hasattr(namespace, "__all__"):
        return set(namespace.__all__)
    members = {name: getattr(namespace, name) for name in dir(namespace) if name[0] != "_"}
    if not hasattr(namespace, "__path__"):  # a plain module also holds what it imports
        return {name for name, value in members.items() if getattr(value, "__module__", None) == namespace.__name__}
    return {name for name, value in members.items() if not isinstance(value, ModuleType)} - {"Any", "import_module"}


@pytest.mark.parametrize("path", ["", *NAMESPACES.split()])
def test_no_public_name_is_missing(path):
    section = PAGE.split(f"\n## `{f'ac.{path}'.rstrip('.')}`\n")[1].split("\n## ")[0]
    names = public_names(attrgetter(path)(ac) if path else ac)
    if path == "Tensor":  # the page says that most functions are methods too
        names -= public_names(ac)
    assert names
    assert not names - set(re.findall(r"`(\w+)[`(]", section))
