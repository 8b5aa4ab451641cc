"""What a check found."""

from dataclasses import dataclass, field
from textwrap import fill
from typing import Any, Literal

from ..tracing import Call
from ..tracing.source import quoted
from .differences import Mismatch
from .source import backward_definition, input_name, layer_name


@dataclass
class Failure:
    """One wrong gradient: that of `op` for its input number `input`, called at `location` (FILE:LINE)."""

    op: str
    input: int | None
    location: str
    cause: str | None = None  # None when no explanation fits
    kind: str = "unknown"  # the cause in a word, for programs
    headline: str = ""
    layer: str | None = None
    index: tuple[int, ...] | None = None  # the worst entry found, with both its values
    analytic: float | None = None
    numeric: float | None = None
    entries: int = 1  # where more, the values are sums over this many entries, of which `index` is the first
    detail: str | None = None
    order: int = 1
    backward: str | None = None  # where the backward that needs editing is defined, as FILE:LINE

    @classmethod
    def of(
        cls,
        call: Call,
        position: int | None,
        problem: str = "has a wrong gradient",
        in_forward: bool = False,
        **fields: Any,
    ) -> "Failure":
        fields["backward"] = None if in_forward else backward_definition(call.op)
        headline = f"{call.op.name} {problem}"
        if position is not None:
            name = input_name(call.op, position)
            headline += f" for input {position} ({f'{name}, ' if name else ''}shape {call.arrays[position].shape})"
        return cls(call.op.name, position, call.location, headline=headline, layer=layer_name(call.scope), **fields)

    def showing(self, mismatch: Mismatch) -> "Failure":
        self.index, self.analytic, self.numeric = mismatch[:3]
        self.entries = mismatch.entries
        return self

    def __str__(self) -> str:
        rows: dict[str, str | None] = {"at": quoted(self.backward or self.location)}
        if self.backward not in (None, self.location):
            rows["called"] = quoted(self.location)
        rows |= {"layer": self.layer, "cause": self.cause or "unknown"}
        if self.index is not None:
            other = "the float64 reference gives" if self.kind == "float32" else "finite differences give"
            what = "entry" if self.entries == 1 else f"the sum of {self.entries} entries from"
            rows["worst"] = f"{what} {list(self.index)} is {self.analytic:.6g}, and {other} {self.numeric:.6g}"
        rows["also"] = self.detail
        lines = [
            f"  {label:6} {text}"
            if label in ("at", "called")
            else fill(f"  {label:6} {text}", 100, subsequent_indent=" " * 9)
            for label, text in rows.items()
            if text
        ]
        return "\n".join([self.headline + (" (second order)" if self.order == 2 else ""), *lines])


@dataclass
class Checked:
    """The gradient of the whole function for one input or parameter."""

    name: str
    shape: tuple[int, ...]
    method: Literal["entries", "directions"]
    status: Literal["ok", "wrong", "unclear"]  # unclear: differences cannot resolve it, so its ops decide
    error: float | None  # relative
    moved: bool = False  # it sits on a kink or a tie, and was checked at a point close by


@dataclass
class Report:
    """The result of `gradcheck`: true when `ok`, and readable when printed."""

    failures: list[Failure] = field(default_factory=list)
    tensors: list[Checked] = field(default_factory=list)
    ops_passed: int = 0
    kernels_compared: int = 0  # float32 ops that were held against their float64 definitions
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> str:
        """One row for each input and parameter."""
        rows = [("tensor", "shape", "checked by", "error", "result")]
        for t in self.tensors:
            error = "-" if t.error is None else f"{t.error:.0e}"
            result = t.status.replace("wrong", "WRONG") + (", beside a kink" if t.moved and t.status == "ok" else "")
            rows.append((t.name, "x".join(map(str, t.shape)) or "scalar", t.method, error, result))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def __str__(self) -> str:
        if self.ok:
            verdict = f"gradcheck passed: {_count(len(self.tensors), 'tensor')} and {_count(self.ops_passed, 'op')}."
            return "\n".join([verdict, *self.notes])
        passed = f"{_count(self.ops_passed, 'other op')} passed."
        return "\n".join([f"gradcheck failed: {self.failures[0]}", *map(str, self.failures[1:]), passed, *self.notes])

    __repr__ = __str__


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class GradcheckError(AssertionError):
    """A gradient is wrong. `report` has the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report, self.failures = report, report.failures
