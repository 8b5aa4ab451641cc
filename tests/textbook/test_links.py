"""The chapter's links lead to the lines that compute its formulas."""

import re

import pytest

from tests.textbook.links import DOCS, LINK, line_number, renumbered

CHAPTER = (DOCS / "backpropagation.md").read_text(encoding="utf-8")


def test_every_link_is_on_its_line():
    assert len(LINK.findall(CHAPTER)) == CHAPTER.count("#L") > 0
    assert renumbered(CHAPTER).splitlines() == CHAPTER.splitlines(), "run: python tests/textbook/links.py"


def test_every_formula_has_a_link_and_every_link_a_formula():
    formulas = re.findall(r"^\| .*δ.* \|$", CHAPTER, re.MULTILINE)
    assert formulas
    assert [row for row in formulas if "][" not in row] == []
    assert set(re.findall(r"\]\[([a-z-]+)\]", CHAPTER)) == set(re.findall(r"^\[([a-z-]+)\]: ", CHAPTER, re.MULTILINE))


def test_a_moved_line_is_followed_and_a_lost_one_reported():
    source = 'class A:\n    def f(self):\n        """x + 1"""\n        x = 0\n        return x + 1\n'
    assert line_number(source, "A.f", "x + 1") == 5
    assert line_number("\n\n" + source, "A.f", "x + 1") == 7
    for name, text in ("A.g", "x + 1"), ("A.f", "x + 2"), ("A.f", "x"):
        with pytest.raises(LookupError):
            line_number(source, name, text)
