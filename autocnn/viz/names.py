"""What to call the modules and tensors of a graph."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..autograd import Node, Tensor
from ..kernels.types import Shape
from ..nn import Module, Parameter
from .record import ModuleCall, Record, Value
from .rules import symbols

_LONGEST, _MOST_ARGUMENTS = 200, 5


def name_everything(record: Record, t: Tensor, model: Module | None) -> None:
    """Give each value of the record its name, and each step the module in which it ran. `t` is the last value."""
    names = _Paths(model, (step.node for step in record.steps))
    for step in record.steps:
        step.within, step.result.name = names.of_scope(step.node.scope), printable(step.op)
    for leaf in record.leaves:
        leaf.name = _role(leaf, record)
    # A node does not know its tensor, so a name inside the graph is found only where an op has saved that tensor.
    saved = [(use.value, tensor) for step in record.steps for use, tensor in zip(step.uses, step.node.inputs)]
    for value, tensor in *saved, *((leaf, leaf.source) for leaf in record.leaves), (record.root, t):
        if name := names.of_tensor(tensor):
            value.name, value.is_named = name, True


class _Paths:
    """Paths as in a state dict, from the given model and from any other module that ran outermost."""

    def __init__(self, model: Module | None, nodes: Iterable[Node]) -> None:
        if model is not None and not isinstance(model, Module):
            raise TypeError(f"model must be an nn.Module or None, not {type(model).__name__}")
        self._paths: dict[int, str] = {}
        self._calls: dict[int, ModuleCall] = {}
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

    def of_scope(self, scope: Any) -> ModuleCall | None:
        """The model is the whole picture, so it gets no frame of its own."""
        if scope is None:
            return None
        if id(scope) not in self._calls:
            module, outer = scope
            if module is self._model:
                return self.of_scope(outer)
            name = self._paths.get(id(module), type(module).__name__)
            self._calls[id(scope)] = ModuleCall(printable(name), type(module), self.of_scope(outer))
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


def _role(leaf: Value, record: Record) -> str:
    """What to call a leaf that has no name."""
    if leaf.needs_grad:
        return "parameter" if isinstance(leaf.source, Parameter) else "leaf"
    use = leaf.uses[-1]
    if leaf is record.input and use.position == 0:
        return "input"
    word = symbols(use.step.node)[use.position] if leaf.shape and len(use.step.uses) <= _MOST_ARGUMENTS else ""
    return word if len(word) > 2 else "constant"


def printable(text: str) -> str:
    """`text` as typed, with a Python escape for each character that has no glyph, such as a line break."""
    if len(text) <= _LONGEST and text.isprintable():
        return text
    text = text if len(text) <= _LONGEST else text[:_LONGEST] + "..."
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def dimensions(shape: Shape) -> str:
    return str(shape) if shape else ""


def layer(path: str) -> str:
    """A module's path, made readable where a Sequential has left a bare number."""
    return f"layer {path}" if path.isdigit() else path
