"""Plan a computation. Entrywise calls and reductions that follow one another over one shape become one loop."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ..reference import shapes
from ..reference.elementwise import erf
from ..reference.update import laid_out_like
from ..symbolic import Call, Computation, Symbol, constant, reduction
from ..types import Shape
from .buffers import Buffer, common_order
from .loops import Loop, add_loops, new_loop
from .nests import Space, packed
from .plan import Plan
from .registry import TUNED
from .routines.jit import MOST_ARGUMENTS
from .routines.lanes import ALL, EMITTERS, kind_of
from .routines.nest import Body, Step, Target

_VIEWS = {shapes.reshape, shapes.transpose, shapes.broadcast_to, shapes.sliced}
_SLOW = {np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos, np.power, np.remainder, np.floor_divide, erf}
_LONGEST = 120  # calls in one loop; a longer one compiles slowly and runs out of registers
_CHEAP_CALLS, _CHEAP_SOURCES = 8, 5  # a value that takes no more is computed again rather than stored


def takes(computation: Computation) -> bool:
    if not all(x.size and kind_of(x.dtype) in ALL and x.dtype.isnative for x in computation.symbols()):
        return False
    return all(map(_takes_call, computation.calls))


def _takes_call(call: Call) -> bool:
    if call.function in TUNED:
        return TUNED[call.function].takes(call)
    if call.function is constant or call.function is shapes.cast:
        return True
    function = call.settings[0] if call.function is reduction else call.function
    return (function, kind_of(call.operands[-1].dtype)) in EMITTERS


def _domain(call: Call) -> Shape | None:
    """The shape that the call's loop runs over, or None if it is not made of generated loops."""
    if call.function in TUNED or call.function is constant:
        return None
    return call.operands[0].shape if call.function is reduction else call.results[0].shape


@dataclass(eq=False)
class _Group:
    """The calls of a loop that is not in the plan yet, so that more may join it. It depends on no other such loop."""

    shape: Shape
    reduced: Shape | None  # the axes of all its reductions
    calls: list[Call] = field(default_factory=list)
    touched: set[Symbol] = field(default_factory=set)  # what it reads or makes at every entry


class Fuser:
    def __init__(self, plan: Plan, computation: Computation, inputs: list[Buffer]) -> None:
        self._plan, self._computation = plan, computation
        self._buffers = dict(zip(computation.inputs, inputs))
        self._makers = {result: call for call in computation.calls for result in call.results}
        self._readers: dict[Symbol, list[Call]] = defaultdict(list)
        for call in computation.calls:
            for operand in call.operands:
                self._readers[operand].append(call)
        self._outputs = set(computation.outputs)
        self._open: list[_Group] = []
        self._pending: dict[Symbol, _Group] = {}  # the values that open groups will make

    def run(self) -> list[Buffer]:
        """Add all the calls to the plan, and give the buffers of the outputs."""
        for call in self._computation.calls:
            if call.function is constant:
                self._buffers[call.results[0]] = Buffer.holding(call.settings[0], call.results[0].dtype)
            elif (shape := _domain(call)) is not None:
                self._join(call, shape)
            else:
                # Before real work, every loop is closed, so that it runs while its sources are in the cache.
                waited_for = [self._pending[x] for x in call.operands if x in self._pending]
                self._close(waited_for if call.function in _VIEWS else self._open)
                operands = [self._buffers[x] for x in call.operands]
                result = TUNED[call.function].planner(self._plan, *call.settings, *operands)
                self._buffers.update(zip(call.results, result if type(result) is tuple else [result]))
        self._close(self._open)
        return [self._buffers[x] for x in self._computation.outputs]

    def _join(self, call: Call, shape: Shape) -> None:
        joined = _Group(shape, call.settings[1] if call.function is reduction else None)
        for x in call.operands:
            if x in self._pending and (x.shape != shape or self._makers[x].function is reduction):
                self._close([self._pending[x]])
        whole = {x for x in call.operands if x.shape == shape and not self._is_number(x)}
        for group in [group for group in self._open if not whole.isdisjoint(group.touched)]:
            same_axes = None in (group.reduced, joined.reduced) or group.reduced == joined.reduced
            if same_axes and len(group.calls) + len(joined.calls) < _LONGEST:
                self._open.remove(group)
                joined.calls += group.calls
                joined.touched |= group.touched
                joined.reduced = group.reduced if joined.reduced is None else joined.reduced
            else:
                self._close([group])
        joined.calls.append(call)
        joined.touched |= whole if call.function is reduction else {*whole, *call.results}
        self._pending.update({each.results[0]: joined for each in joined.calls})
        self._open.append(joined)

    def _close(self, groups: list[_Group]) -> None:
        loops = []
        for group in list(groups):
            self._open.remove(group)
            for call in group.calls:
                del self._pending[call.results[0]]
            loops += self._loops(group, group.calls)
        add_loops(self._plan, loops)

    def _loops(self, group: _Group, calls: list[Call]) -> list[Loop]:
        """The loop of these calls, or none if nothing must be stored."""
        inside, stored = set(calls), dict[Symbol, None]()
        for call in calls:
            if self._must_store(call, inside, stored):
                stored[call.results[0]] = None
        if not stored:
            return []
        sources, numbers, steps = self._expression(list(stored), {})
        if 1 + len(sources) + len(stored) > MOST_ARGUMENTS:
            half = len(calls) // 2
            add_loops(self._plan, self._loops(group, calls[:half]))
            return self._loops(group, calls[half:])
        index = {x: n for n, x in enumerate([*sources, *numbers, *(step.results[0] for step in steps)])}
        targets = []
        for x in stored:
            maker = self._makers[x]
            is_reduction = maker.function is reduction
            targets.append(
                Target(index[maker.operands[0]], x.dtype, maker.settings[0])
                if is_reduction
                else Target(index[x], x.dtype)
            )
        body = Body(
            tuple(x.dtype for x in sources),
            tuple(x.dtype for x in numbers),
            tuple(Step(step.function, tuple(index[x] for x in step.operands), step.results[0].dtype) for step in steps),
            tuple(targets),
        )
        streams = len(stored) + sum(x.shape == group.shape for x in sources)
        cycles = 0.06 * streams + sum(0.4 if step.function in _SLOW else 0.02 for step in steps)
        constants = packed([self._makers[x].settings[0] for x in numbers])
        reduced = group.reduced if group.reduced and any(target.reducer for target in targets) else ()
        buffers = [self._buffers[x] for x in sources]
        models = [
            step.operands[0] for step in steps if step.function is laid_out_like and step.operands[0] in self._buffers
        ]
        whole = [self._buffers[x] for x in models[:1] or sources if x.shape == group.shape]
        space = Space(common_order(len(group.shape), whole), reduced)
        loop = new_loop(self._plan, body, constants, space, group.shape, buffers, cycles * prod(group.shape))
        self._buffers.update(zip(stored, loop.targets))
        return [loop]

    def _must_store(self, call: Call, inside: set[Call], stored: dict[Symbol, None]) -> bool:
        (x,) = call.results
        if x in self._outputs or call.function is reduction:
            return True
        later = [reader for reader in self._readers[x] if reader not in inside]
        if not later:
            return False
        if any(_domain(reader) != x.shape for reader in later):
            return True
        sources, _, steps = self._expression([x], stored)
        is_cheap = len(steps) <= _CHEAP_CALLS and not any(step.function in _SLOW for step in steps)
        return not (is_cheap and len(sources) <= _CHEAP_SOURCES and sum(s.shape == x.shape for s in sources) <= 1)

    def _is_number(self, x: Symbol) -> bool:
        return not x.shape and x in self._makers and self._makers[x].function is constant

    def _expression(
        self, wanted: list[Symbol], also_stored: dict[Symbol, None]
    ) -> tuple[list[Symbol], list[Symbol], list[Call]]:
        """What the wanted values take: the arrays to read, the constant numbers, and the calls in order."""
        sources, numbers, steps, seen = [], [], [], set()

        def visit(x: Symbol) -> None:
            if x in seen:
                return
            seen.add(x)
            if self._is_number(x):
                numbers.append(x)
            elif x in self._buffers or x in also_stored:
                sources.append(x)
            else:
                for operand in self._makers[x].operands:
                    visit(operand)
                if self._makers[x].function is not reduction:
                    steps.append(self._makers[x])

        for x in wanted:
            visit(x)
        return sources, numbers, steps
