"""From a model to an ONNX file."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..autograd import Tensor, as_tensor
from ..kernels.types import Array
from ..nn import Module
from ..nn.borrowing import borrowed
from ..training.serialization import write_whole
from .batch import BatchBound, expected_steps, free_batch
from .graph import ExportError, Graph
from .trace import Trace, blank

BATCHES = (3, 2, 5, 4)  # out of order, so that a count of calls does not pass for the batch size
LARGE_BATCH = 4099
LARGE_BATCH_BYTES = 1 << 25  # a smaller batch stands in if the model makes more than this in arrays of its own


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
        traces, graph = _probe(model, examples, prepare, proto.evaluate)
        names = _weight_names(model)
    write_whole(path, proto.build(graph, traces, names, metadata or {}).SerializeToString())


def _weight_names(model: Any) -> dict[int, str]:
    """The dotted path of each Tensor that a module holds, by the identity of its array."""
    modules = model.named_modules() if isinstance(model, Module) else ()
    return {
        id(value._array): f"{path}.{name}" if path else name
        for path, module in modules
        for name, value in vars(module).items()
        if isinstance(value, Tensor)
    }


def _probe(
    model: Callable[..., Any], examples: Sequence[Array], prepare: Callable[[Module], None], evaluate: Any
) -> tuple[list[Trace], Graph]:
    """Traces at small batch sizes and at a large one, and the graph that they share."""

    def rows(batch: int) -> list[Array]:
        return [x[np.arange(batch, 2 * batch) % len(x)] for x in examples]

    def run(batch: int, arrays: Sequence[Array], script: Any = None) -> Trace:
        try:
            return Trace(batch, prepare, script).run(model, arrays)
        except ExportError:
            raise
        except Exception as error:
            Trace(len(examples[0]), prepare).run(model, examples)  # if the example fails too, its error is the one
            raise BatchBound(f"it fails on a batch of {batch} ({error}); take the batch size from len(x)") from error

    traces = [run(batch, rows(batch)) for batch in BATCHES]
    free_batch(traces)  # refuse now what a large batch would only make slow

    # A model that works in chunks, say, shows it only on a large batch.
    growth = np.polyfit(BATCHES, [trace.fixed_bytes for trace in traces], 1)[0]
    large = max(int(LARGE_BATCH_BYTES / max(growth, LARGE_BATCH_BYTES / LARGE_BATCH)), max(BATCHES) + 2)
    script = expected_steps(traces, large)
    traces.append(run(large, [blank((large, *x.shape[1:]), x.dtype) for x in examples], script))
    if traces[-1].steps != script:
        raise BatchBound(f"its shapes follow another rule on a batch of {large} than on a small one")
    graph = free_batch(traces)

    # One sample may differ harmlessly, as when squeeze() drops its axis; then its values must still come out right.
    try:
        single = Trace(1, prepare).run(model, rows(1))
    except ExportError:
        raise
    except Exception:  # the model takes no single sample, so there is nothing to disagree with
        return traces, graph
    with suppress(BatchBound):
        return traces, free_batch([*traces, single])
    for got, wanted in zip(evaluate(graph, traces, rows(1)), single.results):
        if got.size != wanted.size or not np.allclose(got.ravel(), wanted.ravel(), 1e-4, 1e-5, equal_nan=True):
            raise BatchBound("it treats a batch of 1 differently from larger ones")
    return traces, graph
