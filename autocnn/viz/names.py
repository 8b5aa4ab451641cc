"""What to call the modules and tensors of a graph."""

import inspect
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..autograd import Node, Tensor
from ..kernels.types import Shape
from ..nn import Module, Parameter
from ..ops.conv import Conv2d
from ..ops.custom import Custom
from ..ops.matmul import Linear
from ..ops.norm import BatchNorm, Normalize
from .record import Call, summary_of

_LONGEST = 200
_DENSE, _NORM = ["x", "w", "b"], ["x", "weight", "bias", "mean", "var"]
_SYMBOLS: dict[type, list[str]] = {Conv2d: _DENSE, Linear: _DENSE, BatchNorm: _NORM, Normalize: _NORM}


class Names:
    """Paths as in a state dict, from the given model and from any other module that ran outermost."""

    def __init__(self, model: Module | None, nodes: Iterable[Node]) -> None:
        if model is not None and not isinstance(model, Module):
            raise TypeError(f"model must be an nn.Module or None, not {type(model).__name__}")
        self._paths: dict[int, str] = {}
        self._calls: dict[int, Call] = {}
        outermost = {id(module): module for module in (_outermost(node.scope) for node in nodes if node.scope)}
        owners = [module for module in outermost.values() if next(module.children(), None) or _tensors(module)]
        self._model = model if model is not None or len(owners) != 1 else owners[0]
        if self._model is not None:
            self._learn(self._model, "")
        seen: Counter[str] = Counter()
        for module in outermost.values():
            if id(module) not in self._paths:
                kind = type(module).__name__
                seen[kind] += 1
                self._learn(module, kind if seen[kind] == 1 else f"{kind}#{seen[kind]}")

    def _learn(self, root: Module, prefix: str) -> None:
        for path, module in root.named_modules():
            path = ".".join(filter(None, (prefix, path)))
            self._paths.setdefault(id(module), path)
            for attribute, t in _tensors(module):
                if t.name is None or (t.name.endswith(f".{attribute}") and _is_class_of(module, t.name)):
                    self._paths.setdefault(id(t), f"{path}.{attribute}" if path else attribute)

    def of_tensor(self, t: Tensor) -> str | None:
        """The name that a user typed comes before the path."""
        name = self._paths.get(id(t), t.name)
        return printable(str(name)) if name else None

    def of_scope(self, scope: Any) -> Call | None:
        """The model itself is the whole picture, so it is no call within it."""
        if scope is None:
            return None
        if id(scope) not in self._calls:
            module, outer = scope
            if module is self._model:
                return self.of_scope(outer)
            kind = type(module).__name__
            name = self._paths.get(id(module), kind)
            self._calls[id(scope)] = Call(
                printable(name), printable(kind), self.of_scope(outer), summary_of(type(module))
            )
        return self._calls[id(scope)]


def _outermost(scope: Any) -> Module:
    while scope[1]:
        scope = scope[1]
    return scope[0]


def _tensors(module: Module) -> list[tuple[str, Tensor]]:
    return [(attribute, t) for attribute, t in vars(module).items() if isinstance(t, Tensor)]


def _is_class_of(module: Module, name: str) -> bool:
    """Whether `name` is the one that a module gives to a nameless parameter."""
    return name.rpartition(".")[0] == type(module).__name__


def symbols(node: Node) -> list[str]:
    """What an op's rule calls its inputs: the names of the arguments of its forward."""
    count, names = len(node.sources), _SYMBOLS.get(type(node.op))
    if isinstance(node.op, Custom):
        function = node.op.function
        own = dict(enumerate(inspect.getfullargspec(function).args if inspect.isfunction(function) else ()))
        names = [own.get(place, f"x{place}") if isinstance(place, int) else place for place in node.op.places]
    elif names is None:
        arguments = inspect.signature(node.op.forward).parameters.values()
        names = [argument.name for argument in arguments if argument.kind is argument.POSITIONAL_OR_KEYWORD][1:]
    return [*names[:count], *("x" if count == 1 else f"x{position}" for position in range(len(names), count))]


def role(node: Node, position: int, first: bool) -> str:
    """A name for a leaf that has none, as an input of `node`, which may be the `first` op of its graph."""
    source = node.sources[position]
    if node.needs[position]:
        return "parameter" if isinstance(source, Parameter) else "leaf"
    if first and position == 0 and source.ndim > 1:
        return "input"
    word = symbols(node)[position] if source.ndim and len(node.sources) <= len(_NORM) else ""
    return word if len(word) > 2 else "constant"


def printable(text: str) -> str:
    """`text` as typed, with a Python escape for each character that has no glyph, such as a line break."""
    if len(text) <= _LONGEST and text.isprintable():
        return text
    text = text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def dimensions(shape: Shape) -> str:
    return str(shape) if shape else ""


def layer(path: str) -> str:
    """A module's path, made readable where a Sequential has left a bare number."""
    return f"layer {path}" if path.isdigit() else path
