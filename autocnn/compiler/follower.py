"""Follow one call of a step along the known paths, and let its ops wait until their values are needed."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any
from weakref import ref

import numpy as np

from ..autograd import Node, Observer, Op, Tensor, observe, state
from ..kernels import host
from ..nn import Parameter
from ..ops.indexing import Index, Put
from ..ops.shape import Concatenate, Rearrange
from ..tracing.source import quoted, user_line
from . import skip_backward, skip_modules
from .backlog import Backlog, Pending
from .paths import MOST_PROGRAMS, Ending, Key, Paths, Point
from .replay import Replay, own_arrays
from .rewrite import simplified
from .varying import Varying, as_input, outline_of

PLAIN_VISITS = 2  # a program takes time to make, so a path must first show that it repeats
_SMALL = 1024  # entries
_TENSORS = {Tensor, Parameter}
# These ops run at once on plain data. So a random crop or shift of the batch does not start a new path.
_MOVES = {Index, Put, Concatenate, Rearrange}
_array, _number = attrgetter("_array"), attrgetter("number")


class Follower(Observer):
    """Lets the ops of one call wait. While another tool observes too, ops run at once, so that it sees their values."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.backlog = Backlog(paths.root)
        self.log: skip_modules.Log | None = None  # while a module's shortcut is being noted
        self.in_backward = False
        self.runs = self.ops = 0  # how often the waiting ops have run, and how many they were in all
        self.why_slow: str | None = None

    def forward(self, op: Op, inputs: Sequence[Tensor]) -> Any:
        if len(state.observers) > 1:
            return None
        if not op.is_built_in:
            with observe(None):  # a user's op may do anything, so all ops before it run first
                return op.forward(host, *[np.asarray(t._array) for t in inputs])
        if (op.is_random or op.may_surprise) and self._must_run_now(op, inputs):
            return None
        if type(op) in _MOVES and not any(t._requires_grad or type(t._array) is Pending for t in inputs):
            self.backlog.surprises += 1
            return None
        if self.backlog.point.is_full:
            self.run_waiting_ops()
        backlog = self.backlog
        key = backlog.describe(inputs)
        if not backlog.has_values:
            for point in backlog.point.branches:
                if point.key == key and (point.op is op or point.op == op):
                    backlog.point = point
                    if point.gives_tuple:
                        return tuple([Pending(backlog, number, shape, dtype) for number, shape, dtype in point.results])
                    return Pending(backlog, *point.results[0])
        if (varying := self._as_varying(op, inputs, key)) is not None:
            backlog.drop_inputs_after(len(backlog.inputs) - sum(type(entry) is tuple for entry in key))
            if self.log:  # a module's shortcut needs the real ops on the path
                backlog.surprises += 1
            return self.forward(varying, (*inputs, as_input(op)))
        return self._record(op, inputs, key)

    def _as_varying(self, op: Op, inputs: Sequence[Tensor], key: Key) -> Varying | None:
        """What to put on the path for this op, if ops of its name have been seen to change their settings."""
        # With an exact start, earlier calls must not decide the program.
        if self.paths.exact_start or type(op) is Varying:
            return None
        outline, names = outline_of(op, inputs), self.paths.varying
        if outline is None:
            return None
        earlier = [point.op for point in self.backlog.point.branches if point.key == key and type(point.op) is type(op)]
        if any(outline_of(other, inputs) == outline for other in earlier):
            names.add(op.name)
        is_its_gradient = state.reversing is not None and state.reversing.op.name in names
        return Varying(outline) if op.name in names or is_its_gradient else None

    def _must_run_now(self, op: Op, inputs: Sequence[Tensor]) -> bool:
        """Random numbers must be drawn in their turn, and an error must be raised at its line."""
        if inputs:
            self.backlog.surprises += 1
        if not op.is_random and not op.may_surprise(*map(_array, inputs)):
            return False
        for t in inputs:
            self.read(t)
        return True

    def _record(self, op: Op, inputs: Sequence[Tensor], key: Key) -> Any:
        """Start a new branch. The op runs at once, since only its result tells its shapes."""
        backlog = self.backlog
        if not backlog.has_values:
            change = "other ops, shapes or settings than before" if backlog.point.branches else "new ops"
            name = inputs[-1]._array.item().name if type(op) is Varying else op.name
            backlog.novelty = f"it runs {change} from {name} on, at {quoted(user_line())}"
            backlog.compute_plainly(backlog.holders()[2])
            backlog.has_values = True
        arrays: list[Any] = [t._array for t in inputs]
        backlog.compute_plainly(list(filter(backlog.owns, arrays)))
        result = op.forward(host, *[x.array if backlog.owns(x) else np.asarray(x) for x in arrays])
        values = own_arrays(result)
        operands = tuple(map(backlog.number, arrays))
        point = backlog.point.extended(op, key, operands, tuple(values) if type(result) is tuple else values[0])
        backlog.point = point
        point.weights = [number for number, t in zip(operands, inputs) if number < 0 and isinstance(t, Parameter)]
        new_data = [t for t, entry in zip(inputs, key) if type(entry) is tuple and not isinstance(t, Parameter)]
        point.count_data([t._array.size * t.dtype.itemsize for t in new_data])
        outputs = tuple(Pending(backlog, *result) for result in point.results)
        for pending, array in zip(outputs, values):
            pending.array = array
        return outputs if point.gives_tuple else outputs[0]

    def applied(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        backlog, first = self.backlog, outputs[0]
        if type(first._array) is Pending:
            backlog.made += map(ref, outputs)
            if first._node:
                backlog.nodes[backlog.point] = ref(first._node)
        if self.log:
            self.log.note(op, inputs, outputs)

    def call_module(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.log or kwargs or not skip_modules.built_in_forward(module.__class__) or len(state.observers) > 1:
            return None
        shortcuts = self.backlog.point.module_shortcuts.get(module, ())
        if shortcuts is None or not _TENSORS.issuperset(map(type, args)):
            return None
        for shortcut in () if self.backlog.has_values else shortcuts:
            if (output := shortcut.take(self.backlog, args)) is not None:
                return output
        self.log = log = skip_modules.Log(self.backlog, module, args)
        try:
            output = module(*args)
        finally:
            self.log = None
        log.finish(output)
        return output

    def backpropagate(
        self, pending: dict[Any, Tensor], wanted: set[Any] | None, retain_graph: bool, create_graph: bool
    ) -> Any:
        is_usual = wanted is None and not retain_graph and not create_graph
        if self.in_backward or not is_usual or len(state.observers) > 1:
            self.backlog.unfold_skipped()
            return None
        self.in_backward = True
        try:
            return skip_backward.gradients(self.backlog, pending)
        finally:
            self.in_backward = False

    def imported(self, data: Any, tensor: Tensor) -> None:
        if isinstance(data, Tensor):
            self.backlog.surprises += 1

    def changing(self, tensors: Sequence[Tensor]) -> None:
        self.backlog.changed.update(map(ref, tensors))

    def read(self, tensor: Tensor) -> None:
        self.backlog.surprises += 1
        if self.backlog.owns(tensor._array):
            self.run_waiting_ops()

    def interrupted(self) -> None:
        self.run_waiting_ops()

    def run_waiting_ops(self) -> None:
        """Give values to the step in mid-course. Its later ops start again from the root."""
        backlog = self.backlog
        backlog.surprises += 1
        if backlog.point.op_count:
            self.finish()
            self.backlog = Backlog(self.paths.root)
            self.ops += backlog.point.op_count
            if self.runs >= 8 and self.ops < 4 * self.runs and not self.why_slow:
                self.why_slow = f"it needs values after every few ops, as at {quoted(user_line())}"

    def finish(self) -> None:
        """Compute the results that something still holds."""
        backlog = self.backlog
        tensors, nodes, waiting = backlog.holders()
        if not waiting:
            return
        wanted = frozenset(map(_number, waiting))
        ending = backlog.point.endings.get(wanted)
        if not (ending and ending.replay):
            ending = self._visit(backlog, wanted, tensors, nodes)
        if ending.replay:
            arrays = ending.replay(list(map(np.asarray, backlog.inputs)))
            for pending in waiting:
                pending.array = arrays[pending.number]
        else:
            backlog.compute_plainly(waiting)
        backlog.deliver(tensors, nodes, waiting)
        self.runs += 1

    def _visit(self, backlog: Backlog, wanted: frozenset[int], tensors: list[Tensor], nodes: list[Node]) -> Ending:
        """Count a visit to an ending that has no program, and make one when its time has come."""
        point: Point = backlog.point
        novelty = backlog.novelty or f"it keeps or reads other tensors than before, at {quoted(user_line())}"
        ending = point.endings.setdefault(wanted, Ending(novelty))
        ending.visits += 1
        has_room = self.paths.programs < MOST_PROGRAMS
        if self.paths.exact_start or (ending.visits > PLAIN_VISITS and has_room):
            ending.replay = _program(backlog, sorted(wanted), tensors, bool(nodes))
            self.paths.note_program()
        if ending.visits <= PLAIN_VISITS and (backlog.has_values or not ending.replay):
            self.why_slow = self.why_slow or f"it is being recorded: {ending.novelty}"
            self.paths.note_miss()
        elif not ending.replay:
            self.why_slow = self.why_slow or f"it takes more than {MOST_PROGRAMS} paths: {ending.novelty}"
            self.paths.note_miss()
        return ending


def _program(backlog: Backlog, wanted: list[int], tensors: list[Tensor], awaits_backward: bool) -> Replay:
    trace = simplified(backlog.point.trace(backlog.inputs, wanted))
    arrays: dict[Tensor, Any] = {t: t._array for t in tensors}
    state_arrays = {x.number for t, x in arrays.items() if ref(t) in backlog.changed}
    trains = awaits_backward or any(isinstance(holder(), Parameter) for holder in backlog.changed)
    if not trains:
        return Replay(trace, wanted, fixed=[~number for point in backlog.point.path() for number in point.weights])
    # People keep losses. A copy of such a result lets the next call use the program's outputs again.
    small = {x.number for x in arrays.values() if x.size <= _SMALL}
    return Replay(trace, wanted, copied=small - state_arrays)
