"""The graph as a picture: data at the top, the loss at the bottom, and gradients flowing up."""

import html
from collections import Counter, defaultdict
from typing import Any

import graphviz
import numpy as np

from ..autograd import Tensor
from ..kernels.types import Array
from ..nn import Module
from .drawing import Drawing
from .folding import MAX_NODES, Box, fold, is_literal
from .health import CANCELLED, TROUBLES, colour, norm
from .names import dimensions, layer, printable
from .record import ModuleCall, Record, Use, Value
from .replay import replay

_LISTED = 4  # the most parameters that a box names
_FONT, _INK, _MUTED, _LINE = "Helvetica,Arial,sans-serif", "#172033", "#5b6678", "#aab3c2"
_FILLS = {"op": "#ffffff", "folded": "#f1edfc", "leaf": "#e4effd", "constant": "#f1f3f6"}


def graph(t: Tensor, model: Module | None = None, *, depth: int | None = None, max_nodes: int = MAX_NODES) -> Drawing:
    """The graph behind `t` as a `graphviz.Digraph`, before or after `backward`.

    An edge bears the number of the step that sends a gradient along it, and that gradient's norm. A graph of more
    than `max_nodes` boxes is folded by module; `depth=1` folds it to the model's children, 2 to theirs, and so on.
    """
    record = replay(t, model)
    return draw(record, fold(record, depth, max_nodes))


def draw(record: Record, boxes: list[Box]) -> Drawing:
    drawing = Drawing(
        "backward",
        graph_attr={"rankdir": "BT", "fontname": _FONT, "nodesep": "0.22", "ranksep": "0.1", "pad": "0.15"},
        node_attr={"shape": "box", "fontname": _FONT, "fontsize": "13", "margin": "0.12,0.05", "height": "0.3"},
        edge_attr={"fontname": _FONT, "fontsize": "11", "arrowsize": "0.7"},
    )
    drawing.attr(nslimit="20", mclimit="0.5")  # These limit the time spent on a tidy layout.
    drawing.attr(label=_legend(record), labelloc="b")
    members: dict[ModuleCall | None, list[tuple[str, Box]]] = defaultdict(list)
    for number, box in enumerate(boxes):
        members[box.within].append((f"n{number}", box))
    _place(drawing, None, members, 25 if len(boxes) <= 12 else 9)
    _connect(drawing, record, boxes)
    return drawing


def _connect(drawing: Drawing, record: Record, boxes: list[Box]) -> None:
    names = {value: f"n{number}" for number, box in enumerate(boxes) for value in box.values}
    single = {box.steps[0] for box in boxes if len(box.steps) == 1}
    links: dict[tuple[str, str, int], list[Use]] = defaultdict(list)
    for step in record.steps:
        apart = step in single and len(step.uses) <= 3  # Then x * x keeps both of its edges.
        for use in step.uses:
            if names[step.result] != names[use.value]:
                links[names[step.result], names[use.value], use.position if apart else 0].append(use)
    own_box = {box.leaves[0] for box in boxes if not box.steps}
    for (user, used, position), uses in links.items():
        look, value = _edge(uses), uses[0].value
        if position and value in own_box and len(value.uses) == 1:  # a weight stands beside its op, not in the path
            look["minlen"] = "0"
            if position == 1:  # Graphviz puts the tail of a level edge on the left
                user, used, look["dir"] = used, user, "forward" if look.get("dir") else "back"
        drawing.edge(user, used, **look)


def _place(
    into: graphviz.Digraph, call: ModuleCall | None, members: dict[Any, list[tuple[str, Box]]], small: int
) -> None:
    """Put the boxes of one module call into a graph, with a frame for each call inside it."""
    for name, box in members.get(call, ()):
        into.node(name, **_node(box, small))
    inner = {c: None for within in members if within for c in within.lineage if c.parent is call}
    for child in inner:
        held = [pair for within, pairs in members.items() if within and child in within.lineage for pair in pairs]
        if len(held) == 1:  # a frame around a single box only takes room
            into.node(held[0][0], **_node(held[0][1], small, child.name))
            continue
        frame = graphviz.Digraph(f"cluster_{held[0][0]}_{len(child.lineage)}")
        title = _text(layer(child.name), 11, _MUTED, bold=True) + _text(
            f"  {printable(child.kind.__name__)}", 11, _MUTED
        )
        fill = "#f7f9fc" if len(child.lineage) % 2 else "#edf1f7"
        frame.attr(label=f"<{title}>", labelloc="b", labeljust="l", style="rounded,filled", margin="7")
        frame.attr(color="#d9dfe9", fillcolor=fill)
        _place(frame, child, members, small)
        into.subgraph(frame)


def _node(box: Box, small: int, module: str = "") -> dict[str, str]:
    """A box's look. A tensor of at most `small` entries shows its numbers."""
    values = box.values
    last, kind = values[-1], "op" if box.steps else "leaf" if values[0].needs_grad else "constant"
    title, notes = last.name, [layer(module)]
    if box.module:
        title, notes = printable(box.module.kind.__name__), [layer(box.module.name)]
    elif len(box.steps) > 1:
        title = f"{len(box.steps):,} ops"
        notes = [" … ".join(dict.fromkeys(filter(None, (box.steps[0].module, box.steps[-1].module))))]
    elif last.step and title != (op := printable(last.step.op)):
        notes.append(op)
    rows = [_text(title, 13, _INK, bold=True), _text(" · ".join(filter(None, [*notes, dimensions(last.shape)])))]
    if len(box.steps) > 1:
        kind, counts = "folded", Counter(printable(step.op) for step in box.steps)
        listed = [f"{count:,} {op}" if count > 1 else op for op, count in counts.most_common(4)]
        rows.append(_text(", ".join(listed if len(counts) <= 4 else [*listed, "…"])))
    if box.steps:
        rows += _parameter_rows([leaf for leaf in box.leaves if leaf.needs_grad])
    if len(box.steps) == 1:
        literals = [f"{leaf.array.item():.5g}" for leaf in box.leaves if is_literal(leaf) and leaf.array is not None]
        rows += [_text(f"with {', '.join(literals[:_LISTED])}")] if literals else []
    if last.array is not None and 0 < last.array.size <= small:
        rows += _number_rows("value", last.array, _INK)
        if last.grad is not None:
            rows += _number_rows("grad", last.grad, "#b4430f")
    look = {"class": kind, "style": "filled,rounded" if box.steps else "filled", "fillcolor": _FILLS[kind]}
    look["color"] = _LINE
    found = [value.verdict for value in values]
    if found == [CANCELLED]:
        rows.append(_text(f"its gradient's {CANCELLED}"))
    if problem := next((name for name in TROUBLES if name in found), None):
        partly = found[-1] != problem
        rows.append(_text(f"{problem} gradient{' inside' if partly else ''}", 11, TROUBLES[problem], bold=True))
        look |= {"class": f"{kind} {problem}", "color": TROUBLES[problem], "penwidth": "2.5"}
        look["fillcolor"] = TROUBLES[problem] + "22"
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows if row)
    return {"label": f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>>', **look}


def _parameter_rows(leaves: list[Value]) -> list[str]:
    if len(leaves) > _LISTED:
        return [_text(f"{sum(leaf.source.size for leaf in leaves):,} parameters in {len(leaves):,} tensors")]
    return [_text(f"{leaf.name}  {dimensions(leaf.shape)}", 11, "#1d4f9c") for leaf in leaves]


def _number_rows(caption: str, array: Array, ink: str) -> list[str]:
    """A matrix keeps its rows if they are short; other numbers are wrapped."""
    numbers = [f"{number + 0:.{6 if array.size == 1 else 4}g}" for number in array.ravel().tolist()]
    width = array.shape[-1] if array.ndim > 1 and 1 < array.shape[-1] <= 5 else 3 + (array.size % 3 > 0)
    lines = ["  ".join(numbers[start : start + width]) for start in range(0, len(numbers), width)]
    return [_text(line, 11, ink) for line in ([f"{caption}  {lines[0]}"] if len(lines) == 1 else [caption, *lines])]


def _edge(uses: list[Use]) -> dict[str, str]:
    weight = "4" if uses[0].position == 0 else "1"  # keeps the path of the data straight
    uses = [use for use in uses if use.step.node.needs[use.position]]
    if not uses:
        return {"class": "constant", "color": _LINE, "style": "dashed", "dir": "back", "weight": weight}
    first, last = uses[0].step.number, uses[-1].step.number
    numbers = f"{first}" if first == last else f"{first}{', ' if len(uses) == 2 else '…'}{last}"
    label = _text(f"  {numbers}", 11, _INK, bold=True)
    look = {"color": _MUTED, "weight": weight}
    sent = [use for use in uses if use.grad is not None]
    if sent:
        totals: dict[Value, Any] = {}
        with np.errstate(all="ignore"):
            for use in sent:
                totals[use.value] = totals.get(use.value, 0) + use.grad
        size = norm(np.array([norm(np.asarray(total)) for total in totals.values()]))
        ink = _MUTED if all(value.verdict == CANCELLED for value in totals) else colour(size)
        label += _text(f"  {size:.3g}  ", 11, ink)
        look |= {"color": ink, "penwidth": "2", "style": "dotted" if size == 0 else "solid"}
    return {"label": f"<{label}>", **look}


def _legend(record: Record) -> str:
    rows = [_text("An arrow shows its step of the backward pass" + ("" if record.gap else " and its gradient's norm"))]
    if record.gap:
        rows += [_text(part) for part in f"No gradients here: {record.gap}".split("; ")]
    else:
        rows.append("".join(_text(f"  ■ {size:g}  ", 11, colour(size)) for size in (1e-6, 1e-4, 0.01, 1, 100)))
    return f'<<TABLE BORDER="0" CELLSPACING="0">{"".join(f"<TR><TD>{row}</TD></TR>" for row in rows)}</TABLE>>'


def _text(text: str, size: int = 11, ink: str = _MUTED, bold: bool = False) -> str:
    """Text for an HTML-like label, in which Graphviz would otherwise read tags, entities and backslash codes."""
    if not text:
        return ""
    escaped = html.escape(text).replace("\\", "\\\\")
    return f'<FONT POINT-SIZE="{size}" COLOR="{ink}">{f"<B>{escaped}</B>" if bold else escaped}</FONT>'
