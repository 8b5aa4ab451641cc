"""Compiled inference beside ONNX Runtime, which runs the same weights.

python tests/benchmarks/inference.py
"""

import tempfile
from pathlib import Path

from harness import best, compare, header, ms, row
from workloads import batch, model


def make(case, library):
    import autocnn as ac

    name, size = case
    net, x = model(name, ac.nn).eval(), batch(name, size)[0]
    if library == "autocnn":
        predict = ac.compile(ac.no_grad(net))
        return lambda: predict(x).numpy()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if library.endswith("alone") else ac.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        ac.export_onnx(net, x, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)


if __name__ == "__main__":
    header("Model", "Batch", "ONNX Runtime, ms", "autocnn, ms", "Ratio")
    cases = [(name, size) for name in ("lenet", "conv2", "vgg") for size in (1, 64)]
    for case, result in compare(make, cases, ["autocnn", "onnxruntime", "onnxruntime alone"], seconds=0.2):
        peer = best(result, "onnxruntime")
        row(*case, ms(peer), ms(result["autocnn"]), f"{peer / result['autocnn']:.2f}x")
