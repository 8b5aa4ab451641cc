"""From a model to an ONNX file."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from math import log, prod
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..training.serialization import write_whole
from .batch import BatchBound, free_batch, require_same_nodes
from .graph import ExportError, Graph
from .recording import Recording
from .translation import Translation, translate

LARGE_BATCHES = (4099, 1031, 257, 67, 17)
LARGE_BATCH_BYTES = 1 << 28  # the most that all ops together should write on the large batch


def export_onnx(
    model: Callable[..., Any], example: Any, path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    """Write a Module, or any function of Tensors, in eval mode as an ONNX file that takes batches of any size.

    `example` is a batch, or a tuple of batches for several inputs; it fixes their dtypes and all axes but the first.
    What a graph cannot express raises an `ExportError`. The model is left as it was found.
    """
    if not find_spec("onnx"):
        raise ExportError("ONNX export needs the onnx package: pip install 'autocnn[onnx]'")
    from . import proto

    examples = [as_tensor(x)._array for x in (example if isinstance(example, tuple) else (example,))]
    if not examples or not all(x.ndim and len(x) for x in examples):
        shapes = ", ".join(str(x.shape) for x in examples) or "nothing"
        raise ExportError(f"the example must be a batch of at least one sample, such as x[:1], and it holds {shapes}")
    with ExitStack() as loans:
        lent: set[Module] = set()

        def prepare(module: Module) -> None:
            """A function's modules are known only once it calls them."""
            if module not in lent:
                lent.update(module.modules())
                loans.enter_context(borrowed(module, undo=True))

        if isinstance(model, Module):
            prepare(model)
        traces, graph = _graph(lambda arrays: Recording(model, arrays, prepare), examples, proto.evaluate)
        names = _weight_names(model)
    write_whole(path, proto.build(graph, traces, names, metadata or {}).SerializeToString())


def _weight_names(model: Any) -> dict[int, str]:
    """The dotted path of each Tensor that a module holds, by the identity of its array."""
    modules = model.named_modules() if isinstance(model, Module) else ()
    return {
        id(value._array): f"{path}.{name}" if path else name
        for path, module in modules
        for name, value in vars(module).copy().items()
        if isinstance(value, Tensor)
    }


def _graph(
    record: Callable[[Sequence[Array]], Recording], examples: Sequence[Array], evaluate: Any
) -> tuple[list[Translation], Graph]:
    """The graph that the example shares with a batch of another size, checked on a large batch and on one sample."""

    def rows(batch: int) -> list[Array]:
        """Floats are moved, within 0 to 1 if they were, so that values which slip past the ops show as a change."""
        taken = [x[np.arange(batch) % len(x)] for x in examples]
        return [x / 2 + 1 / (batch + 2) if x.dtype.kind == "f" else x for x in taken]

    def resized(batch: int) -> Recording:
        try:
            return record(rows(batch))
        except ExportError:
            raise
        except Exception as error:
            record(examples)  # if the example fails too, its error is the one to show
            raise BatchBound(f"it fails on a batch of {batch} ({error}); take the batch size from len(x)") from error

    is_single = len(examples[0]) == 1
    first = resized(2) if is_single else record(examples)
    second = resized(4 if first.batch % 2 else 3)  # one size is odd and one is even, which shows n // 2
    traces = [translate(first), translate(second)]
    require_same_nodes(traces)  # refuse now what a large batch would only make slow
    traces.append(translate(resized(_large_batch(first, second))))
    try:
        graph = free_batch(traces)
    except BatchBound:  # a parabola needs one more
        traces.append(translate(resized(6 if first.batch == 5 else 5)))
        graph = free_batch(traces)

    # One sample may differ harmlessly, as when squeeze() drops its axis; then its values must still come out right.
    inputs = examples if is_single else rows(1)
    try:
        single = record(inputs)
    except ExportError:
        raise
    except Exception:  # the model takes no single sample, so there is nothing to disagree with
        return traces, graph
    with suppress(BatchBound):
        return traces, free_batch([*traces, translate(single)])
    for got, wanted in zip(evaluate(graph, traces, inputs), single.results):
        if got.size != wanted.size or not np.allclose(got.ravel(), wanted.ravel(), 1e-4, 1e-5, equal_nan=True):
            raise BatchBound("it treats a batch of 1 differently from larger ones")
    return traces, graph


def _large_batch(first: Recording, second: Recording) -> int:
    """A model that works in chunks, say, shows it only on a large batch. This is the largest that is quick to run."""
    growing = []
    for (shape, _), (other_shape, dtype) in zip(first.trace.kinds, second.trace.kinds):
        size, other = prod(shape), prod(other_shape)
        if size != other and size and other:
            growing.append((other * dtype.itemsize, log(size / other, first.batch / second.batch)))
    for batch in LARGE_BATCHES:
        written = sum(size * (batch / second.batch) ** power for size, power in growing)
        if written <= LARGE_BATCH_BYTES and batch != first.batch:
            return batch
    return 8 if first.batch == 7 else 7
