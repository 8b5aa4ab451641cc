"""What one generated loop computes: some values, traced back to the arrays that are in memory."""

from collections.abc import Container, Iterable

from ..symbolic import Call, Symbol, constant, reduction
from ..types import Shape
from .nests import packed
from .routines.functions import SLOW
from .routines.nest import Body, Step, Target

_CHEAP_STEPS, _CHEAP_SOURCES = 12, 5


def is_constant_number(x: Symbol, makers: dict[Symbol, Call]) -> bool:
    return not x.shape and x in makers and makers[x].function is constant


class Expression:
    def __init__(self, wanted: Iterable[Symbol], makers: dict[Symbol, Call], in_memory: Container[Symbol]) -> None:
        self._makers, self._in_memory = makers, in_memory
        self._seen: set[Symbol] = set()
        self.wanted = list(wanted)
        self.sources: list[Symbol] = []
        self.numbers: list[Symbol] = []
        self.steps: list[Call] = []
        for x in self.wanted:
            self._visit(x)

    def _visit(self, x: Symbol) -> None:
        if x in self._seen:
            return
        self._seen.add(x)
        if is_constant_number(x, self._makers):
            self.numbers.append(x)
        elif x in self._in_memory:
            self.sources.append(x)
        else:
            for operand in self._makers[x].operands:
                self._visit(operand)
            if self._makers[x].function is not reduction:
                self.steps.append(self._makers[x])

    def streams(self, shape: Shape) -> list[Symbol]:
        """The sources that are as large as the loop. Reading them takes most of a simple loop's time."""
        return [x for x in self.sources if x.shape == shape]

    def is_cheap(self) -> bool:
        is_short = len(self.steps) <= _CHEAP_STEPS and len(self.sources) <= _CHEAP_SOURCES
        return is_short and not any(step.function in SLOW for step in self.steps)

    def cycles(self, shape: Shape) -> float:
        """An estimate for each entry."""
        moving = 0.06 * (len(self.wanted) + len(self.streams(shape)))
        return moving + sum(0.4 if step.function in SLOW else 0.02 for step in self.steps)

    def constants(self) -> bytes:
        return packed([self._makers[x].settings[0] for x in self.numbers])

    def body(self) -> Body:
        values = [*self.sources, *self.numbers, *(call.results[0] for call in self.steps)]
        numbered = {x: number for number, x in enumerate(values)}
        steps, targets = [], []
        for call in self.steps:
            steps.append(Step(call.function, tuple(numbered[x] for x in call.operands), call.results[0].dtype))
        for x in self.wanted:
            call = self._makers[x]
            if call.function is reduction:
                targets.append(Target(numbered[call.operands[0]], x.dtype, call.settings[0]))
            else:
                targets.append(Target(numbered[x], x.dtype))
        source_dtypes, number_dtypes = (tuple(x.dtype for x in each) for each in (self.sources, self.numbers))
        return Body(source_dtypes, number_dtypes, tuple(steps), tuple(targets))
