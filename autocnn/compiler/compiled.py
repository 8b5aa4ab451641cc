"""Decide at each call whether to replay, to record, or just to run the step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from ..autograd import Tensor, observe, state, tensor
from ..nn import Module
from ..ops.creation import Source
from .agreement import confirm
from .graph import CompileError, leaves, rebuild
from .guards import Guards
from .reach import Reach
from .recorder import Recorder
from .replay import Replay
from .rewrite import simplified

MOST_RECORDINGS = 16


@dataclass(eq=False, slots=True)
class _Recording:
    key: Hashable
    guards: Guards
    unconfirmed: Recorder | None  # the first of two
    replay: Replay | None  # with neither, the step runs define-by-run
    arguments: Any  # those known by identity must stay alive


def _is_data(argument: Any) -> bool:
    """A tensor that requires a gradient is more than its values, so it counts as state, like a parameter."""
    return isinstance(argument, np.ndarray) or (isinstance(argument, Tensor) and not argument._requires_grad)


def _describe(arguments: Any, key: list[Any], arrays: list[Any]) -> None:
    for x in arguments:
        if type(x) is np.ndarray:
            key += x.shape, x.dtype
            arrays.append(x)
        elif _is_data(x):
            array = x._array if isinstance(x, Tensor) else x
            key += array.shape, array.dtype
            arrays.append(array)
        elif isinstance(x, tuple | list | dict):
            key += type(x), tuple(x) if isinstance(x, dict) else len(x)
            _describe(x.values() if isinstance(x, dict) else x, key, arrays)
        else:
            key += type(x), x if isinstance(x, int | float | str | np.generic | None) else id(x)


def _as_tensors(tree: Any) -> Any:
    return rebuild(tree, lambda x: tensor(x) if isinstance(x, np.ndarray) else x)


def _mutable(tree: Any) -> list[Any]:
    branches = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list | tuple) else ()
    return [*[tree] * isinstance(tree, list | dict), *(x for branch in branches for x in _mutable(branch))]


def _identities(items: Any) -> list[int]:
    return [*map(id, items), *map(id, items.values() if isinstance(items, dict) else ())]


def _needs_its_python(before: Reach, after: Reach, changed: set[Any]) -> bool:
    """Whether two recordings that agree may yet differ from a third, or leave tensors where a replay would not.

    A counter that is only counted up is read once. One that is read again may steer the step.
    """
    keeps_tensors = any(isinstance(x, Tensor) and key not in before.found for key, x in after.found.items())
    return keeps_tensors or after.is_open() or any(after.loads[after.places[key].name] > 1 for key in changed)


class Compiled:
    """A step with its recordings, the most recently used first."""

    def __init__(self, step: Callable[..., Any], exact_start: bool) -> None:
        update_wrapper(self, step, updated=())
        self._step, self._exact_start = step, exact_start
        self._recordings: list[_Recording] = []
        self.replays = 0  # how many calls have been replayed

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __getattr__(self, name: str) -> Any:
        """A compiled module still has its `parameters()`, `eval()` and the rest."""
        return getattr(object.__getattribute__(self, "_step"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key: list[Any] = [state.grad_enabled]
        arrays: list[Any] = []
        _describe((*args, kwargs) if kwargs else args, key, arrays)
        key.append(len(args))
        if state.observer:  # the checker, or another recording, must see every op
            return self._run(args, kwargs)
        for recording in self._recordings:
            if recording.key == key and recording.guards.hold():
                break
        else:
            return self._record(key, args, kwargs, None)
        if recording is not self._recordings[0]:
            self._recordings.sort(key=lambda other: other is not recording)
        if recording.replay:
            self.replays += 1
            return recording.replay([np.array(x) for x in arrays] if recording.replay.copies_arguments else arrays)
        return self._record(key, args, kwargs, recording) if recording.unconfirmed else self._run(args, kwargs)

    def _run(self, args: Any, kwargs: Any) -> Any:
        return self._call((args, kwargs), _as_tensors((args, kwargs)))[0]

    def _call(self, originals: Any, copies: Any) -> tuple[Any, bool]:
        """The step's result, and whether it changed a list or dict among its arguments; that reaches the original."""
        pairs = [(own, copy, copy.copy()) for own, copy in zip(_mutable(originals), _mutable(copies))]
        result = self._step(*copies[0], **copies[1])
        changed = [(own, copy) for own, copy, old in pairs if _identities(copy) != _identities(old)]
        for own, copy in changed:
            own.clear()
            own.update(copy) if isinstance(own, dict) else own.extend(copy)
        return result, bool(changed)

    def _record(self, key: Any, args: Any, kwargs: Any, earlier: _Recording | None) -> Any:
        recorder, given = Recorder(self._exact_start), _as_tensors((args, kwargs))
        # Stand-ins keep an argument apart from the same tensor read some other way.
        stand_ins = rebuild(given, lambda x: recorder.argument(x._array) if _is_data(x) else x)
        pairs = [(x, own, own._array) for x, own in zip(leaves(given), leaves(stand_ins)) if _is_data(x)]
        named = [x for x in leaves((args, kwargs)) if not _is_data(x)]
        # A module that only a library's code names shows itself when it is called.
        roots = [self._step, *named, *(module for module, _ in (earlier.guards.modules.values() if earlier else ()))]
        before = Reach(*roots)
        with observe(recorder):
            result, changes_arguments = self._call((args, kwargs), stand_ins)
        after = Reach(*roots)
        for x in after.found.values():
            if isinstance(x, Module):  # it may be used without being called
                recorder.entered(x)
        recorder.finish(result)
        recorder.replayable &= not changes_arguments
        users = {id(x) for x in leaves((args, kwargs))}
        for x, own, array in pairs:
            if x in recorder.graph.new_values:
                raise CompileError(f"the step takes {x.describe()} as an argument and changes it under another name")
            if id(x) in users and (own._array is not array or own._requires_grad):  # the step changes its argument
                x._array, x._requires_grad, x._grad = own._array, own._requires_grad, own._grad
                recorder.replayable = False
        if self._exact_start and not recorder.replayable:
            for op, *_ in recorder.graph.instructions:
                if hasattr(op, "rehearse"):
                    raise CompileError(
                        f"the step cannot be replayed, and {op.name} was only rehearsed; do not compile it"
                    )
        recording = _Recording(key, recorder.guards, None, None, named)
        if recorder.replayable:
            changed, graph = after.changed_since(before), recorder.graph
            needs_python = _needs_its_python(before, after, changed)
            if self._exact_start:
                result = _redo(recorder, [array for *_, array in pairs])
            first = earlier and earlier.unconfirmed
            arrays = [x for x in graph.imports.values() if isinstance(x, np.ndarray | np.generic)]
            computed = any(id(x) not in after.found and id(x.base) not in after.found for x in arrays)
            # A first call may set up state, such as an optimiser's, that the second then finds.
            if first and len(graph.tensors) <= len(first.graph.tensors):
                confirm(first, recorder)
                recording.replay = None if needs_python else Replay(simplified(graph))
            else:
                recording.unconfirmed = recorder
            if recording.replay or recording.unconfirmed:
                recorder.guards.watch(after, changed, list(graph.imports.values()), computed)
        self._recordings = [recording, *(other for other in self._recordings if other is not earlier)][:MOST_RECORDINGS]
        return result


def _redo(recorder: Recorder, arguments: list[Any]) -> Any:
    """Undo the recorded call and replay it, with the random draws and settings that it had."""
    graph = recorder.graph
    drawn = [outputs[0] for op, _, outputs in graph.instructions if isinstance(op, Source)]
    rest = [instruction for instruction in graph.instructions if not isinstance(instruction.op, Source)]
    given = [*drawn, *graph.imports]
    once = replace(graph, instructions=rest, arguments=[*graph.arguments, *given], imports={})
    recorder.undo()
    return Replay(simplified(once))([*arguments, *(recorder.seen[value] for value in given)])


def compile(step: Callable[..., Any], *, exact_start: bool = False) -> Any:
    """The same function, recorded and then replayed with little or no Python between its kernels.

    The first two calls with new shapes, dtypes, modes or frozen parameters run define-by-run and are recorded.
    A replay adds in another order, so its last bits differ; with `exact_start` the recorded calls are done over
    as replays, and a run gives the same bits wherever it was resumed. An op that must not run twice, such as one
    that talks to other processes, then needs a `rehearse` method: a `forward` that only gets the shapes right.
    """
    if not callable(step):
        raise TypeError(f"compile takes a function or a module, not {type(step).__name__}")
    return Compiled(step, exact_start)
