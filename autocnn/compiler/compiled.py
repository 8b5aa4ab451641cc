"""The function that `ac.compile` returns."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any

from ..autograd import Tensor, state
from ..nn import Module
from ..tracing.source import quoted, user_line
from .arguments import call_with_tensors
from .follower import Follower
from .paths import Paths

_TENSORS = {Tensor}


class Compiled:
    """A step, with the paths that its calls have taken."""

    def __init__(self, step: Callable[..., Any], exact_start: bool) -> None:
        update_wrapper(self, step, updated=())
        self._step, self._exact_start = step, exact_start
        self._paths = Paths(exact_start)
        self.replays = 0  # how many calls have been replayed
        self.why_not_replayed: str | None = None  # of the latest call

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __getattr__(self, name: str) -> Any:
        """A compiled module still has its `parameters()`, `eval()` and the rest."""
        return getattr(object.__getattribute__(self, "_step"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no paths, since programs cannot be copied."""
        return type(self), (self._step, self._exact_start)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.observers:
            self._explain(f"another tool or compiled step is following the call at {quoted(user_line())}")
            return call_with_tensors(self._step, args, kwargs)
        follower = Follower(self._paths)
        state.observers = (follower,)
        try:
            if kwargs or not _TENSORS.issuperset(map(type, args)):
                result = call_with_tensors(self._step, args, kwargs)
            else:
                result = self._step(*args)
        finally:
            state.observers = ()
            try:
                follower.finish()
            except KeyboardInterrupt:  # the model must not be left without values
                follower.finish()
                raise
        if not follower.runs:
            self._explain(f"it keeps the result of no built-in op, in the call at {quoted(user_line())}")
        elif follower.why_slow:
            self._explain(follower.why_slow)
        else:
            self.replays += 1
            self.why_not_replayed = None
        return result

    def _explain(self, reason: str) -> None:
        self.why_not_replayed = f"The step ran at the ordinary speed, because {reason}"


class CompiledModule(Compiled):
    """It stands for the module. A new setting or layer must reach that module, whose `forward` reads it."""

    def __init__(self, step: Module, exact_start: bool) -> None:
        vars(self).update(vars(Compiled(step, exact_start)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self._step, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._step[key]  # type: ignore[index]


def compile(step: Callable[..., Any], *, exact_start: bool = False) -> Any:
    """The same function, with its arithmetic replayed as one program. Its Python still runs on every call.

    The first two calls that run a new sequence of ops run it one op at a time. A program adds in another order, so
    its last bits differ. With `exact_start` those calls use the program too, and a run then gives the same bits
    wherever it was resumed.
    """
    if not callable(step):
        raise TypeError(f"compile takes a function or a module, not {type(step).__name__}")
    return CompiledModule(step, exact_start) if isinstance(step, Module) else Compiled(step, exact_start)
