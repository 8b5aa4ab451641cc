"""Keeps the docs' links on the lines of the library that they mean: `python tests/textbook/links.py` renumbers them.

A link's title says which line that is, as the name of a function, class or method and some text from the line:

    [label]: ../autocnn/ops/conv.py#L26 "Conv2d.vjp: ConvTranspose2d"
"""

import ast
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
LINK = re.compile(r'(?P<path>\.\./\S+\.py)#L\d+ "(?P<name>[\w.]+): (?P<text>[^"\n]+)"')


def line_number(source, name, text):
    """The one line of the definition `name`, outside its docstring, that holds `text`."""
    scope = ast.parse(source)
    for part in name.split("."):
        scope = next((node for node in scope.body if getattr(node, "name", None) == part), None)
        if scope is None:
            raise LookupError(f"nothing is called {name}")
    first = scope.body[0].end_lineno + 1 if ast.get_docstring(scope) else scope.body[0].lineno
    lines = source.splitlines()
    found = [number for number in range(first, scope.end_lineno + 1) if text in lines[number - 1]]
    if len(found) != 1:
        raise LookupError(f"{len(found)} lines of {name} hold {text!r}; change the link's title to fit the code")
    return found[0]


def renumbered(page):
    def renumber(link):
        number = line_number((DOCS / link["path"]).read_text(encoding="utf-8"), link["name"], link["text"])
        return f'{link["path"]}#L{number} "{link["name"]}: {link["text"]}"'

    return LINK.sub(renumber, page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        page = path.read_text(encoding="utf-8")
        if (fresh := renumbered(page)) != page:
            path.write_text(fresh, encoding="utf-8")
            print(f"renumbered {path.name}")
