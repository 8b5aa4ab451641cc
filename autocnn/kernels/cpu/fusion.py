"""Plan a computation. Entrywise calls and reductions that follow one another over one shape become one loop."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from math import prod

from ..reference import shapes
from ..reference.update import laid_out_like
from ..symbolic import Call, Computation, Symbol, constant, reduction
from ..types import Shape
from .buffers import Buffer, common_order
from .expressions import Expression, is_constant_number
from .loops import Loop, add_loops, new_loop
from .nests import Space
from .plan import Plan
from .registry import TUNED
from .routines.jit import MOST_ARGUMENTS
from .routines.lanes import ALL, EMITTERS, kind_of

_VIEWS = {shapes.reshape, shapes.transpose, shapes.broadcast_to, shapes.sliced}
_LONGEST = 120  # calls in one loop; a longer one compiles slowly and runs out of registers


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
        self._recipes: dict[Symbol, list[Symbol]] = {}  # the sources of each stored value that is cheap to make again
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
        whole = {x for x in call.operands if x.shape == shape and not is_constant_number(x, self._makers)}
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
        shape, inside, results = group.shape, set(calls), [call.results[0] for call in calls]
        in_memory = self._worth_reading(shape, calls)
        stored: list[Symbol] = []
        for x in results:
            if self._must_store(x, inside, in_memory.union(stored), group.reduced is not None):
                stored.append(x)
        if not stored:
            return []
        expression = Expression(stored, self._makers, in_memory)
        if 1 + len(expression.sources) + len(stored) > MOST_ARGUMENTS:
            half = len(calls) // 2
            add_loops(self._plan, self._loops(group, calls[:half]))
            return self._loops(group, calls[half:])
        for x in stored:
            self._remember_recipe(x, in_memory)
        models = [call.operands[0] for call in expression.steps if call.function is laid_out_like]
        leaders = [x for x in models if x in in_memory][:1] or expression.streams(shape)
        reductions = [self._makers[x] for x in stored if self._makers[x].function is reduction]
        order = common_order(len(shape), [self._buffers[x] for x in leaders])
        space = Space(order, reductions[0].settings[1] if reductions else ())
        sources, work = [self._buffers[x] for x in expression.sources], expression.cycles(shape) * prod(shape)
        loop = new_loop(self._plan, expression.body(), expression.constants(), space, shape, sources, work)
        self._buffers.update(zip(stored, loop.targets))
        return [loop]

    def _worth_reading(self, shape: Shape, calls: list[Call]) -> set[Symbol]:
        """A stored value is not worth reading if it follows cheaply from an array that the loop reads anyway."""
        needed = set(Expression([call.results[0] for call in calls], self._makers, self._buffers).sources)
        if len(calls) == 1:  # it cannot be split in two, should it come to have too many sources
            return needed
        worth = set(needed)
        for x in needed & self._recipes.keys():
            if x.shape == shape and all(source in needed for source in self._recipes[x] if source.shape == shape):
                worth.remove(x)
                worth.update(source for source in self._recipes[x] if source not in needed)
        return worth

    def _must_store(self, x: Symbol, inside: set[Call], in_memory: set[Symbol], reduces: bool) -> bool:
        """A value that only later loops of the same shape need is computed again there, if that is cheap."""
        if x in self._outputs or self._makers[x].function is reduction:
            return True
        later = [reader for reader in self._readers[x] if reader not in inside]
        if any(_domain(reader) != x.shape for reader in later):
            return True
        if not later:
            return False
        expression = Expression([x], self._makers, in_memory)
        # The loop after a reduction usually reads the same arrays again, as a norm does.
        return not expression.is_cheap() or len(expression.streams(x.shape)) > (2 if reduces else 1)

    def _remember_recipe(self, x: Symbol, in_memory: set[Symbol]) -> None:
        expression = Expression([x], self._makers, in_memory)
        is_entrywise = self._makers[x].function is not reduction
        if is_entrywise and expression.is_cheap() and len(expression.streams(x.shape)) == 1:
            self._recipes[x] = expression.sources
