"""Decide at each call whether to replay, to record, or just to run the step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from ..autograd import Tensor, observe, state, tensor
from ..ops.creation import Source
from .agreement import confirm
from .graph import leaves, rebuild
from .guards import Guards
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
        if type(x) is np.ndarray or _is_data(x):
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
        return self._step(*_as_tensors(args), **_as_tensors(kwargs))

    def _record(self, key: Any, args: Any, kwargs: Any, earlier: _Recording | None) -> Any:
        recorder, given = Recorder(self._exact_start), _as_tensors((args, kwargs))
        # Stand-ins keep an argument apart from the same tensor read some other way.
        stand_ins = rebuild(given, lambda x: recorder.argument(x._array) if _is_data(x) else x)
        pairs = [(x, own, own._array) for x, own in zip(leaves(given), leaves(stand_ins)) if _is_data(x)]
        with observe(recorder):
            result = self._step(*stand_ins[0], **stand_ins[1])
        recorder.finish(result)
        users = {id(x) for x in leaves((args, kwargs))}
        for x, own, array in pairs:
            if id(x) in users and (own._array is not array or own._requires_grad):  # the step changes its argument
                x._array, x._requires_grad, x._grad = own._array, own._requires_grad, own._grad
                recorder.replayable = False
        named = [x for x in leaves((args, kwargs)) if not _is_data(x)]
        recording = _Recording(key, recorder.guards, recorder if recorder.replayable else None, None, named)
        if recorder.replayable and self._exact_start:
            result = _redo(recorder, [array for *_, array in pairs])
        first = earlier and earlier.unconfirmed
        # A first call may set up state, such as an optimiser's, that the second then finds.
        if recorder.replayable and first and len(recorder.graph.tensors) <= len(first.graph.tensors):
            imported = dict(recorder.graph.imports)
            graph = confirm(first, recorder)
            computed = any(
                isinstance(data, np.ndarray | np.generic) and v in graph.constants for v, data in imported.items()
            )
            recorder.guards.watch(self._step, list(graph.imports.values()), computed)
            recording.unconfirmed, recording.replay = None, Replay(simplified(graph))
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
