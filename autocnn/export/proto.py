"""A graph in the onnx package's terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .. import __version__
from ..kernels.types import Array
from .graph import ExportError, Graph, Node, Value
from .translation import Translation

OPSET, IR_VERSION = 18, 8  # ONNX Runtime has read these since 1.14
LARGEST_WEIGHTS = 2_000_000_000  # a protocol buffer holds under 2 GiB


def build(
    graph: Graph, traces: Sequence[Translation], names: Mapping[int, str], metadata: Mapping[str, str]
) -> onnx.ModelProto:
    """`names` gives the model's own arrays, by id, their names in the state dict."""
    first = traces[0]
    ends = [Node("Identity", (value.name,), name, {}) for name, value in first.outputs.items()]
    nodes, needed = [], set(first.outputs)
    for node in reversed(graph.nodes + ends):
        if node.output in needed:
            nodes.append(node)
            needed.update(node.inputs)
    constants = {name: array for name, array in graph.constants.items() if name in needed}
    if (size := sum(array.nbytes for array in constants.values())) > LARGEST_WEIGHTS:
        raise ExportError(f"the weights take {size / 1e9:.2f} GB, and an ONNX file holds {LARGEST_WEIGHTS / 1e9:g} GB")
    free_names = {key: name for key, name in names.items() if name not in first.inputs | first.outputs}
    renamed = {name: free_names.pop(id(array), name) for name, array in constants.items()}
    body = helper.make_graph(
        [_node(node, renamed) for node in reversed(nodes)],
        "autocnn",
        [_port(name, traces, [trace.inputs[name] for trace in traces]) for name in first.inputs],
        [_port(name, traces, [trace.outputs[name] for trace in traces]) for name in first.outputs],
        [numpy_helper.from_array(array, renamed[name]) for name, array in constants.items()],
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    model.producer_name, model.producer_version = "autocnn", __version__
    helper.set_model_props(model, dict(metadata))
    return model


def evaluate(graph: Graph, traces: Sequence[Translation], inputs: Sequence[Array]) -> Any:
    """The graph's outputs, by ONNX's own slow evaluator."""
    from onnx.reference import ReferenceEvaluator

    with np.errstate(all="ignore"):
        return ReferenceEvaluator(build(graph, traces, {}, {})).run(None, dict(zip(traces[0].inputs, inputs)))


def _node(node: Node, renamed: Mapping[str, str]) -> onnx.NodeProto:
    attributes: dict[str, Any] = {
        key: helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value
        for key, value in node.attributes.items()
    }
    inputs = [renamed.get(name, name) for name in node.inputs]
    unused = [f"{node.output}/values"] if node.kind == "TopK" else []  # its positions come second
    return helper.make_node(node.kind, inputs, [*unused, node.output], node.output, **attributes)


def _port(name: str, traces: Sequence[Translation], versions: Sequence[Value]) -> onnx.ValueInfoProto:
    batches = tuple(trace.batch for trace in traces)
    shape = [
        "batch" if sizes == batches else sizes[0] if len(set(sizes)) == 1 else None
        for sizes in zip(*(value.shape for value in versions))
    ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(versions[0].dtype), shape)
