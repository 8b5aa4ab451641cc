"""From whatever gradcheck is given to a function of Tensors, and the tensors to check."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..autograd import Tensor
from ..nn import Module
from ..spellings.function import Function
from . import course
from .course import is_float_array
from .sandbox import Sandbox
from .source import outermost
from .subject import Whole
from .tape import Tape, widened

_FOR_NUMPY_CODE = (
    "To check a backward in NumPy, write ac.gradcheck((forward, backward), inputs), or make an op with ac.custom_op."
)
_NOT_CHECKED = "Not checked: the arrays inside input {}. For that, make each ac.tensor(values, requires_grad=True)."


@contextmanager
def prepared(fn: Any, inputs: Any) -> Iterator[Whole]:
    """`fn` with the tensors to be checked. Nothing that it changes outlasts the block."""
    given = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    if callable(inputs):
        raise TypeError(f"the second argument of gradcheck is the inputs, not a function. {_FOR_NUMPY_CODE}")
    sandbox = Sandbox((fn, given))
    notes = [
        _NOT_CHECKED.format(position)
        for position, x in enumerate(given)
        if isinstance(x, dict | tuple | list) and _holds(x, is_float_array)
    ]
    try:
        with np.errstate(all="ignore"):
            function, args = _on_tensors(fn, given, sandbox, notes)
            names = {t: f"input {i}" for i, t in enumerate(args) if isinstance(t, Tensor) and t._requires_grad}
            whole = Whole(lambda: function(*args), list(names), [], sandbox, notes)
            if function is not fn:
                whole.last_check = getattr(function, "harmful_writes", list)
            try:
                captured = _captured(whole, fn, names)
            except Exception as error:
                if function is fn and any(map(is_float_array, given)):
                    error.add_note(f"gradcheck calls its function with Tensors. {_FOR_NUMPY_CODE}")
                raise
            whole.leaves = [leaf for leaf in dict.fromkeys([*whole.leaves, *captured]) if leaf.size]
            whole.names = [names.get(t) or t.name or f"captured {i}" for i, t in enumerate(whole.leaves)]
            if not whole.leaves:
                raise ValueError(
                    "gradcheck has nothing to check: pass floating-point arrays, tensors with requires_grad=True, "
                    "or a function that uses parameters"
                )
            yield whole
    finally:
        sandbox.restore()


def _on_tensors(fn: Any, given: list[Any], sandbox: Sandbox, notes: list[str]) -> tuple[Callable[..., Any], list[Any]]:
    """`fn` as a function of Tensors, and its arguments."""
    args = [_argument(x) for x in given]
    if not callable(fn):
        pair = fn if isinstance(fn, tuple | list) else (getattr(fn, "forward", None), getattr(fn, "backward", None))
        if len(pair) != 2 or not all(map(callable, pair)):
            kind = type(fn).__name__
            raise TypeError(f"gradcheck needs a function or a Module, or the pair (forward, backward), not {kind}")
        attributes = getattr(getattr(pair[0], "__self__", None), "__dict__", {})
        if own := [name for name, value in attributes.items() if _holds(value, is_float_array)]:
            notes.append(
                f"Not checked: any gradient for the layer's own arrays ({', '.join(own)}). "
                "For that, make them arguments of the forward, and return their gradients."
            )
        if course.takes_nothing(pair[1]):
            function, positions = course.from_loss_pair(pair[0], pair[1], args, sandbox)
            return function, _only(positions, args)
        return course.from_pair(pair[0], pair[1], args, sandbox), args
    torch = sys.modules.get("torch")  # whoever has a PyTorch program has imported it
    if torch and (isinstance(fn, torch.nn.Module) or any(_holds(x, torch.is_tensor) for x in given)):
        from .pytorch import Program

        program = Program(fn, given, sandbox, notes)
        return program, program.args
    if isinstance(fn, type) and issubclass(fn, Function):
        return fn.apply, args
    result: Any = None
    if _holds(given, is_float_array) and not isinstance(fn, Module):
        with suppress(Exception):  # most functions need Tensors
            result = course.call_on_arrays(fn, args, sandbox)
    if parameters := course.dictionary_with_gradients(result, fn, given):
        notes[:] = [f"The result is read as a loss and its gradients for {', '.join(map(str, result[1]))}."]
        return course.from_dictionary_loss(fn, given, parameters, list(result[1]), sandbox), []
    if positions := course.inputs_with_gradients(result, args):
        notes.append(
            f"The result is read as a loss and its gradient for input {' and '.join(map(str, positions))}. "
            "If those are all outputs, pass the inputs as ac.tensor(values, requires_grad=True)."
        )
        return course.from_loss(fn, positions), _only(positions, args)
    if isinstance(result, tuple) and result and isinstance(result[0], np.ndarray | float):
        notes.append(f"The function ran on Tensors, and no backward of yours took part. {_FOR_NUMPY_CODE}")
    return fn, args


def _only(positions: list[int], args: list[Any]) -> list[Any]:
    """The arguments, of which those at other positions no longer ask for a gradient."""
    return [Tensor(x.numpy()) if isinstance(x, Tensor) and i not in positions else x for i, x in enumerate(args)]


def _holds(x: Any, is_wanted: Callable[[Any], bool]) -> bool:
    items = x.values() if isinstance(x, dict) else x if isinstance(x, tuple | list) else ()
    return is_wanted(x) or any(_holds(item, is_wanted) for item in items)


def _argument(x: Any) -> Any:
    return Tensor(np.array(x, x.dtype.newbyteorder("="))).requires_grad_() if is_float_array(x) else x


def _captured(whole: Whole, fn: Any, names: dict[Tensor, str]) -> list[Tensor]:
    """The tensors with gradients that `fn` finds for itself. Those that it makes anew each time are not among them.

    The parameters of the modules that it runs are added to `names`.
    """
    tapes = Tape(whole.sandbox), Tape(whole.sandbox)
    arrays = [widened(leaf._array) for leaf in whole.leaves]
    with whole.running(arrays, tapes[0]) as outputs:
        if not any(t.size for t in outputs):
            raise ValueError("gradcheck has nothing to check: the function returns no floating-point values")
        for t in outputs:
            tapes[0].capture(t)
    modules = [fn, *(outermost(call.scope) for call in tapes[0].calls if call.scope)]
    modules = [module for module in modules if isinstance(module, Module)]
    roots = [module for module in dict.fromkeys(modules) if any(True for _ in module.parameters())]
    for root in roots:
        prefix = "" if len(roots) == 1 else f"{type(root).__name__}."
        names |= {p: prefix + name for name, p in root.named_parameters() if p not in names}
    if all(t in names for t in tapes[0].captured):
        return [t for t in names if t in tapes[0].captured]
    with whole.running(arrays, tapes[1]) as outputs:
        for t in outputs:
            tapes[1].capture(t)
    return [t for t in tapes[0].captured if t in tapes[1].captured]
